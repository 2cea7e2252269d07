#pragma once

#include <array>
#include <cstdint>

#include "drypod/devices/tile/machine/noc.h"

namespace drypod::tile {

// What a core's two NoC interfaces have counted, by the index of the register. A transfer is
// counted as finished when it starts; reading the count is what waits for it.
struct NocCounters {
  std::array<std::array<uint32_t, 16>, 2> counts{};
  int64_t version = 0;  // rises whenever they change
};

// The registers through which TT-Metalium's own code drives the NoCs, for one data mover. Its
// functions throw Fault.
class NocRegisters {
 public:
  static bool holds(uint32_t address) { return address - kFirst < 2 * kNocBytes; }

  // The references outlive it.
  NocRegisters(Issuer& issuer, const Chip& chip, Noc& noc, NocCounters& counters);

  uint32_t load(uint32_t address);
  void store(uint32_t address, uint32_t value);

 private:
  static constexpr uint32_t kFirst = 0xFFB20000;
  static constexpr uint32_t kNocBytes = 0x10000;
  static constexpr uint32_t kWords = 20;

  using Command = std::array<uint32_t, kWords>;
  // Where the words that differ between the architectures are.
  struct Layout {
    uint32_t command_bytes;
    uint32_t data;
    uint32_t start;  // the word after it has the core's coordinates
    uint32_t coordinates;
  };

  uint32_t read_status(uint32_t noc, uint32_t index);
  void start(uint32_t noc, const Command& command);
  void write_inline(const Command& command, uint64_t target, abi::NocOptions options,
                    uint32_t receivers);
  uint64_t remote_address(uint32_t noc, const Command& command, uint32_t first_word) const;
  void call(abi::Call which, uint64_t remote, abi::NocOptions options, uint32_t local,
            uint32_t bytes, uint32_t receivers);

  Issuer& issuer_;
  const Chip& chip_;
  Noc& noc_;
  NocCounters& counters_;
  bool is_wormhole_;
  Layout layout_;
  std::array<std::array<Command, 4>, 2> commands_{};
};

}  // namespace drypod::tile
