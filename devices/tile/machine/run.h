#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "drypod/devices/interface/device.h"
#include "drypod/devices/tile/machine/core.h"
#include "drypod/devices/tile/machine/firmware.h"

namespace drypod::tile {

// One dispatch on the tile chips of one host. Its cores are those that have a kernel.
class Run final : public devices::Run {
 public:
  // `memories` has an entry for each of the launch's chips. The references outlive the run. It is
  // traced if it has `costs`.
  Run(const Geometry& geometry, std::vector<ChipMemory> memories, devices::RunOptions options,
      devices::Launch launch, std::shared_ptr<const timing::Spec> costs,
      devices::Environment& environment);

  int cores() const override { return static_cast<int>(cores_.size()); }
  ChipId chip_of(int core) const override { return chip_of_[core]; }
  Status resume(int core) override;
  void deliver(const devices::Packet& packet) override { fabric_.deliver(packet); }
  devices::Outcome finish() override;
  std::string take_trace() override { return std::move(trace_); }

 private:
  const Program& program_at(size_t position) const;
  bool fits_mesh();
  // Returns null, after a finding, if no core can start.
  const std::vector<CorePlan>* plan_cores(const Geometry& geometry, const ChipMemory& memory,
                                          const devices::Launch::Local& local);
  void add_chip(const Geometry& geometry, ChipMemory memory, const devices::Launch::Local& local,
                devices::RunOptions options);

  devices::Launch launch_;
  std::shared_ptr<const timing::Spec> costs_;
  devices::Environment& environment_;
  HeldWaits held_waits_;
  FindingCollector findings_;
  Fabric fabric_;
  std::deque<Firmware> firmware_;
  std::vector<CorePlan> idle_cores_;
  std::deque<Chip> chips_;
  std::deque<RuntimeArguments> arguments_;  // by chip
  std::deque<Core> cores_;
  std::vector<ChipId> chip_of_;
  std::string trace_;
};

}  // namespace drypod::tile
