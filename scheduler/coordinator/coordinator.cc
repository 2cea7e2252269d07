#include "drypod/scheduler/coordinator/coordinator.h"

#include <algorithm>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/base/log.h"

namespace drypod::scheduler {
namespace {

// The execution numbers that we make are negative, unlike JAX's. They are far enough apart for any
// `DispatchOptions::execution` to be added to one.
constexpr int64_t kExecutionStep = -(int64_t{1} << 31);

}  // namespace

Coordinator::Coordinator(const Hosting& hosting, Executor& executor, Outbox& outbox,
                         Journal& journal, Hooks hooks)
    : hosting_(hosting),
      outbox_(outbox),
      journal_(journal),
      hooks_(std::move(hooks)),
      loader_(hosting, outbox),
      feeder_(hosting, loader_, outbox),
      checker_(/*validates_logs=*/outbox.hosts() > 1),
      checking_(executor) {
  if (hooks_.on_debug) debugger_.emplace(outbox, journal, hooks_.on_debug);
}

void Coordinator::submit(Work work, Completion completion) {
  const size_t commands = work.recording->commands->size();
  if (failure_ || commands == 0) return completion(failure_);
  if (!work.execution) work.execution = ++own_executions_ * kExecutionStep;
  const uint64_t sequence = std::exchange(next_sequence_, next_sequence_ + commands);
  Submission& submission =
      submissions_[sequence] = {sequence, std::move(work), std::move(completion), observer_};
  if (observer_) submission.show_moves();
  if (submission.work.is_reusable) {
    send(submission, loader_.load(submission.work.recording));
  } else {
    send(submission, loader_.partition(*submission.work.recording));
  }
}

void Coordinator::submit(Dispatch dispatch, Completion completion) {
  if (hooks_.on_dispatch && !failure_) {
    completion = [first = hooks_.on_dispatch(dispatch),
                  then = std::move(completion)](const std::optional<Failure>& failure) {
      first(failure);
      then(failure);
    };
  }
  submit(work_of(std::move(dispatch)), std::move(completion));
}

void Coordinator::preload(const std::shared_ptr<const Recording>& recording) {
  if (!failure_) loader_.load(recording);
}

void Coordinator::handle(HostId from, Message message) {
  if (auto* completed = std::get_if<wire::Completed>(&message)) return on_completed(*completed);
  if (auto* download = std::get_if<Download>(&message)) return on_download(*download);
  if (auto* print = std::get_if<wire::Print>(&message)) return hooks_.print(print->line());
  if (auto* idle = std::get_if<wire::Idle>(&message)) return on_idle(from, std::move(*idle));
  if (auto* end = std::get_if<Finished>(&message)) return on_finished(from, std::move(*end));
  if (debugger_) {
    if (auto* reply = std::get_if<debug::Reply>(&message))
      return debugger_->handle(std::move(*reply));
    if (auto* stop = std::get_if<debug::Stop>(&message)) return debugger_->handle(std::move(*stop));
  }
  const auto* const count = std::get_if<wire::DispatchCount>(&message);
  expect(count != nullptr, "the coordinator got a message for a worker");
  ended_ += count->ended() - std::exchange(ended_by_host_[from], count->ended());
}

void Coordinator::fail(const Failure& failure) {
  failure_ = failure;
  checking_.cancel();
  feeder_.clear();
  for (auto& [id, submission] : std::exchange(submissions_, {})) submission.completion(failure_);
  for (const Completion& completion : std::exchange(settling_, {})) completion(failure_);
}

void Coordinator::interrupt() {
  if (!is_busy()) return;
  interrupted_below_ = next_sequence_;
  for (HostId host = 0; host < outbox_.hosts(); ++host) {
    outbox_.send(host, with_id<wire::Interrupt>(interrupted_below_));
  }
}

void Coordinator::settle_loans(int64_t execution, bool has_failed, const Completion& completion) {
  if (borrowing_.erase(execution) == 0 || failure_) return completion(std::nullopt);
  settling_.push_back(completion);
  const auto findings = std::make_shared<std::vector<Finding>>();
  const auto publish = [this, has_failed, findings] {
    if (has_failed) findings->clear();
    const std::vector<Finding> errors = journal_.record(std::move(*findings));
    const Completion settled = std::move(settling_.front());
    settling_.pop_front();
    settled(errors.empty() ? std::nullopt : std::optional(Failure::of_faults(errors)));
  };
  checking_.run([this, execution, findings] { *findings = checker_.settle_loans(execution); },
                publish);
}

void Coordinator::show_failure(int64_t execution) {
  if (observer_)
    (*observer_)({.sequence = next_sequence_, .execution = execution, .has_failed = true});
}

void Coordinator::ask_debugger(const debug::Request& request) {
  if (debugger_ && !failure_) debugger_->ask(request);
}

void Coordinator::observe(Observer observer) {
  observer_ = observer ? std::make_shared<Observer>(std::move(observer)) : nullptr;
}

void Coordinator::end_executions() {
  if (is_busy()) return;
  journal_.record(checker_.end_executions());
  journal_.show_new_warnings();
}

Statistics Coordinator::statistics() const {
  return {submitted_, packets_, dma_bytes_, feeder_.waits()};
}

Progress Coordinator::progress() const {
  // Read first, so that it is never above `submitted`.
  const uint64_t finished = std::max(completed_.load(), ended_.load());
  return {submitted_, finished};
}

void Coordinator::send(Submission& submission, const Loader::Shares& shares) {
  log_debug("submission {} sends {} dispatches to {} hosts", submission.sequence, shares.dispatches,
            shares.by_host.size());
  submission.dispatches = shares.dispatches;
  submitted_ += shares.dispatches;
  for (const auto& [host, share] : shares.by_host) {
    Submit message = submission.message_for(host, share.slots);
    message.commands = share.commands;
    outbox_.send(host, std::move(message));
  }
  submission.reports_left = shares.by_host.size() + feeder_.add(submission);
}

// Finds the submission that has the command of this sequence number, and is still running.
Submission& Coordinator::submission_of(uint64_t sequence) {
  const auto next = submissions_.upper_bound(sequence);
  if (next != submissions_.begin()) {
    Submission& found = std::prev(next)->second;
    const size_t commands = found.work.recording->commands->size();
    if (sequence - found.sequence < commands && found.reports_left > 0) return found;
  }
  throw ClusterError("a worker spoke of work that it does not have");
}

Coordinator::OpenDispatch& Coordinator::open_dispatch(DispatchId id, HostId from) {
  const Submission& submission = submission_of(id);
  OpenDispatch& open = open_dispatches_[id];
  if (open.command == nullptr) {
    open.command = &submission.work.recording->commands->at(id - submission.sequence);
    open.command->for_each_device([&](ChipId chip) { open.hosts.insert(hosting_.host_of(chip)); });
  }
  expect(
      open.hosts.contains(from) && std::holds_alternative<command::Dispatch>(open.command->action),
      "a worker spoke of a dispatch that it does not have");
  return open;
}

void Coordinator::on_download(const Download& download) {
  const Binding& result =
      submission_of(download.header.sequence()).work.bindings.at(download.header.slot());
  expect(result.is_returned && result.data.size() == download.data.size(),
         "a result has the wrong size");
  std::ranges::copy(download.data.bytes(), result.data.data());
}

void Coordinator::on_idle(HostId from, wire::Idle idle) {
  const DispatchId id = idle.dispatch();
  const std::set<HostId>& hosts = open_dispatch(id, from).hosts;
  expect(idle.sent_size() == outbox_.hosts() && idle.received_size() == outbox_.hosts(),
         "a worker counted packets for another number of hosts");
  // The hosts of an interrupted dispatch end it among themselves.
  if (id < interrupted_below_ || !quiescence_.add(from, std::move(idle), hosts)) return;
  // Either message may set cores going: a debugger can resume a dispatch in place of retiring it.
  const bool can_lend = quiescence_.can_lend(id);
  quiescence_.forget(id);
  if (can_lend) {
    for (const HostId host : hosts) outbox_.send(host, with_id<wire::Lend>(id));
    return;
  }
  log_debug("dispatch {} can go no further on any host", id);
  for (const HostId host : hosts) outbox_.send(host, with_id<wire::Retire>(id));
}

void Coordinator::on_finished(HostId from, Finished finished) {
  const DispatchId id = finished.dispatch;
  OpenDispatch& open = open_dispatch(id, from);
  open.endings[from] = std::move(finished);
  if (open.endings.size() < open.hosts.size()) return;
  quiescence_.forget(id);
  check(submission_of(id), std::move(open_dispatches_.extract(id).mapped()));
}

// The submission outlives the check, because its completion is queued behind it.
void Coordinator::check(Submission& submission, OpenDispatch dispatch) {
  struct Check {
    Activity activity;
    devices::Outcome outcome;
    std::vector<Finding> findings;
  };
  const auto check = std::make_shared<Check>(Check{submission.activity_of(*dispatch.command)});
  const DispatchId id = submission.sequence + dispatch.command->number;
  for (auto& [host, ending] : dispatch.endings) {
    // Whatever the other hosts saw is only an effect of that earlier failure.
    if (ending.upstream_failed) {
      if (debugger_) debugger_->judge(id, dispatch.hosts, {});
      return;
    }
    check->outcome.append(std::move(ending.outcome));
    check->activity.traces.push_back(std::move(ending.trace));
  }
  if (!check->outcome.loans.empty()) borrowing_.insert(check->activity.execution);
  const int first_position = std::get<command::Dispatch>(dispatch.command->action).first_position;
  const auto replay = [this, check, first_position] {
    check->findings = checker_.check(check->activity, first_position, std::move(check->outcome));
  };
  const Frame* const label = submission.work.recording->label_of(dispatch.command->number);
  const auto publish = [this, check, label, id, hosts = std::move(dispatch.hosts), &submission] {
    // Without its label, a finding equals the one that a core has already stopped at.
    if (debugger_) debugger_->judge(id, hosts, check->findings);
    if (label != nullptr && !label->file.empty()) {
      for (Finding& finding : check->findings) {
        for (Site& site : finding.sites) site.stack.push_back(*label);
      }
    }
    for (Finding& error : journal_.record(std::move(check->findings))) {
      check->activity.has_failed = true;
      merge_into(submission.errors, std::move(error));
    }
    if (submission.observer) (*submission.observer)(std::move(check->activity));
  };
  if (!checking_.is_idle() || !DispatchChecker::is_independent(check->activity)) {
    return checking_.run(replay, publish);
  }
  replay();
  publish();
}

void Coordinator::on_completed(const wire::Completed& completed) {
  Submission& submission = submission_of(completed.sequence());
  packets_ += completed.packets_sent();
  dma_bytes_ += completed.dma_bytes_sent();
  if (submission.host_error.empty()) submission.host_error = completed.error();
  submission.reports_left -= completed.has_inline_device() ? feeder_.on_completed(completed) : 1;
  if (submission.reports_left > 0) return;
  checking_.after_queued([this, sequence = submission.sequence] { complete(sequence); });
}

void Coordinator::complete(uint64_t sequence) {
  Submission& submission = submissions_.at(sequence);
  completed_ += submission.dispatches;
  std::optional<Failure> failure;
  if (!submission.host_error.empty()) failure = Failure::of_input(std::move(submission.host_error));
  if (!submission.errors.empty()) failure = Failure::of_faults(std::move(submission.errors));
  const Completion completion = std::move(submission.completion);
  submissions_.erase(sequence);
  completion(failure);
}

}  // namespace drypod::scheduler
