#include "drypod/devices/simd/blocked_matmul.h"

#include <algorithm>
#include <type_traits>
#include <utility>
#include <vector>

#include "drypod/devices/simd/float_mode.h"
#include "drypod/devices/simd/kernels.h"

namespace drypod::simd {
namespace {

// A tile's sums, and a run of each operand, then fit the second-level cache or nearly so.
constexpr int64_t kLongestSide = 512;
// A product is cut into so many, unless they would be too small to be worth a thread.
constexpr int64_t kLeastTiles = 2;
constexpr int64_t kLeastProductsOfTile = 1 << 21;

int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

struct Range {
  int64_t first;
  int64_t count;
};

Range part_of(int64_t size, int64_t part, int64_t parts) {
  const int64_t side = ceil_div(ceil_div(size, parts), 16) * 16;
  const int64_t first = std::min(part * side, size);
  return {first, std::min(side, size - first)};
}

// Returns a block of one matrix, converted into `spare` unless it is of the right type already.
template <typename Lane>
Factor<Lane> block_of(const BlockedMatmul::Operand& operand, int64_t batch, Extent whole,
                      Range free, Range contracted, bool is_lhs, std::vector<Lane>& spare) {
  const auto [rows, cols] =
      operand.contracts_last ? std::pair(free, contracted) : std::pair(contracted, free);
  const int64_t width = operand.contracts_last ? whole.cols : whole.rows;
  const int64_t bytes = storage_bytes(operand.type);
  const Source source{
      operand.data + (batch * whole.rows * whole.cols + rows.first * width + cols.first) * bytes,
      width * bytes, false};
  const bool transposed = operand.contracts_last != is_lhs;
  if (operand.type == ElementType::kBF16)
    return {reinterpret_cast<const Lane*>(source.data), width, transposed};
  const Kernel convert = is_float(operand.type) ? narrow_kernel(ElementType::kBF16)
                                                : widen_kernel(operand.type, /*sign_extend=*/true);
  spare.resize(std::max<size_t>(spare.size(), rows.count * cols.count));
  convert({rows.count, cols.count},
          {reinterpret_cast<std::byte*>(spare.data()), cols.count * int64_t{sizeof(Lane)}},
          &source);
  return {spare.data(), cols.count, transposed};
}

}  // namespace

BlockedMatmul::BlockedMatmul(int64_t batches, MatmulShape shape, Operand lhs, Operand rhs,
                             std::byte* out)
    : batches_(batches),
      shape_(shape),
      lhs_(lhs),
      rhs_(rhs),
      out_(out),
      row_tiles_(ceil_div(shape.m, kLongestSide)),
      column_tiles_(ceil_div(shape.n, kLongestSide)) {
  const int64_t products = batches * shape.m * shape.n * shape.k;
  while (tiles() < kLeastTiles && products >= 2 * tiles() * kLeastProductsOfTile) {
    (shape.m / row_tiles_ >= shape.n / column_tiles_ ? row_tiles_ : column_tiles_) *= 2;
  }
}

void BlockedMatmul::compute(int64_t tile) const {
  const FloatMode mode;
  if (!is_float(lhs_.type)) return compute_as<int32_t, int32_t>(tile);
  compute_as<Bf16, float>(tile);
}

template <typename Lane, typename Sum>
void BlockedMatmul::compute_as(int64_t tile) const {
  thread_local std::vector<Lane> spare_lhs;
  thread_local std::vector<Lane> spare_rhs;
  thread_local std::vector<Sum> spare_sums;
  const auto [m, n, k] = shape_;
  const int64_t batch = tile / (row_tiles_ * column_tiles_);
  const Range rows = part_of(m, tile / column_tiles_ % row_tiles_, row_tiles_);
  const Range cols = part_of(n, tile % column_tiles_, column_tiles_);
  if (rows.count == 0 || cols.count == 0) return;

  Sum* const out = reinterpret_cast<Sum*>(out_) + (batch * m + rows.first) * n + cols.first;
  const bool is_dense = cols.count == n;
  if (!is_dense) spare_sums.resize(std::max<size_t>(spare_sums.size(), rows.count * cols.count));
  for (int64_t first = 0; first < k; first += kSumLength) {
    const Range run{first, std::min(kSumLength, k - first)};
    matmul({rows.count, cols.count, run.count},
           block_of(lhs_, batch, {m, k}, rows, run, /*is_lhs=*/true, spare_lhs),
           block_of(rhs_, batch, {n, k}, cols, run, /*is_lhs=*/false, spare_rhs),
           is_dense ? out : spare_sums.data(), /*accumulate=*/first > 0);
  }
  for (int64_t row = 0; !is_dense && row < rows.count; ++row) {
    std::copy_n(&spare_sums[row * cols.count], cols.count, out + row * n);
  }
}

}  // namespace drypod::simd
