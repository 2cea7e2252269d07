#include "drypod/devices/interface/messages.h"

#include <utility>

#include "drypod/core/kernel/messages.h"
#include "drypod/core/proto/fields.h"

namespace drypod::devices {
namespace {

void put(const Address& address, proto::device::Address& out) {
  out.set_chip(address.owner.chip);
  out.set_core(address.owner.core);
  out.set_kind(static_cast<uint32_t>(address.owner.kind));
  out.set_subcore(address.owner.subcore);
  out.set_index(address.index);
}

Address get(const proto::device::Address& in) {
  if (!std::in_range<int16_t>(in.core()) || !std::in_range<uint8_t>(in.subcore())) {
    throw InputError("the number of a core is out of range");
  }
  return {{in.chip(), in.core(), enum_from_proto(in.kind(), CoreKind::kSparseVector),
           static_cast<uint8_t>(in.subcore())},
          in.index()};
}

void put(const memory::Ref& ref, proto::device::Packet::Ref& out) {
  out.set_buffer(ref.buffer);
  out.set_type(static_cast<uint32_t>(ref.type));
  out.set_stored(static_cast<uint32_t>(ref.stored));
  out.set_offset(ref.offset);
  add_all(ref.shape, *out.mutable_shape());
  add_all(ref.strides, *out.mutable_strides());
  add_all(ref.valid, *out.mutable_valid());
  out.set_piece_stride(ref.piece_stride);
  out.set_split_dim(ref.split_dim);
  out.set_phase(ref.phase);
  if (ref.in_bounds()) return;
  proto::device::Packet::Violation& violation = *out.mutable_violation();
  violation.set_dim(ref.violation.dim);
  violation.set_start(ref.violation.start);
  violation.set_stop(ref.violation.stop);
  violation.set_extent(ref.violation.extent);
}

memory::Ref get(const proto::device::Packet::Ref& in) {
  const proto::device::Packet::Violation& violation = in.violation();
  return {.buffer = in.buffer(),
          .type = enum_from_proto(in.type(), ElementType::kF32),
          .stored = enum_from_proto(in.stored(), ElementType::kF32),
          .offset = in.offset(),
          .shape = dims_from_proto(in.shape()),
          .strides = dims_from_proto(in.strides()),
          .valid = dims_from_proto(in.valid()),
          .piece_stride = in.piece_stride(),
          .split_dim = in.split_dim(),
          .phase = in.phase(),
          .violation = {in.has_violation() ? violation.dim() : -1, violation.start(),
                        violation.stop(), violation.extent()}};
}

void put(const CoreLog& log, proto::device::CoreLog& out) {
  put({log.core}, *out.mutable_core());
  for (const auto& [semaphore, count] : log.carried) {
    proto::device::CoreLog::Carried& added = *out.add_carried();
    added.set_semaphore(semaphore);
    added.set_count(count);
  }
  for (const Event& event : log.events) {
    proto::device::CoreLog::Event& added = *out.add_events();
    added.set_kind(static_cast<uint32_t>(event.kind));
    added.set_remote(event.remote);
    added.set_site(event.site);
    put(event.semaphore, *added.mutable_semaphore());
    added.set_amount(event.amount);
  }
  for (const Access& access : log.accesses) {
    proto::device::CoreLog::Access& added = *out.add_accesses();
    put(access.buffer, *added.mutable_buffer());
    added.set_offset(access.region.offset);
    added.set_run(access.region.run);
    add_all(access.region.counts, *added.mutable_counts());
    add_all(access.region.strides, *added.mutable_strides());
    added.set_writes(access.writes);
    added.set_actor(static_cast<uint32_t>(access.actor));
    added.set_site(access.site);
    added.set_begin(access.begin);
    added.set_end(access.end);
    added.set_is_signalled(access.is_signalled);
  }
}

CoreLog get(const proto::device::CoreLog& in) {
  CoreLog log{.core = get(in.core()).owner};
  for (const proto::device::CoreLog::Carried& carried : in.carried()) {
    log.carried.push_back({carried.semaphore(), carried.count()});
  }
  for (const proto::device::CoreLog::Event& event : in.events()) {
    log.events.push_back({enum_from_proto(event.kind(), Event::Kind::kRead), event.remote(),
                          event.site(), get(event.semaphore()), event.amount()});
  }
  for (const proto::device::CoreLog::Access& access : in.accesses()) {
    log.accesses.push_back(
        {.buffer = get(access.buffer()),
         .region = {access.offset(), access.run(), dims_from_proto(access.counts()),
                    dims_from_proto(access.strides())},
         .writes = access.writes(),
         .actor = enum_from_proto(access.actor(), Actor::kRemoteDma),
         .site = access.site(),
         .issuer = log.core,
         .begin = access.begin(),
         .end = access.end(),
         .is_signalled = access.is_signalled()});
  }
  return log;
}

}  // namespace

void to_proto(const Packet& packet, proto::device::Packet& out) {
  put({packet.from}, *out.mutable_from());
  out.set_site(packet.site);
  put(packet.semaphore, *out.mutable_semaphore());
  out.set_amount(packet.amount);
  if (packet.destination) put(*packet.destination, *out.mutable_destination());
  if (const std::optional<memory::Origin>& origin = packet.undefined) {
    put({origin->core, origin->buffer}, *out.mutable_undefined()->mutable_buffer());
    out.mutable_undefined()->set_site(origin->site);
  }
  out.set_command(packet.command);
}

Packet from_proto(const proto::device::Packet& in) {
  Packet packet{.from = get(in.from()).owner,
                .site = in.site(),
                .semaphore = get(in.semaphore()),
                .amount = in.amount(),
                .command = in.command()};
  if (in.has_destination()) packet.destination = get(in.destination());
  if (in.has_undefined()) {
    const Address buffer = get(in.undefined().buffer());
    packet.undefined = {buffer.owner, in.undefined().site(), buffer.index};
  }
  return packet;
}

void to_proto(const Outcome& outcome, proto::device::Outcome& out) {
  findings_to_proto(outcome.findings, *out.mutable_findings());
  findings_to_proto(outcome.findings_at_exit, *out.mutable_findings_at_exit());
  findings_to_proto(outcome.barrier_leaks, *out.mutable_barrier_leaks());
  out.set_halted(outcome.halted);
  for (const BlockedCore& core : outcome.blocked) {
    proto::device::Outcome::BlockedCore& added = *out.add_blocked();
    drypod::to_proto(core.wait, *added.mutable_wait());
    put(core.semaphore, *added.mutable_semaphore());
    for (const Address& target : core.would_signal) put(target, *added.add_would_signal());
    added.set_hint(core.hint);
  }
  for (const CoreLog& log : outcome.logs) put(log, *out.add_logs());
}

Outcome from_proto(const proto::device::Outcome& in) {
  Outcome outcome{findings_from_proto(in.findings()), findings_from_proto(in.findings_at_exit()),
                  findings_from_proto(in.barrier_leaks()), in.halted()};
  for (const proto::device::Outcome::BlockedCore& core : in.blocked()) {
    outcome.blocked.push_back(
        {drypod::from_proto(core.wait()), get(core.semaphore()), {}, core.hint()});
    for (const proto::device::Address& target : core.would_signal()) {
      outcome.blocked.back().would_signal.push_back(get(target));
    }
  }
  for (const proto::device::CoreLog& log : in.logs()) outcome.logs.push_back(get(log));
  return outcome;
}

}  // namespace drypod::devices
