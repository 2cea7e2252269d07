#include "drypod/scheduler/debugger/agent.h"

#include <algorithm>

#include "drypod/core/base/text.h"
#include "drypod/core/findings/messages.h"
#include "drypod/core/proto/fields.h"

namespace drypod::scheduler {
namespace {

using devices::Inspector;

void inspect(const Tracee& tracee, debug::Reply& reply) {
  tracee.describe(*reply.add_streams());
  for (const Inspector::Variable& variable : tracee.inspector().variables()) {
    debug::Variable& added = *reply.add_variables();
    const std::string type(name_of(variable.type));
    added.set_name(valid_utf8(variable.name));
    added.set_type(variable.is_unsigned ? 'u' + type.substr(1) : type);
    add_all(variable.shape, *added.mutable_shape());
    added.set_description(variable.description);
  }
  for (const auto& [name, count, unit] : tracee.inspector().semaphores()) {
    debug::Semaphore& added = *reply.add_semaphores();
    added.set_name(valid_utf8(name));
    added.set_count(count);
    added.set_unit(unit);
  }
}

void read(const Inspector& stream, const debug::Read& read, debug::Reply& reply) {
  const std::vector<Inspector::Variable> variables = stream.variables();
  const auto found = std::find_if(variables.rbegin(), variables.rend(), [&](const auto& variable) {
    return valid_utf8(variable.name) == read.name();
  });
  if (found == variables.rend()) return reply.set_error(read.name() + " is out of scope");
  const int64_t rows = found->shape.empty() ? 1 : found->shape[0];
  if (read.first() < 0 || read.rows() < 0 || read.rows() > rows - read.first())
    return reply.set_error(read.name() + " has no such rows");
  const std::vector<uint32_t> lanes =
      stream.read(variables.rend() - found - 1, read.first(), read.rows());
  reply.set_lanes(lanes.data(), lanes.size() * sizeof(uint32_t));
}

}  // namespace

std::unique_ptr<devices::Run> DebugAgent::start(DispatchId id, devices::Device& device,
                                                devices::Launch launch,
                                                devices::Environment& environment) {
  auto run = std::make_unique<DebuggedRun>(control_, device, std::move(launch), environment,
                                           [this, id] { runs_.erase(id); });
  runs_[id] = run.get();
  const auto verdict = unseen_.find(id);
  if (verdict == unseen_.end()) return run;
  for (auto& [core, tracee] : run->tracees()) {
    tracee.mute();
    for (const proto::evidence::Visit& visit : verdict->second.visits()) {
      if (from_proto(visit.core()) == core) tracee.hold_before(visit);
    }
  }
  return run;
}

void DebugAgent::handle(const debug::Request& request) {
  debug::Reply reply;
  if (request.has_settings()) control_.settings = request.settings();
  if (request.has_resume()) resume(request);
  if (request.has_pause()) control_.pause();
  if (request.has_step()) step(request.step(), reply);
  if (request.has_inspect()) {
    if (const Tracee* const tracee = find(request.inspect()).second) inspect(*tracee, reply);
  }
  if (request.has_read()) {
    if (const Tracee* const tracee = find(request.read().core()).second)
      read(tracee->inspector(), request.read(), reply);
  }
  if (request.has_list_cores() || request.has_list_transfers()) {
    for (const auto& [id, run] : runs_) {
      for (const auto& [core, tracee] : run->tracees()) {
        if (request.has_list_cores()) tracee.describe(*reply.add_streams());
        if (request.has_list_transfers()) tracee.ledger().report(tracee.inspector(), reply);
      }
    }
  }
  outbox_.send(kCoordinatorHost, std::move(reply));
}

bool DebugAgent::stops_at_finding(DispatchId id) {
  if (!unseen_.contains(id)) return false;
  debug::Stop why;
  why.set_reason("finding");
  why.set_dispatch(id);
  control_.stop(std::move(why));
  return true;
}

void DebugAgent::resume(const debug::Request& request) {
  for (const DispatchId id : request.seen()) {
    const auto run = runs_.find(id);
    if (unseen_.erase(id) == 0 || run == runs_.end()) continue;
    for (auto& [core, tracee] : run->second->tracees()) tracee.release();
  }
  control_.resume();
  for (const auto& [id, run] : runs_) run->wake_paused();
}

void DebugAgent::step(const debug::Step& step, debug::Reply& reply) {
  const auto [run, tracee] = find(step.core());
  if (tracee == nullptr) return;
  tracee->describe(*reply.add_streams());
  const Inspector::State state = tracee->inspector().status().state;
  if (run->is_over() || state == Inspector::State::kFinished || state == Inspector::State::kHalted)
    return reply.set_error(reply.streams(0).name() + " can go no further");
  control_.begin_step(*tracee, step);
  run->wake(tracee->inspector().number());
}

std::pair<DebuggedRun*, Tracee*> DebugAgent::find(const proto::Core& core) const {
  const CoreId id = from_proto(core);
  for (const auto& [dispatch, run] : runs_) {
    if (const auto found = run->tracees().find(id); found != run->tracees().end())
      return {run, &found->second};
  }
  return {};
}

}  // namespace drypod::scheduler
