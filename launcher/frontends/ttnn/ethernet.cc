#include "drypod/launcher/frontends/ttnn/ethernet.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace drypod::launcher {
namespace {

constexpr uint32_t kLinks = 2;  // to each neighbour
// A router's status.
constexpr uint32_t kHasMetPeers = 0xA2B2C2D2;
constexpr uint32_t kHasStopped = 0xA4B4C4D4;

// The channels lead along and against the grid's first axis, and then its second.
std::optional<ChipId> peer_of(const Pod& pod, ChipId chip, uint32_t channel) {
  if (channel >= 4 * kLinks) return std::nullopt;
  std::array<int, 3> place = pod.coords(chip);
  place[channel / kLinks / 2] += channel / kLinks % 2 == 0 ? 1 : -1;
  for (ChipId other = 0; other < pod.devices(); ++other) {
    if (pod.coords(other) == place) return other;
  }
  return std::nullopt;
}

}  // namespace

std::string describe_cluster(const Pod& pod) {
  const bool is_wormhole = tile::is_wormhole(tile::Geometry::of(pod.spec()));
  const auto each_chip = [&](std::string_view pattern) {
    // A board's number has its type in the upper bits.
    const uint64_t board = uint64_t{is_wormhole ? 0x18U : 0x40U} << 36;
    std::string lines;
    for (ChipId chip = 0; chip < pod.devices(); ++chip) {
      lines += fmt::format(fmt::runtime(pattern), chip, chip + 1, board + chip);
    }
    return lines;
  };
  std::vector<std::string> links;
  for (ChipId chip = 0; chip < pod.devices(); ++chip) {
    for (uint32_t channel = 0; channel < 4 * kLinks; ++channel) {
      const std::optional<ChipId> peer = peer_of(pod, chip, channel);
      if (!peer || channel / kLinks % 2 != 0) continue;
      links.push_back(fmt::format("[{{chip: {}, chan: {}}}, {{chip: {}, chan: {}}}]", chip, channel,
                                  *peer, channel + kLinks));
    }
  }
  // The masks leave the cores that the chip file has, and on Wormhole the row that ttnn sets aside.
  const std::string harvesting =
      is_wormhole ? "harvest_mask: 64"
                  : "harvest_mask: 192, dram_harvesting_mask: 0, eth_harvesting_mask: 288, "
                    "pcie_harvesting_mask: 2, l2cpu_harvesting_mask: 0";
  return fmt::format(
      "arch:\n{}chips: {{}}\nchips_with_mmio:\n{}chip_unique_ids:\n{}harvesting:\n{}boards:\n{}"
      "ethernet_connections: [{}]\n",
      each_chip(is_wormhole ? "  {0}: wormhole_b0\n" : "  {0}: blackhole\n"),
      each_chip("  - {0}: {0}\n"), each_chip("  {0}: {1}\n"),
      each_chip("  {0}: {{noc_translation: true, " + harvesting + "}}\n"),
      each_chip(fmt::format("  - [board_id: {{2}}, board_type: {}, chips: [{{0}}]]\n",
                            is_wormhole ? "n150" : "p150")),
      fmt::join(links, ", "));
}

std::string describe_mesh(const Pod& pod) {
  const bool is_wormhole = tile::is_wormhole(tile::Geometry::of(pod.spec()));
  // TT-Metalium knows the machines of one, two, four and eight cards.
  if (pod.devices() <= 8 && std::has_single_bit(0U + pod.devices())) return "";
  const std::array<int, 3> last = pod.coords(pod.devices() - 1);
  return fmt::format(
      "mesh_descriptors {{ name: 'pod' arch: {} device_topology {{ dims: [{}, {}] }}\n"
      "  host_topology {{ dims: [1, 1] }} channels {{ count: {} }} }}\n"
      "top_level_instance {{ mesh {{ mesh_descriptor: 'pod' mesh_id: 0 }} }}\n",
      is_wormhole ? "WORMHOLE_B0" : "BLACKHOLE", std::max(last[0], last[1]) + 1,
      std::min(last[0], last[1]) + 1, kLinks);
}

std::optional<tile::KernelStub> stub_in(std::span<const std::byte> data) {
  tile::KernelStub stub;
  if (data.size() < sizeof stub || std::memcmp(data.data(), &stub.magic, sizeof stub.magic) != 0) {
    return std::nullopt;
  }
  std::memcpy(&stub, data.data(), sizeof stub);
  return stub;
}

void SparseMemory::write(uint64_t address, std::span<const std::byte> data) {
  while (!data.empty()) {
    const size_t count = std::min<size_t>(data.size(), kPageBytes - address % kPageBytes);
    std::copy_n(data.begin(), count, &pages_[address / kPageBytes][address % kPageBytes]);
    data = data.subspan(count);
    address += count;
  }
}

void SparseMemory::read(uint64_t address, std::span<std::byte> data) const {
  for (std::byte& byte : data) {
    const auto page = pages_.find(address / kPageBytes);
    byte = page != pages_.end() ? page->second[address % kPageBytes] : std::byte{};
    ++address;
  }
}

void EthernetCores::write(ChipId chip, tile::Location at, std::span<const std::byte> data) {
  Core& core = cores_[{chip, at.index}];
  core.memory.write(at.address, data);
  if (const auto stub = stub_in(data); stub && stub->router.status_address != 0) {
    core.router = stub->router;
  }
  if (data.size() != sizeof(uint32_t)) return;
  if (core.is_running && at.address == core.router->stop_address && data[0] != std::byte{}) {
    set_status(chip, kHasStopped);
  }

  // Wormhole's idle cores have their go word in one place, and its linked ones in another.
  const bool is_go_word =
      is_wormhole_ ? at.address == 0x2490 || at.address == 0x3E1E0 : at.address == 0x590;
  if (!is_go_word) return;
  constexpr uint32_t kDone = 0;
  core.memory.write(at.address, std::as_bytes(std::span(&kDone, 1)));
  if (core.router && data[3] == std::byte{abi::kStartKernels}) {
    core.is_running = core.is_new = true;
    set_status(chip, kHasMetPeers);
  }
}

void EthernetCores::read(ChipId chip, tile::Location at, std::span<std::byte> data) {
  cores_[{chip, at.index}].memory.read(at.address, data);
}

// The routers of a chip start and stop together.
void EthernetCores::set_status(ChipId chip, uint32_t status) {
  for (auto& [place, core] : cores_) {
    if (place.first != chip || !core.is_running) continue;
    core.memory.write(core.router->status_address, std::as_bytes(std::span(&status, 1)));
    if (status != kHasStopped) continue;
    core.is_running = core.is_new = false;
    core.router.reset();
  }
}

bool EthernetCores::has_routers() const {
  return std::ranges::any_of(cores_, [](const auto& entry) { return entry.second.is_running; });
}

std::vector<EthernetCores::Started> EthernetCores::take_started() {
  std::vector<Started> started;
  if (std::ranges::none_of(cores_, [](const auto& entry) { return entry.second.is_new; }))
    return {};
  tile::RouterSetup setup;
  for (auto& neighbours : setup.neighbours) neighbours.fill(tile::RouterSetup::kNoChip);
  for (const auto& [place, core] : cores_) {
    if (!core.is_running) continue;
    setup.neighbours[place.first][core.router->direction] =
        peer_of(pod_, place.first, core.router->channel).value_or(tile::RouterSetup::kNoChip);
  }
  for (auto& [place, core] : cores_) {
    if (!std::exchange(core.is_new, false)) continue;
    setup.router = *core.router;
    started.push_back({place.first, place.second, setup});
  }
  return started;
}

}  // namespace drypod::launcher
