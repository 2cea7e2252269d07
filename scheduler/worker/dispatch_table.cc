#include "drypod/scheduler/worker/dispatch_table.h"

#include <algorithm>

#include "drypod/core/base/log.h"
#include "drypod/devices/checks/checker.h"
#include "drypod/devices/factory.h"

namespace drypod::scheduler {
namespace {

constexpr std::chrono::milliseconds kCountInterval(200);
// Replaying so few events and accesses costs less than handing them to another thread.
constexpr size_t kLongestQuickReplay = 64;

size_t entries_in(const std::vector<devices::CoreLog>& logs) {
  size_t entries = 0;
  for (const devices::CoreLog& log : logs) {
    if (log.proof != devices::Proof::kNone) continue;
    entries += log.is_packed() ? kLongestQuickReplay + 1 : log.events.size() + log.accesses.size();
  }
  return entries;
}

// Replaces the outcome of a kernel that ran by itself with its findings.
void check_independent(const devices::Executable& kernel, devices::Outcome& outcome) {
  checks::DispatchLog log{
      .symbols = [&kernel](ChipId) -> const devices::DebugInfo& { return kernel.debug_info(); },
      .collective_id = kernel.spec().collective_id,
      .starts_with_barrier = kernel.starts_with_barrier()};
  outcome = {.findings = checks::check_alone(log, outcome)};
}

}  // namespace

DispatchTable::DispatchTable(const Pod& pod, const LocalDispatch::Context& context,
                             HostDevice& host_device, Release release)
    : pod_(pod),
      debugger_(context.options.is_debugged ? std::make_unique<DebugAgent>(context.outbox)
                                            : nullptr),
      context_(context),
      host_device_(host_device),
      release_(std::move(release)),
      devices_(devices::make_devices(pod, context.options)),
      compiling_(context.executor) {
  context_.debugger = debugger_.get();
}

void DispatchTable::handle(Load message) {
  expect(context_.hosting.has(message.example_chip), "a kernel is for an unknown chip");
  if (!std::holds_alternative<KernelSpec>(message.kernel)) {
    executables_[message.id] = std::get<0>(message.kernel);
    return;
  }
  const auto load = std::make_shared<Load>(std::move(message));
  compiling_.run(
      [load, &device = device_of(load->example_chip)] {
        load->kernel = device.compile(std::get<KernelSpec>(std::move(load->kernel)));
      },
      [this, load] { handle(std::move(*load)); });
}

void DispatchTable::handle(const wire::Unload& message) {
  compiling_.after_queued([this, id = message.id()] { executables_.erase(id); });
}

void DispatchTable::handle(HostId from, Forward message) {
  Entry& entry = entries_[message.dispatch];
  if (!entry.running) {
    entry.early_packets.emplace_back(from, std::move(message.packet));
    return;
  }
  entry.running->deliver(from, message.packet);
  review(message.dispatch, false);
}

void DispatchTable::handle(HostId from, const wire::Done& message) {
  Entry& entry = entries_[message.dispatch()];
  entry.peers_done.push_back(from);
  entry.failed |= message.upstream_failed();
  if (!entry.running) return;
  entry.running->count_received(from);
  review(message.dispatch(), false);
}

void DispatchTable::handle(const wire::Retire& message) {
  const auto entry = entries_.find(message.id());
  expect(
      entry != entries_.end() && entry->second.running && entry->second.running->progress().is_idle,
      "a dispatch was retired that is not idle");
  if (debugger_ && debugger_->stops_at_finding(message.id())) return;
  entry->second.failed = true;
  retire(message.id());
}

// Another host's cores may have borrowed first, and their packets have moved this dispatch on.
void DispatchTable::handle(const wire::Lend& message) {
  const auto entry = entries_.find(message.id());
  if (entry != entries_.end() && entry->second.running) entry->second.running->lend();
}

void DispatchTable::handle(const wire::Interrupt& message) {
  interrupted_below_ = message.id();
  std::vector<DispatchId> stopped;
  for (const auto& [id, entry] : entries_) {
    if (entry.running && id < interrupted_below_) stopped.push_back(id);
  }
  for (const DispatchId id : stopped) entries_.at(id).running->interrupt();
}

void DispatchTable::handle(const debug::Request& message) {
  expect(debugger_ != nullptr, "a host that is not debugged got a debugger's request");
  debugger_->handle(message);
  if (message.has_resume()) review_after_pause();
}

// One that ran on the host device, or has run again, has not waited for this.
void DispatchTable::handle(const debug::Verdict& message) {
  const DispatchId id = message.dispatch();
  const auto found = entries_.find(id);
  if (found == entries_.end() || !found->second.ended || found->second.has_verdict) return;
  Entry& entry = found->second;
  entry.has_verdict = true;
  if (!message.has_findings()) return release(id);
  debugger_->expect_finding(message);
  if (!entry.ended->rewind()) {
    debugger_->stops_at_finding(id);
    return;
  }
  entry.ended.reset();
  start(id, *entry.dispatch);
  entry.running->silence();
}

void DispatchTable::review_after_pause() {
  std::vector<DispatchId> ids;
  ids.reserve(entries_.size());
  for (const auto& [id, entry] : entries_) ids.push_back(id);
  for (const DispatchId id : ids) {
    Entry& entry = entries_.at(id);
    if (entry.running) {
      entry.running->forget_report();
      review(id, false);
    } else if (entry.ended && entry.has_verdict && !debugger_->stops_at_finding(id)) {
      release(id);
    }
  }
}

void DispatchTable::arrive(const std::shared_ptr<LocalSubmission>& submission,
                           const Command& command, ChipId device, bool upstream_failed) {
  const auto& dispatch = std::get<command::Dispatch>(command.action);
  const DispatchId id = submission->sequence_of(command.number);
  Entry& entry = entries_[id];
  if (entry.arrivals.empty()) {
    entry.dispatch = &dispatch;
    for (const command::Dispatch::Member& member : dispatch.members) {
      const HostId host = context_.hosting.host_of(member.chip);
      if (host == context_.outbox.self()) {
        ++entry.local_chips;
      } else {
        entry.peers.insert(host);
      }
    }
  }
  expect(entry.arrivals.emplace(device, submission).second, "a dispatch names a chip twice");
  entry.upstream_failed |= upstream_failed;
  if (entry.arrivals.size() != entry.local_chips) return;

  const auto is_loaded = [&](const auto& member) { return executables_.contains(member.kernel); };
  if (compiling_.is_idle() || std::ranges::all_of(dispatch.members, is_loaded)) {
    return start_or_queue(id, dispatch);
  }
  compiling_.after_queued([this, id, &dispatch] { start_or_queue(id, dispatch); });
}

void DispatchTable::on_drained(HostId peer) {
  for (const DispatchId id : std::vector(spanning_.begin(), spanning_.end())) {
    if (!spanning_.contains(id)) continue;
    entries_.at(id).running->on_drained(peer);
    review(id, false);
  }
}

void DispatchTable::report_idle() {
  for (const DispatchId id : std::vector(spanning_.begin(), spanning_.end())) review(id, true);
}

void DispatchTable::abandon() {
  compiling_.cancel();
  queued_.clear();
  entries_.clear();
}

devices::Device& DispatchTable::device_of(ChipId chip) {
  return *(chip == kHostDevice ? devices_.back() : devices_[pod_.island_of(chip)]);
}

devices::Launch DispatchTable::launch_of(const Entry& entry,
                                         const command::Dispatch& dispatch) const {
  const LocalSubmission& any_submission = *entry.arrivals.begin()->second;
  const ChipId first_chip = dispatch.members.front().chip;
  devices::Launch launch{
      .execution = any_submission.execution + dispatch.execution,
      .first_position = dispatch.first_position,
      .is_traced = any_submission.is_traced && first_chip != kHostDevice,
      .threads = first_chip == kHostDevice ? 1 : context_.executor.free_threads()};
  const Family family =
      first_chip == kHostDevice ? Family::kMegacore : pod_.spec(first_chip).family;
  for (const command::Dispatch::Member& member : dispatch.members) {
    const auto executable = executables_.find(member.kernel);
    expect(executable != executables_.end() && executable->second->spec().family == family,
           "a dispatch names an unknown kernel");
    launch.mesh.push_back({member.chip, executable->second});
    const auto arrival = entry.arrivals.find(member.chip);
    if (arrival == entry.arrivals.end()) continue;

    const KernelSpec& kernel = executable->second->spec();
    std::vector<Payload> bindings;
    bindings.reserve(member.bindings.size());
    std::vector<uint64_t> homes;
    homes.reserve(member.bindings.size());
    for (const Span& span : member.bindings) {
      bindings.push_back(arrival->second->memory(span));
      homes.push_back(arrival->second->homes[span.slot] + span.offset);
    }
    bool fits = std::ssize(bindings) == kernel.bindings();
    for (int i = 0; fits && i < kernel.bindings(); ++i) {
      fits = std::ssize(bindings[i].bytes()) == kernel.array(i).bytes();
    }
    expect(fits, "an array is missing or has the wrong size");
    launch.chips.push_back({static_cast<int>(launch.mesh.size()) - 1, std::move(bindings),
                            member.runtime_arguments, std::move(homes)});
  }
  return launch;
}

void DispatchTable::start_or_queue(DispatchId id, const command::Dispatch& dispatch) {
  const command::Dispatch::Member& first = dispatch.members.front();
  const auto kernel = executables_.find(first.kernel);
  const bool can_wait = dispatch.members.size() == 1 && first.chip != kHostDevice &&
                        kernel != executables_.end() && !kernel->second->spec().has_communication;
  if (!can_wait || running_alone_ < most_running_alone()) return start(id, dispatch);
  queued_.emplace_back(id, &dispatch);
}

void DispatchTable::start(DispatchId id, const command::Dispatch& dispatch) {
  Entry& entry = entries_.at(id);
  devices::Launch launch = launch_of(entry, dispatch);
  const auto [first_chip, first_kernel] = launch.mesh.front();
  log_debug("dispatch {} starts {} on {} chips of host {}", id, first_kernel->spec().name,
            entry.local_chips, context_.outbox.self());
  if (launch.mesh.size() == 1 && !first_kernel->spec().has_communication) {
    entry.independent_kernel = first_kernel;
  }
  entry.has_first_chip = entry.arrivals.contains(first_chip);
  devices::Device& device = device_of(first_chip);
  if (first_chip == kHostDevice && !entry.upstream_failed) {
    const auto outcome = std::make_shared<devices::Outcome>();
    host_device_.submit(
        [this, &device, launch, outcome] { *outcome = host_device_.run(device, launch); },
        [this, id, outcome](const std::optional<std::string>& error) {
          if (error) throw ClusterError(*error);
          check({id, std::move(*outcome)});
        });
    return;
  }

  entry.running =
      std::make_unique<LocalDispatch>(context_, id, entry.upstream_failed ? nullptr : &device,
                                      std::move(launch), [this, id] { review(id, false); });
  if (entry.independent_kernel) ++running_alone_;
  if (id < interrupted_below_) entry.running->interrupt();
  if (entry.peers.empty()) return;
  spanning_.insert(id);
  for (const auto& [from, packet] : std::exchange(entry.early_packets, {})) {
    entry.running->deliver(from, packet);
  }
  for (const HostId from : entry.peers_done) entry.running->count_received(from);
  entry.running->open();
}

// Takes the next step of a dispatch whose cores cannot run, and does nothing with any other.
void DispatchTable::review(DispatchId id, bool reports_idle) {
  const auto found = entries_.find(id);
  if (found == entries_.end() || !found->second.running) return;
  if (debugger_ && debugger_->is_paused()) return;
  Entry& entry = found->second;
  const Executor::Progress progress = entry.running->progress();
  if (!progress.is_idle) return;

  if (progress.is_finished && !std::exchange(entry.has_sent_done, true)) {
    for (const HostId peer : entry.peers) entry.running->send_done(peer);
  }
  if (entry.peers.empty() && !progress.is_finished) {
    const devices::Run::Standstill standstill = entry.running->standstill();
    if (standstill.has_finished_chip && standstill.can_borrow) return entry.running->lend();
  }
  const bool peers_are_done = entry.peers_done.size() == entry.peers.size();
  if (entry.peers.empty() || (progress.is_finished && peers_are_done)) {
    if (!debugger_ || !debugger_->stops_at_finding(id)) retire(id);
    return;
  }
  if (reports_idle) entry.running->report_idle();
}

void DispatchTable::retire(DispatchId id) {
  spanning_.erase(id);
  Entry& entry = entries_.at(id);
  Finished finished = entry.running->finish(entry.arrivals.begin()->second->completed);
  if (entry.has_verdict) {
    // The coordinator has had its findings, and drops an ending that is marked so.
    finished = {.dispatch = id, .upstream_failed = true};
  } else if (debugger_) {
    entry.ended = std::move(entry.running);
    entry.peers_done.clear();
    entry.has_sent_done = false;
  }
  entry.running.reset();
  if (entry.independent_kernel) --running_alone_;
  for (; !queued_.empty() && running_alone_ < most_running_alone(); queued_.pop_front()) {
    start(queued_.front().first, *queued_.front().second);
  }
  check(std::move(finished));
}

// A kernel that ran by itself is checked here, so that most such kernels need no message.
void DispatchTable::check(Finished finished) {
  Entry& entry = entries_.at(finished.dispatch);
  devices::Outcome& outcome = finished.outcome;
  entry.failed |= entry.upstream_failed || outcome.halted || !outcome.blocked.empty();
  const devices::Executable* const kernel = entry.independent_kernel.get();
  if (kernel != nullptr && entries_in(outcome.logs) > kLongestQuickReplay) {
    const auto shared = std::make_shared<Finished>(std::move(finished));
    return entry.checking.emplace(context_.executor)
        .run([kernel, shared] { check_independent(*kernel, shared->outcome); },
             [this, shared] { conclude(std::move(*shared)); });
  }
  if (kernel != nullptr) check_independent(*kernel, outcome);
  conclude(std::move(finished));
}

void DispatchTable::conclude(Finished finished) {
  const DispatchId id = finished.dispatch;
  const Entry& entry = entries_.at(id);
  const devices::Executable* const kernel = entry.independent_kernel.get();
  if (kernel == nullptr || !finished.outcome.findings.empty() || kernel->spec().collective_id ||
      entry.arrivals.begin()->second->is_traced || entry.ended) {
    context_.outbox.send(kCoordinatorHost, std::move(finished));
  }
  if (!entry.ended) release(id);
}

void DispatchTable::release(DispatchId id) {
  const auto node = entries_.extract(id);
  Entry& entry = node.mapped();
  entry.ended.reset();
  if (entry.has_first_chip) count_.set_ended(count_.ended() + 1);
  if (const auto now = Executor::Clock::now(); now >= count_sent_ + kCountInterval) {
    count_sent_ = now;
    context_.outbox.send(kCoordinatorHost, count_);
  }
  for (const auto& [device, submission] : entry.arrivals) release_(device, entry.failed);
}

}  // namespace drypod::scheduler
