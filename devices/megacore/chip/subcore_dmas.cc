#include "drypod/devices/megacore/chip/subcore_dmas.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace drypod::megacore {
namespace {

using devices::Indirection;
using memory::Ref;

// Leaves the last of the rows that go to one place.
void drop_duplicates(std::vector<int32_t>& rows, const std::string& table, const Fabric& fabric,
                     FaultReporter& faults) {
  std::vector<std::pair<int32_t, size_t>> sorted;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] != Indirection::kSkipped) sorted.emplace_back(rows[i], i);
  }
  std::ranges::sort(sorted);
  bool is_reported = !fabric.is_checked();
  for (size_t i = 1; i < sorted.size(); ++i) {
    const auto [row, earlier] = sorted[i - 1];
    if (sorted[i].first != row) continue;
    rows[earlier] = Indirection::kSkipped;
    if (std::exchange(is_reported, true)) continue;
    faults.report({.kind = FindingKind::kRace,
                   .message = fmt::format("a scatter writes a row of {} twice", table),
                   .hint = "its rows land in no promised order; pass add=True, or skip the repeats "
                           "with plsc.Indices(ignored_value=)",
                   .sites = {faults.here(fmt::format("sends rows {} and {} to row {} of {}",
                                                     earlier, sorted[i].second, row, table))}});
  }
}

}  // namespace

void check_granules(const devices::Dma& dma, const Fabric& fabric, FaultReporter& faults) {
  const int64_t granule = fabric.chip().sparse_cores.dma_granule_bytes;
  for (const Ref* const end : {&dma.source.ref, &dma.destination.ref}) {
    const devices::BufferInfo& array =
        fabric.executable(dma.source.core.chip).debug.buffers[end->buffer];
    if (array.is_on_core() || array.shape.empty() || !end->is_plain()) continue;
    const Region region = plane_of(*end, 0).region();
    if (region.empty()) continue;
    // Narrow types may be packed across rows, so that each column takes a word.
    const int64_t column_bits = array.shape.size() > 1 ? 32 : bit_width(array.type);
    const auto column_at = [&](int64_t offset) {
      return offset / storage_bytes(array.type) % array.shape.back();
    };
    const auto is_inside = [&](int64_t offset) {
      return column_at(offset) * column_bits % (8 * granule) != 0;
    };
    const bool starts_inside = is_inside(region.offset);
    if (!starts_inside &&
        !(dma.source.core.kind == CoreKind::kSparseScalar && is_inside(region.end())))
      continue;
    faults.report(
        {.kind = FindingKind::kMisaligned,
         .message = fmt::format("a DMA {} inside a {}-byte granule of {}",
                                starts_inside ? "starts" : "ends", granule, array.name),
         .hint = fmt::format("copy whole runs of {} elements, and pick the rest out on the subcore",
                             8 * granule / column_bits),
         .sites = {faults.here(
             "moves " +
             fabric.executable(dma.source.core.chip).debug.slice_name(end->buffer, region))},
         .core_went_on = true});
  }
}

void choose_rows(devices::Dma& dma, Indirection& indirection, std::optional<int32_t> ignored,
                 const Fabric& fabric, FaultReporter& faults) {
  Ref& table = (indirection.is_scatter ? dma.destination : dma.source).ref;
  Ref& dense = (indirection.is_scatter ? dma.source : dma.destination).ref;
  std::vector<int32_t>& rows = indirection.rows;
  Dims expected = table.shape;
  expected[0] = std::ssize(rows);
  if (dense.shape != expected) {
    faults.halt(FindingKind::kOutOfBounds, "an indirect DMA's rows and offsets differ in size",
                fmt::format("copies [{}] with offsets for [{}]", fmt::join(dense.shape, ", "),
                            fmt::join(expected, ", ")));
  }
  if (!table.in_bounds() || !dense.in_bounds()) {
    const Ref& overrun = table.in_bounds() ? dense : table;
    faults.report_overrun(overrun,
                          &overrun == &dma.source.ref ? "starts a DMA from" : "starts a DMA to");
    rows.clear();
    table = Ref::whole(table.buffer, table.stored, {0});
    dense = Ref::whole(dense.buffer, dense.stored, {0});
  }
  for (int32_t& row : rows) {
    if (row == ignored) {
      row = Indirection::kSkipped;
    } else if (row < 0 || row >= table.shape[0]) {
      Ref missing = table;
      missing.overrun.violation = {0, row, int64_t{row} + 1, table.shape[0]};
      faults.report_overrun(missing, indirection.is_scatter ? "scatters to" : "gathers from");
      row = Indirection::kSkipped;
    }
  }
  if (indirection.is_scatter && !indirection.adds) {
    drop_duplicates(rows, fabric.executable(dma.source.core.chip).debug.buffers[table.buffer].name,
                    fabric, faults);
  }
}

}  // namespace drypod::megacore
