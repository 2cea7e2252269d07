#include "drypod/scheduler/coordinator/dispatch_checker.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/devices/checks/validation.h"

namespace drypod::scheduler {

void Judge::on_idle(const Flight& flight, HostId from, Idle idle) {
  const DispatchId id = idle.dispatch;
  auto& hosts = case_of(flight, id, from).hosts;
  hosts[from] = std::move(idle);
  for (const auto& [sender, sent] : hosts) {
    for (const auto& [receiver, received] : hosts) {
      if (!sent || !received || sent->sent.at(receiver) != received->received.at(sender)) return;
    }
  }
  for (const auto& [host, report] : hosts) outbox_.send(host, Retire{id});
}

std::vector<Finding> Judge::on_finished(const Flight& flight, HostId from, Finished finished) {
  const DispatchId id = finished.dispatch;
  Case& open = case_of(flight, id, from);
  open.endings[from] = std::move(finished);
  if (open.endings.size() < open.hosts.size()) return {};

  Case closed = std::move(cases_.extract(id).mapped());
  const Recording& recording = *flight.work.recording;
  const auto& dispatch = std::get<command::Dispatch>(closed.command->action);
  const Frame* const label = recording.label_of(closed.command->number);
  Activity activity{.sequence = id,
                    .execution = flight.work.execution.value_or(0) + dispatch.execution,
                    .name = label != nullptr ? label->function : ""};
  for (const command::Dispatch::Member& member : dispatch.members) {
    activity.mesh.push_back({member.chip, recording.kernels.at(member.kernel)->executable});
  }
  devices::Outcome outcome;
  for (auto& [host, ending] : closed.endings) {
    // What the other hosts saw is only an effect of the earlier failure.
    if (ending.is_doomed) return {};
    outcome.append(std::move(ending.outcome));
    activity.traces.push_back(std::move(ending.trace));
  }

  std::vector<Finding> findings = judge(activity, std::move(outcome));
  if (label != nullptr && !label->file.empty()) {
    for (Finding& finding : findings) {
      for (Site& site : finding.sites) site.stack.push_back(*label);
    }
  }
  if (flight.observer) (*flight.observer)(std::move(activity));
  return findings;
}

std::vector<Finding> Judge::end_executions() {
  std::vector<Finding> findings;
  for (auto& [chip, checker] : std::exchange(checkers_, {})) {
    std::ranges::move(checker.end_execution(), std::back_inserter(findings));
  }
  return findings;
}

Judge::Case& Judge::case_of(const Flight& flight, DispatchId id, HostId from) {
  Case& open = cases_[id];
  if (open.command == nullptr) {
    open.command = &flight.work.recording->commands->at(id - flight.sequence);
    open.command->for_each_device([&](ChipId chip) { open.hosts[hosting_.host_of(chip)]; });
  }
  if (!open.hosts.contains(from) ||
      !std::holds_alternative<command::Dispatch>(open.command->action)) {
    throw ClusterError("a worker spoke of a dispatch that it does not have");
  }
  return open;
}

std::vector<Finding> Judge::judge(const Activity& dispatch, devices::Outcome outcome) {
  const KernelSpec& kernel = dispatch.mesh.front().executable->spec();
  if (dispatch.mesh.size() == 1 && !kernel.has_communication) {
    if (kernel.collective_id) {
      for (auto& [chip, checker] : checkers_) checker.forget_barrier(*kernel.collective_id);
    }
    return std::move(outcome.findings);  // its worker has judged it
  }

  using Executables = std::unordered_map<ChipId, std::shared_ptr<const devices::Executable>>;
  const auto executables = std::make_shared<Executables>();
  bool starts_with_barrier = true;
  for (const auto& [chip, executable] : dispatch.mesh) {
    (*executables)[chip] = executable;
    starts_with_barrier &= executable->starts_with_barrier();
  }
  const auto symbols_if_any = [&](ChipId chip) {
    const auto member = executables->find(chip);
    return member != executables->end() ? &member->second->debug_info() : nullptr;
  };
  if (outbox_.hosts() > 1 && !checks::is_well_formed(outcome, symbols_if_any)) {
    throw ClusterError("a worker's log does not fit its kernel");
  }
  checks::DispatchLog log{.symbols = [executables](ChipId chip) -> const devices::DebugInfo& {
                            return executables->at(chip)->debug_info();
                          },
                          .collective_id = kernel.collective_id,
                          .starts_with_barrier = starts_with_barrier};
  const ChipId lowest = std::ranges::min(dispatch.mesh, {}, &devices::Launch::Member::chip).chip;
  return checkers_[lowest].judge(dispatch.execution, std::move(log), std::move(outcome));
}

}  // namespace drypod::scheduler
