#include "drypod/devices/tile/machine/dst.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace drypod::tile {
namespace {

Tile& zeroed_if_clear(Dst::Slot slot) {
  if (slot.was_clear) slot.tile.lanes.fill(0);
  return slot.tile;
}

}  // namespace

Dst::Dst(const Image::Kernel& config)
    : is_wide_(config.wide_dst()),
      tiles_per_section_(kTiles / (config.wide_dst() ? 2 : 1) / (config.full_sync() ? 1 : 2)),
      sections_("Dst", kDstIndex, config.full_sync() ? 1 : 2) {}

void Dst::release(Issuer& pack) {
  const int64_t first = sections_.popped() % sections_.capacity() * tiles_per_section_;
  std::fill_n(is_written_.begin() + first, tiles_per_section_, false);
  sections_.pop(pack, 1);
}

Dst::Slot Dst::take(int64_t section, uint32_t index) {
  if (index >= tiles_per_section_) {
    throw Fault{FindingKind::kOutOfBounds,
                fmt::format("Dst overflows: it holds {} tiles at a time", tiles_per_section_),
                fmt::format("uses tile {} of Dst", index),
                "fp32_dest_acc_en halves its size, and dst_full_sync_en doubles it"};
  }
  const size_t slot = section % sections_.capacity() * tiles_per_section_ + index;
  if (!tiles_[slot]) tiles_[slot] = std::make_unique_for_overwrite<Tile>();
  return {*tiles_[slot], !std::exchange(is_written_[slot], true)};
}

Dst::Slot Dst::write(const Issuer& math, uint32_t index) {
  if (!sections_.is_back_reserved()) {
    math.report({FindingKind::kRace, "math writes Dst while pack may still be reading it",
                 "writes Dst without having acquired it", "call tile_regs_acquire first"});
  }
  return take(sections_.pushed(), index);
}

Tile& Dst::update(const Issuer& math, uint32_t index) {
  return zeroed_if_clear(write(math, index));
}

const Tile& Dst::read(const Issuer& pack, uint32_t index) {
  if (!sections_.is_front_awaited()) {
    pack.report({FindingKind::kRace, "pack reads Dst while math may still be writing it",
                 "reads Dst without having waited for it", "call tile_regs_wait first"});
  }
  return zeroed_if_clear(take(sections_.popped(), index));
}

}  // namespace drypod::tile
