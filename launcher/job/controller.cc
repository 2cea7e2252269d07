#include "drypod/launcher/job/controller.h"

#include <fmt/format.h>

#include <vector>

#include "drypod/core/pod/placement.h"

namespace drypod::launcher {

std::string describe_devices(const Pod& pod, const Hosts& hosts) {
  std::vector<std::string> devices;
  devices.reserve(pod.devices());
  for (ChipId id = 0; id < pod.devices(); ++id) {
    devices.push_back(fmt::format(R"({{"coords": [{}], "core_on_chip": {}}})",
                                  fmt::join(pod.coords(id), ", "), pod.core_on_chip(id)));
  }
  std::string json =
      fmt::format(R"({{"device_kind": "{}", "num_cores": {}, "devices": [{}])",
                  pod.spec().device_kind, pod.spec().cores_per_device, fmt::join(devices, ", "));
  const std::optional<Controllers>& controllers = hosts.controllers();
  if (!controllers) return json + "}";

  const Placement placement(pod, controllers->count);
  std::vector<std::string> blocks(controllers->count);
  for (HostId host = 0; host < controllers->count; ++host) {
    blocks[host] = fmt::format("[{}]", fmt::join(placement.chips_of(host), ", "));
  }
  return json + fmt::format(R"(, "controllers": {{"index": {}, "address": "{}", "chips": [{}]}}}})",
                            controllers->self, controllers->address, fmt::join(blocks, ", "));
}

}  // namespace drypod::launcher
