#include "drypod/scheduler/plan/plan.h"

#include <fmt/format.h>

#include <numeric>
#include <utility>

#include "drypod/core/base/text.h"
#include "drypod/core/pod/placement.h"
#include "drypod/scheduler/plan/listing.h"
#include "drypod/scheduler/plan/passes.h"
#include "drypod/scheduler/plan/record.h"
#include "drypod/scheduler/plan/verify.h"
#include "drypod/scheduler/runtime/kernel_compiler.h"

namespace drypod::scheduler {
namespace {

// The passes and their verifiers, a phase at a time.
struct Planner {
  Planner(const program::Program& program, const Pod& pod, const PlanOptions& options,
          plan::Executables::Compile compile)
      : options(options),
        graph(plan::resolve(program, pod, options)),
        executables(pod, program.folder(), std::move(compile)) {
    plan::place(graph);
    plan::verify_tensors(graph);
  }

  void lower() {
    plan::specialize(graph, executables);
    async = plan::lower(graph, executables);
    plan::verify_async(async, executables);
  }

  // Work that is done early holds memory for longer. If that is too much, the program's order may
  // fit.
  std::shared_ptr<const Recording> record() {
    try {
      schedule = plan::pack(graph, async, plan::overlap(async));
    } catch (const plan::DoesNotFit&) {
      std::vector<plan::StepId> order(async.steps.size());
      std::iota(order.begin(), order.end(), 0);
      schedule = plan::pack(graph, async, std::move(order));
    }
    plan::verify_schedule(async, schedule);
    return plan::record(graph, async, schedule, executables, options);
  }

  template <typename Kind>
  std::vector<Plan::Port> ports() const {
    std::vector<Plan::Port> found;
    for (const plan::Op& op : graph.ops) {
      const auto* const port = std::get_if<Kind>(&op.action);
      if (port == nullptr) continue;
      const plan::Tensor& tensor =
          graph.tensors[op.results.empty() ? op.operands[0] : op.results[0]];
      if (std::ssize(found) <= port->index) found.resize(port->index + 1);
      found[port->index] = {tensor.name, tensor.type};
    }
    return found;
  }

  const PlanOptions& options;
  plan::Graph graph;
  plan::Executables executables;
  plan::Async async;
  plan::Schedule schedule;
};

plan::Listing list(Planner& planner, Phase phase) {
  if (phase == Phase::kTensor) return plan::list_tensors(planner.graph);
  planner.lower();
  if (phase == Phase::kAsync)
    return plan::list_steps(planner.graph, planner.async, planner.executables);
  const std::shared_ptr<const Recording> commands = planner.record();
  std::vector<std::string> table;
  for (const Plan::Port& port : planner.ports<plan::op::Input>())
    table.push_back("in." + port.name);
  for (const Plan::Port& port : planner.ports<plan::op::Output>())
    table.push_back("out." + port.name);
  table.resize(table.size() + planner.schedule.slabs.size(), "slab");
  return plan::list_commands(*commands, table);
}

void require_buffers(const std::vector<Buffer>& buffers, const std::vector<Plan::Port>& ports) {
  if (buffers.size() != ports.size())
    throw InputError("a plan needs a buffer for each input and output");
  for (size_t i = 0; i < ports.size(); ++i) {
    if (buffers[i].device() == kHostDevice && buffers[i].size() == ports[i].type.bytes()) continue;
    throw InputError(fmt::format("{} needs a buffer of {} bytes on the host",
                                 in_quotes(ports[i].name), ports[i].type.bytes()));
  }
}

// Refuses a plan whose share on this machine exceeds its memory. A pod can hold more than the
// machines that emulate it, and the other machines' sizes are not known here.
void require_room(const Cluster& cluster, const Plan& plan, const std::string& file) {
  const transport::Transport& job = cluster.transport();
  const Placement placement(cluster.pod(), job.hosts());
  int64_t bytes = 0;
  for (const auto& [device, size] : plan.memory()) {
    if (device == kHostDevice ||
        job.machine(placement.host_of(device)) == job.machine(job.self())) {
      bytes += size;
    }
  }
  for (const auto* const ports : {&plan.inputs(), &plan.outputs()}) {
    for (const Plan::Port& port : *ports) bytes += port.type.bytes();
  }
  if (const int64_t room = capacity_of(cluster.pod(), kHostDevice); bytes > room) {
    throw InputError(
        fmt::format("{}the program needs {} on this machine, which has {}; run it on more machines",
                    prefix_for({file}), describe_bytes(bytes), describe_bytes(room)));
  }
}

}  // namespace

Plan::Plan(Cluster& cluster, const program::Program& program, const PlanOptions& options)
    : cluster_(cluster) {
  Planner planner(program, cluster.pod(), options, [&](KernelSpec spec, ChipId like) {
    return cluster.compile(std::move(spec), like);
  });
  planner.lower();
  commands_ = planner.record();
  inputs_ = planner.ports<plan::op::Input>();
  outputs_ = planner.ports<plan::op::Output>();
  memory_ = std::move(planner.schedule.slabs);
  require_room(cluster, *this, planner.graph.file);
}

// Slabs are taken in one order, so runs that compete for memory cannot each hold a part of it.
void Plan::submit(std::vector<Buffer> inputs, const std::vector<Buffer>& outputs,
                  const Fence& waits, Fence signals) const {
  require_buffers(inputs, inputs_);
  require_buffers(outputs, outputs_);
  std::vector<Buffer> table = std::move(inputs);
  table.insert(table.end(), outputs.begin(), outputs.end());
  const Semaphore allocated;
  uint64_t count = 0;
  Fence before = waits;
  for (const auto& [device, size] : memory_) {
    const Fence after{{allocated, ++count}};
    table.push_back(cluster_.allocate(device, size, std::exchange(before, after), after));
  }
  cluster_.submit(commands_, table, before, std::move(signals));
}

Plan::Results Plan::run(const std::map<std::string, Tensor>& inputs) const {
  std::vector<Buffer> sources;
  for (const auto& [name, type] : inputs_) {
    const auto input = inputs.find(name);
    if (input == inputs.end() || input->second.type != type) {
      throw InputError(
          fmt::format("the input {} must be given, as {}", in_quotes(name), type.name()));
    }
    sources.push_back(Buffer::of_host(input->second.data));
  }
  Results results;
  std::vector<Buffer> targets;
  for (const auto& [name, type] : outputs_) {
    const Tensor& output = results.outputs[name] = {type, Payload::zeroed(type.bytes())};
    targets.push_back(Buffer::of_host(output.data));
  }
  const Fence done{{Semaphore(), 1}};
  submit(std::move(sources), targets, {}, done);
  results.failure = wait_all(done).failure;
  if (results.failure) results.outputs.clear();
  return results;
}

std::string describe_plan(const program::Program& program, const Pod& pod,
                          const PlanOptions& options, Phase phase, bool as_dot) {
  const KernelCompiler compiler(pod, {});
  Planner planner(program, pod, options, [&](KernelSpec spec, ChipId like) {
    return compiler.compile(std::move(spec), like);
  });
  const plan::Listing listing = list(planner, phase);
  return as_dot ? listing.as_dot() : listing.as_text();
}

}  // namespace drypod::scheduler
