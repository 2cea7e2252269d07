#include "drypod/devices/checks/copy_tracker.h"

#include <algorithm>

namespace drypod::checks {
namespace {

constexpr size_t kMostFills = 8;

}  // namespace

void CopyTracker::add_transfer(const devices::Dma& dma, std::span<Access> writes, bool is_private) {
  const std::optional<Provenance> provenance = provenance_of(dma, writes.front().region);
  const uint64_t key = provenance ? copy_key(*provenance) : key_of(dma);
  const bool is_constant = provenance || !kernel_.buffers[dma.source.ref.buffer].written;

  const memory::Ref& target = dma.destination.ref;
  std::vector<Fill>& fills = buffers_[target.buffer].fills;
  for (Access& write : writes) {
    write.copy_key = key;
    const Region& region = write.region;
    const bool is_repeat = std::ranges::any_of(fills, [&](const Fill& fill) {
      return fill.copy_key == key && covers(fill.region, region);
    });
    add_write(target.buffer, region);
    if (!is_constant || !is_private || region.empty()) continue;
    if (fills.size() == kMostFills) fills.erase(fills.begin());
    fills.push_back({region, key, provenance, is_repeat});
  }
}

void CopyTracker::add_write(int32_t buffer, const Region& region) {
  ++buffers_[buffer].version;
  std::erase_if(buffers_[buffer].fills,
                [&](const Fill& fill) { return overlaps(fill.region, region); });
}

bool CopyTracker::is_refill(const Access& write) const {
  return std::ranges::any_of(buffers_[write.buffer.index].fills, [&](const Fill& fill) {
    return fill.is_repeat && fill.copy_key == write.copy_key && fill.region == write.region;
  });
}

std::optional<Provenance> CopyTracker::provenance_of(const devices::Dma& dma,
                                                     const Region& to) const {
  const memory::Ref& source = dma.source.ref;
  if (!source.is_plain() || !dma.destination.ref.is_plain()) return std::nullopt;
  const Region from = plane_of(source, 0).region();
  if (!from.counts.empty() || !to.counts.empty()) return std::nullopt;

  const BufferInfo& info = kernel_.buffers[source.buffer];
  const int64_t shift = from.offset - to.offset;
  if (!info.written) return Provenance{info.owner_for(core_), source.buffer, shift};
  for (const Fill& fill : buffers_[source.buffer].fills) {
    if (!fill.provenance || !covers(fill.region, from)) continue;
    return Provenance{fill.provenance->owner, fill.provenance->buffer,
                      fill.provenance->shift + shift};
  }
  return std::nullopt;
}

// If a local DMA's source changes while it is in flight, that is a race of its own. A remote DMA
// frees its source before it lands, so the core may have written that between two of them.
uint64_t CopyTracker::key_of(const devices::Dma& dma) const {
  const int32_t buffer = dma.source.ref.buffer;
  const BufferInfo& source = kernel_.buffers[buffer];
  const bool may_change = dma.departure && source.written;
  if (may_change && (source.exposed || !source.is_on_core())) return 0;
  return copy_key(dma, source.owner_for(core_), may_change ? buffers_[buffer].version : 0);
}

}  // namespace drypod::checks
