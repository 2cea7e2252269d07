#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "drypod/core/pod/pod.h"
#include "drypod/devices/tile/hardware/metalium.h"

namespace drypod::launcher {

// The pod as Tenstorrent's driver describes a cluster, in YAML. Every chip is on the PCIe bus, and
// two Ethernet links join it to each of its neighbours in the pod's grid.
std::string describe_cluster(const Pod& pod);
// The mesh graph descriptor, or nothing if TT-Metalium works the mesh out by itself.
std::string describe_mesh(const Pod& pod);

// Memory that reads as zeros until it is written.
class SparseMemory {
 public:
  void write(uint64_t address, std::span<const std::byte> data);
  void read(uint64_t address, std::span<std::byte> data) const;

 private:
  static constexpr uint64_t kPageBytes = 1024;

  std::map<uint64_t, std::array<std::byte, kPageBytes>> pages_;
};

// The pod's Ethernet cores, as the host sees them. They answer as their firmware and the fabric's
// routers would, which do not run.
class EthernetCores {
 public:
  struct Started {
    ChipId chip;
    uint32_t index;
    tile::RouterSetup setup;
  };

  // `pod` outlives it.
  EthernetCores(const Pod& pod, bool is_wormhole) : pod_(pod), is_wormhole_(is_wormhole) {}

  void write(ChipId chip, tile::Location at, std::span<const std::byte> data);
  void read(ChipId chip, tile::Location at, std::span<std::byte> data);

  bool has_routers() const;
  // Those that have started since the last call.
  std::vector<Started> take_started();

 private:
  struct Core {
    SparseMemory memory;
    std::optional<tile::KernelStub::Router> router;
    bool is_running = false;
    bool is_new = false;
  };

  void set_status(ChipId chip, uint32_t status);

  const Pod& pod_;
  bool is_wormhole_;
  std::map<std::pair<ChipId, uint32_t>, Core> cores_;
};

// The stub that the data starts with, if it does.
std::optional<tile::KernelStub> stub_in(std::span<const std::byte> data);

}  // namespace drypod::launcher
