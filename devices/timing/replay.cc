#include "drypod/devices/timing/replay.h"

#include <algorithm>
#include <map>
#include <memory>
#include <queue>
#include <ranges>
#include <variant>

#include "drypod/devices/interface/debug_info.h"
#include "drypod/devices/timing/module_run.h"
#include "drypod/devices/timing/timeline_writer.h"

namespace drypod::timing {
namespace {

using Point = CriticalPaths::Point;

// A signal, or the end of a transfer, at the moment when it reaches its counter.
struct Arrival {
  TaskState* task;
  const Increment* increment;
  const BoundTransfer* data;  // if it brings any
  Point cause;
  uint64_t flow = 0;
};

// A chip between two kernels, before or after the module's ops there.
struct Interval {
  ChipId chip;
  CriticalPaths::Path path;
};

struct Event {
  Time time;
  uint64_t order;
  // A chip starts a task, a processor goes on, a queue's burst has passed, or an interval has.
  std::variant<ChipState*, ProcessorState*, TransferQueue*, Arrival, Interval> what;

  bool operator>(const Event& other) const {
    return time != other.time ? time > other.time : order > other.order;
  }
};

// The tasks of one chip, which it enters in order.
struct Backlog {
  std::queue<size_t> waiting;
  std::vector<std::pair<const ChipState*, int64_t>> running;  // with the numbers of their calls
  std::map<int64_t, int64_t> entries;                         // by call
  std::optional<ModuleRun> module;

  // Calls are known to be independent only within one turn of a loop that holds both.
  bool admits(const devices::DebugInfo* kernel) {
    return std::ranges::all_of(running | std::views::values, [&](int64_t call) {
      return kernel != nullptr && std::ranges::count(kernel->concurrent_calls, call) > 0 &&
             entries[call] == entries[kernel->call] + 1;
    });
  }
};

// A discrete-event simulation of one execution.
//
// Events are handled in order of time, and in order of creation within one time, so the result
// depends only on the traces. A processor steps through its trace until a step takes time: work
// schedules its own end, and a wait that cannot pass parks the processor on its counter. A signal
// becomes an Arrival after its latency. A transfer joins a queue, which reserves the channels of
// its route a burst at a time, so that transfers which share a channel interleave. A chip enters
// its next task when all of its processors have left those before, unless it may run beside them.
// If the events run out while some processor is parked, the oldest such wait is let go, and counted
// in the stats.
//
// A module's own ops run whenever a chip has no kernel running. Where they include a collective,
// the chips start them together.
class Replay {
 public:
  Replay(Simulator& simulator, std::span<const Task> tasks, std::optional<int32_t> module,
         Time start)
      : simulator_(simulator), writer_(simulator), tasks_(tasks), now_(start) {
    for (size_t task = 0; task < tasks.size(); ++task) {
      for (const auto& member : tasks[task].mesh) backlogs_[member.chip].waiting.push(task);
    }
    if (!module) return;
    const std::span<const ChipId> chips =
        simulator.stats().modules[*module].plan->simulated_chips();
    for (const ChipId chip : chips) backlogs_[chip].module.emplace(simulator, *module, chip, start);
    module_chips_ = chips.size();
  }

  Time run() {
    for (const auto& [chip, backlog] : backlogs_) enter_next(chip, CriticalPaths::kEmpty);
    do {
      while (!events_by_time_.empty()) {
        const Event event = events_by_time_.top();
        events_by_time_.pop();
        now_ = event.time;
        std::visit([this](const auto& what) { handle(what); }, event.what);
      }
    } while (start_intervals() || force_a_wait());
    paths_.charge(last_path_, simulator_.stats());
    return now_;
  }

 private:
  void schedule(Time time, decltype(Event::what) what) {
    events_by_time_.push({time, event_count_++, what});
  }

  void enter_next(ChipId id, CriticalPaths::Path path) {
    Backlog& backlog = backlogs_.at(id);
    if (!backlog.module || !backlog.running.empty()) return enter_admitted(id, path);
    if (!backlog.module->meets_collective(backlog.waiting.empty())) return start({id, path});
    intervals_.push_back({id, path});
    if (intervals_.size() == module_chips_) start_intervals();
  }

  // Returns whether there were any. Not all chips come if they call different numbers of kernels.
  bool start_intervals() {
    for (const Interval& interval : intervals_) start(interval);
    return !std::exchange(intervals_, {}).empty();
  }

  void start(const Interval& interval) {
    Backlog& backlog = backlogs_.at(interval.chip);
    schedule(backlog.module->advance(now_, backlog.waiting.empty()), interval);
  }

  void handle(const Interval& interval) { enter_admitted(interval.chip, interval.path); }

  void enter_admitted(ChipId id, CriticalPaths::Path path) {
    for (Backlog& backlog = backlogs_.at(id); !backlog.waiting.empty(); backlog.waiting.pop()) {
      const size_t index = backlog.waiting.front();
      std::unique_ptr<TaskState>& task = running_tasks_[index];
      if (!task) {
        task = std::make_unique<TaskState>(tasks_[index], simulator_, execution_);
        task->index = index;
      }
      ChipState& chip = task->chips.at(id);
      if (!backlog.admits(chip.debug_info)) return;
      const int64_t call = chip.debug_info != nullptr ? chip.debug_info->call : 0;
      backlog.running.emplace_back(&chip, call);
      ++backlog.entries[call];
      if (backlog.module) chip.label = backlog.module->enter_kernel(chip.kernel);
      enter(chip, path);
    }
  }

  void enter(ChipState& chip, CriticalPaths::Path path) {
    TaskState* const task = chip.task;
    chip.entered = {path, now_};
    if (!task->barrier_latency) return launch(chip, now_);
    if (++task->entered < task->chips.size()) return;
    const Time end = now_ + *task->barrier_latency;
    const Point last = chip.entered;
    for (auto& [member, waiting] : task->chips) {
      const LabelId label = writer_.waited_at_barrier(waiting, end);
      waiting.entered.path = paths_.after_wait(waiting.entered, last, label, end);
      launch(waiting, end);
    }
  }

  void launch(ChipState& chip, Time time) {
    schedule(time + from_seconds(simulator_.hardware().spec(chip.id).launch_seconds), &chip);
  }

  void handle(ChipState* chip) {
    chip->running = chip->processors.size();
    if (chip->running == 0) return leave(*chip, chip->entered.path);
    for (ProcessorState* processor : chip->processors) {
      processor->path = chip->entered.path;
      schedule(now_, processor);
    }
  }

  void leave(ChipState& chip, CriticalPaths::Path path) {
    writer_.left_kernel(chip, now_);
    last_path_ = path;
    Backlog& backlog = backlogs_.at(chip.id);
    for (const ProcessorState* processor : chip.processors) {
      if (backlog.module)
        backlog.module->count_flops(static_cast<double>(processor->use.work.flops));
    }
    std::erase_if(backlog.running, [&](const auto& each) { return each.first == &chip; });
    enter_next(chip.id, path);
    release(*chip.task);
  }

  void release(TaskState& task) {
    if (--task.references == 0) running_tasks_.erase(size_t{task.index});
  }

  // Runs a processor until it must let time pass.
  void handle(ProcessorState* resumed) {
    ProcessorState& processor = *resumed;
    const ProcessorTrace& trace = processor.trace;
    for (; processor.next < trace.steps.size(); ++processor.next) {
      const uint32_t index = trace.steps[processor.next].index;
      switch (trace.steps[processor.next].kind) {
        case Step::kWork:
          return work(processor, trace.works[index]);
        case Step::kSignal:
          send({processor.chip->task, &processor.signals[index], nullptr, {processor.path, now_}});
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
          if (!processor.scopes.empty()) writer_.left_scope(processor, now_);
          break;
      }
    }
    while (!processor.scopes.empty()) writer_.left_scope(processor, now_);
    if (--processor.chip->running == 0) leave(*processor.chip, processor.path);
  }

  void work(ProcessorState& processor, const Work& work) {
    // Nothing is published of what a subcore's units draw, and they are small.
    const Work powered = Subcore::numbered(processor.trace.id.core) ? Work{work.cycles} : work;
    const Time end =
        simulator_.governor(processor.chip->id).run(now_, powered, processor.share_left);
    processor.use.busy += end - now_;
    if (processor.share_left <= 0) {
      processor.use.work += work;
      processor.share_left = 1;
      ++processor.next;
    }
    schedule(end, &processor);
  }

  static uint32_t current_wait(const ProcessorState& processor) {
    return processor.trace.steps[processor.next].index;
  }

  static bool try_wait(ProcessorState& processor) {
    const Wait& wait = processor.trace.waits[current_wait(processor)];
    int64_t& value = processor.awaited[current_wait(processor)]->value;
    if (value < wait.amount) return false;
    value -= wait.taken;
    return true;
  }

  void unblock(ProcessorState& processor, Point cause, uint64_t flow) {
    const LabelId label = writer_.waited(processor, current_wait(processor), now_, flow);
    processor.path =
        paths_.after_wait({processor.path, *processor.blocked_since}, cause, label, now_);
    processor.blocked_since.reset();
    ++processor.next;
    schedule(now_, &processor);
  }

  // Ends the oldest wait, and returns false if there is none. The emulator got past that wait, so
  // its signal came from outside the profile, or else its kernel failed.
  bool force_a_wait() {
    ProcessorState* first = nullptr;
    for (const auto& [index, task] : running_tasks_) {
      for (ProcessorState& processor : task->processors) {
        if (!processor.blocked_since) continue;
        if (first == nullptr || std::pair(processor.blocked_since, processor.trace.id) <
                                    std::pair(first->blocked_since, first->trace.id)) {
          first = &processor;
        }
      }
    }
    if (first == nullptr) return false;
    ++simulator_.stats().forced_waits;
    std::erase(first->awaited[current_wait(*first)]->waiters, first);
    unblock(*first, {}, 0);
    return true;
  }

  void send(const Arrival& arrival) {
    if (arrival.increment->counter == nullptr && arrival.data == nullptr) return;
    ++arrival.task->references;
    schedule(now_ + arrival.increment->latency, arrival);
  }

  void handle(const Arrival& arrival) {
    uint64_t flow = arrival.flow;
    if (arrival.data != nullptr &&
        arrival.data->transfer->from.chip != arrival.data->transfer->to.chip) {
      writer_.arrived(*arrival.data, now_, std::exchange(flow, 0));
    }
    if (CounterState* const counter = arrival.increment->counter) {
      counter->value += arrival.increment->amount;
      std::erase_if(counter->waiters, [&](ProcessorState* waiter) {
        if (!try_wait(*waiter)) return false;
        unblock(*waiter, arrival.cause, std::exchange(flow, 0));
        return true;
      });
    }
    release(*arrival.task);
  }

  void enqueue(ProcessorState& processor, const BoundTransfer& bound) {
    TransferQueue& queue = *bound.queue;
    ++processor.chip->task->references;
    queue.entries.push_back({&processor, &bound, {processor.path, now_}});
    if (queue.entries.size() == 1) start_first(queue);
  }

  void start_first(TransferQueue& queue) {
    queue.bytes_left = queue.entries.front().bound->transfer->bytes;
    queue.started = now_;
    send_burst(queue);
  }

  void send_burst(TransferQueue& queue) {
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

  void handle(TransferQueue* queue) {
    if (queue->bytes_left > 0) return send_burst(*queue);
    const TransferQueue::Entry done = queue->entries.front();
    queue->entries.pop_front();
    const BoundTransfer& bound = *done.bound;
    TaskState& task = *done.issuer->chip->task;
    const uint64_t flow = writer_.transferred(done, queue->started, now_ + bound.landed.latency);
    send({&task, &bound.sent, nullptr, done.issued});
    send({&task, &bound.landed, &bound, done.issued, flow});
    release(task);
    if (!queue->entries.empty()) start_first(*queue);
  }

  Simulator& simulator_;
  TimelineWriter writer_;
  std::span<const Task> tasks_;
  std::map<ChipId, Backlog> backlogs_;
  std::map<size_t, std::unique_ptr<TaskState>> running_tasks_;  // the tasks under way
  size_t module_chips_ = 0;
  std::vector<Interval> intervals_;  // that wait for the other chips
  ExecutionState execution_;
  CriticalPaths paths_;
  CriticalPaths::Path last_path_ = CriticalPaths::kEmpty;

  Time now_;
  uint64_t event_count_ = 0;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_by_time_;
};

}  // namespace

Time replay(Simulator& simulator, std::span<const Task> tasks, std::optional<int32_t> module,
            Time start) {
  return Replay(simulator, tasks, module, start).run();
}

}  // namespace drypod::timing
