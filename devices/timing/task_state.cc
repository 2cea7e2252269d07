#include "drypod/devices/timing/task_state.h"

#include <algorithm>

#include "drypod/core/base/error.h"

namespace drypod::timing {
namespace {

// Looks up the counters, routes and labels that the traces of one task name.
class Binder {
 public:
  Binder(TaskState& state, Simulator& simulator, ExecutionState& execution)
      : state_(state), simulator_(simulator), execution_(execution) {}

  void declare_persistent(const ProcessorTrace& trace) {
    const auto [chip, core, processor] = trace.id;
    for (const PersistentCounter& counter : trace.persistent) {
      counters_[{chip, core, counter.counter}] = &execution_.persistent[{chip, core, counter.key}];
    }
  }

  void bind(ProcessorState& processor) {
    const ProcessorTrace& trace = processor.trace;
    const Place here = checked({trace.id.chip, trace.id.core});
    for (const Signal& signal : trace.signals) {
      const Place there = checked({signal.counter.chip, signal.counter.core});
      processor.signals.push_back(increment(signal.counter, signal.amount,
                                            simulator_.network().signal_latency(here, there)));
    }
    for (const TracedTransfer& transfer : trace.transfers) {
      processor.transfers.push_back(bind(transfer, processor));
    }
    for (const Wait& wait : trace.waits) {
      processor.awaited.push_back(state_of({here.chip, here.core, wait.counter}));
    }
    processor.wait_labels.resize(trace.waits.size());
    processor.scope_labels.resize(trace.names.size());
    count_bytes(processor);
  }

 private:
  BoundTransfer bind(const TracedTransfer& transfer, const ProcessorState& processor) {
    const auto [entry, is_new] =
        execution_.queues.try_emplace({processor.trace.id, checked(transfer.from),
                                       checked(transfer.to), transfer.repeats_source});
    Route& route = entry->second.route;
    if (is_new)
      route = simulator_.network().route(transfer.from, transfer.to, transfer.repeats_source != 0);
    return {&transfer, &entry->second,
            increment(transfer.landed, transfer.landed_amount, route.latency + route.link_latency),
            increment(transfer.sent, transfer.sent_amount, route.latency),
            simulator_.timeline().label({processor.trace.names[transfer.name]})};
  }

  void count_bytes(const ProcessorState& processor) {
    std::vector<int64_t> starts(processor.transfers.size());
    for (const Step step : processor.trace.steps) {
      if (step.kind == Step::kTransfer) ++starts[step.index];
    }
    Stats::Kernel& kernel = simulator_.stats().kernels[processor.chip->kernel];
    for (size_t i = 0; i < starts.size(); ++i) {
      const BoundTransfer& bound = processor.transfers[i];
      for (const Channel* channel : bound.queue->route.channels) {
        kernel.bytes[channel] += starts[i] * bound.transfer->bytes;
        if (channel->kind != Channel::Kind::kMemory) continue;
        simulator_.stats().further.memory_seconds +=
            static_cast<double>((simulator_.chips_alike() - 1) * starts[i] *
                                bound.transfer->bytes) /
            channel->peak_bytes_per_second;
      }
    }
  }

  Increment increment(const Counter& counter, int64_t amount, Time latency) {
    return {amount != 0 ? state_of(counter) : nullptr, amount, latency};
  }

  CounterState* state_of(const Counter& counter) {
    CounterState*& known = counters_[{counter.chip, counter.core, counter.id}];
    if (known == nullptr) known = &state_.counters.emplace_back();
    return known;
  }

  Place checked(Place place) const {
    if (!simulator_.hardware().has(place.chip)) throw ClusterError("a trace names an unknown chip");
    const std::optional<Subcore> subcore = Subcore::numbered(place.core);
    if (subcore && subcore->sparse_core >=
                       simulator_.hardware().spec(place.chip).sparse_cores.cores_per_device) {
      throw ClusterError("a trace names an unknown SparseCore");
    }
    return place;
  }

  TaskState& state_;
  Simulator& simulator_;
  ExecutionState& execution_;
  std::map<std::tuple<ChipId, int32_t, uint32_t>, CounterState*> counters_;
};

}  // namespace

TaskState::TaskState(const Task& task, Simulator& simulator, ExecutionState& execution) {
  for (const devices::MeshMember& member : task.mesh) {
    chips.emplace(member.chip,
                  ChipState{this, member.chip, simulator.kernel_of(task, member),
                            member.executable ? &member.executable->debug_info() : nullptr});
    if (task.mesh.size() > 1 && member.executable && member.executable->starts_with_barrier()) {
      barrier_latency =
          std::max(barrier_latency.value_or(0),
                   simulator.network().signal_latency({task.mesh[0].chip}, {member.chip}));
    }
  }
  references = chips.size();

  Binder binder(*this, simulator, execution);
  for (const std::shared_ptr<const std::string>& bytes : task.traces) {
    for (ProcessorTrace& trace : decode(*bytes)) {
      binder.declare_persistent(trace);
      if (chips.contains(trace.id.chip) && !trace.steps.empty()) {
        processors.push_back({std::move(trace)});
      }
    }
  }
  // Sorted, so that the result does not depend on how the chips were spread over hosts.
  std::ranges::sort(processors, {}, [](const ProcessorState& each) { return each.trace.id; });
  for (ProcessorState& processor : processors) {
    processor.chip = &chips.at(processor.trace.id.chip);
    processor.chip->processors.push_back(&processor);
    binder.bind(processor);
  }
}

}  // namespace drypod::timing
