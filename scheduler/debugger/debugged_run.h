#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "drypod/devices/interface/device.h"
#include "drypod/scheduler/debugger/tracee.h"

namespace drypod::scheduler {

// A run whose cores the debugger can pause. To the executor, a paused core is a blocked one.
class DebuggedRun final : public devices::Run {
 public:
  // The references outlive it. `on_end` is called as it is destroyed.
  DebuggedRun(Control& control, devices::Device& device, devices::Launch launch,
              devices::Environment& environment, std::function<void()> on_end);
  ~DebuggedRun() override;

  int cores() const override { return run_->cores(); }
  ChipId chip_of(int core) const override { return run_->chip_of(core); }
  Status resume(int core) override;
  void deliver(const devices::Packet& packet) override { run_->deliver(packet); }
  Standstill standstill() const override { return run_->standstill(); }
  void lend() override { run_->lend(); }
  devices::Outcome finish() override;
  std::string take_trace() override { return run_->take_trace(); }
  // Also puts back the operands that results have overwritten.
  bool rewind() override;

  // One of XLA's collectives has none, since it has no source.
  std::map<CoreId, Tracee>& tracees() { return tracees_; }
  bool is_over() const { return is_over_; }
  // Has the executor resume one core, or all that a pause has stopped.
  void wake(int core) { environment_.wake(core); }
  void wake_paused();

 private:
  bool may_run(int core) const;

  Control& control_;
  devices::Environment& environment_;
  std::function<void()> on_end_;
  std::vector<std::pair<Payload, Payload>> operands_;  // each with a copy of it
  std::map<CoreId, Tracee> tracees_;
  std::unique_ptr<devices::Run> run_;
  std::vector<std::vector<Tracee*>> streams_;  // by core
  std::set<int> paused_;
  bool is_over_ = false;
};

}  // namespace drypod::scheduler
