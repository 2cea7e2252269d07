#include "drypod/scheduler/wire/codec.h"

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstring>
#include <utility>

#include "drypod/core/kernel/messages.h"
#include "drypod/core/proto/fields.h"
#include "drypod/devices/interface/messages.h"
#include "drypod/scheduler/wire/command_messages.h"

namespace drypod::scheduler {
namespace {

constexpr int64_t kAlignment = 64;

// The header of a packet that only signals. Protobuf would take longer than MPI does to carry it.
struct SignalHeader {
  uint64_t mark = 0;  // No envelope starts with a zero.
  DispatchId dispatch = 0;
  CoreId from;
  CoreId to;
  uint32_t site = 0;
  int32_t semaphore = 0;
  int64_t amount = 0;
  devices::Stamp stamp;
};
static_assert(sizeof(SignalHeader) == 56 && std::endian::native == std::endian::little);

bool only_signals(const devices::Packet& packet) {
  return !packet.destination && packet.data.empty() && packet.undefined.empty() &&
         packet.command.empty();
}

std::string encode_signal(const Forward& message) {
  const devices::Packet& packet = message.packet;
  const SignalHeader header{.dispatch = message.dispatch,
                            .from = packet.from,
                            .to = packet.semaphore.owner,
                            .site = packet.site,
                            .semaphore = packet.semaphore.index,
                            .amount = packet.amount,
                            .stamp = packet.stamp};
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

Message decode_signal(const transport::Message& message) {
  SignalHeader header;
  if (message.header.size() != sizeof header || !message.payload.empty()) {
    throw InputError("a signal has the wrong size");
  }
  std::memcpy(&header, message.header.data(), sizeof header);
  if (static_cast<int>(std::max(header.from.kind, header.to.kind)) >= kCoreKinds) {
    throw InputError("a signal names an unknown kind of core");
  }
  return Forward{header.dispatch,
                 {.from = header.from,
                  .site = header.site,
                  .semaphore = {header.to, header.semaphore},
                  .amount = header.amount,
                  .stamp = header.stamp}};
}

template <typename Body>
concept Generated = std::derived_from<Body, google::protobuf::Message>;

// The envelope's field of this type.
template <Generated Body>
const google::protobuf::FieldDescriptor* field_of() {
  static const google::protobuf::FieldDescriptor* const field = [] {
    const google::protobuf::Descriptor& envelope = *wire::Envelope::descriptor();
    int index = 0;
    while (envelope.field(index)->message_type() != Body::descriptor()) ++index;
    return envelope.field(index);
  }();
  return field;
}

template <Generated Body>
Body& body_of(wire::Envelope& envelope) {
  return static_cast<Body&>(
      *wire::Envelope::GetReflection()->MutableMessage(&envelope, field_of<Body>()));
}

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
    added.set_home(binding.home);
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

  template <Generated Body>
  void operator()(const Body& message) const {
    body_of<Body>(envelope) = message;
  }
  template <Generated Body>
  void operator()(const WithData<Body>& message) const {
    body_of<Body>(envelope) = message.header;
    payload = message.data;
  }
  void operator()(const Load& message) const {
    const auto* const spec = std::get_if<KernelSpec>(&message.kernel);
    wire::Load& out = *envelope.mutable_load();
    out.set_id(message.id);
    out.set_example_chip(message.example_chip);
    drypod::to_proto(spec != nullptr ? *spec : std::get<0>(message.kernel)->spec(),
                     *out.mutable_kernel());
  }
  void operator()(const Record& message) const {
    envelope.mutable_record()->set_id(message.id);
    to_proto(message.commands, *envelope.mutable_record()->mutable_commands());
  }
  void operator()(const Submit& message) const {
    wire::Submit& out = *envelope.mutable_submit();
    out.set_sequence(message.sequence);
    if (const auto* const commands = std::get_if<HostCommands>(&message.commands)) {
      to_proto(*commands, *out.mutable_commands());
    } else {
      out.set_recorded(std::get<uint64_t>(message.commands));
    }
    payload = put_bindings(message.bindings, out);
    out.set_execution(message.execution);
    out.set_is_traced(message.is_traced);
    add_all(message.inline_devices, *out.mutable_inline_devices());
    out.set_upstream_failed(message.upstream_failed);
  }
  void operator()(const Forward& message) const {
    envelope.mutable_forward()->set_dispatch(message.dispatch);
    devices::to_proto(message.packet, *envelope.mutable_forward()->mutable_packet());
    payload = message.packet.data;
  }
  void operator()(const Finished& message) const {
    wire::Finished& out = *envelope.mutable_finished();
    out.set_dispatch(message.dispatch);
    devices::to_proto(message.outcome, *out.mutable_outcome());
    out.set_upstream_failed(message.upstream_failed);
    out.set_trace(message.trace);
  }
};

Submit get_submit(const wire::Submit& in, const Payload& data) {
  Submit message{.sequence = in.sequence(),
                 .commands = in.recorded(),
                 .execution = in.execution(),
                 .is_traced = in.is_traced(),
                 .inline_devices = {in.inline_devices().begin(), in.inline_devices().end()},
                 .upstream_failed = in.upstream_failed()};
  if (in.has_commands()) message.commands = from_proto(in.commands());
  for (const wire::Submit::Binding& binding : in.bindings()) {
    Binding& added =
        message.bindings.emplace_back(binding.slot(), binding.buffer(), binding.size());
    added.is_returned = binding.is_returned();
    added.home = binding.home();
    if (!binding.has_offset()) continue;
    if (binding.offset() < 0 || added.size < 0 ||
        added.size > std::ssize(data.bytes()) - binding.offset()) {
      throw InputError("an array is outside the payload");
    }
    added.data = data.slice(binding.offset(), added.size);
    added.is_sent = true;
  }
  return message;
}

// Looks among the alternatives of Message, from `kIndex` on, for the class of the envelope's body.
template <size_t kIndex = 0>
Message take_generated(wire::Envelope& in) {
  if constexpr (kIndex == std::variant_size_v<Message>) {
    throw InputError("its kind is unknown");
  } else {
    using Body = std::variant_alternative_t<kIndex, Message>;
    if constexpr (Generated<Body>) {
      if (field_of<Body>()->number() == in.body_case()) return std::move(body_of<Body>(in));
    }
    return take_generated<kIndex + 1>(in);
  }
}

Message take_message(wire::Envelope& in, const Payload& data) {
  switch (in.body_case()) {
    case wire::Envelope::kLoad:
      return Load{in.load().id(), in.load().example_chip(), drypod::from_proto(in.load().kernel())};
    case wire::Envelope::kRecord:
      return Record{in.record().id(), from_proto(in.record().commands())};
    case wire::Envelope::kSubmit:
      return get_submit(in.submit(), data);
    case wire::Envelope::kSendData:
      return SendData{in.send_data(), data};
    case wire::Envelope::kDownload:
      return Download{in.download(), data};
    case wire::Envelope::kForward: {
      Forward message{in.forward().dispatch(), devices::from_proto(in.forward().packet())};
      message.packet.data = data;
      return message;
    }
    case wire::Envelope::kFinished:
      return Finished{in.finished().dispatch(), devices::from_proto(in.finished().outcome()),
                      in.finished().upstream_failed(), in.finished().trace()};
    default:
      return take_generated(in);
  }
}

}  // namespace

transport::Message encode(const Message& message) {
  const auto* const forward = std::get_if<Forward>(&message);
  if (forward != nullptr && only_signals(forward->packet)) return {encode_signal(*forward)};
  wire::Envelope envelope;
  Payload payload;
  std::visit(Encoder{envelope, payload}, message);
  return {envelope.SerializeAsString(), std::move(payload)};
}

Message decode(const transport::Message& message) {
  try {
    if (message.header.starts_with('\0')) return decode_signal(message);
    wire::Envelope envelope;
    if (!envelope.ParseFromString(message.header)) throw InputError("it cannot be parsed");
    return take_message(envelope, message.payload);
  } catch (const InputError& error) {
    throw ClusterError(std::string("a message is malformed: ") + error.what());
  }
}

std::optional<Forward> peek_packet(std::string_view header) {
  constexpr size_t kLongestHeader = 1024;
  wire::Envelope envelope;
  if (header.size() > kLongestHeader ||
      !envelope.ParseFromArray(header.data(), static_cast<int>(header.size())) ||
      !envelope.has_forward()) {
    return std::nullopt;
  }
  try {
    return std::get<Forward>(take_message(envelope, {}));
  } catch (const InputError&) {
    return std::nullopt;  // `decode` will report it.
  }
}

}  // namespace drypod::scheduler
