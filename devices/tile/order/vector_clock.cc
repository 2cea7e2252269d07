#include "drypod/devices/tile/order/vector_clock.h"

#include <algorithm>

namespace drypod::tile {
namespace {

// A thread holds, from the top: its chip and core, its slot in that core, and its route.
constexpr int kSlotShift = 28;
constexpr int kCoreShift = 34;
constexpr int kChipShift = 46;
constexpr Thread kSlotMask = Thread{0x3F} << kSlotShift;
constexpr uint32_t kChannels = 4;

Thread make_thread(ProcessorIndex who, uint32_t slot) {
  return Thread{who.position + 1} << kChipShift | Thread{who.core} << kCoreShift |
         Thread{slot} << kSlotShift;
}

size_t slot_of(Thread thread) { return (thread & kSlotMask) >> kSlotShift; }

}  // namespace

Thread thread_of(ProcessorIndex who) { return make_thread(who, who.processor); }

Thread thread_of(ProcessorIndex mover, uint32_t noc, abi::Channel channel) {
  return make_thread(mover, abi::kProcessors + (mover.processor * 2 + noc) * kChannels +
                                static_cast<uint32_t>(channel));
}

Thread route_of(ProcessorIndex mover, uint32_t noc, uint32_t route) {
  return thread_of(mover, noc, abi::Channel::kArrivals) | route;
}

VectorClock::VectorClock(ProcessorIndex home) : home_(make_thread(home, 0)) {}

bool VectorClock::is_local(Thread thread) const {
  return (thread & ~kSlotMask) == home_ && slot_of(thread) < kSlots;
}

uint32_t VectorClock::time_of(Thread thread) const {
  if (is_local(thread)) return local_[slot_of(thread)];
  if (!remote_) return 0;
  const auto found = std::ranges::lower_bound(*remote_, thread, {}, &Epoch::thread);
  return found != remote_->end() && found->thread == thread ? found->time : 0;
}

void VectorClock::join(Epoch epoch) {
  if (is_local(epoch.thread)) {
    uint32_t& time = local_[slot_of(epoch.thread)];
    time = std::max(time, epoch.time);
  } else if (!covers(epoch)) {
    join(std::span(&epoch, 1));
  }
}

void VectorClock::join(const VectorClock& other) {
  if (other.home_ != home_) return join(other.epochs());
  for (int slot = 0; slot < kSlots; ++slot)
    local_[slot] = std::max(local_[slot], other.local_[slot]);
  if (!other.remote_ || other.remote_ == remote_ || other.remote_ == absorbed_) return;
  if (remote_) join(*other.remote_);
  if (!remote_ || *remote_ == *other.remote_) remote_ = other.remote_;
  absorbed_ = other.remote_;
}

void VectorClock::join(std::span<const Epoch> epochs) {
  const std::span<const Epoch> known = remote_ ? *remote_ : std::span<const Epoch>();
  std::vector<Epoch> merged;
  merged.reserve(known.size() + epochs.size());
  bool has_changed = false;
  auto next = known.begin();
  for (const Epoch& epoch : epochs) {
    if (is_local(epoch.thread)) {
      join(epoch);
      continue;
    }
    while (next != known.end() && next->thread < epoch.thread) merged.push_back(*next++);
    const uint32_t before = next != known.end() && next->thread == epoch.thread ? next++->time : 0;
    has_changed |= epoch.time > before;
    merged.push_back({epoch.thread, std::max(before, epoch.time)});
  }
  if (!has_changed) return;
  merged.insert(merged.end(), next, known.end());
  remote_ = std::make_shared<const std::vector<Epoch>>(std::move(merged));
}

std::vector<Epoch> VectorClock::epochs() const {
  std::vector<Epoch> all = remote_ ? *remote_ : std::vector<Epoch>();
  const size_t remote_count = all.size();
  for (Thread slot = 0; slot < kSlots; ++slot) {
    if (local_[slot] != 0) all.push_back({home_ | slot << kSlotShift, local_[slot]});
  }
  std::ranges::inplace_merge(all, all.begin() + remote_count, {}, &Epoch::thread);
  return all;
}

}  // namespace drypod::tile
