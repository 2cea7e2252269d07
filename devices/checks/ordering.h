#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace drypod::checks {

// What a run's semaphores prove about order, whatever the schedule: A precedes B if B cannot be
// reached while A is withheld.
//
// It finds out by doing just that. A sweep rewinds one timeline, and all that hung on it, then
// releases it a step at a time and notes how far the others get. A sweep is made when a question
// first needs it, and costs time in proportion to the steps that it rewinds.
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

  // When the point is reached in one legal schedule.
  int64_t time_of(Point point) const;

  // Allows `precedes` from one timeline to another. All calls come before the first question.
  void watch(uint32_t from, uint32_t to);

  // Whether `target` is out of reach while the step at `withheld` is held back.
  bool precedes(Point withheld, Point target);

  // The first wait that cannot pass before the transfer at `start` has wholly finished.
  std::optional<Point> completion(Point start);
  // The same, if streams do finish in order.
  std::optional<Point> completion_in_order(Point start);

 private:
  static constexpr uint32_t kNever = UINT32_MAX;

  struct StepState {
    int64_t time = 0;
    uint32_t consumer = kNever;  // the owner's first wait that counted on this signal
    uint32_t completion = kNever;
    Point completion_in_order{0, kNever};
  };
  // How far a watched timeline gets (second) for each limit of the swept one (first).
  using Trace = std::vector<std::pair<uint32_t, uint32_t>>;
  struct Timeline {
    std::vector<Step> steps;
    std::vector<StepState> states;
    std::vector<uint32_t> owned;
    std::vector<std::pair<uint32_t, Trace>> watched;
    uint32_t position = 0;
    bool queued = false;
    bool swept = false;
    Trace* trace = nullptr;  // during a sweep that watches this one
  };
  // Started transfers from one timeline and stream that are not yet known to have finished.
  struct Backlog {
    uint32_t timeline;
    int32_t stream;
    std::vector<uint32_t> positions;
    size_t head = 0;  // those before it have finished, if the stream is in order
    int64_t amount_from_head = 0;
  };
  struct Counter {
    uint32_t owner;
    int64_t initial;
    int64_t total;
    std::vector<Point> signals;  // in the order of time
    std::vector<Backlog> backlogs;
  };

  const Step& step_at(Point point) const {
    return timelines_[point.timeline].steps[point.position];
  }
  StepState& state_at(Point point) { return timelines_[point.timeline].states[point.position]; }

  void run_first_schedule();
  void find_consumers();
  void sweep(uint32_t swept);
  void rewind(uint32_t swept);
  void enqueue(uint32_t timeline);
  // Takes the timeline's next step, if there is one and it need not wait.
  bool advance(uint32_t timeline);
  void add_to_backlog(Point start);
  void prove_transfers(Point wait);
  void link_streams();

  std::vector<Timeline> timelines_;
  std::vector<Counter> counters_;
  std::vector<uint32_t> runnable_;
  uint32_t swept_ = kNever;
  bool consistent_ = true;
  bool streams_linked_ = false;
};

}  // namespace drypod::checks
