#include "drypod/scheduler/coordinator/coordinator.h"

#include <algorithm>
#include <utility>

#include "drypod/core/base/error.h"

namespace drypod::scheduler {
namespace {

// Ours are negative, unlike JAX's, and leave room for each number that a command buffer may add.
constexpr int64_t kExecutionStep = -(int64_t{1} << 31);

// Dispatches are shown when they end, with their traces.
void show_moves(const Flight& flight) {
  const Recording& recording = *flight.work.recording;
  for (const Command& command : *recording.commands) {
    const Frame* const label = recording.label_of(command.number);
    Activity activity{.sequence = flight.sequence + command.number,
                      .execution = flight.work.execution.value_or(0),
                      .name = label != nullptr ? label->function : "",
                      .chip = command.device};
    const auto show = [&](Activity::Kind kind, const Span& span) {
      activity.kind = kind;
      activity.bytes = span.bytes();
      (*flight.observer)(std::move(activity));
    };
    if (const auto* fill = std::get_if<command::Fill>(&command.action)) {
      show(Activity::Kind::kFill, fill->target);
    } else if (const auto* update = std::get_if<command::Update>(&command.action)) {
      show(Activity::Kind::kFill, update->target);
    } else if (const auto* copy = std::get_if<command::Copy>(&command.action)) {
      show(Activity::Kind::kCopy, copy->target);
    } else if (const auto* send = std::get_if<command::Send>(&command.action)) {
      activity.peer = send->peer;
      show(Activity::Kind::kSend, send->source);
    } else if (const auto* receive = std::get_if<command::Receive>(&command.action)) {
      activity.peer = receive->peer;
      activity.send = flight.sequence + receive->send;
      show(Activity::Kind::kReceive, receive->target);
    }
  }
}

}  // namespace

Coordinator::Coordinator(const Hosting& hosting, Outbox& outbox, Journal& journal, Hooks hooks)
    : outbox_(outbox),
      journal_(journal),
      hooks_(std::move(hooks)),
      loader_(hosting, outbox),
      feeder_(hosting, loader_, outbox),
      judge_(hosting, outbox) {}

void Coordinator::submit(Work work, Completion completion) {
  const size_t commands = work.recording->commands->size();
  if (failure_ || commands == 0) return completion(failure_);
  if (!work.execution) work.execution = ++own_executions_ * kExecutionStep;
  const uint64_t sequence = std::exchange(next_sequence_, next_sequence_ + commands);
  Flight& flight =
      flights_[sequence] = {sequence, std::move(work), std::move(completion), observer_};
  if (observer_) show_moves(flight);
  if (flight.work.is_reusable) {
    send(flight, loader_.load(flight.work.recording));
  } else {
    send(flight, loader_.share_out(*flight.work.recording));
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
  if (auto* completed = std::get_if<Completed>(&message)) return on_completed(*completed);
  if (auto* download = std::get_if<Download>(&message)) return on_download(*download);
  if (auto* print = std::get_if<Print>(&message)) return hooks_.print(print->line);
  if (auto* finished = std::get_if<Finished>(&message)) {
    return on_finished(from, std::move(*finished));
  }
  if (auto* tally = std::get_if<Tally>(&message)) {
    tallied_ += tally->dispatches - std::exchange(tallies_[from], tally->dispatches);
    return;
  }
  if (auto* idle = std::get_if<Idle>(&message)) {
    const Flight& flight = flight_of(idle->dispatch);
    return judge_.on_idle(flight, from, std::move(*idle));
  }
  throw ClusterError("the coordinator got a message for a worker");
}

void Coordinator::fail(const Failure& failure) {
  failure_ = failure;
  feeder_.clear();
  for (auto& [id, flight] : std::exchange(flights_, {})) flight.completion(failure_);
}

void Coordinator::observe(Observer observer) {
  observer_ = observer ? std::make_shared<Observer>(std::move(observer)) : nullptr;
}

void Coordinator::end_executions() {
  if (is_busy()) return;
  journal_.record(judge_.end_executions());
  journal_.show_new_warnings();
}

Statistics Coordinator::statistics() const {
  Statistics statistics = statistics_;
  statistics.dispatches = submitted_;
  statistics.inline_waits = feeder_.waits();
  return statistics;
}

Progress Coordinator::progress() const {
  const uint64_t finished = std::max(completed_.load(), tallied_.load());
  return {submitted_, finished};
}

void Coordinator::send(Flight& flight, const Loader::Shares& shares) {
  flight.dispatches = shares.dispatches;
  submitted_ += shares.dispatches;
  for (const auto& [host, share] : shares.by_host) {
    Submit message = flight.submit(host, share.slots);
    message.script = share.script;
    outbox_.send(host, std::move(message));
  }
  flight.parts_left = shares.by_host.size() + feeder_.add(flight);
}

Flight& Coordinator::flight_of(uint64_t sequence) {
  const auto next = flights_.upper_bound(sequence);
  if (next != flights_.begin()) {
    Flight& flight = std::prev(next)->second;
    if (sequence - flight.sequence < flight.work.recording->commands->size()) return flight;
  }
  throw ClusterError("a worker spoke of work that it does not have");
}

void Coordinator::on_download(const Download& download) {
  const Binding& result = flight_of(download.sequence).work.bindings.at(download.slot);
  if (!result.is_returned || result.data.size() != download.data.size()) {
    throw ClusterError("a result has the wrong size");
  }
  std::ranges::copy(download.data.bytes(), result.data.data());
}

void Coordinator::on_finished(HostId from, Finished finished) {
  Flight& flight = flight_of(finished.dispatch);
  for (Finding& error : journal_.record(judge_.on_finished(flight, from, std::move(finished)))) {
    merge_into(flight.errors, std::move(error));
  }
}

void Coordinator::on_completed(const Completed& completed) {
  Flight& flight = flight_of(completed.sequence);
  statistics_.packets_between_hosts += completed.packets_sent;
  statistics_.dma_bytes_between_hosts += completed.dma_bytes_sent;
  if (flight.error.empty()) flight.error = completed.error;
  flight.parts_left -= completed.inline_device ? feeder_.on_completed(completed) : 1;
  if (flight.parts_left > 0) return;

  completed_ += flight.dispatches;
  std::optional<Failure> failure;
  if (!flight.error.empty()) failure = Failure::of_input(std::move(flight.error));
  if (!flight.errors.empty()) failure = Failure::of_faults(std::move(flight.errors));
  const Completion completion = std::move(flight.completion);
  flights_.erase(completed.sequence);
  completion(failure);
}

}  // namespace drypod::scheduler
