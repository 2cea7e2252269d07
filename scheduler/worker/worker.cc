#include "drypod/scheduler/worker/worker.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drypod/scheduler/worker/moves.h"

namespace drypod::scheduler {
namespace {

// Moving less than this costs less than handing it to another thread.
constexpr int64_t kLargestQuickMove = 128 << 10;

Pod pod_of(const Configure& configuration) {
  if (configuration.protocol != kProtocolVersion) {
    throw ClusterError(fmt::format(
        "the coordinator speaks version {} of the protocol, and this worker version {}; install "
        "one release of drypod on every host",
        configuration.protocol, kProtocolVersion));
  }
  std::vector<ChipSpec> chips;
  chips.reserve(configuration.chips.size());
  for (const std::string& chip : configuration.chips) chips.push_back(chip_from_message(chip));
  return Pod::parse(configuration.pod, chips);
}

}  // namespace

Worker::Worker(const Configure& configuration, Executor& executor, Outbox& outbox)
    : executor_(executor),
      outbox_(outbox),
      pod_(pod_of(configuration)),
      hosting_(pod_, outbox.hosts(), configuration.inline_devices),
      host_device_(executor, outbox),
      gangs_(pod_, {hosting_, configuration.options.seed, executor, outbox}, configuration.options,
             host_device_, [this](ChipId device, bool is_doomed) {
               Lane& lane = lanes_.at(device);
               finish_command(lane, is_doomed);
               resume(lane);
             }) {}

void Worker::handle(Record message) {
  routines_[message.id] = sort_out(std::move(message.script), {});
}

void Worker::handle(const Allocate& message) {
  expect(message.size >= 0, "a buffer has a negative size");
  buffers_[message.buffer] = Payload::zeroed(message.size);
}

void Worker::handle(Submit message) {
  const auto batch = std::make_shared<Batch>();
  if (auto* const script = std::get_if<Script>(&message.script)) {
    batch->routine = sort_out(std::move(*script), message.inline_devices);
  } else {
    const auto recorded = routines_.find(std::get<uint64_t>(message.script));
    expect(recorded != routines_.end(), "a submission names an unknown command buffer");
    batch->routine = recorded->second;
  }
  bind(*batch, std::move(message.bindings));
  batch->execution = message.execution;
  batch->is_traced = message.is_traced;
  batch->devices_left = batch->routine->by_device.size();
  batch->completed.sequence = message.sequence;
  if (!message.inline_devices.empty()) batch->completed.inline_device = message.inline_devices[0];
  expect(batch->devices_left > 0, "a submission has nothing for this host");

  for (const auto& [device, commands] : batch->routine->by_device) {
    Lane& lane = lanes_[device];
    lane.device = device;
    lane.turns.push_back({batch, commands, message.is_doomed});
    resume(lane);
  }
}

void Worker::handle(Transfer message) {
  const auto waiter = awaited_parcels_.extract(message.sequence);
  parcels_[message.sequence] = std::move(message);
  if (!waiter) return;
  waiter.mapped()->is_busy = false;
  resume(*waiter.mapped());
}

void Worker::on_drained(HostId peer) {
  gangs_.on_drained(peer);
  for (Lane* const lane : std::exchange(held_back_[peer], {})) {
    lane->is_busy = false;
    resume(*lane);
  }
}

void Worker::abandon() {
  host_device_.stop();
  gangs_.abandon();
  lanes_.clear();
}

std::shared_ptr<const Routine> Worker::sort_out(Script script,
                                                const std::vector<ChipId>& only) const {
  const auto routine = std::make_shared<Routine>();
  routine->commands = std::move(script.commands);
  routine->slots = script.slots;
  for (const uint32_t index : script.chosen) {
    const Command& command = (*routine->commands)[index];
    command.for_each_device([&](ChipId device) {
      expect(hosting_.has(device), "a command names an unknown chip");
      const bool is_meant =
          only.empty() ? !hosting_.is_inline(device) : std::ranges::binary_search(only, device);
      if (is_meant && hosting_.host_of(device) == outbox_.self()) {
        routine->by_device[device].push_back(&command);
      }
    });
  }
  return routine;
}

void Worker::bind(Batch& batch, std::vector<Binding> bindings) const {
  batch.slots.resize(batch.routine->slots);
  for (Binding& binding : bindings) {
    expect(binding.slot < batch.slots.size() && binding.size >= 0, "a binding is malformed");
    Payload& memory = batch.slots[binding.slot];
    if (binding.buffer != kNoBuffer) {
      const auto buffer = buffers_.find(binding.buffer);
      expect(buffer != buffers_.end(), "a binding names an unknown buffer");
      memory = buffer->second;
    } else {
      memory = binding.data.empty() ? Payload::allocate(binding.size) : std::move(binding.data);
    }
    if (binding.is_returned) batch.returned_slots.push_back(binding.slot);
  }
}

void Worker::resume(Lane& lane) {
  while (!lane.is_busy && !lane.turns.empty()) {
    if (lane.turns.front().commands.empty()) {
      finish_turn(lane);
      continue;
    }
    const Command& command = *lane.turns.front().commands.front();
    lane.is_busy = true;
    std::visit([&](const auto& action) { begin(lane, command, action); }, command.action);
  }
}

void Worker::finish_command(Lane& lane, bool is_doomed) {
  Turn& turn = lane.turns.front();
  turn.is_doomed |= is_doomed;
  turn.commands = turn.commands.subspan(1);
  lane.is_busy = false;
}

void Worker::finish_turn(Lane& lane) {
  const Turn turn = std::move(lane.turns.front());
  lane.turns.pop_front();
  Batch& batch = *turn.batch;
  batch.completed.is_doomed |= turn.is_doomed;
  if (--batch.devices_left > 0) return;
  for (const uint32_t slot : batch.returned_slots) {
    outbox_.send(kCoordinatorHost, Download{batch.completed.sequence, slot, batch.slots[slot]});
  }
  outbox_.send(kCoordinatorHost, batch.completed);
}

void Worker::begin(Lane& lane, const Command& /*command*/, const command::Fill& fill) {
  expect(!fill.pattern.empty(), "a fill has no pattern");
  perform(lane, fill.target.size, [&fill, target = lane.turns.front().batch->memory(fill.target)] {
    fill_bytes(target, fill.pattern);
  });
}

void Worker::begin(Lane& lane, const Command& /*command*/, const command::Update& update) {
  perform(lane, update.target.size,
          [&update, target = lane.turns.front().batch->memory(update.target)] {
            copy_bytes(update.data, nullptr, target, nullptr);
          });
}

void Worker::begin(Lane& lane, const Command& /*command*/, const command::Copy& copy) {
  const Batch& batch = *lane.turns.front().batch;
  perform(lane, copy.source.bytes(),
          [&copy, source = batch.memory(copy.source), target = batch.memory(copy.target)] {
            copy_bytes(source, copy.source.pattern.get(), target, copy.target.pattern.get());
          });
}

void Worker::begin(Lane& lane, const Command& command, const command::Send& send) {
  expect(hosting_.has(send.peer), "a send names an unknown chip");
  const Turn& turn = lane.turns.front();
  const HostId host = hosting_.host_of(send.peer);
  if (host != outbox_.self() && outbox_.congested(host)) return held_back_[host].push_back(&lane);

  const uint64_t sequence = turn.batch->sequence_of(command.number);
  const Payload source = turn.batch->memory(send.source);
  // A transport may hold a message for longer than borrowed memory lives.
  if (turn.is_doomed || (send.is_constant && !send.source.pattern && !source.is_borrowed())) {
    outbox_.send(host, Transfer{sequence, turn.is_doomed ? Payload() : source, turn.is_doomed});
    return finish_command(lane, false);
  }
  perform(lane, send.source.bytes(), [this, &send, host, sequence, source] {
    const Payload data = Payload::allocate(send.source.bytes());
    copy_bytes(source, send.source.pattern.get(), data, nullptr);
    outbox_.send(host, Transfer{sequence, data});
  });
}

void Worker::begin(Lane& lane, const Command& /*command*/, const command::Receive& receive) {
  Turn& turn = lane.turns.front();
  const uint64_t sequence = turn.batch->sequence_of(receive.send);
  const auto parcel = parcels_.extract(sequence);
  if (!parcel) {
    awaited_parcels_[sequence] = &lane;
    return;
  }
  const Payload& data = parcel.mapped().data;
  turn.is_doomed |= parcel.mapped().is_doomed;
  expect(turn.is_doomed || std::ssize(data.bytes()) == receive.target.bytes(),
         "a transfer has the wrong size");
  perform(lane, receive.target.bytes(),
          [&receive, data, target = turn.batch->memory(receive.target)] {
            copy_bytes(data, nullptr, target, receive.target.pattern.get());
          });
}

void Worker::begin(Lane& lane, const Command& command, const command::Dispatch& /*dispatch*/) {
  const Turn& turn = lane.turns.front();
  gangs_.arrive(turn.batch, command, lane.device, turn.is_doomed);
}

void Worker::begin(Lane& lane, const Command& /*command*/, const command::Call& call) {
  std::vector<Payload> memory;
  memory.reserve(call.memory.size());
  for (const Span& span : call.memory) memory.push_back(lane.turns.front().batch->memory(span));
  perform(lane, INT64_MAX, [&call, memory = std::move(memory)] { call.function(memory); });
}

void Worker::perform(Lane& lane, int64_t bytes, Executor::Task work) {
  if (lane.turns.front().is_doomed) return finish_command(lane, true);
  if (bytes <= kLargestQuickMove) {
    work();
    return finish_command(lane, false);
  }
  const auto then = [this, device = lane.device](const std::optional<std::string>& error) {
    if (lanes_.empty()) return;  // abandoned meanwhile
    Lane& lane = lanes_.at(device);
    if (error) lane.turns.front().batch->completed.error = *error;
    lane.chore.reset();
    finish_command(lane, error.has_value());
    resume(lane);
  };
  if (lane.device == kHostDevice) return host_device_.submit(std::move(work), then);
  lane.chore = std::make_unique<Chore>(executor_, std::move(work), [then] { then(std::nullopt); });
}

}  // namespace drypod::scheduler
