#pragma once

#include <cstdint>
#include <vector>

#include "drypod/devices/interface/device.h"
#include "drypod/devices/tile/machine/chip.h"

namespace drypod::tile {

// What a core sends to another chip.
struct FabricMessage {
  abi::PacketHeader header{};
  Access access;              // the sender's, but for its kind
  std::vector<Epoch> epochs;  // the sender's clock; empty if no clocks are kept
  Payload data;
};

// The links between the chips of one dispatch. Messages from one processor to one chip arrive in
// order. Thread-safe.
class Fabric {
 public:
  // All three outlive it.
  Fabric(const devices::Launch& launch, devices::Environment& environment,
         FindingCollector& findings)
      : launch_(launch),
        environment_(environment),
        findings_(findings),
        local_(launch.mesh.size()) {}

  // Before any core runs.
  void attach(uint32_t position, Chip& chip) { local_[position] = &chip; }

  const devices::Launch& launch() const { return launch_; }
  ChipId chip_at(uint32_t position) const { return launch_.mesh[position].chip; }
  // The positions that a header names. Throws Fault.
  std::vector<uint32_t> route(uint32_t from, const abi::PacketHeader& header, int32_t step) const;
  // Throws Fault unless the dispatch has these positions.
  void require_present(const std::vector<uint32_t>& positions) const;
  // Whether the link to that chip is congested. If so, `core` is woken when it has drained.
  bool must_hold_back(uint32_t position, int core) const;

  void send(uint32_t position, const FabricMessage& message);
  // Throws ClusterError if the packet is not one that `send` made for a chip of this host.
  void deliver(const devices::Packet& packet);

 private:
  void land(Chip& chip, uint32_t position, const FabricMessage& message);

  const devices::Launch& launch_;
  devices::Environment& environment_;
  FindingCollector& findings_;
  std::vector<Chip*> local_;  // by position
};

// Throws Fault unless an atomic increment can go there.
void check_increment(const Endpoint& target);

}  // namespace drypod::tile
