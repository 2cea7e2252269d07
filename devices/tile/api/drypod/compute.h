#pragma once

// The functions of a compute kernel. Its three processors all make every call, and the emulator
// gives each its part. What an init chooses is kept in each processor's own globals.

#include "drypod/configuration.h"
#include "drypod/print.h"

#ifdef TRISC_UNPACK
#define UNPACK(...) __VA_ARGS__
#else
#define UNPACK(...)
#endif
#ifdef TRISC_MATH
#define MATH(...) __VA_ARGS__
#else
#define MATH(...)
#endif
#ifdef TRISC_PACK
#define PACK(...) __VA_ARGS__
#else
#define PACK(...)
#endif

constexpr auto MATH_FIDELITY = static_cast<ckernel::MathFidelity>(drypod::generated::kFidelity);

namespace drypod {

struct ComputeState {
  abi::PackOptions pack{.mask = abi::kNoFold};
  bool transposes = false;
  bool accumulates = false;
  uint32_t copy_transposition = abi::kAsItIs;
  uint32_t tilize_width = 0;
  uint32_t parameter = 0;  // of the vector unit
  float exp_scale = 1;
};
inline ComputeState compute;

DRYPOD_API bool is(abi::Processor processor) { return context().processor == processor; }

// Gives all three processors the unpacker's value.
DRYPOD_API uint32_t share(uint32_t value) {
  if (!is(abi::kUnpack)) return call(abi::Call::kReceive, abi::kUnpack);
  call(abi::Call::kPost, abi::kMath, value);
  call(abi::Call::kPost, abi::kPack, value);
  return value;
}

DRYPOD_API void prepare_copy(uint32_t transposition = abi::kAsItIs) {
  compute.copy_transposition = transposition;
  set_operation({.kind = abi::Operation::kCopy,
                 .transposition = static_cast<abi::Transposition>(transposition)});
}

// Configures the whole packer, which ends a reduction's masking.
DRYPOD_API void start_packer(uint32_t out) {
  compute.pack.mask = abi::kNoFold;
  set_format(abi::kPacker, out);
  set_packs_rows(false);
}

DRYPOD_API void start_units(uint32_t a, uint32_t b, uint32_t out) {
  compute.transposes = false;
  compute.accumulates = false;
  ckernel::reconfig_data_format(a, b);
  start_packer(out);
}

// Some inits of one operand started the units too in 0.59, and ceased to before the paths changed.
// So under the old paths this sets what both need, and leaves source B unjudged.
DRYPOD_API void start_units_as_of_old([[maybe_unused]] uint32_t in, [[maybe_unused]] uint32_t out) {
#ifndef DRYPOD_CURRENT_API
  start_units(in, in, out);
  call(abi::Call::kSetFormat, abi::kSourceB, abi::kAnyFormat);
#endif
}

}  // namespace drypod

namespace ckernel {

using drypod::abi::Call;

template <auto... kOptions>
DRYPOD_API void compute_kernel_hw_startup(uint32_t first, uint32_t second, uint32_t out) {
  constexpr bool kSwaps = drypod::is_reversed<kOptions...>();
  drypod::start_units(kSwaps ? second : first, kSwaps ? first : second, out);
}
DRYPOD_API void compute_kernel_hw_startup(uint32_t in, uint32_t out) {
  drypod::start_units(in, in, out);
}
DRYPOD_API void binary_op_init_common(uint32_t a, uint32_t b, uint32_t out = 16,
                                      uint32_t /*line*/ = 0) {
  drypod::start_units(a, b, out);
}
template <auto...>
DRYPOD_API void unary_op_init_common(uint32_t in, uint32_t out = 16, uint32_t /*line*/ = 0) {
  drypod::start_units(in, in, out);
  drypod::prepare_copy();
}
DRYPOD_ALIAS(init_sfpu, unary_op_init_common)

DRYPOD_NO_EFFECT(dummy_pack)
DRYPOD_NO_EFFECT(dummy_unpack)

// Dst.

#define DRYPOD_DST_CALLS(name, ...)                        \
  template <auto...>                                       \
  DRYPOD_API void name() {                                 \
    constexpr Call kCalls[] = {__VA_ARGS__};               \
    for (const Call number : kCalls) drypod::call(number); \
  }
DRYPOD_DST_CALLS(tile_regs_acquire, Call::kAcquireDst)
DRYPOD_DST_CALLS(tile_regs_commit, Call::kCommitDst)
DRYPOD_DST_CALLS(tile_regs_wait, Call::kWaitDst)
DRYPOD_DST_CALLS(tile_regs_release, Call::kReleaseDst)
DRYPOD_DST_CALLS(acquire_dst, Call::kAcquireDst, Call::kWaitDst)
DRYPOD_DST_CALLS(release_dst, Call::kCommitDst, Call::kReleaseDst)

enum class DstTileShape { Tile32x32 };
template <DstSync kSync, bool kIsWide, DstTileShape>
constexpr uint32_t get_dest_max_tiles() {
  return (kSync == SyncFull ? 16 : 8) / (kIsWide ? 2 : 1);
}

// Looking into a circular buffer.

// A processor's tile operations are over as soon as it has made them.
DRYPOD_NO_EFFECT(tensix_sync)

DRYPOD_API uint32_t get_tile_address(uint32_t cb, uint32_t tile) {
  const LocalCBInterface& view = get_local_cb_interface(cb);
  return drypod::share((view.fifo_rd_ptr + tile * view.fifo_page_size)
                       << drypod::abi::kComputeAddressShift);
}
template <typename T = uint32_t>
DRYPOD_API T read_tile_value(uint32_t cb, uint32_t tile, uint32_t element) {
  const auto* data = reinterpret_cast<volatile T*>(get_tile_address(cb, tile));
  return drypod::share(drypod::is(drypod::abi::kUnpack) ? data[element] : 0);
}
// The pointer is to the 16 bytes before the tile, where a header once was.
DRYPOD_API void cb_get_tile(uint32_t cb, uint32_t tile, volatile void* pointer) {
  *static_cast<volatile uint32_t*>(pointer) = get_tile_address(cb, tile) - 16;
}
DRYPOD_API void cb_release_tile(uint32_t /*cb*/) {
  if (!drypod::is(drypod::abi::kUnpack)) {
    drypod::call(Call::kPost, drypod::abi::kUnpack);
    return;
  }
  drypod::call(Call::kReceive, drypod::abi::kMath);
  drypod::call(Call::kReceive, drypod::abi::kPack);
}

// Packing.

template <bool kAtIndex = false, auto...>
DRYPOD_API void pack_tile(uint32_t dst, uint32_t cb, uint32_t index = 0) {
  drypod::call(Call::kPackTile, drypod::bits_of(drypod::compute.pack), dst, cb,
               kAtIndex ? index : drypod::abi::kAppend);
}
template <auto...>
DRYPOD_API void pack_block(uint32_t dst, uint32_t cb, uint32_t tiles) {
  for (uint32_t i = 0; i < tiles; ++i) pack_tile(dst + i, cb);
}
DRYPOD_ALIAS(pack_tile_block, pack_block)
DRYPOD_ALIAS(matmul_pack_tile, pack_block)

DRYPOD_API void pack_reconfig_l1_acc(uint32_t on) { drypod::compute.pack.accumulate = on != 0; }
DRYPOD_ALIAS(llk_pack_reconfig_l1_acc, pack_reconfig_l1_acc)
DRYPOD_API void pack_relu_config(ReluConfig config) {
  drypod::compute.pack.relu = static_cast<drypod::abi::PackOptions::Relu>(config.mode);
  drypod::compute.pack.threshold = config.threshold;
}
DRYPOD_API void pack_relu_config(ReluType mode) { pack_relu_config(ReluConfig{mode}); }
DRYPOD_API void pack_relu_config(uint32_t word) { pack_relu_config(ReluConfig::from_packed(word)); }
DRYPOD_ALIAS(llk_pack_relu_config, pack_relu_config)

// Copying and transposing.

template <auto...>
DRYPOD_API void copy_init(uint32_t /*cb*/ = 0, uint32_t swaps_faces = false,
                          uint32_t transposes_faces = false, uint32_t /*line*/ = 0) {
  drypod::prepare_copy((swaps_faces ? drypod::abi::kSwapFaces : 0) |
                       (transposes_faces ? drypod::abi::kWithinFaces : 0));
}
DRYPOD_ALIAS(copy_tile_init, copy_init)
DRYPOD_ALIAS(copy_tile_to_dst_init_short, copy_init)
template <auto...>
DRYPOD_API void copy_tile_to_dst_init_short_with_dt(uint32_t old_cb, uint32_t cb,
                                                    uint32_t swaps_faces = false) {
  reconfig_data_format_srca(old_cb, cb);
  copy_init(cb, swaps_faces);
}
template <auto...>
DRYPOD_API void copy_tile(uint32_t cb, uint32_t tile, uint32_t dst) {
  drypod::call(Call::kCopy, cb, tile, dst, drypod::abi::kWhole, drypod::compute.copy_transposition);
}
template <auto...>
DRYPOD_API void copy_block(uint32_t cb, uint32_t tile, uint32_t dst, uint32_t tiles) {
  for (uint32_t i = 0; i < tiles; ++i) copy_tile(cb, tile + i, dst + i);
}
DRYPOD_ALIAS(copy_block_matmul_partials, copy_block)

template <auto...>
DRYPOD_API void transpose_init(uint32_t /*cb*/, uint32_t /*line*/ = 0) {
  drypod::prepare_copy(drypod::abi::kTransposed);
}
DRYPOD_ALIAS(transpose_wh_init_short, transpose_init)
DRYPOD_API void transpose_wh_init(uint32_t in, uint32_t out = 16, uint32_t /*line*/ = 0) {
  drypod::start_units(in, in, out);
  transpose_init(in);
}
DRYPOD_NO_EFFECT(transpose_wh_dest_init_short)
DRYPOD_NO_EFFECT(transpose_dest_init)
template <auto...>
DRYPOD_API void transpose_tile(uint32_t cb, uint32_t tile, uint32_t dst) {
  drypod::call(Call::kCopy, cb, tile, dst, drypod::abi::kWhole, drypod::abi::kTransposed);
}
template <auto...>
DRYPOD_API void transpose_block(uint32_t cb, uint32_t tile, uint32_t dst, uint32_t tiles) {
  for (uint32_t i = 0; i < tiles; ++i) transpose_tile(cb, tile + i, dst + i);
}
template <auto...>
DRYPOD_API void transpose_dest(uint32_t dst) {
  drypod::call(Call::kTransposeDst, dst);
}
DRYPOD_ALIAS(transpose_wh_tile, transpose_tile)
DRYPOD_ALIAS(transpose_wh_dest, transpose_dest)

// Matrix products.

template <auto..., typename... Rest>
DRYPOD_API void matmul_init(uint32_t, uint32_t, uint32_t transposes = false, Rest...) {
  drypod::compute.transposes = transposes;
  drypod::set_operation({.kind = drypod::abi::Operation::kMatmul});
}
template <typename... Rest>
DRYPOD_API void mm_init_short_with_dt(uint32_t a, uint32_t b, uint32_t old_b, Rest... rest) {
  reconfig_data_format_srca(old_b, b);
  matmul_init(a, b, rest...);
}
template <typename... Rest>
DRYPOD_API void mm_init(uint32_t a, uint32_t b, uint32_t out, Rest... rest) {
  drypod::start_units(b, a, out);
  matmul_init(a, b, rest...);
}
DRYPOD_ALIAS(matmul_block_init, matmul_init)
DRYPOD_ALIAS(mm_init_short, matmul_init)
DRYPOD_ALIAS(mm_block_init_short, matmul_init)
DRYPOD_ALIAS(mm_block_init_short_with_dt, mm_init_short_with_dt)
DRYPOD_ALIAS(mm_block_init, mm_init)
DRYPOD_NO_EFFECT(mm_uninit)

// One step along k: a column of `rows` tiles, `depth` apart, by a row of `columns` tiles. Whether
// the second factor's tiles are transposed is the init's choice.
DRYPOD_API void matmul_block(uint32_t a, uint32_t b, uint32_t a_tile, uint32_t b_tile, uint32_t dst,
                             uint32_t /*transposes*/, uint32_t columns, uint32_t rows,
                             uint32_t depth) {
  if (drypod::is(drypod::abi::kPack)) return;
  const drypod::abi::MatmulOptions options{rows, columns, drypod::compute.transposes};
  drypod::call(Call::kMatmul, drypod::bits_of(options), a, b, a_tile, b_tile, dst, depth);
}
DRYPOD_API void matmul_tiles(uint32_t a, uint32_t b, uint32_t a_tile, uint32_t b_tile, uint32_t dst,
                             uint32_t transposes = false) {
  matmul_block(a, b, a_tile, b_tile, dst, transposes, 1, 1, 1);
}

}  // namespace ckernel
