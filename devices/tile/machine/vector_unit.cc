#include "drypod/devices/tile/machine/vector_unit.h"

#include <algorithm>

namespace drypod::tile {
namespace {

#define DRYPOD_LANE_OP(name) simd::LaneOp::name,
constexpr std::array kLaneOps{DRYPOD_FOR_EACH_LANE(DRYPOD_LANE_OP)};
#undef DRYPOD_LANE_OP

simd::LaneOp lane_op(uint32_t lane) {
  if (lane < kLaneOps.size()) return kLaneOps[lane];
  throw Fault{FindingKind::kIllegalInstruction, "the vector unit has no such operation",
              "calls it"};
}

}  // namespace

simd::Source VectorUnit::source(const Issuer& math, uint32_t value) {
  if (value - kFirstTemporary >= kTemporaries) return dst_.update(math, value).source();
  const Temporary& temporary = temporaries_[value - kFirstTemporary];
  return temporary.is_splat ? tile::splat(temporary.bits) : temporary.tile->source();
}

uint32_t VectorUnit::splat(uint32_t bits) {
  const uint32_t index = used_++ % kTemporaries;
  temporaries_[index].bits = bits;
  temporaries_[index].is_splat = true;
  return kFirstTemporary + index;
}

uint32_t VectorUnit::take_tile() {
  const uint32_t index = used_++ % kTemporaries;
  Temporary& temporary = temporaries_[index];
  if (!temporary.tile) temporary.tile = std::make_unique<Tile>();
  temporary.is_splat = false;
  return kFirstTemporary + index;
}

uint32_t VectorUnit::apply(const Issuer& math, uint32_t lane, uint32_t a, uint32_t b, uint32_t c) {
  const uint32_t result = take_tile();
  tile::apply(lane_op(lane), tile_of(result), source(math, a), source(math, b), source(math, c));
  return result;
}

uint32_t VectorUnit::scan(const Issuer& math, uint32_t lane, uint32_t value, abi::Scan order) {
  const uint32_t result = apply(math, static_cast<uint32_t>(abi::Lane::kOr), value, value, value);
  Tile& tile = tile_of(result);
  const simd::Kernel fold = simd::lane_kernel(lane_op(lane));
  for (int64_t i = 0; i < kTileSide; ++i) {
    const int64_t row = order == abi::kUpwards ? kTileSide - 1 - i : i;
    const std::array<simd::Source, 3> sources{
        {{reinterpret_cast<const std::byte*>(last_row_.data()), 0, false},
         tile.source(row),
         tile.source(row)}};
    if (i > 0 || order == abi::kOnward) fold({1, kTileSide}, tile.target(row), sources.data());
    std::copy_n(&tile.at(row, 0), kTileSide, last_row_.begin());
  }
  return result;
}

void VectorUnit::keep(Issuer& math, uint32_t index, uint32_t value, abi::KeepOptions options) {
  const bool rounds = options.holds_floats && !dst_.is_wide();
  const simd::Source from = source(math, value);
  const std::array sources{from, from, from};
  const simd::Extent extent{options.skips_lower_faces ? kFaceSide : kTileSide,
                            options.skips_right_faces ? kFaceSide : kTileSide};
  simd::lane_kernel(rounds ? simd::LaneOp::kRoundToBf16 : simd::LaneOp::kOr)(
      extent, dst_.update(math, index).target(), sources.data());
  used_ = 0;
  math.work({Issuer::Work::Kind::kSpecialFunction});
}

}  // namespace drypod::tile
