#include "drypod/scheduler/coordinator/inline_feeder.h"

#include <algorithm>
#include <utility>

#include "drypod/core/base/error.h"

namespace drypod::scheduler {

size_t InlineFeeder::add(const Flight& flight) {
  const Recording& recording = *flight.work.recording;
  std::vector<ChipId> devices;
  for (const ChipId device : recording.devices) {
    if (!hosting_.is_inline(device)) continue;
    devices.push_back(device);
    turns_[device].push_back({&flight});
  }
  if (devices.empty()) return 0;
  for (const Command& command : *recording.commands) {
    command.for_each_device([&](ChipId device) {
      if (hosting_.is_inline(device)) turns_[device].back().commands.push_back(&command);
    });
  }
  for (const ChipId device : devices) {
    if (turns_[device].size() == 1) come_to_next(device);
  }
  return devices.size();
}

size_t InlineFeeder::on_completed(const Completed& completed) {
  const auto turns = turns_.find(completed.inline_device.value_or(0));
  if (turns == turns_.end() || turns->second.empty() ||
      turns->second.front().flight->sequence != completed.sequence) {
    throw ClusterError("a worker completed a command that it was not given");
  }
  const uint64_t sequence = completed.sequence + turns->second.front().commands.front()->number;
  Issue& pending = issues_.at(sequence);
  pending.is_doomed |= completed.is_doomed;
  if (--pending.hosts_awaited > 0) return 0;

  const Issue issue = std::move(issues_.extract(sequence).mapped());
  size_t through = 0;
  for (const ChipId device : issue.devices) {
    std::deque<Turn>& own = turns_[device];
    own.front().is_doomed = issue.is_doomed;
    own.front().commands.pop_front();
    if (own.front().commands.empty()) {
      own.pop_front();
      ++through;
    }
    if (!own.empty()) come_to_next(device);
  }
  return through;
}

void InlineFeeder::clear() {
  turns_.clear();
  issues_.clear();
}

void InlineFeeder::come_to_next(ChipId device) {
  const Turn& turn = turns_[device].front();
  const Command& command = *turn.commands.front();
  Issue& issue = issues_[turn.flight->sequence + command.number];
  if (issue.devices.empty()) {
    command.for_each_device(
        [&](ChipId member) { issue.devices_awaited += hosting_.is_inline(member) ? 1 : 0; });
  }
  issue.devices.push_back(device);
  issue.is_doomed |= turn.is_doomed;
  if (issue.devices.size() == issue.devices_awaited) send(*turn.flight, command, issue);
}

void InlineFeeder::send(const Flight& flight, const Command& command, Issue& issue) {
  const Recording& recording = *flight.work.recording;
  std::ranges::sort(issue.devices);
  std::map<HostId, std::vector<ChipId>> devices;
  for (const ChipId device : issue.devices) devices[hosting_.host_of(device)].push_back(device);
  std::map<HostId, std::set<uint32_t>> slots;
  command.for_each_span([&](const Span& span) {
    const ChipId device = recording.slots[span.slot].device;
    if (hosting_.is_inline(device)) slots[hosting_.host_of(device)].insert(span.slot);
  });

  ++waits_;
  issue.hosts_awaited = devices.size();
  for (auto& [host, own] : devices) {
    loader_.load_kernels(recording, command, host);
    Submit message = flight.submit(host, {slots[host].begin(), slots[host].end()});
    message.script =
        Script{recording.commands, {command.number}, static_cast<uint32_t>(recording.slots.size())};
    message.inline_devices = std::move(own);
    message.is_doomed = issue.is_doomed;
    outbox_.send(host, std::move(message));
  }
}

}  // namespace drypod::scheduler
