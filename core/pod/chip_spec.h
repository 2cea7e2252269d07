#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace drypod {

// The machines that drypod emulates. Each has its own form of kernel.
enum class Family : uint8_t { kMegacore, kTile };

// All zero on a chip that has none.
struct SparseCoreSpec {
  int cores_per_device = 0;
  int vector_subcores = 0;
  int lanes = 0;
  int64_t vmem_bytes = 0;
  int64_t smem_bytes = 0;
  int dma_granule_bytes = 0;
};

// A kind of chip; core/proto/chip.proto explains the fields.
struct ChipSpec {
  std::string name;
  Family family = Family::kMegacore;
  std::vector<std::string> aliases;
  std::string device_kind;
  int devices_per_chip = 1;
  int cores_per_device = 1;
  int cloud_units_per_chip = 1;
  int topology_rank = 3;
  int largest_pod_chips = 1;
  int64_t hbm_bytes_per_device = 0;
  int64_t vmem_bytes_per_core = 0;
  int64_t smem_bytes_per_core = 0;
  int64_t semaphores_per_core = 0;
  SparseCoreSpec sparse_cores;
  int generation = 0;
  std::optional<int64_t> scoped_vmem_bytes;
  // The whole drypod.proto.Chip, serialized, for the parts that only one layer reads.
  std::string message;
};

// The chips described in core/chips.
std::vector<ChipSpec> known_chips();
// An error message for an unknown name, which suggests the nearest of `chips`.
std::string describe_unknown_chip(std::string_view name, const std::vector<ChipSpec>& chips);

// Takes a chip file's text. One that names a `base` needs only the fields that differ. Throws
// InputError.
ChipSpec parse_chip(const std::string& text, const std::string& file_name);
// Rebuilds a ChipSpec from its `message`. Throws InputError.
ChipSpec chip_from_message(const std::string& message);

}  // namespace drypod
