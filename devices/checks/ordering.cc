#include "devices/checks/ordering.h"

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
    timelines_[semaphore.owner].owned.push_back(static_cast<uint32_t>(counters_.size()));
    counters_.push_back({semaphore.owner, semaphore.initial, semaphore.initial});
  }
  run_first_schedule();
  if (consistent_) find_consumers();
}

int64_t Ordering::time_of(Point point) const {
  return point.position == 0 ? 0 : timelines_[point.timeline].states[point.position - 1].time;
}

void Ordering::watch(uint32_t from, uint32_t to) {
  auto& watched = timelines_[from].watched;
  const auto place = std::ranges::lower_bound(watched, to, {}, [](auto& w) { return w.first; });
  if (from != to && (place == watched.end() || place->first != to)) watched.insert(place, {to, {}});
}

bool Ordering::precedes(Point withheld, Point target) {
  if (withheld.timeline == target.timeline) return withheld.position < target.position;
  if (target.position == 0) return false;
  sweep(withheld.timeline);
  const auto& watched = timelines_[withheld.timeline].watched;
  const auto entry =
      std::ranges::lower_bound(watched, target.timeline, {}, [](auto& w) { return w.first; });
  assert(entry != watched.end() && entry->first == target.timeline);
  const Trace& trace = entry->second;
  const auto after =
      std::ranges::upper_bound(trace, withheld.position, {}, [](auto& t) { return t.first; });
  return after != trace.begin() && (after - 1)->second < target.position;
}

std::optional<Ordering::Point> Ordering::completion(Point start) {
  const uint32_t owner = counters_[step_at(start).semaphore].owner;
  sweep(owner);
  const uint32_t wait = state_at(start).completion;
  if (wait == kNever) return std::nullopt;
  return Point{owner, wait};
}

std::optional<Ordering::Point> Ordering::completion_in_order(Point start) {
  link_streams();
  const Point wait = state_at(start).completion_in_order;
  if (wait.position == kNever) return std::nullopt;
  return wait;
}

void Ordering::run_first_schedule() {
  int64_t time = 0;
  for (uint32_t t = 0; t < timelines_.size(); ++t) enqueue(t);
  // First in, first out: cores then move in step, which keeps later rewinds short.
  for (std::vector<uint32_t> round; !runnable_.empty(); round.clear()) {
    round.swap(runnable_);
    for (const uint32_t t : round) {
      timelines_[t].queued = false;
      for (Point at{t, timelines_[t].position}; advance(t); ++at.position) {
        state_at(at).time = ++time;
        const Step& step = step_at(at);
        if (step.kind != Step::Kind::kWait) counters_[step.semaphore].signals.push_back(at);
      }
    }
  }
  consistent_ = std::ranges::all_of(
      timelines_, [](const Timeline& line) { return line.position == line.steps.size(); });
}

void Ordering::find_consumers() {
  struct Progress {
    size_t next_signal;
    int64_t total;
  };
  std::vector<Progress> progress;
  progress.reserve(counters_.size());
  for (const Counter& counter : counters_) progress.push_back({0, counter.initial});
  for (const Timeline& line : timelines_) {
    for (uint32_t position = 0; position < line.steps.size(); ++position) {
      const Step& step = line.steps[position];
      if (step.kind != Step::Kind::kWait) continue;
      for (Progress& seen = progress[step.semaphore]; seen.total < step.amount;) {
        const Point signal = counters_[step.semaphore].signals[seen.next_signal++];
        state_at(signal).consumer = position;
        seen.total += step_at(signal).amount;
      }
    }
  }
}

void Ordering::sweep(uint32_t swept) {
  Timeline& line = timelines_[swept];
  if (line.swept) return;
  line.swept = true;
  swept_ = swept;
  for (auto& [t, trace] : line.watched) timelines_[t].trace = &trace;
  rewind(swept);
  for (const uint32_t owned : line.owned) {
    for (const Point signal : counters_[owned].signals) {
      if (signal.position < timelines_[signal.timeline].position) add_to_backlog(signal);
    }
  }

  do {
    while (!runnable_.empty()) {
      const uint32_t t = runnable_.back();
      runnable_.pop_back();
      Timeline& other = timelines_[t];
      other.queued = false;
      while (advance(t)) {
      }
      if (other.trace == nullptr) continue;
      if (!other.trace->empty() && other.trace->back().first == line.position) {
        other.trace->pop_back();
      }
      other.trace->emplace_back(line.position, other.position);
    }
    if (line.position < line.steps.size()) prove_transfers({swept, line.position});
  } while (advance(swept));

  for (const uint32_t owned : line.owned) counters_[owned].backlogs = {};
  for (const auto& entry : line.watched) timelines_[entry.first].trace = nullptr;
  swept_ = kNever;
}

void Ordering::rewind(uint32_t swept) {
  std::vector<Point> undo{{swept, 0}};
  while (!undo.empty()) {
    const Point to = undo.back();
    undo.pop_back();
    Timeline& line = timelines_[to.timeline];
    if (line.position > to.position) enqueue(to.timeline);
    while (line.position > to.position) {
      const Step& step = line.steps[--line.position];
      if (step.kind == Step::Kind::kWait) continue;
      Counter& counter = counters_[step.semaphore];
      counter.total -= step.amount;
      const uint32_t consumer = line.states[line.position].consumer;
      if (consumer < timelines_[counter.owner].position) undo.push_back({counter.owner, consumer});
    }
  }
}

void Ordering::enqueue(uint32_t timeline) {
  if (timeline == swept_ || timelines_[timeline].queued) return;
  timelines_[timeline].queued = true;
  runnable_.push_back(timeline);
}

bool Ordering::advance(uint32_t timeline) {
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
  return true;
}

void Ordering::add_to_backlog(Point start) {
  const Step& step = step_at(start);
  if (step.kind != Step::Kind::kTransfer) return;
  std::vector<Backlog>& backlogs = counters_[step.semaphore].backlogs;
  auto backlog = std::ranges::find_if(backlogs, [&](const Backlog& b) {
    return b.timeline == start.timeline && b.stream == step.stream;
  });
  if (backlog == backlogs.end()) backlog = backlogs.insert(backlog, {start.timeline, step.stream});
  backlog->positions.push_back(start.position);
  backlog->amount_from_head += step.amount;
}

// Every signal that could come before this wait has now come. Whatever the wait does not need
// may be missing from any transfer, so it proves them only if it needs everything.
void Ordering::prove_transfers(Point wait) {
  const Step& step = step_at(wait);
  if (step.kind != Step::Kind::kWait) return;
  Counter& counter = counters_[step.semaphore];
  const int64_t slack = counter.total - step.amount;
  for (Backlog& backlog : counter.backlogs) {
    if (backlog.stream == kNoStream && slack > 0) continue;
    // In order, a transfer can be missing only together with all that follow it.
    for (; backlog.head < backlog.positions.size(); ++backlog.head) {
      const Point start{backlog.timeline, backlog.positions[backlog.head]};
      const int64_t following = backlog.amount_from_head - step_at(start).amount;
      if (following < slack) break;
      state_at(start).completion_in_order = wait;
      backlog.amount_from_head = following;
    }
    if (slack > 0) continue;
    for (const uint32_t position : backlog.positions) {
      state_at({backlog.timeline, position}).completion = wait.position;
    }
  }
  if (slack == 0) counter.backlogs.clear();
}

// In order, a wait for a later transfer also proves the earlier ones, on any semaphore.
void Ordering::link_streams() {
  if (streams_linked_) return;
  streams_linked_ = true;
  for (uint32_t t = 0; t < timelines_.size(); ++t) sweep(t);
  for (Timeline& line : timelines_) {
    std::unordered_map<int32_t, Point> earliest;
    for (size_t position = line.steps.size(); position-- > 0;) {
      const Step& step = line.steps[position];
      if (step.stream == kNoStream) continue;
      Point& own = line.states[position].completion_in_order;
      Point& later = earliest.try_emplace(step.stream, own).first->second;
      if (later.timeline == counters_[step.semaphore].owner && later.position < own.position) {
        own = later;
      }
      if (own.position != kNever) later = own;
    }
  }
}

}  // namespace drypod::checks
