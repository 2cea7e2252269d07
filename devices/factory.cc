#include "drypod/devices/factory.h"

#include "drypod/devices/layouts/adapter.h"
#include "drypod/devices/megacore/factory.h"
#include "drypod/devices/megacore/library/target.h"
#include "drypod/devices/simd/instruction_set.h"
#include "drypod/devices/tile/factory.h"

namespace drypod::devices {

std::unique_ptr<Device> make_device(const ChipSpec& chip, RunOptions options) {
  if (chip.family == Family::kTile) return tile::make_device(chip, options);
  return with_any_layout(megacore::make_device(chip, options));
}

std::unique_ptr<Target> make_target(const ChipSpec& chip) {
  return chip.family == Family::kTile ? tile::make_target(chip) : megacore::make_target();
}

ChipSpec host_chip() {
  ChipSpec chip = Pod::parse("v6e:1").spec();
  chip.name = "host";
  chip.hbm_bytes_per_device = INT64_MAX;
  return chip;
}

std::vector<std::unique_ptr<Device>> make_devices(const Pod& pod, RunOptions options) {
  simd::limit_instruction_sets();
  std::vector<std::unique_ptr<Device>> devices;
  for (const Island& island : pod.islands()) devices.push_back(make_device(island.spec, options));
  devices.push_back(make_device(host_chip(), options));
  return devices;
}

std::vector<std::unique_ptr<Target>> make_targets(const Pod& pod) {
  std::vector<std::unique_ptr<Target>> targets;
  for (const Island& island : pod.islands()) targets.push_back(make_target(island.spec));
  targets.push_back(megacore::make_host_target());
  return targets;
}

}  // namespace drypod::devices
