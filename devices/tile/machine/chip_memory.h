#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "drypod/devices/tile/hardware/metalium.h"
#include "drypod/devices/tile/machine/memory_pool.h"
#include "drypod/devices/tile/machine/written_lines.h"

namespace drypod::tile {

// The bytes of one chip, which copies share. The Device lends them to one run at a time.
class ChipMemory {
 public:
  static size_t bytes_for_cores(const Geometry& geometry);
  static size_t bytes_for_rest(const Geometry& geometry);

  // Only memory that outlives its runs has the `rest`. Otherwise all of DRAM that a kernel may use
  // is in its bindings, and L1 starts as zeros that count as written. `geometry` outlives it.
  ChipMemory(const Geometry& geometry, MemoryPool::Block cores, MemoryPool::Block rest = nullptr)
      : geometry_(&geometry), cores_(std::move(cores)), rest_(std::move(rest)) {}

  bool is_kept() const { return rest_ != nullptr; }

  // Empty if there is no such memory.
  std::span<std::byte> bytes(Memory memory, uint32_t index) const;
  WrittenLines written(Memory memory, uint32_t index) const;
  // Bank after bank.
  std::span<std::byte> dram() const;
  std::byte* local_memory(uint32_t core, uint32_t processor) const;

 private:
  const Geometry* geometry_;
  MemoryPool::Block cores_;  // each core's L1, its processors' local memories, and L1's marks
  MemoryPool::Block rest_;   // DRAM, its marks, and the routers' memories
};

}  // namespace drypod::tile
