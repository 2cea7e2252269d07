#include "drypod/devices/checks/races.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "drypod/devices/checks/race_list.h"
#include "drypod/devices/checks/region_index.h"

namespace drypod::checks {
namespace {

using Point = Ordering::Point;
using Mitigation = RaceList::Mitigation;

// After trials have cleared one pair of sites this often, it is presumed to be ordered.
constexpr int kMostClearances = 32;
// A read stops looking for earlier reads to replace after this many that it cannot.
constexpr int kMostReadsPassed = 8;

// An access, with its position and time in the replay.
struct TimedAccess {
  const Access* access;
  Point begin;
  uint32_t time;
  bool departs;  // it reads the source of a remote transfer

  // Of an access that is not signalled, and has an end.
  Point end() const { return {begin.timeline, begin.position + (access->end - access->begin)}; }
  // Of one that is signalled. It is over when either finishes: data that has landed has been read.
  Point arrival() const { return {begin.timeline, begin.position - 1}; }
  Point departure() const { return begin; }
};

struct History {
  std::vector<TimedAccess> accesses;
  bool is_written = false;
  std::vector<uint32_t> start_timelines;  // timelines on which an access starts
  std::vector<uint32_t> end_timelines;    // and those that can learn first that one is over
};

void add_once(std::vector<uint32_t>& timelines, uint32_t timeline) {
  const auto place = std::ranges::lower_bound(timelines, timeline);
  if (place == timelines.end() || *place != timeline) timelines.insert(place, timeline);
}

// If all of a buffer's writes put the same bytes in place, a core that has made one itself reads
// those bytes whenever the others land. Returns such reads.
std::set<const Access*> find_filled_reads(std::span<const TimedAccess> accesses) {
  std::set<const Access*> reads;
  std::map<CoreId, const Access*> fills;
  for (const TimedAccess& each : accesses) {
    const Access& access = *each.access;
    if (access.actor == Actor::kRelease) continue;
    if (access.writes) {
      if (!write_same_bytes(access, fills.empty() ? access : *fills.begin()->second)) return {};
      fills[access.issuer] = &access;
    } else if (const auto own = fills.find(access.issuer); own != fills.end()) {
      if (own->second->end <= access.begin && covers(own->second->region, access.region))
        reads.insert(&access);
    }
  }
  return reads;
}

// Finds the races of one dispatch. Each buffer's accesses are walked in the order of one legal
// schedule. An access is compared with the earlier ones that a RegionIndex finds near it, and then
// replaces those that it covers, which keeps the index small.
//
// The Ordering's sweeps prove nearly all pairs ordered. A pair that is left is reported only once a
// trial has shown a schedule in which the two overlap; repeats of a reported race are counted
// without one. If the trial clears the pair, later sweeps reach further.
class RaceFinder {
 public:
  RaceFinder(const DispatchLog& dispatch, LogReplay& replay)
      : dispatch_(dispatch), replay_(replay), ordering_(replay.ordering) {}

  std::vector<Finding> find() {
    for (const CoreLog& log : dispatch_.cores) {
      place_accesses(log);
      if (!dispatch_.starts_with_barrier) find_entry_requirements(log);
    }
    std::erase_if(histories_, [](const auto& entry) { return !entry.second.is_written; });
    for (const auto& [buffer, history] : histories_) {
      for (const uint32_t from : history.end_timelines) {
        for (const uint32_t to : history.start_timelines) ordering_.watch(from, to);
      }
    }
    for (const EntryRequirement& requirement : entry_requirements_) check_entry(requirement);
    for (auto& [buffer, history] : histories_) check_buffer(history.accesses);
    return races_.findings(dispatch_.symbols);
  }

  int64_t work() const { return ordering_.work() + comparisons_; }

 private:
  // An event that needs its target chip to have entered the kernel.
  struct EntryRequirement {
    CoreId issuer;
    const Event* event;
    Point entry;
    Point at;
  };

  void place_accesses(const CoreLog& log) {
    const Point start = replay_.at(log.core, 0);
    for (const Access& access : log.accesses) {
      const Point begin{start.timeline, start.position + access.begin};
      const bool departs = access.is_signalled && !access.writes &&
                           access.begin < log.events.size() &&
                           log.events[access.begin].kind == Event::Kind::kDeparture;
      const TimedAccess placed{&access, begin, ordering_.time_of(begin), departs};
      History& history = histories_[access.buffer];
      history.accesses.push_back(placed);
      history.is_written |= access.writes;
      add_once(history.start_timelines, begin.timeline);
      if (!access.is_signalled || departs) add_once(history.end_timelines, begin.timeline);
      if (access.is_signalled)
        add_once(history.end_timelines, ordering_.owner_at(placed.arrival()));
    }
  }

  void find_entry_requirements(const CoreLog& log) {
    std::set<std::pair<ChipId, uint32_t>> seen;  // a site's first event is its earliest
    for (uint32_t i = 0; i < log.events.size(); ++i) {
      const Event& event = log.events[i];
      const ChipId target = event.semaphore.owner.chip;
      if (target == log.core.chip || !seen.insert({target, event.site}).second) continue;
      const Lifetime lifetime =
          dispatch_.symbols(target).semaphore_array(event.semaphore.index).lifetime;
      if (event.kind == Event::Kind::kSignal && lifetime != Lifetime::kKernel) continue;
      const EntryRequirement requirement{log.core, &event, replay_.entry(target),
                                         replay_.at(log.core, i)};
      ordering_.watch(requirement.entry.timeline, requirement.at.timeline);
      entry_requirements_.push_back(requirement);
    }
  }

  void check_entry(const EntryRequirement& requirement) {
    if (ordering_.precedes(requirement.entry, requirement.at)) return;
    if (races_.has_early(*requirement.event) ||
        ordering_.reaches_before(requirement.entry, requirement.at)) {
      races_.add_early(requirement.issuer, *requirement.event);
    } else {
      ordering_.widen();
    }
  }

  // Walks the accesses in an order that agrees with `precedes`. One that a later access covers and
  // follows is dropped, since whatever races with it races with that one too.
  void check_buffer(std::vector<TimedAccess>& accesses) {
    if (!std::ranges::is_sorted(accesses, {}, &TimedAccess::time)) {
      std::ranges::stable_sort(accesses, {}, &TimedAccess::time);
    }
    filled_reads_ = find_filled_reads(accesses);
    warned_of_same_bytes_ = nullptr;
    RegionIndex<const TimedAccess*> reads;
    RegionIndex<const TimedAccess*> writes;
    const auto is_release = [](const TimedAccess& each) {
      return each.access->actor == Actor::kRelease;
    };
    const auto last = std::find_if(accesses.rbegin(), accesses.rend(), is_release);
    const TimedAccess* const last_release = last == accesses.rend() ? nullptr : &*last;
    for (const TimedAccess& later : accesses) {
      const Access& access = *later.access;
      if (is_release(later)) {
        const auto compare = [&](const TimedAccess* earlier) {
          if (&later == last_release || earlier->access->issuer == access.issuer) {
            check_release(*earlier, later);
          }
          return VisitResult::kKeep;
        };
        writes.visit_near(access.region, compare);
        reads.visit_near(access.region, compare);
        continue;
      }
      if (last_release != nullptr && &later > last_release) check_release(later, *last_release);
      const auto compare = [&](const TimedAccess* earlier) { return check_pair(*earlier, later); };
      writes.visit_near(access.region, compare);
      if (access.writes) {
        reads.visit_near(access.region, compare);
      } else {
        int passed = 0;
        reads.visit_near(access.region, [&](const TimedAccess* earlier) {
          if (replaces_read(later, *earlier)) return VisitResult::kDrop;
          return ++passed < kMostReadsPassed ? VisitResult::kKeep : VisitResult::kStop;
        });
      }
      (access.writes ? writes : reads).insert(access.region, &later);
    }
  }

  // Another core's transfer may be meant for the next time that the scope is entered, so it is held
  // only against the last release. One that is never waited for is left to the check for leaks.
  void check_release(const TimedAccess& transfer, const TimedAccess& release) {
    ++comparisons_;
    const Access& a = *transfer.access;
    if (!a.is_signalled || precedes(transfer, release) || precedes_in_order(transfer, release) ||
        !ordering_.completion(transfer.departs ? transfer.departure() : transfer.arrival(), true)) {
      return;
    }
    if (races_.has(a, *release.access, Mitigation::kNone) || can_overlap(transfer, release, true)) {
      races_.add(a, *release.access, Mitigation::kNone);
    } else {
      ordering_.widen();
    }
  }

  static bool were_compared_by_logger(const Access& a, const Access& b) {
    return a.issuer == b.issuer && !a.is_signalled && !b.is_signalled;
  }

  bool replaces_read(const TimedAccess& later, const TimedAccess& earlier) {
    ++comparisons_;
    const Access& a = *earlier.access;
    const Access& b = *later.access;
    return (a.may_be_masked || !b.may_be_masked) && covers(b.region, a.region) &&
           (were_compared_by_logger(a, b) ? a.end <= b.end : precedes(earlier, later));
  }

  // One of the two writes. Drops `earlier` if `later` overwrites all of it.
  VisitResult check_pair(const TimedAccess& earlier, const TimedAccess& later) {
    ++comparisons_;
    const Access& a = *earlier.access;
    const Access& b = *later.access;
    // One such warning is enough for an access; n equal copies would draw one for each pair.
    if (&later == warned_of_same_bytes_ && write_same_bytes(a, b)) return VisitResult::kKeep;
    bool hides = b.writes && (a.is_atomic || !b.is_atomic) && covers(b.region, a.region);
    if (were_compared_by_logger(a, b)) {
      hides &= a.end <= b.end;
    } else if (commute(a, b)) {
      hides = hides && precedes(earlier, later);
    } else if ((hides || overlaps(a.region, b.region)) && !precedes(earlier, later)) {
      confirm(earlier, later);
      if (write_same_bytes(a, b)) warned_of_same_bytes_ = &later;
      // After a mere warning, what races with `earlier` alone must still be found.
      hides &= !write_same_bytes(a, b) && !a.may_be_masked;
    }
    return hides ? VisitResult::kDrop : VisitResult::kKeep;
  }

  Mitigation mitigation_of(const Access& a, const Access& b) const {
    if (write_same_bytes(a, b) || filled_reads_.contains(a.writes ? &b : &a))
      return Mitigation::kSameBytes;
    if (a.may_be_masked || b.may_be_masked) return Mitigation::kMaskedAway;
    const bool overwrite = a.writes && b.writes && !a.is_atomic && !b.is_atomic;
    const BufferInfo& buffer = dispatch_.symbols(b.buffer.owner.chip).buffers.at(b.buffer.index);
    if (overwrite && std::max(a.region.offset, b.region.offset) >= buffer.kept_bytes)
      return Mitigation::kSlicedOff;
    return overwrite && dispatch_.symbols(a.issuer.chip).are_alike(a.issuer, b.issuer)
               ? Mitigation::kAlike
               : Mitigation::kNone;
  }

  void confirm(const TimedAccess& earlier, const TimedAccess& later) {
    const Access& a = *earlier.access;
    const Access& b = *later.access;
    const Mitigation harm = mitigation_of(a, b);
    const Mitigation suspected =
        precedes_in_order(earlier, later) ? Mitigation::kOnlyIfInOrder : harm;
    if (races_.has(a, b, suspected)) return races_.add(a, b, suspected);

    int& clearances = clearances_[{a.site, b.site}];
    if (clearances == kMostClearances) return;
    std::optional<Mitigation> found;
    if (can_overlap(earlier, later, false)) {
      const bool needs_disorder =
          suspected == Mitigation::kOnlyIfInOrder ||
          (a.actor == Actor::kRemoteDma && !can_overlap(earlier, later, true));
      found = needs_disorder ? Mitigation::kOnlyIfInOrder : harm;
      races_.add(a, b, *found);
    }
    if (found != suspected && !ordering_.widen()) ++clearances;
  }

  bool precedes(const TimedAccess& earlier, const TimedAccess& later) {
    if (!earlier.access->is_signalled) {
      return earlier.access->end != kNoEpoch && ordering_.precedes(earlier.end(), later.begin);
    }
    return is_awaited_before(earlier, later, false);
  }

  bool precedes_in_order(const TimedAccess& earlier, const TimedAccess& later) {
    if (!earlier.access->is_signalled) return false;
    const int32_t stream = ordering_.step_at(earlier.arrival()).stream;
    if (stream == Ordering::kNoStream) return false;
    const bool lands_behind = later.access->is_signalled && later.access->writes &&
                              later.begin.timeline == earlier.begin.timeline &&
                              later.begin.position > earlier.begin.position &&
                              ordering_.step_at(later.arrival()).stream == stream;
    return lands_behind || is_awaited_before(earlier, later, true);
  }

  // Whether a wait for either end of a transfer precedes `later`.
  bool is_awaited_before(const TimedAccess& transfer, const TimedAccess& later, bool in_order) {
    const auto ends_before = [&](Point start) {
      const std::optional<Point> wait = ordering_.completion(start, in_order);
      return wait && ordering_.precedes(*wait, later.begin);
    };
    return (transfer.departs && ends_before(transfer.departure())) ||
           ends_before(transfer.arrival());
  }

  // Whether some schedule starts `later` before `earlier` is over.
  bool can_overlap(const TimedAccess& earlier, const TimedAccess& later, bool in_order) {
    if (!earlier.access->is_signalled) {
      return earlier.access->end == kNoEpoch ||
             ordering_.reaches_before(earlier.end(), later.begin);
    }
    const std::array transfers{earlier.arrival(), earlier.departure()};
    return ordering_.reaches_during(std::span(transfers).first(earlier.departs ? 2 : 1), in_order,
                                    later.begin);
  }

  const DispatchLog& dispatch_;
  LogReplay& replay_;
  Ordering& ordering_;
  std::vector<EntryRequirement> entry_requirements_;
  std::map<Address, History> histories_;
  std::map<std::pair<uint32_t, uint32_t>, int> clearances_;  // by the two sites
  RaceList races_{RaceList::Source::kLogs};
  const TimedAccess* warned_of_same_bytes_ = nullptr;
  std::set<const Access*> filled_reads_;  // of the current buffer
  int64_t comparisons_ = 0;
};

// A signal that lowers another core's semaphore may come before or after each wait on it. A race is
// certain if it remains when all such signals come first.
void doubt_lowered_races(std::span<const DispatchLog* const> dispatches,
                         std::vector<Finding>& races) {
  std::optional<LogReplay> strict = replay_logs(dispatches, {.lowers_first = true});
  const std::vector<Finding> certain =
      strict ? RaceFinder(*dispatches.front(), *strict).find() : std::vector<Finding>();
  for (Finding& race : races) {
    const auto is_same = [&](const Finding& other) { return is_repeat(other, race); };
    if (race.severity == Severity::kWarning || std::ranges::any_of(certain, is_same)) continue;
    race.severity = Severity::kWarning;
    race.hint =
        "these are ordered only if a negative signal arrives before a wait; signal another "
        "semaphore instead of lowering this one";
  }
}

}  // namespace

std::vector<Finding> find_races(std::span<const DispatchLog* const> dispatches, int64_t* work) {
  std::optional<LogReplay> replay = replay_logs(dispatches, {});
  if (!replay) {
    const CoreId core = dispatches.front()->cores.front().core;
    const DebugInfo& kernel = dispatches.front()->symbols(core.chip);
    return {
        {.severity = Severity::kWarning,
         .message =
             "races between cores were not checked, since the kernel's waits cannot be replayed",
         .sites = {site_on(core, "calls " + kernel.kernel, kernel.sites.at(0))}}};
  }
  RaceFinder finder(*dispatches.front(), *replay);
  std::vector<Finding> races = finder.find();
  if (work != nullptr) *work = finder.work();
  if (replay->has_lowered_waits && !races.empty()) doubt_lowered_races(dispatches, races);
  return races;
}

}  // namespace drypod::checks
