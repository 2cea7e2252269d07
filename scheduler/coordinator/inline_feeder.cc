#include "drypod/scheduler/coordinator/inline_feeder.h"

#include <algorithm>
#include <utility>

#include "drypod/core/base/error.h"

namespace drypod::scheduler {

size_t InlineFeeder::add(const Submission& submission) {
  const Recording& recording = *submission.work.recording;
  std::vector<ChipId> devices;
  for (const ChipId device : recording.devices) {
    if (!hosting_.is_inline(device)) continue;
    devices.push_back(device);
    queues_[device].push_back({&submission});
  }
  if (devices.empty()) return 0;
  for (const Command& command : *recording.commands) {
    command.for_each_device([&](ChipId device) {
      if (hosting_.is_inline(device)) queues_[device].back().commands.push_back(&command);
    });
  }
  for (const ChipId device : devices) {
    if (queues_[device].size() == 1) advance(device);
  }
  return devices.size();
}

size_t InlineFeeder::on_completed(const wire::Completed& completed) {
  const auto queue = queues_.find(completed.inline_device());
  if (queue == queues_.end() || queue->second.empty() ||
      queue->second.front().submission->sequence != completed.sequence()) {
    throw ClusterError("a worker completed a command that it was not given");
  }
  const uint64_t sequence = completed.sequence() + queue->second.front().commands.front()->number;
  IssuedCommand& pending = issued_.at(sequence);
  pending.upstream_failed |= completed.failed();
  if (--pending.hosts_awaited > 0) return 0;

  const IssuedCommand issued = std::move(issued_.extract(sequence).mapped());
  size_t finished = 0;
  for (const ChipId device : issued.devices) {
    std::deque<QueueEntry>& own = queues_[device];
    own.front().upstream_failed = issued.upstream_failed;
    own.front().commands.pop_front();
    if (own.front().commands.empty()) {
      own.pop_front();
      ++finished;
    }
    if (!own.empty()) advance(device);
  }
  return finished;
}

void InlineFeeder::clear() {
  queues_.clear();
  issued_.clear();
}

void InlineFeeder::advance(ChipId device) {
  const QueueEntry& entry = queues_[device].front();
  const Command& command = *entry.commands.front();
  IssuedCommand& issued = issued_[entry.submission->sequence + command.number];
  if (issued.devices.empty()) {
    command.for_each_device(
        [&](ChipId member) { issued.devices_awaited += hosting_.is_inline(member) ? 1 : 0; });
  }
  issued.devices.push_back(device);
  issued.upstream_failed |= entry.upstream_failed;
  if (issued.devices.size() == issued.devices_awaited) send(*entry.submission, command, issued);
}

void InlineFeeder::send(const Submission& submission, const Command& command,
                        IssuedCommand& issued) {
  const Recording& recording = *submission.work.recording;
  std::ranges::sort(issued.devices);
  std::map<HostId, std::vector<ChipId>> devices;
  for (const ChipId device : issued.devices) devices[hosting_.host_of(device)].push_back(device);
  std::map<HostId, std::set<uint32_t>> slots;
  command.for_each_span([&](const Span& span) {
    const ChipId device = recording.slots[span.slot].device;
    if (hosting_.is_inline(device)) slots[hosting_.host_of(device)].insert(span.slot);
  });

  ++waits_;
  issued.hosts_awaited = devices.size();
  for (auto& [host, own] : devices) {
    loader_.load_kernels(recording, command, host);
    Submit message = submission.message_for(host, {slots[host].begin(), slots[host].end()});
    message.commands = HostCommands{
        recording.commands, {command.number}, static_cast<uint32_t>(recording.slots.size())};
    message.inline_devices = std::move(own);
    message.upstream_failed = issued.upstream_failed;
    outbox_.send(host, std::move(message));
  }
}

}  // namespace drypod::scheduler
