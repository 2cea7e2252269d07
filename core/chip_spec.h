#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace drypod {

// A kind of chip; core/proto/chip.proto explains the fields.
struct ChipSpec {
  std::string name;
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
};

// The chips described in core/chips.
std::vector<ChipSpec> known_chips();

}  // namespace drypod
