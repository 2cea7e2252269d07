#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "drypod/launcher/frontends/ttnn/chips.h"

namespace drypod::launcher {

// The chips as PCIe devices. The driver reaches a place on a chip's NoC by pointing one of the
// chip's windows at it. Not thread-safe. Its functions throw InputError.
class PciBus {
 public:
  // `chips` outlives it.
  explicit PciBus(Chips& chips);

  uint32_t read_configuration(uint32_t device, uint32_t offset) const;
  void write(uint64_t address, std::span<const std::byte> data);
  void read(uint64_t address, std::span<std::byte> data);

 private:
  // Windows of one size, one after another.
  struct Windows {
    uint64_t first;
    uint32_t count;
    int size_bits;
  };
  static constexpr size_t kSettingsBytes = 4096;

  std::optional<NocAddress> through_window(uint64_t address) const;

  Chips& chips_;
  std::vector<Windows> windows_;
  std::vector<std::array<std::byte, kSettingsBytes>> settings_;  // by chip
};

}  // namespace drypod::launcher
