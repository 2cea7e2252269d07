#include "drypod/devices/checks/core_prover.h"

#include <algorithm>

namespace drypod::checks {
namespace {

// The signals that held waits have taken are not yet dropped.
constexpr uint32_t kMostHeldWaits = 1 << 16;

}  // namespace

void CoreProver::add_accesses(std::span<const Access> accesses) {
  if (accesses.empty()) return;
  add_waits();
  chosen_.clear();
  for (const Access& access : accesses) {
    if (access.buffer.owner.chip != core_.chip) return give_up();
    chosen_.push_back(&access);
  }
  if (!std::ranges::is_sorted(chosen_, {}, &Access::begin)) {
    std::ranges::stable_sort(chosen_, {}, &Access::begin);
  }
  own_.add_accesses(chosen_, knowledge_);
}

void CoreProver::add_event(const Event& event) {
  ++epoch_;
  const Completion change{event.semaphore, event.amount};
  if (event.kind == Event::Kind::kWait) {
    hold_wait(change);
  } else if (event.kind == Event::Kind::kLoan) {
    give_up();
  } else if (event.kind == Event::Kind::kSignal) {
    add_waits();
    ChipProver* const target = address(event.semaphore);
    if (target != nullptr) target->add_signal({core_, epoch_, &knowledge_}, change);
  }
}

void CoreProver::add_transfer(const Completion& arrival, const std::optional<Completion>& departure,
                              std::span<const Access> accesses) {
  add_waits();
  const ChipProver::Origin origin{core_, ++epoch_, &knowledge_};
  const auto choose = [&](bool departs) -> std::span<const Access* const> {
    chosen_.clear();
    for (const Access& access : accesses) {
      if (departs == (departure && !access.writes)) chosen_.push_back(&access);
    }
    return chosen_;
  };
  if (ChipProver* const target = address(arrival.semaphore)) {
    target->add_transfer(origin, arrival, choose(false));
  } else if (!departure) {
    give_up();
  }
  if (!departure) return;
  if (departure->semaphore.owner != core_) give_up();
  own_.add_transfer(origin, *departure, choose(true));
  ++epoch_;
}

void CoreProver::finish(CoreLog& log) {
  add_waits();
  log.proof = own_.proof();
  log.barrier_epoch = barrier_epoch_;
  for (const uint64_t bits : barrier_peers_) {
    const auto peer = std::bit_cast<CoreId>(bits);
    log.barrier_peers.push_back({peer, knowledge_.of(peer, epoch_)});
  }
  std::ranges::sort(log.barrier_peers, {}, &CoreLog::BarrierPeer::core);
}

void CoreProver::hold_wait(const Completion& wait) {
  if (wait.amount < 0) return give_up();
  if (own_.is_barrier(wait.semaphore.index)) barrier_epoch_ = epoch_;
  if (wait.semaphore.index >= std::ssize(places_)) places_.resize(wait.semaphore.index + 1);
  uint32_t& place = places_[wait.semaphore.index];
  if (place >= waits_.size() || waits_[place].total.semaphore != wait.semaphore) {
    if (waits_.empty()) first_wait_ = epoch_;
    place = static_cast<uint32_t>(waits_.size());
    waits_.push_back({{wait.semaphore}});
  }
  waits_[place].total.amount += wait.amount;
  waits_[place].epoch = epoch_;
  if (epoch_ - first_wait_ >= kMostHeldWaits) add_waits();
}

void CoreProver::add_waits() {
  for (const auto& [total, epoch] : waits_) own_.add_wait(total, epoch, knowledge_);
  waits_.clear();
}

ChipProver* CoreProver::address(const Address& semaphore) {
  const CoreId target = semaphore.owner;
  if (target.chip == core_.chip) return &own_;
  // Every kernel gives its barrier semaphore the same number.
  if (own_.is_barrier(semaphore.index)) barrier_peers_.insert(std::bit_cast<uint64_t>(target));
  const auto chip = chips_.find(target.chip);
  if (chip != chips_.end()) return &chip->second;
  stamp_ = {epoch_, knowledge_.of(target, epoch_)};
  return nullptr;
}

void prove_packet(ChipProver& target, const DebugInfo& kernel, CoreId from, Stamp stamp,
                  const Completion& signal, const memory::Ref* destination) {
  if (stamp.events == 0) return target.give_up();
  const CoreId owner = signal.semaphore.owner;
  const ChipProver::Origin origin{from, stamp.events, nullptr, owner, stamp.known};
  if (destination == nullptr) return target.add_signal(origin, signal);

  const Address buffer{kernel.buffers[destination->buffer].owner_for(owner), destination->buffer};
  std::vector<Access> writes;
  writes.reserve(plane_count(*destination));
  std::vector<const Access*> chosen;
  for (int i = 0; i < plane_count(*destination); ++i) {
    writes.push_back({buffer, plane_of(*destination, i).region(), true, Actor::kRemoteDma});
    if (!writes.back().region.empty()) chosen.push_back(&writes.back());
  }
  target.add_transfer(origin, signal, chosen);
}

}  // namespace drypod::checks
