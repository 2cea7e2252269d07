#include "drypod/devices/tile/hardware/metalium.h"

#include "drypod/core/base/error.h"
#include "drypod/devices/tile/api/drypod/abi.h"

namespace drypod::tile {
namespace {

// Wormhole's DRAM fills two columns of the NoC. These are the channels, by row; -1 is none.
constexpr std::array kLeftChannels{0, 0, -1, -1, -1, 1, 1, 1, -1, -1, -1, 0};
constexpr std::array kRightChannels{2, 2, 3, 4, 4, 5, 5, 5, 4, 3, 3, 2};
constexpr uint32_t kWormholeColumns = 10;
// Coordinates from here on are translated, and the same on both NoCs.
constexpr uint32_t kFirstTranslated = 16;

std::optional<Location> locate_on_wormhole(const Geometry& geometry, uint32_t x, uint32_t y,
                                           uint32_t address) {
  if (x - 18 < 8 && y - 16 < 2) return Location{Memory::kRouter, (y - 16) * 8 + x - 18, address};
  if ((x != 0 && x != 5) || y >= kLeftChannels.size()) return std::nullopt;
  const int channel = (x == 0 ? kLeftChannels : kRightChannels)[y];
  const uint32_t half = address / geometry.bank_bytes;
  if (channel < 0 || half > 1) return std::nullopt;
  return Location{Memory::kDram, 2 * channel + half, address % geometry.bank_bytes};
}

// Each channel has three places, one under another.
std::optional<Location> locate_on_blackhole(uint32_t x, uint32_t y, uint32_t address) {
  if (y == 25 && x - 20 < kRouters) return Location{Memory::kRouter, x - 20, address};
  if (x - 17 >= 2 || y - 12 >= 12) return std::nullopt;
  return Location{Memory::kDram, (x - 17) * 4 + (y - 12) / 3, address};
}

}  // namespace

std::optional<Location> locate(const Geometry& geometry, uint32_t x, uint32_t y, uint32_t address) {
  if (const std::optional<uint32_t> core = geometry.core_at(x, y)) {
    return Location{Memory::kL1, *core, address};
  }
  return is_wormhole(geometry) ? locate_on_wormhole(geometry, x, y, address)
                               : locate_on_blackhole(x, y, address);
}

uint64_t as_on_first_noc(const Geometry& geometry, uint64_t address, uint32_t noc) {
  const uint64_t side = 1U << abi::kCoordinateBits;
  const uint64_t x = (address >> abi::kLocalAddressBits) % side;
  const uint64_t y = (address >> abi::kLocalAddressBits) / side;
  if (noc == 0 || x >= kFirstTranslated || y >= kFirstTranslated || !is_wormhole(geometry)) {
    return address;
  }
  const uint64_t mirrored =
      (kLeftChannels.size() - 1 - y) % side * side + (kWormholeColumns - 1 - x) % side;
  return address % (uint64_t{1} << abi::kLocalAddressBits) | mirrored << abi::kLocalAddressBits;
}

bool is_wormhole(const Geometry& geometry) { return geometry.architecture == "WORMHOLE"; }

void require_known_chip(const Geometry& geometry) {
  const auto has = [&](uint32_t last_x, uint32_t last_y, uint32_t cores, size_t banks,
                       uint32_t bank_bytes, uint32_t l1_kilobytes) {
    return geometry.worker_x.back() == last_x && geometry.worker_y.back() == last_y &&
           geometry.cores() == cores && geometry.banks.size() == banks &&
           geometry.bank_bytes == bank_bytes && geometry.l1_bytes == l1_kilobytes << 10;
  };
  if (is_wormhole(geometry)
          ? has(25, 25, 64, 12, 1 << 30, 1464)
          : geometry.architecture == "BLACKHOLE" && has(14, 11, 120, 8, 0xFF000000, 1536)) {
    return;
  }
  throw InputError(
      "ttnn runs only on chips with the cores and the memory of `wormhole` or `blackhole`");
}

const abi::FirmwareMap& firmware_map(const Geometry& geometry) {
  return is_wormhole(geometry) ? abi::kWormholeFirmware : abi::kBlackholeFirmware;
}

}  // namespace drypod::tile
