#include "drypod/launcher/frontends/ttnn/pci_bus.h"

#include <algorithm>
#include <cstring>

namespace drypod::launcher {
namespace {

// Each chip has one range of addresses. Its first base address is at the start, and its fifth in
// the middle.
constexpr int kChipBits = 36;
constexpr uint64_t kFifthBase = uint64_t{1} << 35;
constexpr uint64_t kSettings = 0x1FC00000;

size_t chip_of(uint64_t address) { return (address >> kChipBits) - 1; }
uint64_t within_chip(uint64_t address) { return address % (uint64_t{1} << kChipBits); }

}  // namespace

PciBus::PciBus(Chips& chips) : chips_(chips), settings_(chips.count()) {
  if (chips.is_wormhole()) {
    windows_ = {{0, 156, 20}, {156 << 20, 10, 21}, {176 << 20, 20, 24}};
  } else {
    windows_ = {{0, 202, 21}, {kFifthBase, 8, 32}};
  }
}

uint32_t PciBus::read_configuration(uint32_t device, uint32_t offset) const {
  const uint64_t chip = device / 8;
  if (chip >= settings_.size()) return ~0U;
  if (offset == 0) return chips_.is_wormhole() ? 0x401E1E52 : 0xB1401E52;
  if (offset != 0x14 && offset != 0x24) return 0;
  return (((chip + 1) << kChipBits) + (offset == 0x24 ? kFifthBase : 0)) >> 32;
}

// A window's setting holds the upper bits of an address, and then x and y.
std::optional<NocAddress> PciBus::through_window(uint64_t address) const {
  const size_t chip = chip_of(address);
  const int address_bits = chips_.is_wormhole() ? 36 : 64;
  size_t index = 0;
  for (const auto& [first, count, size_bits] : windows_) {
    const uint64_t offset = within_chip(address) - first;
    if (chip >= settings_.size() || offset >> size_bits >= count) {
      index += count;
      continue;
    }
    uint64_t setting = 0;
    index += offset >> size_bits;
    std::memcpy(&setting, &settings_[chip][index * (chips_.is_wormhole() ? 8 : 12)],
                sizeof setting);
    const int upper_bits = address_bits - size_bits;
    const auto coordinates = static_cast<uint32_t>(setting >> upper_bits);
    return NocAddress{
        static_cast<ChipId>(chip), coordinates % 64, coordinates / 64 % 64,
        setting % (uint64_t{1} << upper_bits) << size_bits | offset % (uint64_t{1} << size_bits)};
  }
  return std::nullopt;
}

void PciBus::write(uint64_t address, std::span<const std::byte> data) {
  if (const std::optional<NocAddress> place = through_window(address)) {
    return chips_.write(*place, data);
  }
  const uint64_t offset = within_chip(address) - kSettings;
  if (chip_of(address) < settings_.size() && offset < kSettingsBytes &&
      data.size() <= kSettingsBytes - offset) {
    std::ranges::copy(data, &settings_[chip_of(address)][offset]);
  }
}

void PciBus::read(uint64_t address, std::span<std::byte> data) {
  if (const std::optional<NocAddress> place = through_window(address)) {
    return chips_.read(*place, data);
  }
  std::ranges::fill(data, std::byte{});
}

}  // namespace drypod::launcher
