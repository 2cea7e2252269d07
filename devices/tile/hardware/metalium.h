#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "drypod/devices/tile/api/drypod/firmware_map.h"
#include "drypod/devices/tile/hardware/geometry.h"

// A chip as TT-Metalium's host code drives it: it writes kernels, their arguments and a launch
// message into each core's L1, and then a go signal. These are the forms in which ttnn's front end,
// its stand-in compiler and the emulator pass that on. Recordings hold them, so they never change.
namespace drypod::tile {

enum class Memory : uint32_t { kL1 = 1, kDram, kRouter };

// A router of the fabric runs on an Ethernet core.
inline constexpr uint32_t kRouters = 16;
inline constexpr uint32_t kRouterBytes = 512 << 10;

struct Location {
  Memory memory;
  uint32_t index;  // of the core, the bank or the router
  uint32_t address;
};

// What is at these coordinates of NoC 0, if it is emulated. The address is not checked, but it does
// choose among the banks of one channel of DRAM.
std::optional<Location> locate(const Geometry& geometry, uint32_t x, uint32_t y, uint32_t address);
// Wormhole's second NoC counts from the opposite corner, except for cores. Takes a NoC address.
uint64_t as_on_first_noc(const Geometry& geometry, uint64_t address, uint32_t noc);

// Throws InputError unless the chip is a Wormhole or a Blackhole, with the usual cores and banks.
void require_known_chip(const Geometry& geometry);
bool is_wormhole(const Geometry& geometry);
const abi::FirmwareMap& firmware_map(const Geometry& geometry);

// The host's reads and writes around one launch are a dispatch's operand: a run of these, each
// write followed by its data, and then zeros. Writes come before the launch. Reads come after it,
// and fill the result in their order.
struct HostTransfer {
  enum Kind : uint32_t { kEnd, kWrite, kRead, kClear };

  Kind kind;
  Location location;
  uint32_t bytes;
};

// In this order, each is followed by its opposite.
enum Direction : uint8_t { kEast, kWest, kNorth, kSouth, kDirections };

// What the stand-in compiler gives the host as a kernel's code.
struct KernelStub {
  static constexpr uint64_t kMagic = 0x646F707972647F00;

  // From the compile-time arguments of a router's kernel, which is not compiled.
  struct Router {
    uint32_t status_address = 0;  // 0 for any other kernel
    uint32_t stop_address = 0;
    uint16_t header_bytes = 0;  // of a packet
    uint8_t channel = 0;
    Direction direction = kEast;
    uint32_t routes_in_mesh = 0;  // and not along a line
  };

  std::string_view name() const { return {digest.data(), digest.size()}; }

  uint64_t magic = kMagic;
  std::array<char, 40> digest{};  // of the binary, in hexadecimal
  Router router;
};

// The host puts this at the start of a router's memory.
struct RouterSetup {
  static constexpr uint32_t kMostChips = 32;
  static constexpr uint8_t kNoChip = 0xFF;

  KernelStub::Router router;
  std::array<std::array<uint8_t, kDirections>, kMostChips> neighbours;
};

}  // namespace drypod::tile
