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
  out.set_split_step(ref.split_step);
  out.set_folds(ref.folds);
  out.set_fold_stride(ref.fold_stride);
}

memory::Ref get(const proto::device::Packet::Ref& in) {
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
          .split_step = in.split_step(),
          .folds = in.folds(),
          .fold_stride = in.fold_stride()};
}

void put(const memory::Origin& origin, proto::device::Packet::Origin& out) {
  put({origin.core, origin.buffer}, *out.mutable_buffer());
  out.set_site(origin.site);
  out.set_reason(static_cast<uint32_t>(origin.reason));
  out.set_dim(origin.violation.dim);
  out.set_start(origin.violation.start);
  out.set_stop(origin.violation.stop);
  out.set_extent(origin.violation.extent);
  if (origin.load_site) out.set_load_site(*origin.load_site);
}

memory::Origin get(const proto::device::Packet::Origin& in) {
  const Address buffer = get(in.buffer());
  return {buffer.owner,
          in.site(),
          buffer.index,
          enum_from_proto(in.reason(), memory::Origin::Reason::kOtherIteration),
          {in.dim(), in.start(), in.stop(), in.extent()},
          in.has_load_site() ? std::optional(in.load_site()) : std::nullopt};
}

void put(const BlockedCore& core, proto::device::Outcome::BlockedCore& out) {
  to_proto_with_witness(core.wait, *out.mutable_wait());
  put(core.semaphore, *out.mutable_semaphore());
  for (const Address& target : core.would_signal) put(target, *out.add_would_signal());
  out.set_hint(core.hint);
}

BlockedCore get(const proto::device::Outcome::BlockedCore& in) {
  BlockedCore core{drypod::from_proto(in.wait()), get(in.semaphore()), {}, in.hint()};
  for (const proto::device::Address& target : in.would_signal()) {
    core.would_signal.push_back(get(target));
  }
  return core;
}

void put(const CoreLog& log, proto::device::CoreLog& out) {
  put({log.core}, *out.mutable_core());
  out.set_packed_events(log.packed_events);
  out.set_packed_accesses(log.packed_accesses);
  out.set_proof(static_cast<uint32_t>(log.proof));
  out.set_barrier_epoch(log.barrier_epoch);
  for (const auto& [core, known] : log.barrier_peers) {
    proto::device::CoreLog::BarrierPeer& added = *out.add_barrier_peers();
    put({core}, *added.mutable_core());
    added.set_known(known);
  }
  for (const auto& [semaphore, count, key] : log.carried) {
    proto::device::CoreLog::Carried& added = *out.add_carried();
    added.set_semaphore(semaphore);
    added.set_count(count);
    added.set_key(key);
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
    added.set_may_be_masked(access.may_be_masked);
    added.set_is_atomic(access.is_atomic);
    added.set_copy_key(access.copy_key);
  }
}

CoreLog get(const proto::device::CoreLog& in) {
  CoreLog log{.core = get(in.core()).owner,
              .packed_events = in.packed_events(),
              .packed_accesses = in.packed_accesses(),
              .proof = enum_from_proto(in.proof(), Proof::kWhole),
              .barrier_epoch = in.barrier_epoch()};
  for (const proto::device::CoreLog::BarrierPeer& peer : in.barrier_peers()) {
    log.barrier_peers.push_back({get(peer.core()).owner, peer.known()});
  }
  for (const proto::device::CoreLog::Carried& carried : in.carried()) {
    log.carried.push_back({carried.semaphore(), carried.count(), carried.key()});
  }
  for (const proto::device::CoreLog::Event& event : in.events()) {
    log.events.push_back({enum_from_proto(event.kind(), Event::Kind::kLoan), event.remote(),
                          event.site(), get(event.semaphore()), event.amount()});
  }
  for (const proto::device::CoreLog::Access& access : in.accesses()) {
    log.accesses.push_back(
        {.buffer = get(access.buffer()),
         .region = {access.offset(), access.run(), dims_from_proto(access.counts()),
                    dims_from_proto(access.strides())},
         .writes = access.writes(),
         .actor = enum_from_proto(access.actor(), Actor::kRelease),
         .site = access.site(),
         .issuer = log.core,
         .begin = access.begin(),
         .end = access.end(),
         .is_signalled = access.is_signalled(),
         .may_be_masked = access.may_be_masked(),
         .is_atomic = access.is_atomic(),
         .copy_key = access.copy_key()});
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
  for (const memory::Origin& origin : packet.undefined) put(origin, *out.add_undefined());
  out.set_command(packet.command);
  out.set_stamp_events(packet.stamp.events);
  out.set_stamp_known(packet.stamp.known);
}

Packet from_proto(const proto::device::Packet& in) {
  Packet packet{.from = get(in.from()).owner,
                .site = in.site(),
                .semaphore = get(in.semaphore()),
                .amount = in.amount(),
                .command = in.command(),
                .stamp = {in.stamp_events(), in.stamp_known()}};
  if (in.has_destination()) packet.destination = get(in.destination());
  for (const auto& origin : in.undefined()) packet.undefined.push_back(get(origin));
  return packet;
}

void to_proto(const Outcome& outcome, proto::device::Outcome& out) {
  findings_to_proto_with_witnesses(outcome.findings, *out.mutable_findings());
  findings_to_proto_with_witnesses(outcome.findings_at_exit, *out.mutable_findings_at_exit());
  findings_to_proto_with_witnesses(outcome.barrier_leaks, *out.mutable_barrier_leaks());
  out.set_halted(outcome.halted);
  for (const BlockedCore& core : outcome.blocked) put(core, *out.add_blocked());
  for (const BlockedCore& core : outcome.loans) put(core, *out.add_loans());
  findings_to_proto_with_witnesses(outcome.racy_reads, *out.mutable_racy_reads());
  for (const Site& read : outcome.used_racy_reads)
    to_proto_with_witness(read, *out.add_used_racy_reads());
  for (const CoreLog& log : outcome.logs) put(log, *out.add_logs());
  add_all(outcome.histories, *out.mutable_histories());
}

Outcome from_proto(const proto::device::Outcome& in) {
  Outcome outcome{findings_from_proto(in.findings()), findings_from_proto(in.findings_at_exit()),
                  findings_from_proto(in.barrier_leaks()), in.halted()};
  for (const auto& core : in.blocked()) outcome.blocked.push_back(get(core));
  for (const auto& core : in.loans()) outcome.loans.push_back(get(core));
  outcome.racy_reads = findings_from_proto(in.racy_reads());
  for (const proto::Site& read : in.used_racy_reads()) {
    outcome.used_racy_reads.push_back(drypod::from_proto(read));
  }
  for (const proto::device::CoreLog& log : in.logs()) outcome.logs.push_back(get(log));
  outcome.histories.assign(in.histories().begin(), in.histories().end());
  return outcome;
}

}  // namespace drypod::devices
