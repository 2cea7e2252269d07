#pragma once

#include <cstddef>
#include <deque>
#include <span>
#include <vector>

#include "drypod/devices/tile/machine/chip_memory.h"
#include "drypod/devices/tile/machine/program.h"

namespace drypod::tile {

// One launch of ttnn on one chip; hardware/metalium.h describes it. It does what the firmware does
// outside the kernels' own processors.
class Firmware {
 public:
  // Makes the host's writes, and plans the cores that have the signal to go. `transfers` and
  // `results` are the dispatch's bindings. The references outlive it. Throws Fault.
  Firmware(const Geometry& geometry, ChipMemory memory, const Program& program,
           std::span<const std::byte> transfers, std::span<std::byte> results);

  const std::vector<CorePlan>& cores() const { return cores_; }
  // Signals that the cores are done, and makes the host's reads.
  void finish();

 private:
  void transfer(std::span<const std::byte> transfers);
  void plan_core(uint32_t index, const Program& program);
  void plan_buffers(uint32_t index, const abi::LaunchMessage& message);
  void find_own_buffers();
  // Throws Fault if the value is not in L1.
  template <typename T>
  T read(uint32_t core, uint64_t address) const;

  const Geometry& geometry_;
  const abi::FirmwareMap& map_;
  ChipMemory memory_;
  std::vector<CorePlan> cores_;
  std::deque<Image::CircularBuffer> buffers_;
  std::vector<std::span<const std::byte>> reads_;
  std::span<std::byte> results_;
};

}  // namespace drypod::tile
