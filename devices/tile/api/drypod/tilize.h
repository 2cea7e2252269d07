#pragma once

// Between 32 rows and a row of tiles. No call moves a circular buffer's pointers.

#include "drypod/compute.h"

namespace ckernel {

template <auto...>
DRYPOD_API void tilize_init_short(uint32_t /*in*/, uint32_t tiles, uint32_t /*out*/,
                                  uint32_t /*line*/ = 0) {
  drypod::compute.tilize_width = tiles;
  drypod::compute.pack.mask = drypod::abi::kNoFold;
  drypod::set_operation({.kind = drypod::abi::Operation::kTilize});
  pack_init();
}
template <auto...>
DRYPOD_API void tilize_init(uint32_t in, uint32_t tiles, uint32_t out, uint32_t /*line*/ = 0) {
  drypod::start_units_as_of_old(in, out);
  tilize_init_short(in, tiles, out);
}
template <auto...>
DRYPOD_API void tilize_init_short_with_dt(uint32_t old_in, uint32_t in, uint32_t tiles,
                                          uint32_t out) {
  reconfig_data_format_srca(old_in, in);
  tilize_init_short(in, tiles, out);
}
template <auto...>
DRYPOD_API void fast_tilize_init_with_dt(uint32_t in, uint32_t tiles, uint32_t out) {
  reconfig_data_format(in, in);
  tilize_init_short(in, tiles, out);
}
DRYPOD_ALIAS(fast_tilize_init, tilize_init_short)
DRYPOD_ALIAS(fast_tilize_init_skip_remap, tilize_init_short)
DRYPOD_ALIAS(fast_tilize_init_with_dt_skip_remap, fast_tilize_init_with_dt)
DRYPOD_API void tilize_uninit_with_dt(uint32_t old_in, uint32_t in, uint32_t /*out*/ = 16) {
  reconfig_data_format_srca(old_in, in);
}
DRYPOD_NO_EFFECT(tilize_uninit)
DRYPOD_NO_EFFECT(fast_tilize_uninit)

// Takes the input for 32 rows of 32 * `tiles` elements.
template <auto...>
DRYPOD_API void tilize_block(uint32_t in, uint32_t tiles, uint32_t out, uint32_t in_tile = 0,
                             uint32_t out_tile = 0) {
#ifdef DRYPOD_CURRENT_API
  constexpr bool kAtIndex = true;
#else
  constexpr bool kAtIndex = false;
#endif
  drypod::call(Call::kCheckPitch, in, out, tiles, drypod::compute.tilize_width, true);
  for (uint32_t t = 0; t < tiles; ++t) {
    acquire_dst();
    drypod::call(Call::kTilize, in, in_tile, tiles, t);
    pack_tile<kAtIndex>(0, out, out_tile + t);
    release_dst();
  }
}
DRYPOD_ALIAS(fast_tilize_block, tilize_block)

template <auto...>
DRYPOD_API void untilize_init(uint32_t /*in*/) {
  drypod::compute.pack.mask = drypod::abi::kNoFold;
  drypod::set_operation({.kind = drypod::abi::Operation::kUntilize});
}
template <auto...>
DRYPOD_API void untilize_init(uint32_t in, uint32_t out) {
  drypod::start_units_as_of_old(in, out);
  untilize_init(in);
}
DRYPOD_ALIAS(untilize_init_short, untilize_init)
DRYPOD_NO_EFFECT(untilize_uninit)

template <auto...>
DRYPOD_API void untilize_block(uint32_t in, uint32_t tiles, uint32_t out) {
  drypod::call(Call::kCheckPitch, out, in, tiles, tiles, false);
  for (uint32_t piece = 0; piece < tiles; ++piece) {
    acquire_dst();
    drypod::call(Call::kUntilize, in, tiles, piece);
    pack_tile(0, out);
    release_dst();
  }
}

template <auto..., typename... Rest>
DRYPOD_API void pack_untilize_dest_init(uint32_t out, Rest...) {
  pack_reconfig_data_format(out);
  drypod::set_packs_rows(true);
}
template <auto...>
DRYPOD_API void pack_untilize_init_short(uint32_t /*in*/, uint32_t out, uint32_t /*line*/ = 0) {
  drypod::prepare_copy();
  pack_untilize_dest_init(out);
}
template <auto...>
DRYPOD_API void pack_untilize_init(uint32_t in, uint32_t out, uint32_t /*line*/ = 0) {
  drypod::start_units_as_of_old(in, out);
  drypod::compute.pack.mask = drypod::abi::kNoFold;
  pack_untilize_init_short(in, out);
}
DRYPOD_ALIAS(pack_untilize_init_skip_remap, pack_untilize_init_short)
DRYPOD_ALIAS(pack_untilize_dst_init_short, pack_untilize_dest_init)
template <auto...>
DRYPOD_API void pack_untilize_uninit([[maybe_unused]] uint32_t out = 16) {
#ifdef DRYPOD_CURRENT_API
  pack_reconfig_data_format(out);
#endif
  pack_init();
}

// Writes `kBlock` tiles of Dst into rows that are `kWidth` tiles wide, as their `block`th block.
template <uint32_t kBlock = 8, uint32_t kWidth = kBlock, bool kDiagonal = false,
          bool kNarrow = false, uint32_t kNarrowWidth = TILE_C_DIM, uint32_t kFirstTile = 0>
DRYPOD_API void pack_untilize_dst(uint32_t out, uint32_t tile_rows = 1, uint32_t block = 0,
                                  uint32_t face_rows = 16, uint32_t faces = 4) {
  static_assert(!kDiagonal, "drypod does not support packing diagonals");
  static_assert(kWidth % kBlock == 0, "the block must divide the row");
  constexpr uint32_t kColumns = kNarrow ? kNarrowWidth : TILE_C_DIM;
  const uint32_t rows = faces > 2 ? 2 * face_rows : face_rows;
  if (!kNarrow) drypod::call(Call::kCheckPitch, out, -1, kWidth, kWidth, false);
  for (uint32_t tile = 0; tile < tile_rows * kBlock; ++tile) {
    drypod::call(Call::kPackRows, drypod::bits_of(drypod::compute.pack), kFirstTile + tile, out,
                 tile / kBlock * kWidth, (block * kBlock + tile % kBlock) * kColumns,
                 kWidth * kColumns, rows << 8 | kColumns);
  }
}

template <uint32_t kBlock = 8, uint32_t kWidth = kBlock, bool kDiagonal = false,
          bool kNarrow = false, uint32_t kNarrowWidth = TILE_C_DIM, uint32_t kFirstTile = 0,
          auto...>
DRYPOD_API void pack_untilize_dest(uint32_t out, uint32_t tile_rows = 1, uint32_t block = 0) {
  pack_untilize_dst<kBlock, kWidth, kDiagonal, kNarrow, kNarrowWidth, kFirstTile>(out, tile_rows,
                                                                                  block);
}

template <uint32_t kBlock = 8, uint32_t kWidth = kBlock, auto...>
DRYPOD_API void pack_untilize_block(uint32_t in, uint32_t repeats, uint32_t out,
                                    uint32_t block = 0) {
  for (uint32_t i = 0; i < repeats; ++i) {
    acquire_dst();
    for (uint32_t tile = 0; tile < kBlock; ++tile) {
      drypod::call(Call::kCopy, in, tile, tile, drypod::abi::kWhole, drypod::abi::kAsItIs);
    }
    pack_untilize_dst<kBlock, kWidth>(out, 1, block);
    release_dst();
  }
}

DRYPOD_ALIAS(fast_untilize_init, pack_untilize_init_short)
DRYPOD_ALIAS(fast_untilize_init_skip_remap, pack_untilize_init_short)
DRYPOD_ALIAS(fast_untilize_uninit, pack_untilize_uninit)
template <uint32_t kWidth, auto...>
DRYPOD_API void fast_untilize_block(uint32_t in, uint32_t out, uint32_t in_tile = 0,
                                    uint32_t out_tile = 0) {
  drypod::call(Call::kCheckPitch, out, in, kWidth, kWidth, false);
  for (uint32_t tile = 0; tile < kWidth; ++tile) {
    acquire_dst();
    drypod::call(Call::kCopy, in, in_tile + tile, 0, drypod::abi::kWhole, drypod::abi::kAsItIs);
    drypod::call(Call::kPackRows, drypod::bits_of(drypod::compute.pack), 0, out, out_tile,
                 tile * TILE_C_DIM, kWidth * TILE_C_DIM, TILE_R_DIM << 8 | TILE_C_DIM);
    release_dst();
  }
}

}  // namespace ckernel
