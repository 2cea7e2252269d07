#include "drypod/devices/checks/ordering.h"

#include <algorithm>
#include <cassert>
#include <unordered_map>

namespace drypod::checks {

Ordering::Ordering(std::vector<std::vector<Step>> timelines,
                   const std::vector<Semaphore>& semaphores)
    : timelines_(timelines.size()) {
  for (size_t t = 0; t < timelines.size(); ++t) {
    timelines_[t].states.resize(timelines[t].size());
    timelines_[t].steps = std::move(timelines[t]);
  }
  counters_.reserve(semaphores.size());
  for (const Semaphore& semaphore : semaphores) {
    std::vector<uint32_t>& owned = timelines_[semaphore.owner].owned;
    const auto rank = static_cast<uint32_t>(owned.size());
    owned.push_back(static_cast<uint32_t>(counters_.size()));
    counters_.push_back({semaphore.owner, rank, semaphore.initial, semaphore.initial});
  }
  run_first_schedule();
  if (consistent_) find_consumers();
}

void Ordering::watch(uint32_t from, uint32_t to) {
  std::vector<Watched>& watched = timelines_[from].watched;
  const auto place = std::ranges::lower_bound(watched, to, {}, &Watched::timeline);
  if (from != to && (place == watched.end() || place->timeline != to)) {
    watched.insert(place, {.timeline = to});
  }
}

bool Ordering::precedes(Point withheld, Point target) {
  if (withheld.timeline == target.timeline) return withheld.position < target.position;
  if (target.position == 0) return false;
  Timeline& line = timelines_[withheld.timeline];
  if (!line.swept) sweep(withheld.timeline);
  const auto entry =
      std::ranges::lower_bound(line.watched, target.timeline, {}, &Watched::timeline);
  assert(entry != line.watched.end() && entry->timeline == target.timeline);
  const auto& frontier = entry->frontier;
  if (frontier.empty()) return false;  // it did not have to be rewound

  const auto holds = [&](size_t i) {
    return i < frontier.size() && frontier[i].first <= withheld.position &&
           (i + 1 == frontier.size() || withheld.position < frontier[i + 1].first);
  };
  size_t& at = entry->cursor;
  if (!holds(at)) ++at;
  if (!holds(at)) {
    const auto limit = [](const auto& pair) { return pair.first; };
    at = std::ranges::upper_bound(frontier, withheld.position, {}, limit) - frontier.begin() - 1;
  }
  return frontier[at].second < target.position;
}

std::optional<Ordering::Point> Ordering::completion(Point start, bool in_order) {
  const uint32_t owner = owner_at(start);
  if (in_order && !timelines_[start.timeline].linked) link_streams(start.timeline);
  if (!timelines_[owner].swept) sweep(owner);
  const uint32_t wait = in_order ? state_at(start).completion_in_order : state_at(start).completion;
  if (wait == kNever) return std::nullopt;
  return Point{owner, wait};
}

bool Ordering::widen() {
  constexpr size_t kWidening = 4;
  if (reach_ >= timelines_.size()) return false;
  reach_ *= kWidening;
  // What narrower sweeps proved stays true, until a wider one improves on it.
  for (Timeline& line : timelines_) line.swept = line.linked = false;
  return true;
}

// Runs as far as it can from the start, but not past `stop`. A step adds `amount_of(point)`.
template <typename Amount>
bool Ordering::run_trial(Point stop, const Amount& amount_of, Point target) {
  std::vector<int64_t> totals;
  totals.reserve(counters_.size());
  for (const Counter& counter : counters_) totals.push_back(counter.initial);
  std::vector<uint32_t> positions(timelines_.size());
  for (uint32_t t = 0; t < timelines_.size(); ++t) enqueue(t);
  while (!runnable_.empty()) {
    const uint32_t t = runnable_.back();
    runnable_.pop_back();
    timelines_[t].queued = false;
    const std::vector<Step>& steps = timelines_[t].steps;
    const size_t limit =
        std::min<size_t>(steps.size(), t == stop.timeline ? stop.position : kNever);
    for (uint32_t& at = positions[t]; at < limit; ++at, ++work_) {
      const Step& step = steps[at];
      if (step.kind != Step::Kind::kWait) {
        totals[step.semaphore] += amount_of(Point{t, at});
        enqueue(counters_[step.semaphore].owner);
      } else if (totals[step.semaphore] < step.amount) {
        break;
      }
    }
  }
  return positions[target.timeline] >= target.position;
}

bool Ordering::reaches_before(Point withheld, Point target) {
  return run_trial(withheld, [&](Point point) { return step_at(point).amount; }, target);
}

bool Ordering::reaches_during(std::span<const Point> transfers, bool in_order, Point target) {
  const auto amount_of = [&](Point point) -> int64_t {
    const Step& step = step_at(point);
    for (const Point held : transfers) {
      if (held.timeline != point.timeline || held.position > point.position) continue;
      if (held.position == point.position) return std::max<int64_t>(step.amount - 1, 0);
      if (in_order && step.stream != kNoStream && step.stream == step_at(held).stream) return 0;
    }
    return step.amount;
  };
  return run_trial(kNowhere, amount_of, target);
}

void Ordering::run_first_schedule() {
  uint32_t time = 0;
  for (uint32_t t = 0; t < timelines_.size(); ++t) enqueue(t);
  // First in, first out: cores then move in step, which keeps later rewinds short.
  for (std::vector<uint32_t> round; !runnable_.empty(); round.clear()) {
    round.swap(runnable_);
    for (const uint32_t t : round) {
      Timeline& line = timelines_[t];
      line.queued = false;
      for (Point at{t, line.position}; advance(t); ++at.position) {
        line.states[at.position].time = ++time;
        const Step& step = line.steps[at.position];
        if (step.kind == Step::Kind::kWait) continue;
        Counter& counter = counters_[step.semaphore];
        const bool is_first = counter.first_signal.position == kNever;
        (is_first ? counter.first_signal : state_at(counter.last_signal).next_signal) = at;
        counter.last_signal = at;
      }
    }
  }
  consistent_ = std::ranges::all_of(
      timelines_, [](const Timeline& line) { return line.position == line.steps.size(); });
}

void Ordering::find_consumers() {
  struct Progress {
    Point next_signal;
    int64_t total;
  };
  std::vector<Progress> progress;
  progress.reserve(counters_.size());
  for (const Counter& counter : counters_) {
    progress.push_back({counter.first_signal, counter.initial});
  }
  for (uint32_t t = 0; t < timelines_.size(); ++t) {
    const std::vector<Step>& steps = timelines_[t].steps;
    for (uint32_t position = 0; position < steps.size(); ++position) {
      const Step& step = steps[position];
      if (step.kind != Step::Kind::kWait) continue;
      for (Progress& seen = progress[step.semaphore]; seen.total < step.amount;) {
        std::vector<uint32_t>& signalled = timelines_[seen.next_signal.timeline].signalled;
        if (signalled.empty() || signalled.back() != t) signalled.push_back(t);
        StepState& signal = state_at(seen.next_signal);
        signal.consumer = position;
        seen.total += step_at(seen.next_signal).amount;
        seen.next_signal = signal.next_signal;
      }
    }
  }
}

void Ordering::sweep(uint32_t swept) {
  Timeline& line = timelines_[swept];
  line.swept = true;
  swept_ = swept;
  const std::vector<uint32_t> reached = mark_reach(swept);
  rewind(swept);
  backlogs_.resize(std::max(backlogs_.size(), line.owned.size()));
  for (const uint32_t owned : line.owned) {
    backlogs_[counters_[owned].rank].clear();
    for (Point signal = counters_[owned].first_signal; signal.position != kNever;
         signal = state_at(signal).next_signal) {
      if (signal.position < timelines_[signal.timeline].position) add_to_backlog(signal);
    }
  }

  do {
    if (!runnable_.empty()) run_others();
    if (line.position < line.steps.size() && line.steps[line.position].kind == Step::Kind::kWait) {
      prove_transfers({swept, line.position});
    }
  } while (advance(swept));

  for (const uint32_t t : reached) {
    timelines_[t].in_reach = false;
    timelines_[t].watcher = nullptr;
  }
  swept_ = kNever;
}

// Marks the timelines that the swept one's signals get to first, and those that it watches.
std::vector<uint32_t> Ordering::mark_reach(uint32_t swept) {
  std::vector<uint32_t> reached;
  const auto mark = [&](uint32_t t) {
    if (!std::exchange(timelines_[t].in_reach, true)) reached.push_back(t);
  };
  mark(swept);
  for (size_t i = 0; i < reached.size() && reached.size() < reach_; ++i) {
    for (const uint32_t t : timelines_[reached[i]].signalled) {
      if (reached.size() < reach_) mark(t);
    }
  }
  for (Watched& watched : timelines_[swept].watched) {
    mark(watched.timeline);
    watched.frontier.clear();
    timelines_[watched.timeline].watcher = &watched;
  }
  return reached;
}

void Ordering::rewind(uint32_t swept) {
  std::vector<Point> undo{{swept, 0}};
  while (!undo.empty()) {
    const Point to = undo.back();
    undo.pop_back();
    Timeline& line = timelines_[to.timeline];
    if (line.position <= to.position) continue;
    enqueue(to.timeline);
    const uint32_t end = std::exchange(line.position, to.position);
    for (uint32_t position = to.position; position < end; ++position) {
      const Step& step = line.steps[position];
      if (step.kind == Step::Kind::kWait) continue;
      Counter& counter = counters_[step.semaphore];
      counter.total -= step.amount;
      const Timeline& owner = timelines_[counter.owner];
      const Point consumer{counter.owner, line.states[position].consumer};
      if (!owner.in_reach || consumer.position >= owner.position) continue;
      if (!undo.empty() && undo.back().timeline == consumer.timeline) {
        undo.back().position = std::min(undo.back().position, consumer.position);
      } else {
        undo.push_back(consumer);
      }
    }
  }
}

// Runs all but the swept timeline as far as they can go, and notes how far that is.
void Ordering::run_others() {
  const uint32_t limit = timelines_[swept_].position;
  while (!runnable_.empty()) {
    const uint32_t t = runnable_.back();
    runnable_.pop_back();
    Timeline& other = timelines_[t];
    other.queued = false;
    while (advance(t)) {
    }
    if (other.watcher == nullptr) continue;
    auto& frontier = other.watcher->frontier;
    if (!frontier.empty() && frontier.back().first == limit) frontier.pop_back();
    frontier.emplace_back(limit, other.position);
  }
}

inline void Ordering::enqueue(uint32_t timeline) {
  if (timeline == swept_ || timelines_[timeline].queued) return;
  timelines_[timeline].queued = true;
  runnable_.push_back(timeline);
}

inline bool Ordering::advance(uint32_t timeline) {
  Timeline& line = timelines_[timeline];
  if (line.position == line.steps.size()) return false;
  const Step& step = line.steps[line.position];
  Counter& counter = counters_[step.semaphore];
  if (step.kind == Step::Kind::kWait) {
    if (counter.total < step.amount) return false;
  } else {
    counter.total += step.amount;
    const Timeline& owner = timelines_[counter.owner];
    if (counter.owner == swept_) {
      add_to_backlog({timeline, line.position});
    } else if (owner.position < owner.steps.size() &&
               owner.steps[owner.position].semaphore == step.semaphore) {
      enqueue(counter.owner);
    }
  }
  ++line.position;
  ++work_;
  return true;
}

void Ordering::add_to_backlog(Point start) {
  const Step& step = step_at(start);
  if (step.kind != Step::Kind::kTransfer) return;
  state_at(start).next_in_backlog = kNever;
  std::vector<Backlog>& backlogs = backlogs_[counters_[step.semaphore].rank];
  for (Backlog& backlog : backlogs) {
    if (backlog.timeline != start.timeline || backlog.stream != step.stream) continue;
    state_at({start.timeline, backlog.last}).next_in_backlog = start.position;
    backlog.last = start.position;
    if (backlog.head == kNever) backlog.head = start.position;
    backlog.amount_from_head += step.amount;
    return;
  }
  backlogs.push_back(
      {start.timeline, step.stream, start.position, start.position, start.position, step.amount});
}

// Marks the transfers that must have finished once `wait` passes. Every signal that could precede
// it has been counted, and the slack is how far that total exceeds what it needs. Any one transfer
// may be short by the slack, so without in-order delivery they are proved only if it is zero.
void Ordering::prove_transfers(Point wait) {
  const Step& step = step_at(wait);
  const int64_t slack = counters_[step.semaphore].total - step.amount;
  std::vector<Backlog>& backlogs = backlogs_[counters_[step.semaphore].rank];
  for (Backlog& backlog : backlogs) {
    if (backlog.stream == kNoStream && slack > 0) continue;
    Timeline& sender = timelines_[backlog.timeline];
    // In order, a transfer can be missing only together with all that follow it.
    for (uint32_t& at = backlog.head; at != kNever; at = sender.states[at].next_in_backlog) {
      const int64_t following = backlog.amount_from_head - sender.steps[at].amount;
      if (following < slack) break;
      sender.states[at].completion_in_order = wait.position;
      backlog.amount_from_head = following;
    }
    if (slack > 0) continue;
    for (uint32_t at = backlog.first; at != kNever; at = sender.states[at].next_in_backlog) {
      sender.states[at].completion = wait.position;
    }
  }
  if (slack == 0) backlogs.clear();
}

// In order, a wait for a later transfer also proves the earlier ones, on any semaphore of the
// timeline that waits.
void Ordering::link_streams(uint32_t timeline) {
  Timeline& line = timelines_[timeline];
  line.linked = true;
  std::unordered_map<uint64_t, uint32_t> earliest;  // by stream and owner
  for (size_t position = line.steps.size(); position-- > 0;) {
    const Step& step = line.steps[position];
    if (step.kind != Step::Kind::kTransfer) continue;
    const uint32_t owner = counters_[step.semaphore].owner;
    if (!timelines_[owner].swept) sweep(owner);
    if (step.stream == kNoStream) continue;
    const uint64_t key = static_cast<uint64_t>(step.stream) << 32U | owner;
    uint32_t& own = line.states[position].completion_in_order;
    uint32_t& later = earliest.try_emplace(key, own).first->second;
    own = later = std::min(own, later);
  }
}

}  // namespace drypod::checks
