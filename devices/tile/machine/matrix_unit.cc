#include "drypod/devices/tile/machine/matrix_unit.h"

#include <algorithm>

#include "drypod/devices/simd/tile_product.h"

namespace drypod::tile {
namespace {

using simd::LaneOp;

// Bits of mantissa, in the high part and in both.
constexpr int kHighA = 4;
constexpr int kWholeA = 9;
constexpr int kHighB = 6;
constexpr int kWholeB = 10;

// With three phases, a * b is a * high(b) + high(a) * low(b).
struct ThreePhases {
  ThreePhases(const Tile& a, const Tile& b) {
    truncate(high_a, a, kHighA);
    truncate(high_b, b, kHighB);
    apply(LaneOp::kSubF, low_b, b.source(), high_b.source());
  }

  Tile high_a;
  Tile high_b;
  Tile low_b;
};

// The product replaces `a`.
void multiply_lanes(Tile& a, Tile& b, Precision precision) {
  narrow_source_a(a, precision);
  narrow_source_b(b, precision);
  if (precision.phases != 3) return apply(LaneOp::kMulF, a, a.source(), b.source());
  ThreePhases parts(a, b);
  apply(LaneOp::kMulF, a, a.source(), parts.high_b.source());
  apply(LaneOp::kMulF, b, parts.high_a.source(), parts.low_b.source());
  apply(LaneOp::kAddF, a, a.source(), b.source());
}

void finish(Tile& tile, Precision precision) {
  if (!precision.is_wide) apply(LaneOp::kRoundToBf16, tile, tile.source());
}

// Each face of the data is weighted by the first row of the same face of the scaler, laid along
// the direction of the reduction.
void spread_scaler(Tile& scaler, bool along_columns) {
  const Tile given = scaler;
  for (int64_t row = 0; row < kTileSide; ++row) {
    const int64_t first_row = row / kFaceSide * kFaceSide;
    for (int64_t left = 0; left < kTileSide; left += kFaceSide) {
      if (along_columns) {
        std::fill_n(&scaler.at(row, left), kFaceSide, given.at(first_row, left + row % kFaceSide));
      } else {
        std::copy_n(&given.at(first_row, left), kFaceSide, &scaler.at(row, left));
      }
    }
  }
}

}  // namespace

void narrow_source_a(Tile& tile, Precision precision) {
  const int bits = precision.phases < 2 ? kHighA : kWholeA;
  if (bits < precision.mantissa_bits) truncate(tile, tile, bits);
}

void narrow_source_b(Tile& tile, Precision precision) {
  const int bits = precision.phases < 3 ? kHighB : kWholeB;
  if (bits < precision.mantissa_bits) truncate(tile, tile, bits);
}

void multiply_matrices(const Tile& left, const Tile& right, Dst::Slot out, Precision precision) {
  const auto add = [&](const Tile& b, const Tile& a, bool accumulate, bool is_last) {
    simd::multiply_tiles(b.lanes.data(), a.lanes.data(), out.tile.lanes.data(), accumulate,
                         is_last && !precision.is_wide);
  };
  if (precision.phases != 3) return add(left, right, !out.was_clear, true);
  const ThreePhases parts(right, left);
  add(parts.high_b, right, !out.was_clear, false);
  add(parts.low_b, parts.high_a, true, true);
}

void combine(abi::BinaryOptions options, Tile& a, Tile& b, Dst::Slot out, Precision precision) {
  broadcast(b, options.broadcast, options.row);
  if (options.op == abi::kMultiply) {
    multiply_lanes(a, b, precision);
  } else {
    apply(options.op == abi::kAdd ? LaneOp::kAddF : LaneOp::kSubF, a, a.source(), b.source());
  }
  // The phases of a product add up in Dst, so a product always accumulates.
  const bool accumulates =
      options.reuse == abi::kNoReuse && (options.accumulate || options.op == abi::kMultiply);
  if (accumulates && !out.was_clear) {
    apply(LaneOp::kAddF, out.tile, out.tile.source(), a.source());
  } else {
    out.tile = a;
  }
  finish(out.tile, precision);
}

void reduce(abi::ReduceOptions options, Tile& a, Tile& scaler, Dst::Slot out, Precision precision) {
  const LaneOp fold = options.is_maximum ? LaneOp::kMaxF : LaneOp::kAddF;
  // A maximum takes only the scaler's exponent.
  if (options.is_maximum) truncate(scaler, scaler, 0);
  const float weight = scaler.at(0, 0);
  spread_scaler(scaler, options.fold != abi::kAlongRows);
  if (options.is_maximum) {
    apply(LaneOp::kMulF, a, a.source(), scaler.source());
  } else {
    multiply_lanes(a, scaler, precision);
  }
  if (options.fold != abi::kAlongRows) transpose(a);

  std::array<float, kTileSide> folded{};
  const simd::Source rows = a.source();
  const simd::Target to{reinterpret_cast<std::byte*>(folded.data()), sizeof(float)};
  simd::row_reduce_kernel(fold)(Tile::kExtent, to, &rows);
  int64_t results = kTileSide;
  if (options.fold == abi::kToScalar) {
    // It is two reductions, and each applies the scaler.
    for (int64_t i = 0; i < kTileSide; ++i) a.at(0, i) = folded[i] * weight;
    simd::row_reduce_kernel(fold)({1, kTileSide}, to, &rows);
    results = 1;
  }

  if (out.was_clear) out.tile.lanes.fill(0);
  for (int64_t i = 0; i < results; ++i) {
    float& result = options.fold == abi::kAlongRows ? out.tile.at(i, 0) : out.tile.at(0, i);
    if (out.was_clear) {
      result = folded[i];
    } else {
      result = options.is_maximum ? std::max(result, folded[i]) : result + folded[i];
    }
  }
  finish(out.tile, precision);
}

void broadcast(Tile& tile, abi::Broadcast kind, uint32_t row) {
  if (kind == abi::kWhole) return;
  for (int64_t to = 0; to < kTileSide; ++to) {
    if (kind != abi::kRow) {
      std::fill_n(&tile.at(to, 0), kTileSide, float{tile.at(kind == abi::kColumn ? to : 0, 0)});
    } else if (to != row) {
      std::copy_n(&tile.at(row, 0), kTileSide, &tile.at(to, 0));
    }
  }
}

}  // namespace drypod::tile
