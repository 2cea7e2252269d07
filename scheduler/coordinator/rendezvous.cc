#include "drypod/scheduler/coordinator/rendezvous.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drypod/core/base/text.h"

namespace drypod::scheduler {
namespace {

constexpr size_t kMostFailedExecutions = 256;
// Of an interruption, whose execution may have ended well already.
constexpr int64_t kNoKey = INT64_MIN;
// A loop that tests the result of a skipped kernel might never reach its checkpoint.
constexpr int64_t kMostSkippedCalls = 100'000;

void complete(const Call& call, const std::optional<Failure>& failure) {
  call.completion(call.defers_failure ? std::nullopt : failure);
}

Site site_of(const Call& call) {
  const devices::DebugInfo& kernel = call.part.kernel->executable->debug_info();
  return {call.part.chip, 0, "waits to enter " + kernel.kernel, kernel.sites[0]};
}

// Ranks that run different programs can bring different collectives to one gang.
std::optional<Finding> find_mismatch(const std::map<int, Call>& calls) {
  const Call& first = calls.begin()->second;
  for (const auto& [position, call] : calls) {
    const KernelSpec& ours = first.part.kernel->spec();
    const KernelSpec& theirs = call.part.kernel->spec();
    if ((!ours.is_xla_collective && !theirs.is_xla_collective) || ours.name == theirs.name)
      continue;
    return Finding{.kind = FindingKind::kDeadlock,
                   .message = fmt::format("{} is met by {}", ours.name, theirs.name),
                   .hint = "every process must make the same calls, in the same order",
                   .sites = {site_of(first), site_of(call)}};
  }
  return std::nullopt;
}

}  // namespace

Rendezvous::Rendezvous(Coordinator& coordinator, Executor& executor, Journal& journal,
                       std::chrono::milliseconds timeout)
    : coordinator_(coordinator), executor_(executor), journal_(journal), timeout_(timeout) {}

void Rendezvous::arrive(Call call) {
  if (closing_) return call.completion(closing_);
  last_activity_ = Executor::Clock::now();
  last_execution_ = call.execution;
  const bool is_checkpoint = !call.part.kernel;
  const bool is_independent =
      !is_checkpoint && !call.part.kernel->executable->spec().has_communication;
  FailedExecution* const failed = find_failed(call.execution);
  if (failed != nullptr) {
    const bool goes_on = is_checkpoint || (is_independent && failed->lets_run(call));
    if (!goes_on || failed->skipped_calls > kMostSkippedCalls) return skip(call, *failed);
  }
  std::vector<Call> calls;
  if (is_independent) {
    calls.push_back(std::move(call));
    return launch(std::move(calls));
  }

  auto gang = std::ranges::find_if(gangs_, [&](const Gang& open) {
    return open.execution == call.execution && open.key == call.key &&
           open.mesh_size == call.mesh_size && open.is_checkpoint == is_checkpoint &&
           !open.calls.contains(call.position);
  });
  if (gang == gangs_.end()) {
    gang = gangs_.insert(gang, {call.execution, call.key, call.mesh_size, is_checkpoint});
  }
  const int position = call.position;
  gang->calls[position] = std::move(call);
  if (std::ssize(gang->calls) < gang->mesh_size) {
    if (!std::exchange(is_watching_, true)) watch();
    return;
  }
  if (const auto mismatch = is_checkpoint ? std::nullopt : find_mismatch(gang->calls)) {
    return fail_execution(gang->calls.begin()->second,
                          Failure::of_faults(journal_.record({*mismatch})));
  }
  for (auto& [index, member] : gang->calls) calls.push_back(std::move(member));
  gangs_.erase(gang);
  if (is_checkpoint) return pass_checkpoint(std::move(calls));
  launch(std::move(calls));
}

void Rendezvous::interrupt() {
  coordinator_.interrupt();
  std::set<int64_t> executions;
  if (last_execution_) executions.insert(*last_execution_);
  for (const Gang& gang : gangs_) executions.insert(gang.execution);
  for (const int64_t execution : executions) {
    fail_execution({.execution = execution, .key = kNoKey},
                   Failure::of_faults({{.kind = FindingKind::kInterrupted,
                                        .message = "the call was interrupted"}}));
  }
}

bool Rendezvous::has_waiting_kernels() const {
  const auto is_from_here = [](const auto& call) {
    return call.second.part.first_buffer == kNoBuffer;
  };
  return std::ranges::any_of(gangs_, [&](const Gang& gang) {
    return !gang.is_checkpoint && std::ranges::any_of(gang.calls, is_from_here);
  });
}

void Rendezvous::close(const Failure& failure) {
  closing_ = failure;
  for (const Gang& gang : std::exchange(gangs_, {})) {
    for (const auto& [position, call] : gang.calls) call.completion(failure);
  }
}

void Rendezvous::launch(std::vector<Call> calls) {
  Dispatch dispatch{calls.front().execution, calls.front().position};
  for (Call& call : calls) dispatch.parts.push_back(std::move(call.part));
  coordinator_.submit(std::move(dispatch),
                      [this, calls = std::move(calls)](const std::optional<Failure>& failure) {
                        last_activity_ = Executor::Clock::now();
                        if (failure) fail_execution(calls.front(), *failure);
                        if (!calls.front().defers_failure) journal_.show_new_warnings();
                        for (const Call& call : calls) complete(call, failure);
                      });
}

void Rendezvous::pass_checkpoint(std::vector<Call> calls) {
  const int64_t execution = calls.front().execution;
  const auto pass = [this, execution,
                     calls = std::move(calls)](const std::optional<Failure>& failure) {
    if (failure) fail_execution(calls.front(), *failure);
    journal_.show_new_warnings();
    const FailedExecution* const failed = find_failed(execution);
    for (const Call& call : calls) {
      call.completion(failed != nullptr ? std::optional(failed->failure) : std::nullopt);
    }
  };
  coordinator_.settle_loans(execution, find_failed(execution) != nullptr, pass);
}

void Rendezvous::fail_execution(const Call& call, const Failure& failure) {
  if (FailedExecution* const failed = find_failed(call.execution)) {
    failed->positions.insert(call.position);
    for (const Finding& error : failure.errors) merge_into(failed->failure.errors, error);
    return;
  }
  if (call.key != kNoKey) coordinator_.show_failure(call.execution);
  if (failed_.size() == kMostFailedExecutions) failed_.pop_front();
  failed_.push_back({call.execution, failure, call.key, {call.position}});
  release(failed_.back(), false);
}

Rendezvous::FailedExecution* Rendezvous::find_failed(int64_t execution) {
  const auto failed = std::ranges::find(failed_, execution, &FailedExecution::execution);
  return failed == failed_.end() ? nullptr : &*failed;
}

void Rendezvous::skip(const Call& call, FailedExecution& failed) {
  failed.positions.insert(call.position);
  if (++failed.skipped_calls <= kMostSkippedCalls) return complete(call, failed.failure);
  call.completion(failed.failure);
  release(failed, true);
}

void Rendezvous::release(const FailedExecution& failed, bool with_checkpoints) {
  std::erase_if(gangs_, [&](const Gang& gang) {
    if (gang.execution != failed.execution || (gang.is_checkpoint && !with_checkpoints))
      return false;
    for (const auto& [position, call] : gang.calls) complete(call, failed.failure);
    return true;
  });
}

void Rendezvous::watch() {
  const Executor::Clock::time_point now = Executor::Clock::now();
  if (coordinator_.is_busy()) last_activity_ = now;
  const auto may_hang = [](const Gang& gang) {
    return !gang.is_checkpoint && !gang.calls.begin()->second.is_certain;
  };
  if (now >= last_activity_ + timeout_) {
    last_activity_ = now;
    if (const auto gang = std::ranges::find_if(gangs_, may_hang); gang != gangs_.end()) {
      fail_execution(gang->calls.begin()->second,
                     Failure::of_faults(journal_.record({describe_absence(*gang)})));
    }
  }
  is_watching_ = !gangs_.empty();
  if (is_watching_) executor_.post_at(last_activity_ + timeout_, [this] { watch(); });
}

Finding Rendezvous::describe_absence(const Gang& gang) const {
  std::vector<ChipId> absent;
  for (int position = 0; position < gang.mesh_size; ++position) {
    if (!gang.calls.contains(position)) absent.push_back(position);
  }
  const KernelSpec& kernel = gang.calls.begin()->second.part.kernel->spec();
  Finding finding{
      .kind = FindingKind::kDeadlock,
      .message =
          fmt::format("{} of the {} did not enter {} within {:g} s", describe_chips(absent),
                      kernel.is_xla_collective ? "group" : "mesh",
                      kernel.is_xla_collective ? "the " + kernel.name : "a communicating kernel",
                      std::chrono::duration<double>(timeout_).count()),
      .hint =
          "every device of the mesh must call it, in every branch of a lax.cond; if they are "
          "only slow, raise --gang-timeout"};
  // The chips that are missing may wait somewhere else.
  for (const Gang& other : gangs_) {
    if (other.execution != gang.execution || other.is_checkpoint) continue;
    for (const auto& [position, call] : other.calls) finding.sites.push_back(site_of(call));
  }
  return finding;
}

}  // namespace drypod::scheduler
