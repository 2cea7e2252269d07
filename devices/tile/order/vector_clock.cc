#include "drypod/devices/tile/order/vector_clock.h"

#include <algorithm>

namespace drypod::tile {
namespace {

// A thread holds, from the top: its chip and core, its lane in that core, and its route.
constexpr int kLaneShift = 28;
constexpr int kCoreShift = 34;
constexpr int kChipShift = 46;
constexpr Thread kLaneMask = Thread{0x3F} << kLaneShift;
constexpr uint32_t kChannels = 4;

Thread make_thread(ProcessorIndex who, uint32_t lane) {
  return Thread{who.position + 1} << kChipShift | Thread{who.core} << kCoreShift |
         Thread{lane} << kLaneShift;
}

size_t lane_of(Thread thread) { return (thread & kLaneMask) >> kLaneShift; }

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

bool VectorClock::is_near(Thread thread) const {
  return (thread & ~kLaneMask) == home_ && lane_of(thread) < kLanes;
}

uint32_t VectorClock::time_of(Thread thread) const {
  if (is_near(thread)) return near_[lane_of(thread)];
  if (!far_) return 0;
  const auto found = std::ranges::lower_bound(*far_, thread, {}, &Epoch::thread);
  return found != far_->end() && found->thread == thread ? found->time : 0;
}

void VectorClock::join(Epoch epoch) {
  if (is_near(epoch.thread)) {
    uint32_t& time = near_[lane_of(epoch.thread)];
    time = std::max(time, epoch.time);
  } else if (!covers(epoch)) {
    join(std::span(&epoch, 1));
  }
}

void VectorClock::join(const VectorClock& other) {
  if (other.home_ != home_) return join(other.epochs());
  for (int lane = 0; lane < kLanes; ++lane) near_[lane] = std::max(near_[lane], other.near_[lane]);
  if (!other.far_ || other.far_ == far_ || other.far_ == absorbed_) return;
  if (far_) join(*other.far_);
  if (!far_ || *far_ == *other.far_) far_ = other.far_;
  absorbed_ = other.far_;
}

void VectorClock::join(std::span<const Epoch> epochs) {
  const std::span<const Epoch> known = far_ ? *far_ : std::span<const Epoch>();
  std::vector<Epoch> merged;
  merged.reserve(known.size() + epochs.size());
  bool has_changed = false;
  auto next = known.begin();
  for (const Epoch& epoch : epochs) {
    if (is_near(epoch.thread)) {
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
  far_ = std::make_shared<const std::vector<Epoch>>(std::move(merged));
}

std::vector<Epoch> VectorClock::epochs() const {
  std::vector<Epoch> all = far_ ? *far_ : std::vector<Epoch>();
  const size_t far_count = all.size();
  for (Thread lane = 0; lane < kLanes; ++lane) {
    if (near_[lane] != 0) all.push_back({home_ | lane << kLaneShift, near_[lane]});
  }
  std::ranges::inplace_merge(all, all.begin() + far_count, {}, &Epoch::thread);
  return all;
}

}  // namespace drypod::tile
