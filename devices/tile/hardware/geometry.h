#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "drypod/core/pod/chip_spec.h"

namespace drypod::tile {

// The unused bytes that follow each allocation in L1, where there is room, so that overruns show.
inline constexpr uint32_t kGuardBytes = 64;

// Where things are on a tile chip; core/proto/tile.proto explains the fields. Cores are numbered
// along the rows of the logical grid.
struct Geometry {
  struct Bank {
    uint32_t x;
    uint32_t y;
    uint32_t offset;
  };

  // Throws InputError if the chip file's tile section cannot describe a chip.
  static Geometry of(const ChipSpec& chip);

  uint32_t width() const { return worker_x.size(); }
  uint32_t height() const { return worker_y.size(); }
  uint32_t cores() const { return width() * height(); }
  uint32_t noc_x(uint32_t core) const { return worker_x[core % width()]; }
  uint32_t noc_y(uint32_t core) const { return worker_y[core / width()]; }
  std::optional<uint32_t> core_at(uint32_t noc_x, uint32_t noc_y) const;
  // "(3,0)", in logical coordinates.
  std::string core_name(uint32_t core) const;

  std::string architecture;
  std::vector<uint32_t> worker_x;
  std::vector<uint32_t> worker_y;
  uint32_t l1_bytes = 0;
  uint32_t circular_buffers = 0;
  std::vector<Bank> banks;
  uint32_t bank_bytes = 0;
  uint32_t dram_alignment = 0;
  uint32_t largest_packet_bytes = 0;
  uint32_t mover_stack_bytes = 0;
  uint32_t compute_stack_bytes = 0;
};

constexpr int64_t divide_up(int64_t n, int64_t divisor) { return (n + divisor - 1) / divisor; }

}  // namespace drypod::tile
