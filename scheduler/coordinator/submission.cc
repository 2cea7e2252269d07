#include "drypod/scheduler/coordinator/submission.h"

#include <algorithm>
#include <utility>

namespace drypod::scheduler {
namespace {

// Adds a slot for each array that aliases no other.
command::Dispatch::Member bind(Part& part, Recording& recording, std::vector<Binding>& bindings) {
  const KernelSpec& spec = part.kernel->spec();
  command::Dispatch::Member member{part.chip, part.kernel->id};
  member.bindings.reserve(spec.bindings());
  for (int i = 0; i < spec.bindings(); ++i) {
    const int64_t size = spec.array(i).bytes();
    const int owner = spec.owner_of(i);
    const bool is_lent = part.first_buffer != kNoBuffer;
    auto slot = static_cast<uint32_t>(bindings.size());
    if (owner != i) {
      slot = member.bindings[owner].slot;
    } else {
      recording.slots.push_back({part.chip, size});
      bindings.push_back({.slot = slot,
                          .buffer = is_lent ? part.first_buffer + i : kNoBuffer,
                          .size = size,
                          .data = is_lent ? Payload() : std::move(part.bindings[i]),
                          .is_sent = !is_lent && spec.is_operand(i)});
      bindings.back().home = reinterpret_cast<uintptr_t>(bindings.back().data.data());
    }
    bindings[slot].is_returned |= !is_lent && !spec.is_operand(i) && !spec.array(i).is_unused;
    member.bindings.push_back({slot, 0, size});
  }
  return member;
}

}  // namespace

Work work_of(Dispatch dispatch) {
  const auto recording = std::make_shared<Recording>();
  const auto commands = std::make_shared<std::vector<Command>>();
  Work work{.recording = recording, .execution = dispatch.execution};
  const bool is_gang = std::ranges::any_of(
      dispatch.parts, [](const Part& part) { return part.kernel->spec().has_communication; });
  for (Part& part : dispatch.parts) {
    if (const auto number = static_cast<uint32_t>(commands->size()); number == 0 || !is_gang) {
      const int position = dispatch.first_position + static_cast<int>(number);
      commands->push_back({number, part.chip, command::Dispatch{{}, position}});
    }
    std::get<command::Dispatch>(commands->back().action)
        .members.push_back(bind(part, *recording, work.bindings));
    recording->devices.push_back(part.chip);
    recording->kernels.try_emplace(part.kernel->id, part.kernel);
  }
  std::ranges::sort(recording->devices);
  recording->commands = commands;
  return work;
}

Submit Submission::message_for(HostId host, const std::vector<uint32_t>& slots) const {
  Submit message{.sequence = sequence,
                 .execution = work.execution.value_or(0),
                 .is_traced = observer != nullptr};
  message.bindings.reserve(slots.size());
  for (const uint32_t slot : slots) {
    Binding& binding = message.bindings.emplace_back(work.bindings[slot]);
    binding.is_returned &= host != kCoordinatorHost;
  }
  return message;
}

Activity Submission::activity_of(const Command& dispatch) const {
  const auto& action = std::get<command::Dispatch>(dispatch.action);
  const Frame* const label = work.recording->label_of(dispatch.number);
  Activity activity{.sequence = sequence + dispatch.number,
                    .execution = work.execution.value_or(0) + action.execution,
                    .name = label != nullptr ? label->function : ""};
  for (const command::Dispatch::Member& member : action.members) {
    activity.mesh.push_back({member.chip, work.recording->kernels.at(member.kernel)->executable});
  }
  return activity;
}

void Submission::show_moves() const {
  const Recording& recording = *work.recording;
  for (const Command& command : *recording.commands) {
    const Frame* const label = recording.label_of(command.number);
    Activity activity{.sequence = sequence + command.number,
                      .execution = work.execution.value_or(0),
                      .name = label != nullptr ? label->function : "",
                      .chip = command.device};
    const auto show = [&](Activity::Kind kind, const Span& span) {
      activity.kind = kind;
      activity.bytes = span.bytes();
      (*observer)(std::move(activity));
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
      activity.send = sequence + receive->send;
      show(Activity::Kind::kReceive, receive->target);
    }
  }
}

}  // namespace drypod::scheduler
