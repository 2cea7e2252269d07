#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace drypod::checks {

// Answers what a run's semaphores prove about order in every schedule: A precedes B if B cannot be
// reached while A is withheld. Not thread-safe, since even a question changes its state.
//
// Each core is a timeline of signals, transfers and waits. A semaphore has one waiter and signals
// only add, so a step that can run stays runnable, and one greedy run shows how far every timeline
// can get. The constructor makes such a run, and notes for each signal the first wait that needed
// it.
//
// A sweep answers all questions about one timeline, when the first is asked. It rewinds that
// timeline to its start, and every wait that needed one of the undone signals. Then it releases the
// timeline a step at a time, and notes how far the watched timelines get after each. On the way it
// learns when transfers are complete: a wait that needs all that could have been signalled so far
// cannot pass before every one of those transfers has finished.
//
// To stay linear, a sweep rewinds only nearby timelines, and counts all signals of the others as
// sent. So an order that it finds is certain, but it may miss one. A trial runs the whole program
// with one thing withheld: it is exact, and too slow to use for every question.
class Ordering {
 public:
  static constexpr int32_t kNoStream = -1;

  struct Step {
    enum class Kind : uint8_t { kSignal, kTransfer, kWait };

    Kind kind;
    uint32_t semaphore;
    // What a signal or transfer adds, at least 0; the total that a wait needs to have been added.
    int64_t amount;
    // A timeline's transfers of one stream are believed, but not promised, to finish in order.
    int32_t stream = kNoStream;
  };

  // Only the `owner` timeline waits on a semaphore.
  struct Semaphore {
    uint32_t owner;
    int64_t initial = 0;
  };

  // A timeline after `position` steps, or the step that comes next there.
  struct Point {
    uint32_t timeline;
    uint32_t position;
  };

  Ordering(std::vector<std::vector<Step>> timelines, const std::vector<Semaphore>& semaphores);

  // Whether every step can run. If not, nothing else may be asked.
  bool is_consistent() const { return consistent_; }

  const Step& step_at(Point point) const {
    return timelines_[point.timeline].steps[point.position];
  }
  // The timeline that can wait for the step at `point`.
  uint32_t owner_at(Point point) const { return counters_[step_at(point).semaphore].owner; }
  // When the point is reached in one legal schedule.
  uint32_t time_of(Point point) const {
    return point.position == 0 ? 0 : timelines_[point.timeline].states[point.position - 1].time;
  }
  // The steps that have been run so far, to measure the cost of the questions.
  int64_t work() const { return work_; }

  // Allows `precedes` from one timeline to another. All calls come before the first question.
  void watch(uint32_t from, uint32_t to);

  // True only if `target` is out of reach while the step at `withheld` is held back.
  bool precedes(Point withheld, Point target);
  // A wait that cannot pass before the transfer at `start` has wholly finished. `in_order` assumes
  // that streams do finish in order.
  std::optional<Point> completion(Point start, bool in_order);

  // Makes sweeps reach further, and so find more order. Returns false if they reach everything.
  bool widen();

  // Trials: whether `target` can be reached while a step is held back, or while some transfers
  // are all unfinished.
  bool reaches_before(Point withheld, Point target);
  bool reaches_during(std::span<const Point> transfers, bool in_order, Point target);

 private:
  static constexpr uint32_t kNever = UINT32_MAX;
  static constexpr Point kNowhere{0, kNever};

  struct StepState {
    uint32_t time = 0;
    uint32_t consumer = kNever;    // the owner's first wait that counted on this signal
    Point next_signal = kNowhere;  // to its semaphore, in the order of time
    uint32_t next_in_backlog = kNever;
    uint32_t completion = kNever;
    uint32_t completion_in_order = kNever;
  };
  struct Watched {
    uint32_t timeline;
    // How far it gets (second) for each limit of the swept timeline (first).
    std::vector<std::pair<uint32_t, uint32_t>> frontier;
    size_t cursor = 0;  // where the last answer was; the next is seldom far
  };
  struct Timeline {
    std::vector<Step> steps;
    std::vector<StepState> states;
    std::vector<uint32_t> owned;
    std::vector<uint32_t> signalled;  // the timelines whose waits count on it
    std::vector<Watched> watched;
    uint32_t position = 0;
    bool queued = false;
    bool swept = false;
    bool linked = false;
    // During a sweep.
    bool in_reach = false;
    Watched* watcher = nullptr;
  };
  // Started transfers from one timeline and stream that are not yet known to have finished: a
  // list of positions, linked by `next_in_backlog`.
  struct Backlog {
    uint32_t timeline;
    int32_t stream;
    uint32_t first;
    uint32_t last;
    uint32_t head;  // those before it have finished, if the stream is in order
    int64_t amount_from_head = 0;
  };
  struct Counter {
    uint32_t owner;
    uint32_t rank;  // its place in the owner's `owned`
    int64_t initial;
    int64_t total;
    Point first_signal = kNowhere;
    Point last_signal = kNowhere;
  };

  StepState& state_at(Point point) { return timelines_[point.timeline].states[point.position]; }

  void run_first_schedule();
  void find_consumers();
  void sweep(uint32_t swept);
  std::vector<uint32_t> mark_reach(uint32_t swept);
  void rewind(uint32_t swept);
  void run_others();
  void enqueue(uint32_t timeline);
  // Takes the timeline's next step, if there is one and it need not wait.
  bool advance(uint32_t timeline);
  void add_to_backlog(Point start);
  void prove_transfers(Point wait);
  void link_streams(uint32_t timeline);
  template <typename Amount>
  bool run_trial(Point stop, const Amount& amount_of, Point target);

  std::vector<Timeline> timelines_;
  std::vector<Counter> counters_;
  std::vector<uint32_t> runnable_;
  size_t reach_ = 4;  // how many timelines a sweep rewinds, besides those that it watches
  uint32_t swept_ = kNever;
  std::vector<std::vector<Backlog>> backlogs_;  // of the swept timeline's semaphores, by rank
  bool consistent_ = true;
  int64_t work_ = 0;
};

}  // namespace drypod::checks
