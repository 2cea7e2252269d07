#include "drypod/devices/timing/replay.h"

#include <algorithm>
#include <map>
#include <memory>
#include <queue>
#include <variant>

#include "drypod/devices/timing/scribe.h"

namespace drypod::timing {
namespace {

using Point = CriticalPaths::Point;

// A signal, or a transfer's, that reaches its counter.
struct Landing {
  Stage* stage;
  const Raise* raise;
  const BoundTransfer* data;  // if it brings any
  Point cause;
  uint64_t flow = 0;
};

struct Event {
  Time time;
  uint64_t order;
  // A part starts, a processor goes on, or a queue's burst has passed.
  std::variant<Part*, Processor*, Queue*, Landing> what;

  bool operator>(const Event& other) const {
    return time != other.time ? time > other.time : order > other.order;
  }
};

class Replay {
 public:
  Replay(Simulator& simulator, std::span<const Task> tasks, Time start)
      : simulator_(simulator), scribe_(simulator), tasks_(tasks), now_(start) {
    for (size_t task = 0; task < tasks.size(); ++task) {
      for (const auto& member : tasks[task].mesh) backlogs_[member.chip].push(task);
    }
  }

  Time run() {
    for (const auto& [chip, backlog] : backlogs_) enter_next(chip, CriticalPaths::kEmpty);
    do {
      while (!agenda_.empty()) {
        const Event event = agenda_.top();
        agenda_.pop();
        now_ = event.time;
        std::visit([this](const auto& what) { handle(what); }, event.what);
      }
    } while (force_a_wait());
    paths_.charge(last_path_, simulator_.ledger());
    return now_;
  }

 private:
  void schedule(Time time, decltype(Event::what) what) { agenda_.push({time, events_++, what}); }

  void enter_next(ChipId chip, CriticalPaths::Path path) {
    std::queue<size_t>& backlog = backlogs_.at(chip);
    if (backlog.empty()) return;
    std::unique_ptr<Stage>& stage = stages_[backlog.front()];
    if (!stage) {
      stage = std::make_unique<Stage>(tasks_[backlog.front()], simulator_, commons_);
      stage->task = backlog.front();
    }
    backlog.pop();

    Part& part = stage->parts.at(chip);
    part.entered = {path, now_};
    if (!stage->barrier_latency) return launch(part, now_);
    if (++stage->entered < stage->parts.size()) return;
    const Time end = now_ + *stage->barrier_latency;
    const Point last = part.entered;
    for (auto& [member, waiting] : stage->parts) {
      const LabelId label = scribe_.waited_at_barrier(waiting, end);
      waiting.entered.path = paths_.after_wait(waiting.entered, last, label, end);
      launch(waiting, end);
    }
  }

  void launch(Part& part, Time time) {
    schedule(time + from_seconds(simulator_.hardware().spec(part.chip).launch_seconds), &part);
  }

  void handle(Part* part) {
    part->running = part->processors.size();
    if (part->running == 0) return leave(*part, part->entered.path);
    for (Processor* processor : part->processors) {
      processor->path = part->entered.path;
      schedule(now_, processor);
    }
  }

  void leave(Part& part, CriticalPaths::Path path) {
    scribe_.left_kernel(part, now_);
    last_path_ = path;
    enter_next(part.chip, path);
    release(*part.stage);
  }

  void release(Stage& stage) {
    if (--stage.holders == 0) stages_.erase(size_t{stage.task});
  }

  // Runs a processor until it must let time pass.
  void handle(Processor* resumed) {
    Processor& processor = *resumed;
    const ProcessorTrace& trace = processor.trace;
    for (; processor.next < trace.steps.size(); ++processor.next) {
      const uint32_t index = trace.steps[processor.next].index;
      switch (trace.steps[processor.next].kind) {
        case Step::kWork:
          return work(processor, trace.works[index]);
        case Step::kSignal:
          send({processor.part->stage, &processor.signals[index], nullptr, {processor.path, now_}});
          break;
        case Step::kTransfer:
          enqueue(processor, processor.transfers[index]);
          break;
        case Step::kWait:
          if (try_wait(processor)) break;
          processor.blocked_since = now_;
          return processor.awaited[index]->waiters.push_back(&processor);
        case Step::kEnterScope:
          processor.scopes.emplace_back(index, now_);
          break;
        case Step::kLeaveScope:
          if (!processor.scopes.empty()) scribe_.left_scope(processor, now_);
          break;
      }
    }
    while (!processor.scopes.empty()) scribe_.left_scope(processor, now_);
    if (--processor.part->running == 0) leave(*processor.part, processor.path);
  }

  void work(Processor& processor, const Work& work) {
    const Time end =
        simulator_.governor(processor.part->chip).run(now_, work, processor.share_left);
    processor.use.busy += end - now_;
    if (processor.share_left <= 0) {
      processor.use.work += work;
      processor.share_left = 1;
      ++processor.next;
    }
    schedule(end, &processor);
  }

  static uint32_t current_wait(const Processor& processor) {
    return processor.trace.steps[processor.next].index;
  }

  static bool try_wait(Processor& processor) {
    const Wait& wait = processor.trace.waits[current_wait(processor)];
    int64_t& value = processor.awaited[current_wait(processor)]->value;
    if (value < wait.amount) return false;
    value -= wait.taken;
    return true;
  }

  void unblock(Processor& processor, Point cause, uint64_t flow) {
    const LabelId label = scribe_.waited(processor, current_wait(processor), now_, flow);
    processor.path =
        paths_.after_wait({processor.path, *processor.blocked_since}, cause, label, now_);
    processor.blocked_since.reset();
    ++processor.next;
    schedule(now_, &processor);
  }

  // The emulator got past it, so its signal came from outside the profile, or its kernel failed.
  bool force_a_wait() {
    Processor* first = nullptr;
    for (const auto& [task, stage] : stages_) {
      for (Processor& processor : stage->processors) {
        if (!processor.blocked_since) continue;
        if (first == nullptr || std::pair(processor.blocked_since, processor.trace.id) <
                                    std::pair(first->blocked_since, first->trace.id)) {
          first = &processor;
        }
      }
    }
    if (first == nullptr) return false;
    ++simulator_.ledger().forced_waits;
    std::erase(first->awaited[current_wait(*first)]->waiters, first);
    unblock(*first, {}, 0);
    return true;
  }

  void send(const Landing& landing) {
    if (landing.raise->counter == nullptr && landing.data == nullptr) return;
    ++landing.stage->holders;
    schedule(now_ + landing.raise->latency, landing);
  }

  void handle(const Landing& landing) {
    uint64_t flow = landing.flow;
    if (landing.data != nullptr &&
        landing.data->transfer->from.chip != landing.data->transfer->to.chip) {
      scribe_.arrived(*landing.data, now_, std::exchange(flow, 0));
    }
    if (CounterState* const counter = landing.raise->counter) {
      counter->value += landing.raise->amount;
      std::erase_if(counter->waiters, [&](Processor* waiter) {
        if (!try_wait(*waiter)) return false;
        unblock(*waiter, landing.cause, std::exchange(flow, 0));
        return true;
      });
    }
    release(*landing.stage);
  }

  void enqueue(Processor& processor, const BoundTransfer& bound) {
    Queue& queue = *bound.queue;
    ++processor.part->stage->holders;
    queue.entries.push_back({&processor, &bound, {processor.path, now_}});
    if (queue.entries.size() == 1) start_first(queue);
  }

  void start_first(Queue& queue) {
    queue.bytes_left = queue.entries.front().bound->transfer->bytes;
    queue.started = now_;
    send_burst(queue);
  }

  void send_burst(Queue& queue) {
    const int64_t bytes = std::min(queue.bytes_left, queue.route.burst_bytes);
    queue.bytes_left -= bytes;
    Time end = now_;
    for (Channel* channel : queue.route.channels) {
      end = std::max(end, channel->reserve(now_, bytes));
      if (channel->joules_per_byte > 0) {
        simulator_.governor(channel->chip).carry(now_, *channel, bytes);
      }
    }
    schedule(end, &queue);
  }

  void handle(Queue* queue) {
    if (queue->bytes_left > 0) return send_burst(*queue);
    const Queue::Entry done = queue->entries.front();
    queue->entries.pop_front();
    const BoundTransfer& bound = *done.bound;
    Stage& stage = *done.issuer->part->stage;
    const uint64_t flow = scribe_.transferred(done, queue->started, now_ + bound.landed.latency);
    send({&stage, &bound.sent, nullptr, done.issued});
    send({&stage, &bound.landed, &bound, done.issued, flow});
    release(stage);
    if (!queue->entries.empty()) start_first(*queue);
  }

  Simulator& simulator_;
  Scribe scribe_;
  std::span<const Task> tasks_;
  std::map<ChipId, std::queue<size_t>> backlogs_;    // the tasks that a chip has yet to enter
  std::map<size_t, std::unique_ptr<Stage>> stages_;  // the tasks under way
  Commons commons_;
  CriticalPaths paths_;
  CriticalPaths::Path last_path_ = CriticalPaths::kEmpty;

  Time now_;
  uint64_t events_ = 0;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> agenda_;
};

}  // namespace

Time replay(Simulator& simulator, std::span<const Task> tasks, Time start) {
  return Replay(simulator, tasks, start).run();
}

}  // namespace drypod::timing
