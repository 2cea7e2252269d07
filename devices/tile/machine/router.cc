#include "drypod/devices/tile/machine/router.h"

#include <fmt/format.h>

#include <cstring>

namespace drypod::tile {
namespace {

using Header = abi::PacketHeader;

// In the router's record of its worker.
enum Field : uint32_t { kCounter = 0, kClosedFlag = 16, kCoordinates = 32, kEmptied = 48 };
constexpr uint32_t kWantsToClose = 2;
// Ours, where the router's code would be.
constexpr uint32_t kNextSlot = sizeof(RouterSetup);

// In a packet's header, after the fields of its command.
constexpr uint32_t kPayloadBytes = 40;
constexpr uint32_t kCommand = 42;
constexpr uint32_t kRoute = 44;
constexpr uint32_t kMeshRoute = 48;
constexpr uint8_t kScatter = 4;  // after the four that Header has

Fault bad_packet(std::string action) {
  return {FindingKind::kBadDevice, "a fabric packet cannot be delivered", std::move(action)};
}

}  // namespace

template <typename T>
T Router::read(uint32_t address) const {
  T value;
  std::memcpy(&value, bytes(address, sizeof value).data(), sizeof value);
  return value;
}

Router::Router(Chip& chip, uint32_t index, const L1& worker)
    : chip_(chip),
      memory_(chip.memory().bytes(Memory::kRouter, index)),
      setup_(read<RouterSetup>(0)) {
  const std::byte* entry = &worker.bytes()[firmware_map(chip.geometry()).connections];
  for (uint32_t i = 0; i < kRouters && setup_.router.header_bytes != 0; ++i) {
    std::memcpy(&connection_, entry + i * sizeof connection_, sizeof connection_);
    const std::optional<Location> at = locate(chip.geometry(), connection_.x, connection_.y, 0);
    if (at && at->memory == Memory::kRouter && at->index == index && connection_.slots != 0) return;
  }
  throw Fault{FindingKind::kBadDevice, "an Ethernet core runs no router of the fabric",
              "addresses it", "call ttnn.set_fabric_config before the mesh is opened"};
}

std::span<std::byte> Router::bytes(uint32_t address, uint32_t count) const {
  if (uint64_t{address} + count <= memory_.size()) return memory_.subspan(address, count);
  throw Fault{FindingKind::kOutOfBounds, "an access lies outside a router's memory",
              fmt::format("addresses {} bytes at {:#x}", count, address)};
}

void Router::tell_worker(uint32_t field, uint32_t value) const {
  const auto [x, y] = read<std::array<uint16_t, 2>>(connection_.worker_details + kCoordinates);
  const auto address = read<uint32_t>(connection_.worker_details + field);
  const std::optional<uint32_t> core = chip_.geometry().core_at(x, y);
  if (!core || uint64_t{address} + sizeof value > chip_.geometry().l1_bytes) {
    throw bad_packet("uses a connection that it has not opened");
  }
  chip_.land({.l1 = &chip_.l1(*core), .address = address, .span = {.bytes = sizeof value}},
             reinterpret_cast<const std::byte*>(&value), {}, nullptr);
}

void Router::on_write(uint32_t address) const {
  if (address != connection_.handshake || read<uint32_t>(address) != kWantsToClose) return;
  std::ranges::fill(bytes(address, sizeof(uint32_t)), std::byte{});
  tell_worker(kClosedFlag, 1);
}

Router::Packet Router::take_packet() const {
  const auto count_up = [&](uint32_t address, uint64_t limit) {
    const auto value = static_cast<uint32_t>((read<uint32_t>(address) + uint64_t{1}) % limit);
    std::memcpy(bytes(address, sizeof value).data(), &value, sizeof value);
    return value;
  };
  const uint32_t slot = connection_.first_slot + read<uint32_t>(kNextSlot) * connection_.slot_bytes;
  count_up(kNextSlot, connection_.slots);
  tell_worker(kCounter, count_up(connection_.worker_details + kEmptied, uint64_t{1} << 32));
  return {setup_.router.routes_in_mesh != 0 ? route_in_mesh(slot) : route_along_line(slot),
          commands_at(slot)};
}

std::vector<Router::Command> Router::commands_at(uint32_t slot) const {
  const uint32_t size = read<uint16_t>(slot + kPayloadBytes);
  if (setup_.router.header_bytes + size > connection_.slot_bytes) {
    throw Fault{FindingKind::kOutOfBounds, "a fabric packet is larger than a router's slot",
                fmt::format("sends {} bytes, and a slot takes {}", size,
                            connection_.slot_bytes - setup_.router.header_bytes)};
  }
  std::span<const std::byte> data = bytes(slot + setup_.router.header_bytes, size);
  // The last router delivers on its second NoC.
  const auto address = [&](uint32_t index) {
    return as_on_first_noc(chip_.geometry(), read<uint64_t>(slot + 8 * index), 1);
  };
  const auto write = [](uint64_t to, std::span<const std::byte> part) {
    return Command{{.address = to, .payload_size_bytes = static_cast<uint32_t>(part.size())}, part};
  };
  const auto increment = [](uint64_t to, uint32_t amount) {
    return Command{{.semaphore = to, .value = amount, .command = Header::kIncrement}};
  };
  switch (const auto command = read<uint8_t>(slot + kCommand)) {
    case Header::kWrite:
      return {write(address(0), data)};
    case Header::kWriteWord:
      return {write(address(0), bytes(slot + 8, sizeof(uint32_t)))};
    case Header::kIncrement:
      return {increment(address(0), read<uint32_t>(slot + 8))};
    case Header::kWriteAndIncrement:
      return {write(address(0), data), increment(address(1), read<uint32_t>(slot + 16))};
    case kScatter:
      break;
    default:
      throw bad_packet(fmt::format("sends one of type {}, which is not emulated", command));
  }

  // It has four addresses, three sizes, a count, and two bits for the kind of each part.
  const uint32_t count = read<uint8_t>(slot + 38);
  std::vector<Command> commands;
  for (uint32_t i = 0; i < count; ++i) {
    const bool is_last = i + 1 == count;
    const uint32_t amount = read<uint16_t>(slot + 32 + 2 * i);
    if (count > 4 || (!is_last && amount > data.size())) throw bad_packet("scatters too much");
    if (is_last && (read<uint8_t>(slot + 39) >> 2 * i & 2) != 0) {
      commands.push_back(increment(address(i), amount));
    } else {
      commands.push_back(write(address(i), is_last ? data : data.first(amount)));
      data = data.subspan(commands.back().data.size());
    }
  }
  return commands;
}

uint32_t Router::neighbour(uint32_t chip, uint32_t direction) const {
  return chip < RouterSetup::kMostChips ? setup_.neighbours[chip][direction] : RouterSetup::kNoChip;
}

// Each hop has two bits: whether to deliver there, and whether to go on.
std::vector<uint32_t> Router::route_along_line(uint32_t slot) const {
  const uint32_t most_hops = std::min<uint32_t>(setup_.router.header_bytes - kRoute, 16) * 4;
  std::vector<uint32_t> chips;
  uint32_t chip = chip_.position();
  uint32_t direction = setup_.router.direction;
  for (uint32_t hop = 0; hop < most_hops; ++hop) {
    // The line turns at a corner of the mesh.
    const uint32_t sideways = direction < kNorth ? kNorth : kEast;
    const auto leads_on = [&](uint32_t way) {
      return neighbour(chip, way) != RouterSetup::kNoChip;
    };
    if (!leads_on(direction) && leads_on(sideways) != leads_on(sideways + 1)) {
      direction = leads_on(sideways) ? sideways : sideways + 1;
    }
    chip = neighbour(chip, direction);
    const uint32_t action = read<uint8_t>(slot + kRoute + hop / 4) >> hop % 4 * 2 & 3;
    if (chip == RouterSetup::kNoChip || action == 0) break;
    if ((action & 1) != 0) chips.push_back(chip);
    if ((action & 2) == 0) return chips;
  }
  throw bad_packet("gives it a route that has no end within the mesh");
}

// The route has a byte for each row of the mesh, and then one for each column. It has a bit for
// each direction in which to go on, and one to deliver. A packet that moves along a row, or whose
// row has no byte, follows its column's.
std::vector<uint32_t> Router::route_in_mesh(uint32_t slot) const {
  constexpr uint32_t kDeliver = 1 << 5;
  const auto chips_towards = [&](uint32_t chip, Direction direction) {
    uint32_t count = 0;
    while ((chip = neighbour(chip, direction)) != RouterSetup::kNoChip &&
           count < RouterSetup::kMostChips) {
      ++count;
    }
    return count;
  };
  std::vector<uint32_t> chips;
  std::vector<std::pair<uint32_t, uint32_t>> hops{{chip_.position(), setup_.router.direction}};
  for (size_t i = 0; i < hops.size(); ++i) {
    const auto [from, direction] = hops[i];
    const uint32_t chip = neighbour(from, direction);
    if (chip == RouterSetup::kNoChip || i >= RouterSetup::kMostChips) {
      throw bad_packet("gives it a route that has no end within the mesh");
    }
    const uint32_t row = chips_towards(chip, kNorth);
    const uint32_t rows = row + 1 + chips_towards(chip, kSouth);
    uint32_t action = direction < kNorth ? 0 : read<uint8_t>(slot + kMeshRoute + row);
    if (action == 0) action = read<uint8_t>(slot + kMeshRoute + rows + chips_towards(chip, kWest));
    if ((action & kDeliver) != 0) chips.push_back(chip);
    for (uint32_t next = 0; next < kDirections; ++next) {
      if ((action >> next & 1) != 0 && next != (direction ^ 1)) hops.emplace_back(chip, next);
    }
  }
  return chips;
}

}  // namespace drypod::tile
