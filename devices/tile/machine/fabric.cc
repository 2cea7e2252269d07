#include "drypod/devices/tile/machine/fabric.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "drypod/core/base/error.h"

namespace drypod::tile {
namespace {

using Header = abi::PacketHeader;

// A packet's command is these words, and then two for each epoch.
enum Word { kAddress, kSemaphore, kValue, kCommand, kSender, kSite, kRoute, kTime, kWords };

std::string encode(const FabricMessage& message) {
  const Header& header = message.header;
  const Access& access = message.access;
  const auto sender = std::bit_cast<uint64_t>(access.who);
  std::vector<uint64_t> words{header.address, header.semaphore, header.value, header.command,
                              sender,         access.site,      access.route, access.end.time};
  for (const Epoch& epoch : message.epochs) words.insert(words.end(), {epoch.thread, epoch.time});
  return {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint64_t)};
}

FabricMessage decode(const devices::Packet& packet) {
  std::vector<uint64_t> words(packet.command.size() / sizeof(uint64_t));
  if (words.size() < kWords) throw ClusterError("a fabric packet is cut short");
  std::memcpy(words.data(), packet.command.data(), words.size() * sizeof(uint64_t));
  FabricMessage message{.header = {.address = words[kAddress],
                                   .semaphore = words[kSemaphore],
                                   .value = static_cast<uint32_t>(words[kValue]),
                                   .command = static_cast<Header::Command>(words[kCommand])},
                        .access = {.who = std::bit_cast<ProcessorIndex>(words[kSender]),
                                   .site = static_cast<uint32_t>(words[kSite]),
                                   .end = {words[kRoute], static_cast<uint32_t>(words[kTime])},
                                   .route = words[kRoute]},
                        .data = packet.data};
  for (size_t i = kWords; i + 1 < words.size(); i += 2) {
    message.epochs.push_back({words[i], static_cast<uint32_t>(words[i + 1])});
  }
  return message;
}

}  // namespace

void check_increment(const Endpoint& target) {
  if (target.l1 == nullptr) {
    throw Fault{FindingKind::kOutOfBounds, "only a word of L1 can be incremented",
                fmt::format("increments '{}' in DRAM", target.tensor->plan().name())};
  }
  if (target.address % sizeof(uint32_t) != 0) {
    throw Fault{FindingKind::kMisaligned, "an increment is not of a whole word",
                fmt::format("increments {}", target.l1->describe(target.address))};
  }
}

std::vector<uint32_t> Fabric::route(uint32_t from, const Header& header, int32_t step) const {
  const int64_t chips = std::ssize(launch_.mesh);
  const auto way = std::bit_cast<abi::Route>(header.routing_fields.value);
  std::vector<uint32_t> positions;
  for (int64_t distance = way.distance; distance < way.distance + way.range; ++distance) {
    const int64_t to =
        way.names_chip != 0 ? distance : ((from + distance * step) % chips + chips) % chips;
    if (to >= chips || distance >= chips || (way.names_chip == 0 && to == from)) {
      throw Fault{FindingKind::kBadDevice, "a fabric packet is for no other chip of the dispatch",
                  way.names_chip != 0
                      ? fmt::format("sends to chip {} of {}", distance, chips)
                      : fmt::format("sends {} hops of {} along {} chips", distance, step, chips)};
    }
    positions.push_back(to);
  }
  if (positions.empty() || header.command > Header::kWriteAndIncrement) {
    throw Fault{FindingKind::kBadDevice, "a fabric packet's header is incomplete",
                "sends a header with no route or command",
                "call to_chip_unicast or fabric_set_unicast_route on it"};
  }
  return positions;
}

void Fabric::require_present(const std::vector<uint32_t>& positions) const {
  for (const uint32_t position : positions) {
    if (position < launch_.mesh.size()) continue;
    throw Fault{FindingKind::kBadDevice, "a fabric packet is for no other chip of the dispatch",
                fmt::format("sends to chip {} of {}", position, launch_.mesh.size())};
  }
}

bool Fabric::must_hold_back(uint32_t position, int core) const {
  return local_[position] == nullptr && environment_.must_hold_back(chip_at(position), core);
}

void Fabric::send(uint32_t position, const FabricMessage& message) {
  if (local_[position] != nullptr) return land(*local_[position], position, message);
  const ProcessorIndex& sender = message.access.who;
  environment_.send({.from = {chip_at(sender.position), sender.core},
                     .semaphore = {.owner = {chip_at(position), 0}},
                     .data = message.data,
                     .command = encode(message)});
}

void Fabric::deliver(const devices::Packet& packet) {
  const FabricMessage message = decode(packet);
  const size_t position =
      std::ranges::find(launch_.mesh, packet.semaphore.owner.chip, &devices::MeshMember::chip) -
      launch_.mesh.begin();
  const ProcessorIndex& sender = message.access.who;
  if (position >= local_.size() || local_[position] == nullptr ||
      sender.position >= local_.size() || sender.processor > abi::kNcrisc) {
    throw ClusterError("a fabric packet is not between the chips of its dispatch");
  }
  land(*local_[position], position, message);
}

void Fabric::land(Chip& chip, uint32_t position, const FabricMessage& message) {
  const Header& header = message.header;
  Access access = message.access;
  const ProcessorSite where{access.who, access.site};
  VectorClock known({.position = position});
  known.join(message.epochs);
  const VectorClock* const clock = message.epochs.empty() ? nullptr : &known;
  try {
    if (header.command != Header::kIncrement) {
      const std::span<const std::byte> data = header.command == Header::kWriteWord
                                                  ? std::as_bytes(std::span(&header.value, 1))
                                                  : message.data.bytes();
      const Endpoint target = chip.resolve(header.address, data.size(), true, where);
      access.kind = target.is_flag() ? Access::Kind::kFlag : Access::Kind::kWriteTarget;
      if (clock != nullptr) target.record(access, known);
      chip.land(target, data.data(), access, clock);
    }
    if (header.command >= Header::kIncrement) {
      const Endpoint target = chip.resolve(header.semaphore, sizeof(uint32_t), true, where);
      check_increment(target);
      access.kind = Access::Kind::kIncrement;
      if (clock != nullptr) target.record(access, known);
      chip.land_increment(target, header.value, access, clock);
    }
  } catch (const Fault& fault) {
    findings_.halt(where, fault);
  }
}

}  // namespace drypod::tile
