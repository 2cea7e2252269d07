#include "core/chip_spec.h"

#include <google/protobuf/text_format.h>

#include <stdexcept>

#include "core/proto/chip.pb.h"

namespace drypod {
namespace {

ChipSpec parse_chip(const std::string& text) {
  proto::Chip chip;
  if (!google::protobuf::TextFormat::ParseFromString(text, &chip)) {
    throw std::logic_error("a built-in chip file does not parse");
  }
  return {
      .name = chip.name(),
      .aliases = {chip.aliases().begin(), chip.aliases().end()},
      .device_kind = chip.device_kind(),
      .devices_per_chip = chip.devices_per_chip(),
      .cores_per_device = chip.cores_per_device(),
      .cloud_units_per_chip = chip.cloud_units_per_chip(),
      .topology_rank = chip.topology_rank(),
      .largest_pod_chips = chip.largest_pod_chips(),
      .hbm_bytes_per_device = chip.hbm_bytes_per_device(),
      .vmem_bytes_per_core = chip.vmem_bytes_per_core(),
      .smem_bytes_per_core = chip.smem_bytes_per_core(),
      .semaphores_per_core = chip.semaphores_per_core(),
  };
}

}  // namespace

std::vector<ChipSpec> known_chips() {
  std::vector<ChipSpec> chips;
  for (const char* text : {
#include "core/chip_files.inc"
       }) {
    chips.push_back(parse_chip(text));
  }
  return chips;
}

}  // namespace drypod
