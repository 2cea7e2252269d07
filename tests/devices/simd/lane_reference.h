#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "drypod/devices/simd/kernels.h"

// What each LaneOp means, written with scalars and doubles.
namespace drypod::simd {

inline float float_of(uint32_t bits) { return std::bit_cast<float>(bits); }
inline uint32_t bits_of(float x) { return std::bit_cast<uint32_t>(x); }

// One lane, read in each way.
struct Lane {
  explicit Lane(uint32_t bits) : u(bits), s(static_cast<int32_t>(bits)), f(float_of(bits)) {}

  uint64_t u;
  int64_t s;
  double f;
};

// An op whose every bit is fixed. The result is the low 32 bits.
struct ExactOp {
  LaneOp op;
  const char* name;
  uint64_t (*reference)(Lane a, Lane b, Lane c);
};

// An op that gives a float. A bound of 0 means correctly rounded, and any NaN stands for any other.
struct FloatOp {
  LaneOp op;
  const char* name;
  double max_ulps;
  double (*reference)(Lane a, Lane b);
};

// Even 1 to the power of a signalling NaN is NaN.
inline bool signals(Lane x) { return std::isnan(x.f) && (x.u & 0x00400000) == 0; }

inline int64_t saturate(double x, double least, double most) {
  return static_cast<int64_t>(std::isnan(x) ? most : std::clamp(x, least, most));
}

inline uint32_t nearest_bf16(double x) {
  if (std::isnan(x)) return 0x7FC00000;
  if (std::abs(x) < std::numeric_limits<float>::min()) return std::signbit(x) ? 0x80000000 : 0;
  int exponent = 0;
  const double fraction = std::frexp(x, &exponent);
  return bits_of(static_cast<float>(std::ldexp(std::nearbyint(fraction * 256), exponent - 8)));
}

inline double minimum(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return NAN;
  return a < b || (a == b && std::signbit(a)) ? a : b;
}

inline double maximum(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return NAN;
  return a > b || (a == b && !std::signbit(a)) ? a : b;
}

inline double ignoring_nan(double (*choose)(double, double), double a, double b) {
  if (std::isnan(a)) return b;
  return std::isnan(b) ? a : choose(a, b);
}

#define DRYPOD_EXACT(name, ...)                                                                    \
  {LaneOp::name, #name, [](Lane a, [[maybe_unused]] Lane b, [[maybe_unused]] Lane c) -> uint64_t { \
     return __VA_ARGS__;                                                                           \
   }}
#define DRYPOD_FLOAT(name, ulps, ...) \
  {LaneOp::name, #name, ulps, [](Lane a, [[maybe_unused]] Lane b) -> double { return __VA_ARGS__; }}

inline const std::vector<ExactOp> kExactOps = {
    DRYPOD_EXACT(kAddI, a.u + b.u),
    DRYPOD_EXACT(kSubI, a.u - b.u),
    DRYPOD_EXACT(kMulI, (a.u * b.u)),
    DRYPOD_EXACT(kDivS, b.s == 0 ? -1 : a.s / b.s),
    DRYPOD_EXACT(kDivU, b.u == 0 ? UINT32_MAX : a.u / b.u),
    DRYPOD_EXACT(kRemS, b.s == 0 ? a.s : a.s % b.s),
    DRYPOD_EXACT(kRemU, b.u == 0 ? a.u : a.u % b.u),
    DRYPOD_EXACT(kAnd, (a.u & b.u)),
    DRYPOD_EXACT(kOr, a.u | b.u),
    DRYPOD_EXACT(kXor, a.u ^ b.u),
    DRYPOD_EXACT(kShl, a.u << std::min<uint64_t>(b.u, 32)),
    DRYPOD_EXACT(kShrS, a.s >> std::min<uint64_t>(b.u, 32)),
    DRYPOD_EXACT(kShrU, a.u >> std::min<uint64_t>(b.u, 32)),
    DRYPOD_EXACT(kMinS, std::min(a.s, b.s)),
    DRYPOD_EXACT(kMinU, std::min(a.u, b.u)),
    DRYPOD_EXACT(kMaxS, std::max(a.s, b.s)),
    DRYPOD_EXACT(kMaxU, std::max(a.u, b.u)),
    DRYPOD_EXACT(kEqI, a.u == b.u),
    DRYPOD_EXACT(kNeI, a.u != b.u),
    DRYPOD_EXACT(kLtS, a.s < b.s),
    DRYPOD_EXACT(kLtU, a.u < b.u),
    DRYPOD_EXACT(kLeS, a.s <= b.s),
    DRYPOD_EXACT(kLeU, a.u <= b.u),
    DRYPOD_EXACT(kAbsI, std::abs(a.s)),
    DRYPOD_EXACT(kCountLeadingZeros, std::countl_zero(a.u) - 32),
    DRYPOD_EXACT(kPopCount, std::popcount(a.u)),
    DRYPOD_EXACT(kCopySign, (a.u & 0x7FFFFFFF) | (b.u & 0x80000000)),
    DRYPOD_EXACT(kEqF, a.f == b.f),
    DRYPOD_EXACT(kNeF, a.f != b.f),
    DRYPOD_EXACT(kLtF, a.f < b.f),
    DRYPOD_EXACT(kLeF, a.f <= b.f),
    DRYPOD_EXACT(kUnordered, std::isunordered(a.f, b.f)),
    DRYPOD_EXACT(kNegF, a.u ^ 0x80000000),
    DRYPOD_EXACT(kAbsF, a.u & 0x7FFFFFFF),
    DRYPOD_EXACT(kNotFinite, !std::isfinite(a.f)),
    DRYPOD_EXACT(kFToS, saturate(a.f, INT32_MIN, INT32_MAX)),
    DRYPOD_EXACT(kFToU, saturate(a.f, 0, UINT32_MAX)),
    DRYPOD_EXACT(kRoundToBf16, nearest_bf16(a.f)),
    DRYPOD_EXACT(kSelect, a.u != 0 ? b.u : c.u),
};

inline const std::vector<FloatOp> kFloatOps = {
    DRYPOD_FLOAT(kSToF, 0, static_cast<double>(a.s)),
    DRYPOD_FLOAT(kUToF, 0, static_cast<double>(a.u)),
    DRYPOD_FLOAT(kAddF, 0, a.f + b.f),
    DRYPOD_FLOAT(kSubF, 0, a.f - b.f),
    DRYPOD_FLOAT(kMulF, 0, (a.f * b.f)),
    DRYPOD_FLOAT(kDivF, 0, a.f / b.f),
    DRYPOD_FLOAT(kRemF, 0, std::fmod(a.f, b.f)),
    DRYPOD_FLOAT(kMinF, 0, minimum(a.f, b.f)),
    DRYPOD_FLOAT(kMaxF, 0, maximum(a.f, b.f)),
    DRYPOD_FLOAT(kMinNumF, 0, ignoring_nan(minimum, a.f, b.f)),
    DRYPOD_FLOAT(kMaxNumF, 0, ignoring_nan(maximum, a.f, b.f)),
    DRYPOD_FLOAT(kCeil, 0, std::ceil(a.f)),
    DRYPOD_FLOAT(kFloor, 0, std::floor(a.f)),
    DRYPOD_FLOAT(kTrunc, 0, std::trunc(a.f)),
    DRYPOD_FLOAT(kRound, 0, std::round(a.f)),
    DRYPOD_FLOAT(kRoundEven, 0, std::nearbyint(a.f)),
    DRYPOD_FLOAT(kSqrt, 0, std::sqrt(a.f)),
    DRYPOD_FLOAT(kReciprocal, 0, 1 / a.f),
    DRYPOD_FLOAT(kRsqrt, 1.5, 1 / std::sqrt(a.f)),
    DRYPOD_FLOAT(kExp, 1.5, std::exp(a.f)),
    DRYPOD_FLOAT(kExp2, 1.5, std::exp2(a.f)),
    DRYPOD_FLOAT(kExpm1, 2.5, std::expm1(a.f)),
    DRYPOD_FLOAT(kLog, 1.5, std::log(a.f)),
    DRYPOD_FLOAT(kLog2, 2.5, std::log2(a.f)),
    DRYPOD_FLOAT(kLog1p, 2, std::log1p(a.f)),
    DRYPOD_FLOAT(kTanh, 3, std::tanh(a.f)),
    DRYPOD_FLOAT(kLogistic, 3, 1 / (1 + std::exp(-a.f))),
    DRYPOD_FLOAT(kPow, 1, signals(a) || signals(b) ? NAN : std::pow(a.f, b.f)),
    DRYPOD_FLOAT(kAtan2, 2, std::atan2(a.f, b.f)),
    DRYPOD_FLOAT(kSin, 3, std::sin(a.f)),
    DRYPOD_FLOAT(kCos, 3, std::cos(a.f)),
    DRYPOD_FLOAT(kTan, 2, std::tan(a.f)),
    DRYPOD_FLOAT(kErf, 3, std::erf(a.f)),
};

#undef DRYPOD_EXACT
#undef DRYPOD_FLOAT

// The distance from `exact`, in units of its last place as a float. It is 0 for the nearest float,
// and infinite for a wrong sign, a wrong NaN or a missed infinity.
inline double ulps_between(float got, double exact) {
  const auto nearest = static_cast<float>(exact);
  if (std::isnan(got) || std::isnan(exact)) {
    return std::isnan(got) && std::isnan(exact) ? 0 : INFINITY;
  }
  if (bits_of(got) == bits_of(nearest)) return 0;
  if (std::isinf(nearest) || std::signbit(got) != std::signbit(exact)) return INFINITY;
  return std::ldexp(std::abs(got - exact), 23 - std::max(std::ilogb(exact), -126));
}

}  // namespace drypod::simd
