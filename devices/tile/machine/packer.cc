#include "drypod/devices/tile/machine/packer.h"

#include <algorithm>

namespace drypod::tile {
namespace {

using simd::LaneOp;
using Options = abi::PackOptions;

// Returns `tile`, or `spare` if the options change it.
const Tile* prepare(const Tile& tile, Options options, Tile& spare) {
  if (options.mask == abi::kNoFold && options.relu == Options::kOff) return &tile;
  spare = tile;
  for (int64_t row = 0; options.mask != abi::kNoFold && row < kTileSide; ++row) {
    const int64_t in_first_row = options.mask == abi::kAlongColumns ? kTileSide : 1;
    const int64_t kept = row == 0 || options.mask == abi::kAlongRows ? in_first_row : 0;
    std::fill_n(&spare.at(row, 0) + kept, kTileSide - kept, 0.0F);
  }

  const uint32_t zero = 0;
  const uint32_t threshold = uint32_t{options.threshold} << 16;
  if (options.relu == Options::kAboveThreshold) {
    Tile is_above;
    apply(LaneOp::kLtF, is_above, splat(threshold), spare.source());
    apply(LaneOp::kSelect, spare, is_above.source(), spare.source(), splat(zero));
  } else if (options.relu != Options::kOff) {
    apply(LaneOp::kMaxF, spare, spare.source(), splat(zero));
  }
  if (options.relu == Options::kUpToThreshold) {
    apply(LaneOp::kMinF, spare, spare.source(), splat(threshold));
  }
  return &spare;
}

}  // namespace

void pack_tile(const TileMemory& memory, Issuer& issuer, const Tile& tile, Options options,
               uint32_t buffer, uint32_t page) {
  const Format format = memory.buffers.format(buffer);
  abi::CircularBufferView& view = issuer.context.circular_buffers[buffer];
  const uint32_t offset = page == abi::kAppend ? view.fifo_wr_tile_ptr : page * view.fifo_page_size;
  if (page == abi::kAppend) view.fifo_wr_tile_ptr += view.fifo_page_size;
  std::byte* const to =
      memory.touch(issuer, buffer, 0, uint64_t{offset} << abi::kComputeAddressShift,
                   tile_bytes(format), Access::Kind::kPack);

  Tile spare;
  const Tile* result = prepare(tile, options, spare);
  Tile sum;
  if (options.accumulate) {
    unpack_faces(format, to, sum);
    apply(is_integer(format) ? LaneOp::kAddI : LaneOp::kAddF, sum, sum.source(), result->source());
    result = &sum;
  }
  pack_faces(format, *result, to, memory.config.precise_block_floats());
  issuer.work({Issuer::Work::Kind::kPack, tile_bytes(format)});
}

void pack_into_rows(const TileMemory& memory, Issuer& issuer, const Tile& tile, Options options,
                    uint32_t buffer, RowPlace place) {
  const Format format = memory.buffers.format(buffer);
  const simd::Extent extent{std::min(place.extent.rows, kTileSide),
                            std::min(place.extent.cols, kTileSide)};
  if (is_block_float(format) || extent.rows == 0) {
    throw Fault{FindingKind::kTileLayout, "the packer cannot make such rows", "untilizes"};
  }
  const uint64_t element = element_bytes(format);
  // The gaps between its rows count as written, since only this packer fills them.
  std::byte* const to =
      memory.touch(issuer, buffer, place.page, place.column * element,
                   ((extent.rows - 1) * place.pitch + extent.cols) * element, Access::Kind::kPack);
  Tile spare;
  pack_rows(format, *prepare(tile, options, spare), extent, to, place.pitch * element);
  issuer.work(
      {Issuer::Work::Kind::kPack, static_cast<int64_t>(extent.rows * extent.cols * element)});
}

}  // namespace drypod::tile
