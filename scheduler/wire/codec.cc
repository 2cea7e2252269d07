#include "drypod/scheduler/wire/codec.h"

#include <algorithm>
#include <utility>

#include "drypod/core/kernel/messages.h"
#include "drypod/scheduler/wire/fields.h"

namespace drypod::scheduler {
namespace {

constexpr int64_t kAlignment = 64;

// The arrays that are sent lie one after another in the payload. They are copied, because a
// transport may still hold them when a failure releases their owner.
Payload put_bindings(const std::vector<Binding>& bindings, wire::Submit& out) {
  int64_t end = 0;
  for (const Binding& binding : bindings) {
    wire::Submit::Binding& added = *out.add_bindings();
    added.set_slot(binding.slot);
    added.set_buffer(binding.buffer);
    added.set_size(binding.size);
    added.set_is_returned(binding.is_returned);
    if (!binding.is_sent) continue;
    added.set_offset(end);
    end += round_up(binding.size, kAlignment);
  }
  Payload payload = Payload::allocate(end);
  std::byte* next = payload.data();
  for (const Binding& binding : bindings) {
    if (!binding.is_sent) continue;
    next = std::ranges::copy(binding.data.bytes(), next).out;
    next = std::fill_n(next, round_up(binding.size, kAlignment) - binding.size, std::byte{0});
  }
  return payload;
}

struct Encoder {
  wire::Envelope& envelope;
  Payload& payload;

  void operator()(const Configure& message) const {
    wire::Configure& out = *envelope.mutable_configure();
    out.set_protocol(message.protocol);
    out.set_pod(message.pod);
    out.set_checks(static_cast<uint32_t>(message.options.checks));
    if (message.options.seed) out.set_seed(*message.options.seed);
    out.set_threads(message.threads);
    for (const std::string& chip : message.chips) out.add_chips(chip);
    add_all(message.inline_devices, *out.mutable_inline_devices());
  }
  void operator()(const Load& message) const {
    const auto* const spec = std::get_if<KernelSpec>(&message.kernel);
    wire::Load& out = *envelope.mutable_load();
    out.set_executable(message.id);
    out.set_example_chip(message.example_chip);
    to_proto(spec != nullptr ? *spec : std::get<0>(message.kernel)->spec(), *out.mutable_kernel());
  }
  void operator()(const Unload& message) const { envelope.set_unload(message.id); }
  void operator()(const Record& message) const {
    envelope.mutable_record()->set_id(message.id);
    put(message.script, *envelope.mutable_record()->mutable_script());
  }
  void operator()(const Discard& message) const { envelope.set_discard(message.id); }
  void operator()(const Allocate& message) const {
    envelope.mutable_allocate()->set_buffer(message.buffer);
    envelope.mutable_allocate()->set_size(message.size);
  }
  void operator()(const Free& message) const { envelope.set_free(message.buffer); }
  void operator()(const Submit& message) const {
    wire::Submit& out = *envelope.mutable_submit();
    out.set_sequence(message.sequence);
    if (const auto* const script = std::get_if<Script>(&message.script)) {
      put(*script, *out.mutable_script());
    } else {
      out.set_recorded(std::get<uint64_t>(message.script));
    }
    payload = put_bindings(message.bindings, out);
    out.set_execution(message.execution);
    out.set_is_traced(message.is_traced);
    add_all(message.inline_devices, *out.mutable_inline_devices());
    out.set_is_doomed(message.is_doomed);
  }
  void operator()(const Transfer& message) const {
    envelope.mutable_transfer()->set_sequence(message.sequence);
    envelope.mutable_transfer()->set_is_doomed(message.is_doomed);
    payload = message.data;
  }
  void operator()(const Forward& message) const {
    envelope.mutable_forward()->set_dispatch(message.dispatch);
    to_proto(message.packet, *envelope.mutable_forward()->mutable_packet());
    payload = message.packet.data;
  }
  void operator()(const Done& message) const {
    envelope.mutable_done()->set_sequence(message.dispatch);
    envelope.mutable_done()->set_is_doomed(message.is_doomed);
  }
  void operator()(const Idle& message) const {
    wire::Idle& out = *envelope.mutable_idle();
    out.set_dispatch(message.dispatch);
    add_all(message.sent, *out.mutable_sent());
    add_all(message.received, *out.mutable_received());
  }
  void operator()(const Retire& message) const { envelope.set_retire(message.dispatch); }
  void operator()(const Finished& message) const {
    wire::Finished& out = *envelope.mutable_finished();
    out.set_dispatch(message.dispatch);
    to_proto(message.outcome, *out.mutable_outcome());
    out.set_is_doomed(message.is_doomed);
    out.set_trace(message.trace);
  }
  void operator()(const Download& message) const {
    envelope.mutable_download()->set_sequence(message.sequence);
    envelope.mutable_download()->set_slot(message.slot);
    payload = message.data;
  }
  void operator()(const Completed& message) const {
    wire::Completed& out = *envelope.mutable_completed();
    out.set_sequence(message.sequence);
    if (message.inline_device) out.set_inline_device(*message.inline_device);
    out.set_is_doomed(message.is_doomed);
    out.set_packets_sent(message.packets_sent);
    out.set_dma_bytes_sent(message.dma_bytes_sent);
  }
  void operator()(const Tally& message) const { envelope.set_tally(message.dispatches); }
  void operator()(const Print& message) const { envelope.set_print(message.line); }
  void operator()(const Shutdown& /*message*/) const { envelope.set_shutdown(true); }
  void operator()(const Request& message) const {
    wire::Request& out = *envelope.mutable_request();
    out.set_id(message.id);
    out.set_execution(message.execution);
    out.set_key(message.key);
    out.set_position(message.position);
    out.set_mesh_size(message.mesh_size);
    out.set_defers_failure(message.defers_failure);
    out.set_chip(message.chip);
    if (message.kernel) out.set_kernel(*message.kernel);
    if (message.spec) to_proto(*message.spec, *out.mutable_spec());
    out.set_first_buffer(message.first_buffer);
  }
  void operator()(const Reply& message) const {
    wire::Reply& out = *envelope.mutable_reply();
    out.set_id(message.id);
    if (!message.failure) return;
    out.set_failure(static_cast<uint32_t>(message.failure->kind));
    findings_to_proto(message.failure->errors, *out.mutable_errors());
    out.set_reason(message.failure->reason);
  }
  void operator()(const Leave& message) const { envelope.set_leave(message.status); }
};

Configure get_configure(const wire::Configure& in) {
  Configure message{in.pod(),
                    {enum_from_proto(in.checks(), CheckMode::kStrict)},
                    in.threads(),
                    {in.chips().begin(), in.chips().end()},
                    {in.inline_devices().begin(), in.inline_devices().end()},
                    in.protocol()};
  if (in.has_seed()) message.options.seed = in.seed();
  return message;
}

Submit get_submit(const wire::Submit& in, const Payload& data) {
  Submit message{.sequence = in.sequence(),
                 .script = in.recorded(),
                 .execution = in.execution(),
                 .is_traced = in.is_traced(),
                 .inline_devices = {in.inline_devices().begin(), in.inline_devices().end()},
                 .is_doomed = in.is_doomed()};
  if (in.has_script()) message.script = get(in.script());
  for (const wire::Submit::Binding& binding : in.bindings()) {
    Binding& added =
        message.bindings.emplace_back(binding.slot(), binding.buffer(), binding.size());
    added.is_returned = binding.is_returned();
    if (!binding.has_offset()) continue;
    if (binding.offset() < 0 || added.size < 0 ||
        added.size > std::ssize(data.bytes()) - binding.offset()) {
      throw InputError("an array is outside the payload");
    }
    added.data = data.slice(binding.offset(), added.size);
  }
  return message;
}

Forward get_forward(const wire::Forward& in, const Payload& data) {
  Forward message{in.dispatch(), devices::from_proto(in.packet())};
  message.packet.data = data;
  return message;
}

Completed get_completed(const wire::Completed& in) {
  Completed message{.sequence = in.sequence(),
                    .is_doomed = in.is_doomed(),
                    .packets_sent = in.packets_sent(),
                    .dma_bytes_sent = in.dma_bytes_sent()};
  if (in.has_inline_device()) message.inline_device = in.inline_device();
  return message;
}

Request get_request(const wire::Request& in) {
  Request message{in.id(),        in.execution(),      in.key(), in.position(),
                  in.mesh_size(), in.defers_failure(), in.chip()};
  if (in.has_kernel()) message.kernel = in.kernel();
  if (in.has_spec()) message.spec = from_proto(in.spec());
  message.first_buffer = in.first_buffer();
  return message;
}

Reply get_reply(const wire::Reply& in) {
  if (!in.has_failure()) return {in.id()};
  return {in.id(), Failure{enum_from_proto(in.failure(), Failure::Kind::kCluster),
                           findings_from_proto(in.errors()), in.reason()}};
}

Message get_message(const wire::Envelope& in, const Payload& data) {
  switch (in.body_case()) {
    case wire::Envelope::kConfigure:
      return get_configure(in.configure());
    case wire::Envelope::kLoad:
      return Load{in.load().executable(), in.load().example_chip(), from_proto(in.load().kernel())};
    case wire::Envelope::kUnload:
      return Unload{in.unload()};
    case wire::Envelope::kRecord:
      return Record{in.record().id(), get(in.record().script())};
    case wire::Envelope::kDiscard:
      return Discard{in.discard()};
    case wire::Envelope::kAllocate:
      return Allocate{in.allocate().buffer(), in.allocate().size()};
    case wire::Envelope::kFree:
      return Free{in.free()};
    case wire::Envelope::kSubmit:
      return get_submit(in.submit(), data);
    case wire::Envelope::kTransfer:
      return Transfer{in.transfer().sequence(), data, in.transfer().is_doomed()};
    case wire::Envelope::kForward:
      return get_forward(in.forward(), data);
    case wire::Envelope::kDone:
      return Done{in.done().sequence(), in.done().is_doomed()};
    case wire::Envelope::kIdle:
      return Idle{in.idle().dispatch(),
                  {in.idle().sent().begin(), in.idle().sent().end()},
                  {in.idle().received().begin(), in.idle().received().end()}};
    case wire::Envelope::kRetire:
      return Retire{in.retire()};
    case wire::Envelope::kFinished:
      return Finished{in.finished().dispatch(), devices::from_proto(in.finished().outcome()),
                      in.finished().is_doomed(), in.finished().trace()};
    case wire::Envelope::kDownload:
      return Download{in.download().sequence(), in.download().slot(), data};
    case wire::Envelope::kCompleted:
      return get_completed(in.completed());
    case wire::Envelope::kTally:
      return Tally{in.tally()};
    case wire::Envelope::kPrint:
      return Print{in.print()};
    case wire::Envelope::kShutdown:
      return Shutdown{};
    case wire::Envelope::kRequest:
      return get_request(in.request());
    case wire::Envelope::kReply:
      return get_reply(in.reply());
    case wire::Envelope::kLeave:
      return Leave{in.leave()};
    case wire::Envelope::BODY_NOT_SET:
      break;
  }
  throw InputError("its kind is unknown");
}

}  // namespace

transport::Message encode(const Message& message) {
  wire::Envelope envelope;
  Payload payload;
  std::visit(Encoder{envelope, payload}, message);
  return {envelope.SerializeAsString(), std::move(payload)};
}

Message decode(const transport::Message& message) {
  try {
    wire::Envelope envelope;
    if (!envelope.ParseFromString(message.header)) throw InputError("it cannot be parsed");
    return get_message(envelope, message.payload);
  } catch (const InputError& error) {
    throw ClusterError(std::string("a message is malformed: ") + error.what());
  }
}

}  // namespace drypod::scheduler
