#include "drypod/launcher/frontends/ttnn/chips.h"

#include <fmt/format.h>

#include "drypod/core/base/error.h"
#include "drypod/devices/tile/api/drypod/abi.h"

namespace drypod::launcher {
namespace {

using tile::Memory;

tile::Geometry geometry_of(const Pod& pod) {
  if (pod.islands().size() != 1 || pod.devices() > int{tile::RouterSetup::kMostChips}) {
    throw InputError(fmt::format("ttnn runs on a pod of one kind of chip, with at most {} of them",
                                 tile::RouterSetup::kMostChips));
  }
  tile::Geometry geometry = tile::Geometry::of(pod.spec());
  require_known_chip(geometry);
  return geometry;
}

}  // namespace

Chips::Chips(scheduler::Cluster& cluster, const std::filesystem::path& folder)
    : geometry_(geometry_of(cluster.pod())),
      map_(firmware_map(geometry_)),
      dispatcher_(cluster, geometry_, folder),
      ethernet_(cluster.pod(), is_wormhole()),
      mailboxes_(cluster.pod().devices() * geometry_.cores()) {}

std::optional<tile::Location> Chips::locate(const NocAddress& place, size_t bytes) const {
  const std::optional<tile::Location> at = tile::locate(geometry_, place.x, place.y, place.address);
  if (!at || place.address >> 32 != 0) return std::nullopt;
  if (at->memory == Memory::kRouter) return at;
  const uint64_t size = at->memory == Memory::kL1 ? geometry_.l1_bytes : geometry_.bank_bytes;
  return at->address + bytes <= size ? at : std::nullopt;
}

void Chips::write(const NocAddress& to, std::span<const std::byte> data) {
  const std::optional<tile::Location> at = locate(to, data.size());
  // The firmware of a core that is set aside has started as soon as the host looks.
  if (!at && to.address == map_.go_word) return;
  if (!at) return others_[{to.chip, to.x, to.y}].write(to.address, data);
  if (at->memory == Memory::kRouter) {
    dispatcher_.finish_launches();
    has_used_ethernet_ = true;
    return ethernet_.write(to.chip, *at, data);
  }
  dispatcher_.write(to.chip, *at, data);
  if (at->memory != Memory::kL1) return;

  Mailbox& own = mailbox(to.chip, at->index);
  if (const auto stub = stub_in(data)) own.binaries[at->address] = stub->name();
  if (at->address >= map_.zeros) return;
  own.memory.write(at->address, data);
  const uint32_t signal = map_.go_word + 3;
  if (signal - at->address >= data.size()) return;
  // The host finds each core done as soon as it looks.
  own.memory.write(signal, std::array{std::byte{abi::kDone}});
  if (data[signal - at->address] == std::byte{abi::kStartKernels}) launch(to.chip, at->index);
}

void Chips::launch(ChipId chip, uint32_t core) {
  if (std::exchange(has_used_ethernet_, false)) start_routers();
  Mailbox& own = mailbox(chip, core);
  abi::LaunchMessage message{};
  own.memory.read(map_.launch_message, std::as_writable_bytes(std::span(&message, 1)));
  std::vector<std::string> binaries;
  for (uint32_t processor = 0; processor < abi::kProcessors; ++processor) {
    if ((message.enabled >> std::min<uint32_t>(processor, abi::kUnpack) & 1) == 0) continue;
    const auto found = own.binaries.find(message.base[0] + message.code[processor]);
    if (found != own.binaries.end()) binaries.push_back(found->second);
  }
  dispatcher_.launch(chip, core, binaries);
}

void Chips::start_routers() {
  for (const auto& [chip, index, setup] : ethernet_.take_started()) {
    const tile::Location start{Memory::kRouter, index, 0};
    dispatcher_.clear(chip, start, tile::kRouterBytes);
    dispatcher_.write(chip, start, std::as_bytes(std::span(&setup, 1)));
  }
  dispatcher_.set_fabric(ethernet_.has_routers());
}

void Chips::read(const NocAddress& from, std::span<std::byte> data) {
  const std::optional<tile::Location> at = locate(from, data.size());
  if (!at) return others_[{from.chip, from.x, from.y}].read(from.address, data);
  if (at->memory == Memory::kRouter) return ethernet_.read(from.chip, *at, data);
  if (at->memory == Memory::kL1 && at->address + data.size() <= map_.zeros) {
    return mailbox(from.chip, at->index).memory.read(at->address, data);
  }
  dispatcher_.read(from.chip, *at, data);
}

}  // namespace drypod::launcher
