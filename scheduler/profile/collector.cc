#include "drypod/scheduler/profile/collector.h"

#include <algorithm>
#include <utility>

namespace drypod::scheduler {
namespace {

constexpr size_t kMostBacklogBytes = size_t{256} << 20;
constexpr size_t kBytesOfTask = 256;
// So many of the latest executions may still be running.
constexpr size_t kOpenExecutions = 8;

bool involves_host(const Activity& activity) {
  if (activity.kind == Activity::Kind::kDispatch) {
    return std::ranges::count(activity.mesh, kHostDevice, &devices::MeshMember::chip) > 0;
  }
  const bool has_peer =
      activity.kind == Activity::Kind::kSend || activity.kind == Activity::Kind::kReceive;
  return activity.chip == kHostDevice || (has_peer && activity.peer == kHostDevice);
}

}  // namespace

void ProfileCollector::add(Activity activity) {
  if (involves_host(activity)) return;
  if (!activity.mesh.empty() && activity.mesh[0].executable->spec().is_xla_collective) return;
  timing::Task& task = backlog_[activity.execution][activity.sequence];
  task = task_for(std::move(activity));
  new_bytes_ += kBytesOfTask;
  if (new_bytes_ > kMostBacklogBytes) simulate_all_but(kOpenExecutions);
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

// Executions go in the order in which they began.
void ProfileCollector::simulate_all_but(size_t latest) {
  std::map<uint64_t, int64_t> order;
  for (const auto& [id, execution] : backlog_) order[execution.begin()->first] = id;
  std::vector<std::vector<timing::Task>> executions;
  for (auto next = order.begin(); backlog_.size() > latest; ++next) {
    const auto execution = backlog_.extract(next->second);
    std::vector<timing::Task>& tasks = executions.emplace_back();
    for (auto& [sequence, task] : execution.mapped()) tasks.push_back(std::move(task));
  }
  if (simulation_.valid()) simulation_.get();
  simulation_ =
      std::async(std::launch::async, [this, executions = std::move(executions)]() mutable {
        for (std::vector<timing::Task>& tasks : executions)
          simulator_.run(std::exchange(tasks, {}));
      });
  traces_.clear();
  new_bytes_ = 0;
}

}  // namespace drypod::scheduler
