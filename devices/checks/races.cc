#include "devices/checks/races.h"

#include <algorithm>
#include <set>

#include "devices/checks/race_list.h"
#include "devices/checks/region_index.h"

namespace drypod::checks {
namespace {

using Point = Ordering::Point;

// An access, placed in the replay.
struct Placed {
  const Access* access;
  Point begin;
  int64_t time;

  // The steps whose completion ends a transfer's access. Data that has landed has been read.
  template <typename Test>
  bool any_signal(const Test& test) const {
    const Point arrival{begin.timeline, begin.position - 1};
    const bool departs = access->actor == Actor::kRemoteDma && !access->writes;
    return (departs && test(begin)) || test(arrival);
  }
};

class RaceFinder {
 public:
  RaceFinder(const DispatchLog& dispatch, Replay& replay)
      : dispatch_(dispatch), replay_(replay), ordering_(replay.ordering()) {}

  std::vector<Finding> find() {
    place_accesses();
    for_each_entry_duty([&](const CoreLog& log, uint32_t, ChipId target) {
      ordering_.watch(replay_.entry(target).timeline, replay_.timeline(log.core));
    });
    for_each_entry_duty([&](const CoreLog& log, uint32_t event, ChipId target) {
      if (!ordering_.precedes(replay_.entry(target), replay_.at(log.core, event))) {
        races_.add_early(log.core, log.events[event]);
      }
    });
    for (auto& [buffer, accesses] : by_buffer_) check_buffer(accesses);
    return races_.findings(dispatch_.symbols);
  }

 private:
  void place_accesses() {
    struct Parties {
      std::set<uint32_t> beginners;
      std::set<uint32_t> enders;
    };
    std::map<Address, Parties> parties;
    for (const CoreLog& log : dispatch_.cores) {
      for (const Access& access : log.accesses) {
        const Point begin = replay_.at(log.core, access.begin);
        by_buffer_[access.buffer].push_back({&access, begin, ordering_.time_of(begin)});
        Parties& involved = parties[access.buffer];
        involved.beginners.insert(begin.timeline);
        if (access.issuer.chip == access.buffer.owner.chip) involved.enders.insert(begin.timeline);
        if (access.is_signalled) {
          involved.enders.insert(replay_.timeline(log.events[access.begin - 1].semaphore.owner));
        }
      }
    }
    for (const auto& [buffer, involved] : parties) {
      for (const uint32_t from : involved.enders) {
        for (const uint32_t to : involved.beginners) ordering_.watch(from, to);
      }
    }
  }

  // Visits the events that need their target chip to have entered the kernel.
  template <typename Visit>
  void for_each_entry_duty(const Visit& visit) const {
    if (dispatch_.starts_with_barrier) return;
    for (const CoreLog& log : dispatch_.cores) {
      std::set<std::pair<ChipId, uint32_t>> seen;  // a site's first event is its earliest
      for (uint32_t i = 0; i < log.events.size(); ++i) {
        const Event& event = log.events[i];
        const ChipId target = event.semaphore.owner.chip;
        if (target == log.core.chip || !seen.insert({target, event.site}).second) continue;
        const Lifetime lifetime =
            dispatch_.symbols(target).semaphore_array(event.semaphore.index).lifetime;
        if (event.kind != Event::Kind::kSignal || lifetime == Lifetime::kKernel) {
          visit(log, i, target);
        }
      }
    }
  }

  // Walks the accesses in an order that agrees with `precedes`, keeping only those that a later
  // access does not stand for.
  void check_buffer(std::vector<Placed>& accesses) {
    std::ranges::stable_sort(accesses, {}, &Placed::time);
    RegionIndex<const Placed*> live;
    for (const Placed& later : accesses) {
      live.filter_near(later.access->region,
                       [&](const Placed* earlier) { return !check_pair(*earlier, later); });
      live.insert(later.access->region, &later);
    }
  }

  // Returns whether `later` can stand for `earlier` from now on.
  bool check_pair(const Placed& earlier, const Placed& later) {
    const Access& a = *earlier.access;
    const Access& b = *later.access;
    const bool hides = (b.writes || !a.writes) && covers(b.region, a.region);
    // The recorder has already compared these two.
    if (a.issuer == b.issuer && !a.is_signalled && !b.is_signalled) return hides && a.end <= b.end;
    if (!a.writes && !b.writes) return hides && precedes(earlier, later);
    if (overlaps(a.region, b.region) && !precedes(earlier, later)) {
      races_.add(a, b,
                 precedes_in_order(earlier, later) ? RaceList::Proof::kOnlyIfInOrder
                                                   : RaceList::Proof::kNone);
    }
    return hides;
  }

  bool precedes(const Placed& earlier, const Placed& later) {
    const Access& access = *earlier.access;
    if (!access.is_signalled) {
      return access.end != kNoEpoch &&
             ordering_.precedes(replay_.at(access.issuer, access.end), later.begin);
    }
    return earlier.any_signal([&](Point start) {
      const std::optional<Point> wait = ordering_.completion(start);
      return wait && ordering_.precedes(*wait, later.begin);
    });
  }

  bool precedes_in_order(const Placed& earlier, const Placed& later) {
    const Access& a = *earlier.access;
    const Access& b = *later.access;
    if (a.actor != Actor::kRemoteDma) return false;
    if (b.actor == Actor::kRemoteDma && a.issuer == b.issuer && a.writes && b.writes) return true;
    return earlier.any_signal([&](Point start) {
      const std::optional<Point> wait = ordering_.completion_in_order(start);
      return wait && ordering_.precedes(*wait, later.begin);
    });
  }

  const DispatchLog& dispatch_;
  Replay& replay_;
  Ordering& ordering_;
  std::map<Address, std::vector<Placed>> by_buffer_;
  RaceList races_;
};

}  // namespace

std::vector<Finding> find_races(std::span<const DispatchLog* const> dispatches) {
  std::optional<Replay> replay = Replay::of(dispatches);
  if (!replay) return {};
  return RaceFinder(*dispatches.front(), *replay).find();
}

}  // namespace drypod::checks
