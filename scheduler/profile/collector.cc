#include "drypod/scheduler/profile/collector.h"

#include <algorithm>
#include <list>
#include <utility>

#include "drypod/devices/timing/module_plan.h"

namespace drypod::scheduler {
namespace {

constexpr size_t kMostBacklogBytes = size_t{256} << 20;
constexpr size_t kBytesOfTask = 256;
// So many of the latest executions may still be running.
constexpr size_t kOpenExecutions = 64;
// While they are small, more are kept, since launches on many devices can be that far ahead.
constexpr size_t kSmallOpenExecutions = 1024;

bool involves_host(const Activity& activity) {
  if (activity.kind == Activity::Kind::kDispatch) {
    return std::ranges::count(activity.mesh, kHostDevice, &devices::MeshMember::chip) > 0;
  }
  const bool has_peer =
      activity.kind == Activity::Kind::kSend || activity.kind == Activity::Kind::kReceive;
  return activity.chip == kHostDevice || (has_peer && activity.peer == kHostDevice);
}

// XLA does not say which launch a kernel belongs to. But a module's runs keep their order, so each
// takes the oldest execution that begins with one of its kernels, on one of its chips.
bool could_call(const proto::Module& module, const std::map<uint64_t, timing::Task>& tasks) {
  if (module.is_without_data() || module.kernels().empty()) return false;
  if (tasks.empty()) return true;
  const std::vector<devices::MeshMember>& mesh = tasks.begin()->second.mesh;
  return !mesh.empty() && mesh[0].executable &&
         std::ranges::count(module.chips(), mesh[0].chip) > 0 &&
         std::ranges::any_of(module.kernels(), [&](const proto::Module::KernelCall& call) {
           return call.kernel().name() == mesh[0].executable->spec().name;
         });
}

}  // namespace

void ProfileCollector::add(Activity activity) {
  const bool is_timed =
      !involves_host(activity) &&
      (activity.kind != Activity::Kind::kDispatch ||
       (!activity.mesh.empty() && !activity.mesh[0].executable->spec().is_xla_collective));
  if (!is_timed && !activity.has_failed) return;
  const uint64_t sequence = activity.sequence;
  Execution& execution = backlog_[activity.execution];
  execution.first_sequence = std::min(execution.first_sequence, sequence);
  execution.has_failed |= activity.has_failed;
  if (is_timed) execution.tasks[sequence] = task_for(std::move(activity));
  count_bytes(kBytesOfTask);
}

void ProfileCollector::launch(std::shared_ptr<const timing::ModulePlan> module) {
  launches_.push_back(std::move(module));
  count_bytes(kBytesOfTask);
}

void ProfileCollector::count_bytes(size_t bytes) {
  new_bytes_ += bytes;
  if (new_bytes_ > kMostBacklogBytes) {
    simulate_all_but(kOpenExecutions);
  } else if (std::max(backlog_.size(), launches_.size()) > 2 * kSmallOpenExecutions) {
    simulate_all_but(kSmallOpenExecutions);
  }
}

const timing::Simulator& ProfileCollector::finish() {
  simulate_all_but(0);
  simulation_.get();
  simulator_.finish();
  return simulator_;
}

timing::Task ProfileCollector::task_for(Activity activity) {
  const auto named = [&](const std::string& kind) {
    return activity.name.empty() || activity.name == kind ? kind
                                                          : activity.name + " (" + kind + ")";
  };
  switch (activity.kind) {
    case Activity::Kind::kFill:
      return timing::fill_task(named("fill"), activity.chip, activity.bytes);
    case Activity::Kind::kCopy:
      return timing::copy_task(named("copy"), activity.chip, activity.bytes);
    case Activity::Kind::kSend:
      return timing::send_task(named("send"), activity.chip, activity.peer, activity.bytes,
                               activity.sequence);
    case Activity::Kind::kReceive:
      return timing::receive_task(named("receive"), activity.chip, activity.send);
    case Activity::Kind::kDispatch:
      break;
  }
  // A program names each dispatch after its result. Without a name, each chip's kernel gives its
  // own.
  if (!activity.name.empty() && !activity.mesh.empty()) {
    activity.name = named(activity.mesh[0].executable->spec().name);
  }
  timing::Task task{std::move(activity.name), std::move(activity.mesh)};
  for (std::string& trace : activity.traces) task.traces.push_back(share(std::move(trace)));
  return task;
}

std::shared_ptr<const std::string> ProfileCollector::share(std::string trace) {
  if (const auto known = traces_.find(trace); known != traces_.end()) return known->second;
  new_bytes_ += trace.size();
  auto shared = std::make_shared<const std::string>(std::move(trace));
  return traces_[*shared] = shared;
}

// Launches go in their order, and then the executions that none claims, in the order of their
// start.
std::vector<ProfileCollector::Execution> ProfileCollector::take_all_but(size_t latest) {
  std::list<int64_t> order;
  for (const auto& [id, execution] : backlog_) order.push_back(id);
  order.sort([&](int64_t a, int64_t b) {
    return std::pair(backlog_[a].first_sequence, a) < std::pair(backlog_[b].first_sequence, b);
  });
  std::vector<Execution> taken;
  const auto take = [&](std::list<int64_t>::iterator id) {
    taken.push_back(std::move(backlog_.extract(*id).mapped()));
    order.erase(id);
  };
  for (; launches_.size() > latest; launches_.pop_front()) {
    const proto::Module& module = launches_.front()->message();
    const auto own =
        module.kernels().empty() ? order.end() : std::ranges::find_if(order, [&](int64_t id) {
          return could_call(module, backlog_[id].tasks);
        });
    if (own == order.end()) {
      taken.emplace_back();
    } else {
      take(own);
    }
    taken.back().module = std::move(launches_.front());
  }
  while (order.size() > latest) take(order.begin());
  return taken;
}

void ProfileCollector::simulate_all_but(size_t latest) {
  if (simulation_.valid()) simulation_.get();
  simulation_ = std::async(std::launch::async, [this, executions = take_all_but(latest)]() mutable {
    for (Execution& execution : executions) {
      std::vector<timing::Task> tasks;
      for (auto& [sequence, task] : std::exchange(execution.tasks, {}))
        tasks.push_back(std::move(task));
      if (execution.has_failed) {
        simulator_.count_failure();
      } else if (execution.module && execution.module->message().is_without_data()) {
        simulator_.run(execution.module->tasks(), execution.module);
      } else {
        simulator_.run(tasks, execution.module);
      }
    }
  });
  traces_.clear();
  new_bytes_ = 0;
}

}  // namespace drypod::scheduler
