#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "drypod/launcher/frontends/ttnn/dispatcher.h"
#include "drypod/launcher/frontends/ttnn/ethernet.h"

namespace drypod::launcher {

// A place that the host reaches through a chip's NoC.
struct NocAddress {
  ChipId chip;
  uint32_t x;
  uint32_t y;
  uint64_t address;
};

// The pod, as TT-Metalium's host code sees it. It answers for the cores' firmware, and passes the
// rest to the dispatcher. Not thread-safe. Its functions throw InputError.
class Chips {
 public:
  // `folder` is the stand-in compiler's. `cluster` outlives it.
  Chips(scheduler::Cluster& cluster, const std::filesystem::path& folder);

  int count() const { return static_cast<int>(mailboxes_.size() / geometry_.cores()); }
  bool is_wormhole() const { return tile::is_wormhole(geometry_); }
  Dispatcher& dispatcher() { return dispatcher_; }

  void write(const NocAddress& to, std::span<const std::byte> data);
  void read(const NocAddress& from, std::span<std::byte> data);

 private:
  struct Mailbox {
    SparseMemory memory;
    std::map<uint32_t, std::string> binaries;  // by the address of their stubs
  };

  std::optional<tile::Location> locate(const NocAddress& place, size_t bytes) const;
  Mailbox& mailbox(ChipId chip, uint32_t core) {
    return mailboxes_[chip * geometry_.cores() + core];
  }
  void start_routers();
  void launch(ChipId chip, uint32_t core);

  tile::Geometry geometry_;
  const abi::FirmwareMap& map_;
  Dispatcher dispatcher_;
  EthernetCores ethernet_;
  std::vector<Mailbox> mailboxes_;
  // Registers, and whatever else only the host uses.
  std::map<std::tuple<ChipId, uint32_t, uint32_t>, SparseMemory> others_;
  bool has_used_ethernet_ = false;
};

}  // namespace drypod::launcher
