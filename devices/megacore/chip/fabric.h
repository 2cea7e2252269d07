#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "drypod/core/pod/chip_spec.h"
#include "drypod/devices/checks/chip_prover.h"
#include "drypod/devices/interface/device.h"
#include "drypod/devices/megacore/chip/executable.h"
#include "drypod/devices/megacore/chip/owned_memory.h"
#include "drypod/devices/megacore/chip/port.h"

namespace drypod::megacore {

// How the cores of one run find each other, on this host or another. Only `attach`, `add_memory`
// and `constants` change it, before any core runs; after that, any thread may call it.
class Fabric {
 public:
  // All but `options` outlive it. `timing` is null unless the launch is traced.
  Fabric(const ChipSpec& chip, const timing::Spec* timing, const devices::Launch& launch,
         devices::RunOptions options, devices::Environment& environment);

  const ChipSpec& chip() const { return chip_; }
  const timing::Spec* timing() const { return timing_; }
  const devices::Launch& launch() const { return launch_; }
  const devices::RunOptions& options() const { return options_; }
  devices::Environment& environment() const { return environment_; }
  bool is_checked() const { return options_.checks != CheckMode::kOff; }

  // Of each chip that has a program for this kind. It is the most that any kernel of the mesh uses.
  CoreCount count(CoreKind kind) const { return counts_[static_cast<int>(kind)]; }
  // Whether a chip runs more than one instruction stream.
  bool has_several_cores() const { return streams_of_chip() > 1; }
  // How many threads a core may share the work of one op with.
  int threads_to_share() const;
  bool spans_hosts() const { return launch_.chips.size() < launch_.mesh.size(); }
  bool has_several_kernels() const { return has_several_kernels_; }
  bool has_chip(ChipId chip) const { return members_.contains(chip); }
  const Executable& executable(ChipId chip) const { return *members_.at(chip).executable; }
  // Of the program's basic blocks, if the launch is traced.
  std::span<const timing::Work> prices(const CoreProgram& program) const {
    return prices_.at(&program);
  }

  ConstantMemory& constants() { return constants_; }
  const ConstantMemory& constants() const { return constants_; }

  // Empty unless the mesh has chips of other hosts.
  const OwnedMemory& owned() const { return owned_; }
  void add_memory(const Payload& block) {
    if (spans_hosts()) owned_.add(block);
  }

  // Empty unless the run is checked, and its cores can signal each other. Each is thread-safe.
  checks::ChipProvers& provers() const { return provers_; }

  void attach(Port& port) { members_.at(port.id().chip).ports.push_back(&port); }
  // Null if the core is not on this host.
  Port* find(CoreId core) const;

  void signal(devices::Address semaphore, int64_t amount, Semaphores::Signaller from,
              devices::Stamp stamp) const;
  // Lands a packet from another host. Throws ClusterError if it does not fit its target.
  void deliver(const devices::Packet& packet) const;
  // As `Run::place`.
  Payload place(const devices::Packet& packet, size_t bytes) const;

 private:
  int streams_of_chip() const;

  struct Member {
    const Executable* executable;
    std::vector<Port*> ports;
  };

  const ChipSpec& chip_;
  const timing::Spec* timing_;
  const devices::Launch& launch_;
  devices::RunOptions options_;
  devices::Environment& environment_;
  std::array<CoreCount, kCoreKinds> counts_;
  bool has_several_kernels_ = false;
  ConstantMemory constants_;
  OwnedMemory owned_;
  mutable checks::ChipProvers provers_;
  std::unordered_map<ChipId, Member> members_;
  std::unordered_map<const CoreProgram*, std::vector<timing::Work>> prices_;
};

// Whether the kernel has such a semaphore and, if one is given, such a place in a buffer.
bool has_target(const Executable& executable, int32_t semaphore, const memory::Ref* destination);

}  // namespace drypod::megacore
