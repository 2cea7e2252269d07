#include "drypod/devices/tile/hardware/geometry.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "drypod/core/base/error.h"
#include "drypod/core/proto/chip.pb.h"
#include "drypod/devices/tile/api/drypod/abi.h"

namespace drypod::tile {
namespace {

constexpr uint32_t kMostL1Bytes = 1 << 24;

uint32_t stack_in(uint32_t memory_bytes) {
  constexpr uint32_t kLargestStack = abi::kContext - abi::kLocalMemory;
  constexpr uint32_t kStackAlignment = 16;
  if (memory_bytes == 0) return kLargestStack;
  return std::min(memory_bytes, kLargestStack) / kStackAlignment * kStackAlignment;
}

bool are_coordinates(const std::vector<uint32_t>& values) {
  return !values.empty() && values.back() < 1U << abi::kCoordinateBits &&
         std::ranges::adjacent_find(values, std::greater_equal()) == values.end();
}

}  // namespace

Geometry Geometry::of(const ChipSpec& chip) {
  proto::Chip message;
  message.ParseFromString(chip.message);
  const proto::tile::Chip& in = message.tile();
  Geometry geometry{.architecture = in.architecture(),
                    .worker_x = {in.worker_x().begin(), in.worker_x().end()},
                    .worker_y = {in.worker_y().begin(), in.worker_y().end()},
                    .l1_bytes = in.l1_bytes(),
                    .circular_buffers = in.circular_buffers(),
                    .bank_bytes = in.dram_bank_bytes(),
                    .dram_alignment = in.dram_read_alignment(),
                    .largest_packet_bytes = in.largest_packet_bytes(),
                    .mover_stack_bytes = stack_in(in.mover_memory_bytes()),
                    .compute_stack_bytes = stack_in(in.compute_memory_bytes())};
  for (const auto& bank : in.dram_banks()) {
    geometry.banks.push_back({bank.x(), bank.y(), bank.offset()});
  }

  const auto require = [&](bool holds, std::string_view rule) {
    if (!holds) throw InputError(fmt::format("chip '{}': {}", chip.name, rule));
  };
  require(are_coordinates(geometry.worker_x) && are_coordinates(geometry.worker_y),
          "worker_x and worker_y must rise, and stay below 64");
  require(std::cmp_equal(geometry.cores(), chip.cores_per_device),
          "cores_per_device must be the size of the grid of workers");
  require(geometry.l1_bytes > abi::kL1Allocatable && geometry.l1_bytes <= kMostL1Bytes &&
              geometry.l1_bytes % 64 == 0,
          "l1_bytes must be a multiple of 64, above 100 KiB and at most 16 MiB");
  require(geometry.circular_buffers > 0 && geometry.circular_buffers <= abi::kMostCircularBuffers,
          "circular_buffers must be from 1 to 64");
  require(!geometry.banks.empty(), "it needs dram_banks");
  require(
      std::has_single_bit(geometry.dram_alignment) && geometry.dram_alignment >= abi::kL1Alignment,
      "dram_read_alignment must be a power of two, from 16");
  return geometry;
}

std::optional<uint32_t> Geometry::core_at(uint32_t noc_x, uint32_t noc_y) const {
  const auto column = std::ranges::find(worker_x, noc_x);
  const auto row = std::ranges::find(worker_y, noc_y);
  if (column == worker_x.end() || row == worker_y.end()) return std::nullopt;
  return (row - worker_y.begin()) * width() + (column - worker_x.begin());
}

std::string Geometry::core_name(uint32_t core) const {
  return fmt::format("({},{})", core % width(), core / width());
}

}  // namespace drypod::tile
