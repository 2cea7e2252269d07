#include "drypod/devices/checks/core_prover.h"

#include <algorithm>

namespace drypod::checks {

void CoreProver::add_accesses(std::span<const Access> accesses) {
  if (accesses.empty()) return;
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
    own_.add_wait(change, epoch_, knowledge_);
  } else if (event.kind == Event::Kind::kLoan) {
    give_up();
  } else if (event.kind == Event::Kind::kSignal) {
    ChipProver* const target = address(event.semaphore.owner);
    if (target != nullptr) target->add_signal({core_, epoch_, &knowledge_}, change);
  }
}

void CoreProver::add_transfer(const Completion& arrival, const std::optional<Completion>& departure,
                              std::span<const Access> accesses) {
  const ChipProver::Origin origin{core_, ++epoch_, &knowledge_};
  const auto choose = [&](bool departs) -> std::span<const Access* const> {
    chosen_.clear();
    for (const Access& access : accesses) {
      if (departs == (departure && !access.writes)) chosen_.push_back(&access);
    }
    return chosen_;
  };
  if (ChipProver* const target = address(arrival.semaphore.owner)) {
    target->add_transfer(origin, arrival, choose(false));
  } else if (!departure) {
    give_up();
  }
  if (!departure) return;
  if (departure->semaphore.owner != core_) give_up();
  own_.add_transfer(origin, *departure, choose(true));
  ++epoch_;
}

ChipProver* CoreProver::address(CoreId target) {
  if (target.chip == core_.chip) return &own_;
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
