// Highway 1.0 has no target for AVX-512's bf16 dot product. It does twice the work of a float
// multiply-add, and needs no widened copies.
//
// The instruction multiplies pairs of neighbours along k. So the right factor is repacked,
// kSumLength rows at a time, into panels of such pairs that fit the first-level cache. A tile of
// sums stays in registers while each pair of the left factor is broadcast against a row of the
// panel.

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "drypod/devices/simd/bf16_matmul.h"
#include "drypod/devices/simd/instruction_set.h"
#include "drypod/devices/simd/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#define DRYPOD_BF16_TARGET __attribute__((target("avx512f,avx512bw,avx512vl,avx512bf16")))

namespace drypod::simd {
namespace {

constexpr int kLanes = 16;
constexpr __mmask16 kAllLanes = 0xFFFF;
constexpr int kTileRows = 6;
constexpr int kTileVectors = 4;
constexpr int64_t kPanelWidth = kLanes * kTileVectors;

// Two elements that are neighbours along k, which the instruction takes together.
using Pair = uint32_t;

// A row of a panel: one pair of each of its columns.
struct alignas(64) PanelRow {
  std::array<Pair, kPanelWidth> pairs;
};

// What one run of products needs of some columns of rhs. It fits the first-level cache.
using Panel = std::array<PanelRow, kSumLength / 2>;
constexpr int64_t kPanelsAtOnce = 8;

// The rows of lhs, or the columns of rhs, as pairs.
struct Lines {
  const std::byte* data;
  int64_t stride;  // in bytes
};

// `runs_along_k` says whether the factor's stored rows do. Uses `spare` unless they can stay.
Lines as_lines(Factor<Bf16> factor, bool runs_along_k, int64_t lines, int64_t k,
               std::vector<Pair>& spare) {
  const Source stored{reinterpret_cast<const std::byte*>(factor.data),
                      factor.row_stride * int64_t{sizeof(Bf16)}, false};
  const bool is_paired = k % 2 == 0 && factor.row_stride % 2 == 0 &&
                         reinterpret_cast<uintptr_t>(factor.data) % sizeof(Pair) == 0;
  if (runs_along_k && is_paired) return {stored.data, stored.row_stride};

  const int64_t pairs = (k + 1) / 2;
  spare.assign(lines * pairs, 0);
  const Target copy{reinterpret_cast<std::byte*>(spare.data()), pairs * int64_t{sizeof(Pair)}};
  if (!runs_along_k) transpose_kernel(sizeof(Bf16))({k, lines}, copy, &stored);
  for (int64_t line = 0; runs_along_k && line < lines; ++line) {
    std::copy_n(stored.data + line * stored.row_stride, k * sizeof(Bf16),
                copy.data + line * copy.row_stride);
  }
  return {copy.data, copy.row_stride};
}

__mmask16 first_lanes(int64_t count) {
  return static_cast<__mmask16>((1U << std::clamp<int64_t>(count, 0, kLanes)) - 1);
}

// Reads two whole rows at a time, which suits the prefetcher.
DRYPOD_BF16_TARGET void interleave_rows(const Bf16* first, int64_t row_stride, int64_t depth,
                                        int64_t width, Panel* panels) {
  // The indices that pair up the first halves of two vectors, and their second halves.
  const __m512i lanes = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
  const __m512i low = _mm512_add_epi32(_mm512_mullo_epi32(lanes, _mm512_set1_epi32(0x1'0001)),
                                       _mm512_set1_epi32(2 * kLanes << 16));
  const __m512i high = _mm512_add_epi16(low, _mm512_set1_epi16(kLanes));
  for (int64_t row = 0; row < depth; row += 2) {
    for (int64_t column = 0; column < width; column += int64_t{2} * kLanes) {
      const __mmask32 present =
          first_lanes(width - column) | __mmask32{first_lanes(width - column - kLanes)} << kLanes;
      const Bf16* const at = first + row * row_stride + column;
      const __m512i even = _mm512_maskz_loadu_epi16(present, at);
      const __m512i odd = row + 1 < depth ? _mm512_maskz_loadu_epi16(present, at + row_stride)
                                          : _mm512_setzero_si512();
      Pair* const pairs = &panels[column / kPanelWidth][row / 2].pairs[column % kPanelWidth];
      _mm512_store_si512(pairs, _mm512_permutex2var_epi16(even, low, odd));
      _mm512_store_si512(pairs + kLanes, _mm512_permutex2var_epi16(even, high, odd));
    }
  }
}

struct Tile {
  Lines lhs;
  const PanelRow* panel;
  int64_t pairs;
  int64_t width;
  float* out;
  int64_t out_stride;
  bool accumulate;
};

template <int kRows, int kVectors>
DRYPOD_BF16_TARGET void multiply_tile(const Tile& tile) {
  __m512 sums[kRows][kVectors];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = _mm512_setzero_ps();
  for (int64_t pair = 0; pair < tile.pairs; ++pair) {
    __m512bh right[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      right[v] = reinterpret_cast<__m512bh>(_mm512_load_si512(&tile.panel[pair].pairs[v * kLanes]));
    }
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      int32_t bits = 0;
      std::memcpy(&bits, tile.lhs.data + row * tile.lhs.stride + pair * sizeof(Pair), sizeof bits);
      const auto left = reinterpret_cast<__m512bh>(_mm512_set1_epi32(bits));
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        sums[row][v] = _mm512_dpbf16_ps(sums[row][v], left, right[v]);
    }
  }
  const __mmask16 last_lanes = first_lanes(tile.width - (kVectors - 1) * kLanes);
  const __mmask16 kept = tile.accumulate ? kAllLanes : 0;
  float* const first_out = tile.out;
  const int64_t out_stride = tile.out_stride;
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int row = i / kVectors;
    const int column = i % kVectors * kLanes;
    const __mmask16 lanes = i % kVectors + 1 < kVectors ? kAllLanes : last_lanes;
    float* const out = first_out + row * out_stride + column;
    const __m512 before = _mm512_maskz_loadu_ps(lanes & kept, out);
    _mm512_mask_storeu_ps(out, lanes, _mm512_add_ps(before, sums[row][i % kVectors]));
  }
}

// By rows, then vectors.
template <int... kIndex>
constexpr auto tile_kernels(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{&multiply_tile<kIndex / kTileVectors + 1, kIndex % kTileVectors + 1>...};
}

}  // namespace

bool has_bf16_dot_product() {
  return is_allowed(InstructionSet::kAvx512Bf16) && __builtin_cpu_supports("avx512bf16") &&
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
}

void multiply_pairs(MatmulShape shape, Factor<Bf16> lhs, Factor<Bf16> rhs, float* out,
                    bool accumulate) {
  static constexpr auto kKernels =
      tile_kernels(std::make_integer_sequence<int, kTileRows * kTileVectors>());
  thread_local std::vector<Pair> spare_lhs;
  thread_local std::vector<Pair> spare_rhs;
  if (shape.k == 0 && !accumulate) std::fill_n(out, shape.m * shape.n, 0.0F);
  const Lines rows = as_lines(lhs, !lhs.transposed, shape.m, shape.k, spare_lhs);
  const Lines columns = rhs.transposed ? as_lines(rhs, true, shape.n, shape.k, spare_rhs) : Lines{};
  thread_local std::vector<Panel> panels(kPanelsAtOnce);

  for (int64_t first = 0; first < shape.k; first += kSumLength) {
    const int64_t depth = std::min(kSumLength, shape.k - first);
    const int64_t pairs = (depth + 1) / 2;
    const int64_t skipped = first * int64_t{sizeof(Bf16)};
    for (int64_t column = 0; column < shape.n; column += kPanelWidth) {
      const int64_t width = std::min(kPanelWidth, shape.n - column);
      Panel& panel = panels[rhs.transposed ? 0 : column / kPanelWidth % kPanelsAtOnce];
      if (rhs.transposed) {
        const Source source{columns.data + column * columns.stride + skipped, columns.stride,
                            false};
        transpose_kernel(sizeof(Pair))(
            {width, pairs}, {reinterpret_cast<std::byte*>(panel.data()), sizeof(PanelRow)},
            &source);
      } else if (&panel == panels.data()) {
        interleave_rows(rhs.data + first * rhs.row_stride + column, rhs.row_stride, depth,
                        std::min(kPanelsAtOnce * kPanelWidth, shape.n - column), panels.data());
      }
      for (int64_t row = 0; row < shape.m; row += kTileRows) {
        const int64_t height = std::min<int64_t>(kTileRows, shape.m - row);
        kKernels[(height - 1) * kTileVectors + (width - 1) / kLanes](
            {{rows.data + row * rows.stride + skipped, rows.stride},
             panel.data(),
             pairs,
             width,
             out + row * shape.n + column,
             shape.n,
             accumulate || first > 0});
      }
    }
  }
}

}  // namespace drypod::simd

#else

namespace drypod::simd {

bool has_bf16_dot_product() { return false; }
void multiply_pairs(MatmulShape, Factor<Bf16>, Factor<Bf16>, float*, bool) { std::abort(); }

}  // namespace drypod::simd

#endif
