#include "drypod/scheduler/debugger/debugged_run.h"

#include <algorithm>

namespace drypod::scheduler {

DebuggedRun::DebuggedRun(Control& control, devices::Device& device, devices::Launch launch,
                         devices::Environment& environment, std::function<void()> on_end)
    : control_(control), environment_(environment), on_end_(std::move(on_end)) {
  std::map<ChipId, std::string> places;
  for (const devices::Launch::Local& local : launch.chips) {
    const auto& [chip, kernel] = launch.mesh[local.position];
    places[chip] = kernel->debug_info().place_in_mesh(launch.first_position + local.position);
    for (const auto& [operand, result] : kernel->spec().aliases)
      operands_.emplace_back(local.bindings[operand],
                             Payload::copy_of(local.bindings[operand].bytes()));
  }
  if (!launch.mesh.front().executable->spec().is_xla_collective) {
    launch.make_probe = [this, places](CoreId core) {
      return tracees_.try_emplace(core, control_, places.at(core.chip)).first->second.make_probe();
    };
  }
  run_ = device.start(std::move(launch), environment);

  streams_.resize(run_->cores());
  for (auto& [core, tracee] : tracees_) {
    streams_[tracee.inspector().number()].push_back(&tracee);
    tracee.attach();
  }
}

DebuggedRun::~DebuggedRun() {
  for (const auto& [core, tracee] : tracees_) {
    if (control_.stepper() == &tracee) control_.pause();
  }
  on_end_();
}

bool DebuggedRun::may_run(int core) const {
  const std::vector<Tracee*>& streams = streams_[core];
  if (is_over_ || std::ranges::any_of(streams, &Tracee::is_held)) return false;
  return !control_.is_paused() || std::ranges::count(streams, control_.stepper()) > 0;
}

devices::Run::Status DebuggedRun::resume(int core) {
  if (!may_run(core)) {
    paused_.insert(core);
    return Status::kBlocked;
  }
  const Status status = run_->resume(core);
  for (Tracee* const tracee : streams_[core]) tracee->end_slice();
  return status;
}

devices::Outcome DebuggedRun::finish() {
  is_over_ = true;
  return run_->finish();
}

bool DebuggedRun::rewind() {
  if (!run_->rewind()) return false;
  for (const auto& [operand, copy] : operands_) std::ranges::copy(copy.bytes(), operand.data());
  return true;
}

void DebuggedRun::wake_paused() {
  for (const int core : std::exchange(paused_, {})) {
    if (!is_over_) wake(core);
  }
}

}  // namespace drypod::scheduler
