#include "drypod/scheduler/worker/worker.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drypod/core/base/versions.h"
#include "drypod/core/proto/fields.h"
#include "drypod/scheduler/worker/moves.h"

namespace drypod::scheduler {
namespace {

// Moving less than this costs less than handing it to another thread.
constexpr int64_t kLargestQuickMove = 128 << 10;

Pod pod_of(const wire::Configure& configuration) {
  if (configuration.protocol() != kProtocolVersion) {
    throw ClusterError(fmt::format(
        "the coordinator speaks version {} of the protocol, and this worker version {}; install "
        "one release of drypod on every host",
        configuration.protocol(), kProtocolVersion));
  }
  std::vector<ChipSpec> chips;
  chips.reserve(configuration.chips().size());
  for (const std::string& chip : configuration.chips()) chips.push_back(chip_from_message(chip));
  return Pod::parse(configuration.pod(), chips);
}

devices::RunOptions options_of(const wire::Configure& configuration) {
  devices::RunOptions options{enum_from_proto(configuration.checks(), CheckMode::kStrict)};
  if (configuration.has_seed()) options.seed = configuration.seed();
  options.keeps_history = configuration.keeps_history();
  options.is_debugged = configuration.is_debugged();
  return options;
}

// A send with no data tells its receiver that the sender has failed.
SendData send_data(uint64_t sequence, std::optional<Payload> data) {
  SendData message;
  message.header.set_sequence(sequence);
  message.header.set_upstream_failed(!data);
  if (data) message.data = std::move(*data);
  return message;
}

}  // namespace

Worker::Worker(const wire::Configure& configuration, Executor& executor, Outbox& outbox,
               OpenRuns& open_runs)
    : executor_(executor),
      outbox_(outbox),
      pod_(pod_of(configuration)),
      hosting_(pod_, outbox.hosts(),
               {configuration.inline_devices().begin(), configuration.inline_devices().end()}),
      host_device_(executor, outbox),
      dispatches_(pod_, {hosting_, options_of(configuration), executor, outbox, open_runs},
                  host_device_, [this](ChipId device, bool failed) {
                    DeviceQueue& queue = queues_.at(device);
                    finish_command(queue, failed);
                    resume(queue);
                  }) {}

void Worker::handle(Record message) { loaded_[message.id] = load(std::move(message.commands), {}); }

void Worker::handle(const wire::Allocate& message) {
  expect(message.size() >= 0, "a buffer has a negative size");
  buffers_[message.id()] = Payload::zeroed(message.size());
}

void Worker::handle(Submit message) {
  const auto submission = std::make_shared<LocalSubmission>();
  if (auto* const source = std::get_if<HostCommands>(&message.commands)) {
    submission->commands = load(std::move(*source), message.inline_devices);
  } else {
    const auto recorded = loaded_.find(std::get<uint64_t>(message.commands));
    expect(recorded != loaded_.end(), "a submission names an unknown command buffer");
    submission->commands = recorded->second;
  }
  bind(*submission, std::move(message.bindings));
  submission->execution = message.execution;
  submission->is_traced = message.is_traced;
  submission->devices_left = submission->commands->by_device.size();
  submission->completed.set_sequence(message.sequence);
  if (!message.inline_devices.empty()) {
    submission->completed.set_inline_device(message.inline_devices[0]);
  }
  expect(submission->devices_left > 0, "a submission has nothing for this host");

  for (const auto& [device, commands] : submission->commands->by_device) {
    DeviceQueue& queue = queues_.try_emplace(device, device, executor_).first->second;
    queue.entries.push_back({submission, commands, message.upstream_failed});
    resume(queue);
  }
}

void Worker::handle(SendData message) {
  const uint64_t sequence = message.header.sequence();
  const auto waiter = awaited_parcels_.extract(sequence);
  parcels_[sequence] = std::move(message);
  if (!waiter) return;
  waiter.mapped()->is_busy = false;
  resume(*waiter.mapped());
}

void Worker::on_drained(HostId peer) {
  dispatches_.on_drained(peer);
  for (DeviceQueue* const queue : std::exchange(held_back_[peer], {})) {
    queue->is_busy = false;
    resume(*queue);
  }
}

void Worker::abandon() {
  host_device_.stop();
  dispatches_.abandon();
  queues_.clear();
}

std::shared_ptr<const LoadedCommands> Worker::load(HostCommands source,
                                                   const std::vector<ChipId>& only) const {
  const auto commands = std::make_shared<LoadedCommands>();
  commands->all = std::move(source.commands);
  commands->slots = source.slots;
  for (const uint32_t index : source.chosen) {
    const Command& command = (*commands->all)[index];
    command.for_each_device([&](ChipId device) {
      expect(hosting_.has(device), "a command names an unknown chip");
      const bool is_meant =
          only.empty() ? !hosting_.is_inline(device) : std::ranges::binary_search(only, device);
      if (is_meant && hosting_.host_of(device) == outbox_.self()) {
        commands->by_device[device].push_back(&command);
      }
    });
  }
  return commands;
}

void Worker::bind(LocalSubmission& submission, std::vector<Binding> bindings) const {
  submission.slots.resize(submission.commands->slots);
  submission.homes.resize(submission.commands->slots);
  for (Binding& binding : bindings) {
    expect(binding.slot < submission.slots.size() && binding.size >= 0, "a binding is malformed");
    Payload& memory = submission.slots[binding.slot];
    if (binding.buffer != kNoBuffer) {
      const auto buffer = buffers_.find(binding.buffer);
      expect(buffer != buffers_.end(), "a binding names an unknown buffer");
      memory = buffer->second;
    } else {
      memory = binding.data.empty() ? Payload::allocate(binding.size) : std::move(binding.data);
    }
    submission.homes[binding.slot] =
        binding.home != 0 ? binding.home : reinterpret_cast<uintptr_t>(memory.data());
    if (binding.is_returned) submission.returned_slots.push_back(binding.slot);
  }
}

void Worker::resume(DeviceQueue& queue) {
  while (!queue.is_busy && !queue.entries.empty()) {
    if (queue.entries.front().commands.empty()) {
      finish_entry(queue);
      continue;
    }
    const Command& command = *queue.entries.front().commands.front();
    queue.is_busy = true;
    std::visit([&](const auto& action) { begin(queue, command, action); }, command.action);
  }
}

void Worker::finish_command(DeviceQueue& queue, bool failed) {
  QueueEntry& entry = queue.entries.front();
  entry.upstream_failed |= failed;
  entry.commands = entry.commands.subspan(1);
  queue.is_busy = false;
}

void Worker::finish_entry(DeviceQueue& queue) {
  const QueueEntry entry = std::move(queue.entries.front());
  queue.entries.pop_front();
  LocalSubmission& submission = *entry.submission;
  if (entry.upstream_failed) submission.completed.set_failed(true);
  if (--submission.devices_left > 0) return;
  for (const uint32_t slot : submission.returned_slots) {
    Download download{.data = submission.slots[slot]};
    download.header.set_sequence(submission.completed.sequence());
    download.header.set_slot(slot);
    outbox_.send(kCoordinatorHost, std::move(download));
  }
  outbox_.send(kCoordinatorHost, submission.completed);
}

void Worker::begin(DeviceQueue& queue, const Command& /*command*/, const command::Fill& fill) {
  expect(!fill.pattern.empty(), "a fill has no pattern");
  perform(queue, fill.target.size,
          [&fill, target = queue.entries.front().submission->memory(fill.target)] {
            fill_bytes(target, fill.pattern);
          });
}

void Worker::begin(DeviceQueue& queue, const Command& /*command*/, const command::Update& update) {
  perform(queue, update.target.size,
          [&update, target = queue.entries.front().submission->memory(update.target)] {
            copy_bytes(update.data, nullptr, target, nullptr);
          });
}

void Worker::begin(DeviceQueue& queue, const Command& /*command*/, const command::Copy& copy) {
  const LocalSubmission& submission = *queue.entries.front().submission;
  perform(
      queue, copy.source.bytes(),
      [&copy, source = submission.memory(copy.source), target = submission.memory(copy.target)] {
        copy_bytes(source, copy.source.pattern.get(), target, copy.target.pattern.get());
      });
}

void Worker::begin(DeviceQueue& queue, const Command& command, const command::Send& send) {
  expect(hosting_.has(send.peer), "a send names an unknown chip");
  const QueueEntry& entry = queue.entries.front();
  const HostId host = hosting_.host_of(send.peer);
  if (host != outbox_.self() && outbox_.congested(host)) return held_back_[host].push_back(&queue);

  const uint64_t sequence = entry.submission->sequence_of(command.number);
  const Payload source = entry.submission->memory(send.source);
  // Borrowed memory is always copied, because a transport may hold a message for longer than that
  // lives.
  if (entry.upstream_failed ||
      (send.is_constant && !send.source.pattern && !source.is_borrowed())) {
    outbox_.send(host,
                 send_data(sequence, entry.upstream_failed ? std::nullopt : std::optional(source)));
    return finish_command(queue, false);
  }
  perform(queue, send.source.bytes(), [this, &send, host, sequence, source] {
    const Payload data = Payload::allocate(send.source.bytes());
    copy_bytes(source, send.source.pattern.get(), data, nullptr);
    outbox_.send(host, send_data(sequence, data));
  });
}

void Worker::begin(DeviceQueue& queue, const Command& /*command*/,
                   const command::Receive& receive) {
  QueueEntry& entry = queue.entries.front();
  const uint64_t sequence = entry.submission->sequence_of(receive.send);
  const auto parcel = parcels_.extract(sequence);
  if (!parcel) {
    awaited_parcels_[sequence] = &queue;
    return;
  }
  const Payload& data = parcel.mapped().data;
  entry.upstream_failed |= parcel.mapped().header.upstream_failed();
  expect(entry.upstream_failed || std::ssize(data.bytes()) == receive.target.bytes(),
         "a transfer has the wrong size");
  perform(queue, receive.target.bytes(),
          [&receive, data, target = entry.submission->memory(receive.target)] {
            copy_bytes(data, nullptr, target, receive.target.pattern.get());
          });
}

void Worker::begin(DeviceQueue& queue, const Command& command,
                   const command::Dispatch& /*dispatch*/) {
  const QueueEntry& entry = queue.entries.front();
  dispatches_.arrive(entry.submission, command, queue.device, entry.upstream_failed);
}

void Worker::begin(DeviceQueue& queue, const Command& /*command*/, const command::Call& call) {
  std::vector<Payload> memory;
  memory.reserve(call.memory.size());
  for (const Span& span : call.memory)
    memory.push_back(queue.entries.front().submission->memory(span));
  perform(queue, INT64_MAX, [&call, memory = std::move(memory)] { call.function(memory); });
}

void Worker::perform(DeviceQueue& queue, int64_t bytes, Executor::Task work) {
  if (queue.entries.front().upstream_failed) return finish_command(queue, true);
  if (bytes <= kLargestQuickMove) {
    work();
    return finish_command(queue, false);
  }
  const auto then = [this, device = queue.device](const std::optional<std::string>& error) {
    DeviceQueue& queue = queues_.at(device);
    if (error) queue.entries.front().submission->completed.set_error(*error);
    finish_command(queue, error.has_value());
    resume(queue);
  };
  if (queue.device == kHostDevice) return host_device_.submit(std::move(work), then);
  queue.moving.run(std::move(work), [then] { then(std::nullopt); });
}

}  // namespace drypod::scheduler
