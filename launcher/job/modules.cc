#include "drypod/launcher/job/modules.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/kernel/messages.h"
#include "drypod/core/proto/text.h"
#include "drypod/devices/timing/module_plan.h"
#include "drypod/devices/timing/prediction.h"
#include "drypod/launcher/job/cores.h"
#include "drypod/transport/local/factory.h"

namespace drypod::launcher {
namespace {

using KernelCall = proto::Module::KernelCall;

// A loop that waits for data to converge may never end on zeros.
constexpr std::chrono::seconds kLongestKernel(120);

// Unlike `Payload::zeroed`, it may be far larger than the machine's memory.
Payload untouched_pages(int64_t bytes) {
  const auto size = static_cast<size_t>(bytes);
  void* const pages = mmap(nullptr, size + 1, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw InputError("its arrays need more addresses than there are");
  return Payload::adopt({pages, [size](void* owned) { munmap(owned, size + 1); }},
                        {static_cast<std::byte*>(pages), size});
}

std::vector<Payload> bind(const KernelSpec& kernel, const KernelCall::Scalars& scalars) {
  std::vector<Payload> bindings;
  for (int i = 0; i < kernel.bindings(); ++i) {
    const int owner = kernel.owner_of(i);
    bindings.push_back(owner != i ? bindings[owner] : untouched_pages(kernel.array(i).bytes()));
    const auto given = scalars.operands().find(i);
    if (given != scalars.operands().end() && given->second.size() == bindings[i].size()) {
      std::ranges::copy(std::as_bytes(std::span(given->second)), bindings[i].data());
    }
  }
  return bindings;
}

// Runs a module's kernels one at a time, as one execution.
class KernelTracer {
 public:
  explicit KernelTracer(const Pod& pod)
      : journal_({}),
        cluster_(pod, {.run = {CheckMode::kOff}, .default_threads = allowed_cores()},
                 std::move(transport::make_local(1).front()), journal_) {
    cluster_.observe([this](scheduler::Activity activity) {
      if (activity.mesh.empty()) return;
      timing::Task& task = tasks_[activity.mesh[0].chip];
      task = {.mesh = std::move(activity.mesh)};
      for (std::string& trace : activity.traces) {
        task.traces.push_back(std::make_shared<const std::string>(std::move(trace)));
      }
    });
  }

  // Throws InputError, with the reason, if the kernel fails.
  std::vector<timing::Task> trace(const KernelCall& given, const proto::Module& module) {
    const std::shared_ptr<const scheduler::Kernel> kernel =
        cluster_.compile(from_proto(given.kernel()));
    std::vector<scheduler::Call> calls;
    for (const auto& [partition, scalars] : given.partitions()) {
      if (partition < 0 || partition >= module.chips_size())
        throw InputError("it has no such chip");
      calls.push_back({.execution = execution_,
                       .position = given.is_sharded() ? partition : 0,
                       .mesh_size = given.is_sharded() ? module.chips_size() : 1,
                       .part = {module.chips(partition), kernel, bind(kernel->spec(), scalars)}});
    }
    const std::optional<scheduler::Failure> failure = run(std::move(calls));
    std::vector<timing::Task> tasks;
    for (auto& [chip, task] : std::exchange(tasks_, {})) tasks.push_back(std::move(task));
    if (!failure) return tasks;
    ++execution_;
    throw InputError(failure->errors.empty() ? failure->report() : failure->errors[0].message);
  }

 private:
  using Outcome = std::optional<scheduler::Failure>;

  Outcome run(std::vector<scheduler::Call> calls) {
    std::vector<std::future<Outcome>> outcomes;
    for (scheduler::Call& call : calls) {
      const auto promise = std::make_shared<std::promise<Outcome>>();
      outcomes.push_back(promise->get_future());
      call.completion = [promise](const Outcome& outcome) { promise->set_value(outcome); };
      cluster_.call(std::move(call));
    }
    Outcome first;
    for (std::future<Outcome>& outcome : outcomes) {
      if (outcome.wait_for(kLongestKernel) == std::future_status::timeout) cluster_.interrupt();
      if (Outcome failure = outcome.get(); !first) first = std::move(failure);
    }
    return first;
  }

  std::map<ChipId, timing::Task> tasks_;  // the control loop's, while a kernel runs
  int64_t execution_ = 1;
  scheduler::Journal journal_;
  scheduler::Cluster cluster_;
};

std::vector<std::vector<timing::Task>> trace_kernels(const Pod& pod, proto::Module& module) {
  std::vector<std::vector<timing::Task>> kernels;
  if (!module.is_without_data() || module.kernels().empty()) return kernels;
  KernelTracer tracer(pod);
  for (KernelCall& call : *module.mutable_kernels()) {
    try {
      kernels.push_back(tracer.trace(call, module));
    } catch (const InputError& error) {
      kernels.emplace_back();
      call.clear_partitions();
      module.add_notes(fmt::format("The kernel {} failed without data, and has no time here: {}",
                                   call.kernel().name(), error.what()));
    }
  }
  return kernels;
}

}  // namespace

std::shared_ptr<const timing::ModulePlan> plan_module(const Pod& pod, const std::string& json) {
  proto::Module module;
  parse_json(json, "a module's description", module);
  const std::vector<std::vector<timing::Task>> kernels = trace_kernels(pod, module);
  return std::make_shared<const timing::ModulePlan>(timing::Hardware(pod), std::move(module),
                                                    kernels);
}

std::string predict_module(const Pod& pod,
                           const std::shared_ptr<const timing::ModulePlan>& module) {
  const proto::Module& message = module->message();
  if (std::ranges::any_of(message.kernels(),
                          [](const KernelCall& call) { return call.partitions().empty(); })) {
    throw InputError(*message.notes().rbegin());
  }
  timing::Simulator simulator{timing::Hardware(pod)};
  simulator.run(module->tasks(), module);
  simulator.finish();
  proto::timing::Prediction prediction;
  timing::predict(simulator, prediction);
  return to_json(prediction);
}

}  // namespace drypod::launcher
