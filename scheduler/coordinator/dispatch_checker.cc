#include "drypod/scheduler/coordinator/dispatch_checker.h"

#include <algorithm>
#include <iterator>
#include <unordered_map>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/devices/checks/validation.h"

namespace drypod::scheduler {

namespace {

constexpr const char* kMisfit = "a worker's log does not fit its kernel";

// A frame's function is qualified, and a kernel's is not.
int count_kernel_frames(const Stack& stack, const Stack& definition) {
  if (definition.empty()) return 0;
  const auto is_kernel = [&kernel = definition.front()](const Frame& frame) {
    return frame.file == kernel.file &&
           (frame.function == kernel.function || frame.function.ends_with('.' + kernel.function));
  };
  // A kernel may be so deep in calls that the stack ends before it.
  const auto outermost = std::find_if(stack.rbegin(), stack.rend(), is_kernel);
  return static_cast<int>(outermost == stack.rend() ? std::ssize(stack) : stack.rend() - outermost);
}

// Fills in what a core does not know of its own site.
void place_site(const Activity& dispatch, int first_position, Site& site) {
  const auto member = std::ranges::find(dispatch.mesh, site.chip, &devices::MeshMember::chip);
  if (member == dispatch.mesh.end()) return;
  const devices::Executable& kernel = *member->executable;
  site.place = kernel.debug_info().place_in_mesh(first_position + (member - dispatch.mesh.begin()));
  if (site.kernel_frames == 0) {
    site.kernel_frames = count_kernel_frames(site.stack, kernel.spec().call_stack);
  }
}

}  // namespace

bool DispatchChecker::is_independent(const Activity& dispatch) {
  return dispatch.mesh.size() == 1 && !dispatch.mesh.front().executable->spec().has_communication;
}

std::vector<Finding> DispatchChecker::end_executions() {
  std::vector<Finding> findings;
  for (auto& [chip, checker] : std::exchange(checkers_, {})) {
    std::ranges::move(checker.end_execution(), std::back_inserter(findings));
  }
  return findings;
}

std::vector<Finding> DispatchChecker::settle_loans(int64_t execution) {
  std::vector<Finding> findings;
  for (auto& [chip, checker] : checkers_) {
    std::ranges::move(checker.settle_loans(execution), std::back_inserter(findings));
  }
  return findings;
}

std::vector<Finding> DispatchChecker::check(const Activity& dispatch, int first_position,
                                            devices::Outcome outcome) {
  // These are reported later, if at all.
  for (devices::BlockedCore& loan : outcome.loans) place_site(dispatch, first_position, loan.wait);
  for (Finding& leak : outcome.barrier_leaks) {
    for (Site& site : leak.sites) place_site(dispatch, first_position, site);
  }
  std::vector<Finding> findings = find(dispatch, std::move(outcome));
  for (Finding& finding : findings) {
    for (Site& site : finding.sites) place_site(dispatch, first_position, site);
  }
  return findings;
}

std::vector<Finding> DispatchChecker::find(const Activity& dispatch, devices::Outcome outcome) {
  const KernelSpec& kernel = dispatch.mesh.front().executable->spec();
  // A TPU may do a collective without a barrier, so the one that ours starts with proves no order.
  if (kernel.is_xla_collective) return std::move(outcome.findings);
  if (is_independent(dispatch)) {
    if (kernel.collective_id) {
      for (auto& [chip, checker] : checkers_) checker.forget_barrier(*kernel.collective_id);
    }
    return std::move(outcome.findings);
  }

  using Executables = std::unordered_map<ChipId, std::shared_ptr<const devices::Executable>>;
  const auto executables = std::make_shared<Executables>();
  bool starts_with_barrier = true;
  for (const auto& [chip, executable] : dispatch.mesh) {
    (*executables)[chip] = executable;
    starts_with_barrier &= executable->starts_with_barrier();
  }
  const auto symbols_if_any = [executables](ChipId chip) {
    const auto member = executables->find(chip);
    return member != executables->end() ? &member->second->debug_info() : nullptr;
  };
  if (validates_logs_ && !checks::is_well_formed(outcome, symbols_if_any)) {
    throw ClusterError(kMisfit);
  }
  checks::DispatchLog log{.symbols = [executables](ChipId chip) -> const devices::DebugInfo& {
                            return executables->at(chip)->debug_info();
                          },
                          .collective_id = kernel.collective_id,
                          .starts_with_barrier = starts_with_barrier};
  if (validates_logs_) {
    log.validate = [symbols_if_any](const devices::CoreLog& core) {
      if (!checks::is_well_formed(core, symbols_if_any)) throw ClusterError(kMisfit);
    };
  }
  const ChipId lowest = std::ranges::min(dispatch.mesh, {}, &devices::MeshMember::chip).chip;
  return checkers_[lowest].check(dispatch.execution, std::move(log), std::move(outcome));
}

}  // namespace drypod::scheduler
