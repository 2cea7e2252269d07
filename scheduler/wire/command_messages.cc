#include "drypod/scheduler/wire/command_messages.h"

#include <stdexcept>

#include "drypod/core/kernel/messages.h"
#include "drypod/core/proto/fields.h"

namespace drypod::scheduler {
namespace {

constexpr uint32_t kMostSlots = 1 << 24;

void require(bool condition) {
  if (!condition) throw InputError("a command is malformed");
}

void put(const Span& span, wire::Span& out) {
  out.set_slot(span.slot);
  out.set_offset(span.offset);
  out.set_run(span.pattern ? span.pattern->run : span.size);
  if (!span.pattern) return;
  add_all(span.pattern->counts, *out.mutable_counts());
  add_all(span.pattern->strides, *out.mutable_strides());
}

Span get(const wire::Span& in) {
  Span span{in.slot(), in.offset(), in.run()};
  if (in.counts().empty()) return span;
  const Region pattern{0, in.run(), dims_from_proto(in.counts()), dims_from_proto(in.strides())};
  require(is_well_formed(pattern));
  span.size = pattern.end();
  span.pattern = std::make_shared<Region>(pattern);
  return span;
}

struct CommandWriter {
  wire::Command& out;

  void operator()(const command::Fill& fill) const {
    put(fill.target, *out.mutable_target());
    out.set_fill(fill.pattern);
  }
  void operator()(const command::Update& update) const {
    put(update.target, *out.mutable_target());
    out.set_update(update.data.data(), update.data.size());
  }
  void operator()(const command::Copy& copy) const {
    put(copy.source, *out.mutable_source());
    put(copy.target, *out.mutable_target());
    out.set_copy(true);
  }
  void operator()(const command::Send& send) const {
    put(send.source, *out.mutable_source());
    out.set_peer(send.peer);
    out.set_send_is_constant(send.is_constant);
  }
  void operator()(const command::Receive& receive) const {
    put(receive.target, *out.mutable_target());
    out.set_peer(receive.peer);
    out.set_receive(receive.send);
  }
  void operator()(const command::Dispatch& dispatch) const {
    wire::Command::Dispatch& added = *out.mutable_dispatch();
    added.set_first_position(dispatch.first_position);
    added.set_execution(dispatch.execution);
    for (const command::Dispatch::Member& member : dispatch.members) {
      wire::Command::Member& one = *added.add_members();
      one.set_chip(member.chip);
      one.set_kernel(member.kernel);
      one.set_runtime_arguments(member.runtime_arguments);
      for (const Span& span : member.bindings) put(span, *one.add_bindings());
    }
  }
  void operator()(const command::Call& /*call*/) const {
    throw std::logic_error("a call cannot leave its host");
  }
};

command::Dispatch get(const wire::Command::Dispatch& in) {
  require(!in.members().empty());
  command::Dispatch dispatch{{}, in.first_position(), in.execution()};
  for (const wire::Command::Member& member : in.members()) {
    dispatch.members.push_back({member.chip(), member.kernel(), {}, member.runtime_arguments()});
    for (const wire::Span& span : member.bindings()) {
      dispatch.members.back().bindings.push_back(get(span));
    }
  }
  return dispatch;
}

Command::Action get(const wire::Command& in) {
  const Span source = get(in.source());
  const Span target = get(in.target());
  switch (in.action_case()) {
    case wire::Command::kFill:
      return command::Fill{target, in.fill()};
    case wire::Command::kUpdate:
      return command::Update{target, Payload::copy_of(std::as_bytes(std::span(in.update())))};
    case wire::Command::kCopy:
      return command::Copy{source, target};
    case wire::Command::kSendIsConstant:
      return command::Send{source, in.peer(), in.send_is_constant()};
    case wire::Command::kReceive:
      return command::Receive{target, in.peer(), in.receive()};
    case wire::Command::kDispatch:
      return get(in.dispatch());
    case wire::Command::ACTION_NOT_SET:
      break;
  }
  throw InputError("a command's kind is unknown");
}

}  // namespace

void to_proto(const HostCommands& commands, wire::HostCommands& out) {
  out.set_slots(commands.slots);
  for (const uint32_t index : commands.chosen) {
    const Command& command = (*commands.commands)[index];
    wire::Command& added = *out.add_commands();
    added.set_number(command.number);
    added.set_device(command.device);
    std::visit(CommandWriter{added}, command.action);
  }
}

HostCommands from_proto(const wire::HostCommands& in) {
  require(in.slots() <= kMostSlots);
  const auto commands = std::make_shared<std::vector<Command>>();
  HostCommands result{commands, {}, in.slots()};
  commands->reserve(in.commands().size());
  for (const wire::Command& command : in.commands()) {
    result.chosen.push_back(commands->size());
    commands->push_back({command.number(), command.device(), get(command)});
  }
  return result;
}

}  // namespace drypod::scheduler
