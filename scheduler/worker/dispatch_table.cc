#include "drypod/scheduler/worker/dispatch_table.h"

#include <algorithm>

#include "drypod/devices/checks/checker.h"
#include "drypod/devices/factory.h"

namespace drypod::scheduler {

Gangs::Gangs(const Pod& pod, const Job::Context& context, devices::RunOptions options,
             HostDevice& host_device, Release release)
    : pod_(pod),
      context_(context),
      host_device_(host_device),
      release_(std::move(release)),
      devices_(devices::make_devices(pod, options)) {}

void Gangs::handle(Load message) {
  expect(context_.hosting.has(message.example_chip), "a kernel is for an unknown chip");
  auto* const spec = std::get_if<KernelSpec>(&message.kernel);
  executables_[message.id] = spec != nullptr
                                 ? device_of(message.example_chip).compile(std::move(*spec))
                                 : std::get<0>(message.kernel);
}

void Gangs::handle(HostId from, Forward message) {
  Gang& gang = gangs_[message.dispatch];
  if (!gang.job) {
    gang.early_packets.emplace_back(from, std::move(message.packet));
    return;
  }
  gang.job->deliver(from, message.packet);
  review(message.dispatch, false);
}

void Gangs::handle(HostId from, const Done& message) {
  Gang& gang = gangs_[message.dispatch];
  gang.peers_done.push_back(from);
  gang.has_doomed_peer |= message.is_doomed;
  if (!gang.job) return;
  gang.job->count_received(from);
  review(message.dispatch, false);
}

void Gangs::handle(const Retire& message) {
  const auto gang = gangs_.find(message.dispatch);
  expect(gang != gangs_.end() && gang->second.job && gang->second.job->progress().is_idle,
         "a dispatch was retired that is not idle");
  retire(message.dispatch, true);
}

void Gangs::arrive(const std::shared_ptr<Batch>& batch, const Command& command, ChipId device,
                   bool is_doomed) {
  const auto& dispatch = std::get<command::Dispatch>(command.action);
  const DispatchId id = batch->sequence_of(command.number);
  Gang& gang = gangs_[id];
  if (gang.arrivals.empty()) {
    for (const command::Dispatch::Member& member : dispatch.members) {
      const HostId host = context_.hosting.host_of(member.chip);
      if (host == context_.outbox.self()) {
        ++gang.awaited;
      } else {
        gang.peers.insert(host);
      }
    }
  }
  expect(gang.arrivals.emplace(device, batch).second, "a dispatch names a chip twice");
  gang.is_doomed |= is_doomed;
  if (gang.arrivals.size() == gang.awaited) start(id, gang, dispatch);
}

void Gangs::on_drained(HostId peer) {
  for (const DispatchId id : std::vector(spanning_.begin(), spanning_.end())) {
    if (!spanning_.contains(id)) continue;
    gangs_.at(id).job->on_drained(peer);
    review(id, false);
  }
}

void Gangs::on_lull() {
  for (const DispatchId id : std::vector(spanning_.begin(), spanning_.end())) review(id, true);
}

devices::Device& Gangs::device_of(ChipId chip) {
  return *(chip == kHostDevice ? devices_.back() : devices_[pod_.island_of(chip)]);
}

devices::Launch Gangs::launch_of(const Gang& gang, const command::Dispatch& dispatch) const {
  const Batch& any_batch = *gang.arrivals.begin()->second;
  const ChipId first_chip = dispatch.members.front().chip;
  devices::Launch launch{.execution = any_batch.execution + dispatch.execution,
                         .first_position = dispatch.first_position,
                         .is_traced = any_batch.is_traced && first_chip != kHostDevice};
  const Family family =
      first_chip == kHostDevice ? Family::kMegacore : pod_.spec(first_chip).family;
  for (const command::Dispatch::Member& member : dispatch.members) {
    const auto executable = executables_.find(member.kernel);
    expect(executable != executables_.end() && executable->second->spec().family == family,
           "a dispatch names an unknown kernel");
    launch.mesh.push_back({member.chip, executable->second});
    const auto arrival = gang.arrivals.find(member.chip);
    if (arrival == gang.arrivals.end()) continue;

    const KernelSpec& kernel = executable->second->spec();
    std::vector<Payload> bindings;
    bindings.reserve(member.bindings.size());
    for (const Span& span : member.bindings) bindings.push_back(arrival->second->memory(span));
    bool fits = std::ssize(bindings) == kernel.bindings();
    for (int i = 0; fits && i < kernel.bindings(); ++i) {
      fits = std::ssize(bindings[i].bytes()) == kernel.array(i).bytes();
    }
    expect(fits, "an array is missing or has the wrong size");
    launch.chips.push_back(
        {static_cast<int>(launch.mesh.size()) - 1, std::move(bindings), member.runtime_arguments});
  }
  return launch;
}

void Gangs::start(DispatchId id, Gang& gang, const command::Dispatch& dispatch) {
  devices::Launch launch = launch_of(gang, dispatch);
  const ChipId first_chip = launch.mesh.front().chip;
  if (launch.mesh.size() == 1 && !launch.mesh.front().executable->spec().has_communication) {
    gang.lone_kernel = launch.mesh.front().executable;
  }
  gang.has_first_chip = gang.arrivals.contains(first_chip);
  devices::Device& device = device_of(first_chip);
  if (first_chip == kHostDevice && !gang.is_doomed) {
    const auto outcome = std::make_shared<devices::Outcome>();
    host_device_.submit(
        [this, &device, launch, outcome] { *outcome = host_device_.run(device, launch); },
        [this, id, outcome](const std::optional<std::string>& error) {
          if (error) throw ClusterError(*error);
          conclude(gangs_.extract(id).mapped(), {id, std::move(*outcome)}, false);
        });
    return;
  }
  gang.job = std::make_unique<Job>(context_, id, gang.is_doomed ? nullptr : &device,
                                   std::move(launch), [this, id] { review(id, false); });
  if (gang.peers.empty()) return;
  spanning_.insert(id);
  for (const auto& [from, packet] : std::exchange(gang.early_packets, {})) {
    gang.job->deliver(from, packet);
  }
  for (const HostId from : gang.peers_done) gang.job->count_received(from);
}

void Gangs::review(DispatchId id, bool is_lull) {
  const auto found = gangs_.find(id);
  if (found == gangs_.end() || !found->second.job) return;
  Gang& gang = found->second;
  const Executor::Progress progress = gang.job->progress();
  if (!progress.is_idle) return;
  if (progress.is_finished && !std::exchange(gang.has_sent_done, true)) {
    for (const HostId peer : gang.peers) gang.job->send_done(peer);
  }
  if (gang.peers.empty() || (progress.is_finished && gang.peers_done.size() == gang.peers.size())) {
    return retire(id, false);
  }
  if (!is_lull) return;
  if (std::optional<Idle> report = gang.job->report()) {
    context_.outbox.send(kCoordinatorHost, std::move(*report));
  }
}

void Gangs::retire(DispatchId id, bool is_stuck) {
  spanning_.erase(id);
  Gang gang = std::move(gangs_.extract(id).mapped());
  Finished finished = gang.job->finish(gang.arrivals.begin()->second->completed);
  gang.job.reset();
  conclude(gang, std::move(finished), is_stuck);
}

void Gangs::tally(const Gang& gang) {
  constexpr std::chrono::milliseconds kInterval(200);
  if (gang.has_first_chip) ++tally_.dispatches;
  const Executor::Clock::time_point now = Executor::Clock::now();
  if (now < last_tally_ + kInterval) return;
  last_tally_ = now;
  context_.outbox.send(kCoordinatorHost, tally_);
}

// A kernel that ran alone is judged here, and most then need no message.
void Gangs::conclude(const Gang& gang, Finished finished, bool is_stuck) {
  devices::Outcome& outcome = finished.outcome;
  const bool is_doomed = is_stuck || gang.is_doomed || gang.has_doomed_peer || outcome.halted ||
                         !outcome.blocked.empty();
  bool is_reported = true;
  if (const devices::Executable* const kernel = gang.lone_kernel.get()) {
    checks::DispatchLog log{
        .symbols = [kernel](ChipId) -> const devices::DebugInfo& { return kernel->debug_info(); },
        .collective_id = kernel->spec().collective_id,
        .starts_with_barrier = kernel->starts_with_barrier()};
    outcome = {.findings = checks::judge_alone(log, outcome)};
    is_reported =
        !outcome.findings.empty() || log.collective_id || gang.arrivals.begin()->second->is_traced;
  }
  if (is_reported) context_.outbox.send(kCoordinatorHost, std::move(finished));
  tally(gang);
  for (const auto& [device, batch] : gang.arrivals) release_(device, is_doomed);
}

}  // namespace drypod::scheduler
