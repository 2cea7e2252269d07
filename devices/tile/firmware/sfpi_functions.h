#pragma once

#include "sfpi_operators.h"

namespace sfpi {

enum class ExponentMode { Unbiased, Biased, Debias = Unbiased, NoDebias = Biased };
enum class MantissaMode { WithUnitBit, FractionOnly, ImplicitOne = WithUnitBit };
enum class LZMode { All, IgnoreSign = 4 };
enum class ShiftMode { Logical, Arithmetic };
enum class FractionalHalf { Low, High };
enum class LutSign { Update, Retain };
enum class RoundMode {
  Nearest,
  NearestStochastic,
  Zero,
  NearestAway = Nearest,
  NearestEven = Nearest,
  Stochastic = NearestStochastic
};

namespace lanes {

// An instruction whose one operand is VC.
DRYPOD_INLINE Handle of(Vector value, uint32_t opcode, auto mode, uint32_t immediate = 0) {
  return compute(instruction(opcode, static_cast<uint32_t>(mode), immediate), {}, value.get());
}

// Between two's complement, and a sign and a magnitude.
DRYPOD_INLINE Handle swap_integer_form(Handle bits) { return of(bits, 0x90, 3); }

template <typename T>
concept Signed = std::is_base_of_v<vSMag, T> || std::is_same_v<T, vInt>;

// The type that an operation gives for an operand of type T.
template <typename T>
using Result = std::conditional_t<std::is_base_of_v<vFloat, T>, vFloat,
                                  std::conditional_t<std::is_same_v<T, vInt>, vInt, vSMag>>;

}  // namespace lanes

// The fields of a float.

DRYPOD_INLINE vInt exexp(vFloat value, ExponentMode mode = ExponentMode::Unbiased) {
  return lanes::of(value, 0x77, mode);
}
DRYPOD_INLINE vMag exman(vFloat value, MantissaMode mode = MantissaMode::FractionOnly) {
  return vMag(lanes::of(value, 0x78, mode));
}
DRYPOD_INLINE vUInt exsgn(lanes::Vector value) { return as<vUInt>(value) >> 31; }
DRYPOD_INLINE vInt exexp_nodebias(vFloat value) { return exexp(value, ExponentMode::Biased); }
DRYPOD_INLINE vInt exman8(vFloat value) { return exman(value, MantissaMode::WithUnitBit); }
DRYPOD_INLINE vInt exman9(vFloat value) { return exman(value); }

DRYPOD_INLINE vFloat setexp(vFloat value, vInt exponent) {
  return lanes::compute(lanes::instruction(0x82), exponent.get(), value.get());
}
DRYPOD_INLINE vFloat copyexp(vFloat value, vFloat from) {
  return lanes::compute(lanes::instruction(0x82, 2), from.get(), value.get());
}
DRYPOD_INLINE vFloat addexp(vFloat value, int amount) { return lanes::of(value, 0x76, 1, amount); }
DRYPOD_INLINE vFloat setman(vFloat value, lanes::Vector mantissa) {
  return lanes::compute(lanes::instruction(0x83), mantissa.get(), value.get());
}
DRYPOD_INLINE vFloat setman(vFloat value, lanes::Integer auto mantissa) {
  return setman(value, vUInt(mantissa));
}
DRYPOD_INLINE vFloat copyman(vFloat value, vFloat from) { return setman(value, from); }

template <lanes::AnyVector T>
DRYPOD_INLINE lanes::Result<T> setsgn(T value, int sign) {
  return lanes::Result<T>(lanes::of(value, 0x89, 1, sign & 1));
}
template <lanes::AnyVector T>
DRYPOD_INLINE lanes::Result<T> copysgn(T value, lanes::Vector from) {
  return lanes::Result<T>(lanes::compute(lanes::instruction(0x89), from.get(), value.get()));
}
template <lanes::AnyVector T>
DRYPOD_INLINE lanes::Result<T> setsgn(T value, lanes::Vector from) {
  return copysgn(value, from);
}
// The sign is the lowest bit of `from`.
template <lanes::AnyVector T>
DRYPOD_INLINE lanes::Result<T> setsgn2(T value, lanes::Vector from) {
  return copysgn(value, as<vUInt>(from) << 31);
}

DRYPOD_INLINE vBool is_finite(vFloat value) { return exexp_nodebias(value) != 255; }
DRYPOD_INLINE vBool is_nan(vFloat value) { return !is_finite(value) && exman(value) != 0; }
DRYPOD_INLINE vBool is_inf(vFloat value) { return !is_finite(value) && exman(value) == 0; }
DRYPOD_INLINE vBool is_zero(vFloat value) { return as<vUInt>(value) << 1 == 0; }
DRYPOD_INLINE vBool is_neg(vFloat value) { return as<vInt>(value) < 0; }
DRYPOD_INLINE vBool is_pos(vFloat value) { return !is_neg(value); }

// Arithmetic.

DRYPOD_INLINE vFloat abs(vFloat value) { return lanes::of(value, 0x7D, 1); }
template <lanes::Signed T>
DRYPOD_INLINE vMag abs(T value) {
  return std::is_same_v<T, vInt> ? vMag(lanes::of(value, 0x7D, 0)) : as<vMag>(setsgn(value, 0));
}
DRYPOD_INLINE vMag lz(lanes::Vector value, LZMode mode = LZMode::All) {
  return vMag(lanes::of(value, 0x81, mode));
}

// A negative amount shifts to the right.
template <lanes::AnyVector T>
DRYPOD_INLINE auto shft(T value, vInt amount,
                        ShiftMode mode = std::is_same_v<T, vInt> ? ShiftMode::Arithmetic
                                                                 : ShiftMode::Logical) {
  using Result = std::conditional_t<std::is_same_v<T, vInt>, vInt, vUInt>;
  return Result(lanes::shift(value.get(), amount.get(), mode == ShiftMode::Arithmetic));
}

DRYPOD_INLINE vMag fractional_mul(lanes::Vector a, lanes::Vector b,
                                  FractionalHalf half = FractionalHalf::Low) {
  return vMag(lanes::compute(lanes::instruction(0x98, static_cast<uint32_t>(half)), {}, {}, b.get(),
                             a.get()));
}
DRYPOD_INLINE vFloat approx_recip(vFloat value) { return lanes::of(value, 0x99, 0); }
DRYPOD_INLINE vInt rand() { return lanes::act(lanes::instruction(0x7C, 8) | 9 << 8, {}); }

// clang-format off
#define DRYPOD_EXTREMES(Type, order)                                                               \
  DRYPOD_INLINE std::pair<Type, Type> min_max(Type a, Type b) {                                    \
    const vBool is_less = lanes::compare(lanes::Comparison::order, a.get(), b.get());              \
    return {Type(lanes::select(is_less, a.get(), b.get())), Type(lanes::select(is_less, b.get(), a.get()))}; \
  }                                                                                                \
  DRYPOD_INLINE Type min(Type a, Type b) { return min_max(a, b).first; }                           \
  DRYPOD_INLINE Type max(Type a, Type b) { return min_max(a, b).second; }                          \
  DRYPOD_INLINE Type clamp(Type value, Type least, Type most) { return min(max(value, least), most); }
DRYPOD_EXTREMES(vFloat, kLessRank)
DRYPOD_EXTREMES(vSMag, kLessRank)
DRYPOD_EXTREMES(vInt, kLessSigned)
DRYPOD_EXTREMES(vUInt, kLessUnsigned)
// clang-format on

DRYPOD_INLINE vFloat symmetric_clamp(vFloat value, float bound) {
  return copysgn(min(abs(value), bound), value);
}
template <lanes::AnyVector T>
DRYPOD_INLINE void swap(T& a, T& b) {
  const T first = a;
  a = b;
  b = first;
}
DRYPOD_INLINE void vec_swap(auto& a, auto& b) { swap(a, b); }
DRYPOD_INLINE void vec_min_max(vFloat& a, vFloat& b) { std::tie(a, b) = min_max(a, b); }

// Conversions.

template <lanes::AnyVector To, lanes::AnyVector From>
DRYPOD_INLINE To convert(From value, RoundMode way = RoundMode::NearestStochastic) {
  constexpr bool kToFloat = std::is_base_of_v<vFloat, To>;
  if constexpr (std::is_base_of_v<To, From>) {
    return value;
  } else if constexpr (std::is_base_of_v<vFloat, From>) {
    constexpr uint32_t kMode = std::is_same_v<To, vFloat16a>   ? 0
                               : std::is_same_v<To, vFloat16b> ? 1
                               : std::is_same_v<To, vUInt8>    ? 2
                               : std::is_same_v<To, vSMag8>    ? 3
                               : std::is_same_v<To, vUInt16>   ? 6
                                                               : 7;
    static_assert(kMode != 7 || std::is_same_v<To, vSMag16>,
                  "the vector unit cannot convert to it");
    return To(lanes::act(0x8E000000 | static_cast<uint32_t>(way) << 21 | kMode, {}, value.get()));
  } else if constexpr (std::is_same_v<From, vInt>) {
    return convert<To>(vSMag(lanes::swap_integer_form(value.get())), way);
  } else if constexpr (kToFloat) {
    return convert<To>(vFloat(lanes::of(value, 0x90, 0)), way);
  } else if constexpr (std::is_base_of_v<vSMag, From> && std::is_same_v<To, vInt>) {
    const vInt magnitude = abs(value);
    return lanes::select(as<vInt>(value) < 0, (-magnitude).get(), magnitude.get());
  } else {
    return as<To>(value);
  }
}

// Across lanes.

DRYPOD_INLINE lanes::Handle subvec_shflror1(lanes::Vector value) {
  return lanes::of(value, 0x94, 3);
}
DRYPOD_INLINE lanes::Handle subvec_shflshr1(lanes::Vector value) {
  return lanes::of(value, 0x94, 4);
}

template <lanes::AnyVector T>
DRYPOD_INLINE void subvec_transp(T& a, T& b, T& c, T& d) {
  const lanes::Handle rows[] = {a.get(), b.get(), c.get(), d.get()};
  uint32_t index = 0;
  for (T* const out : {&a, &b, &c, &d}) {
    *out = T(lanes::compute(lanes::word_of(lanes::Op::kGatherRows, index++), rows[0], rows[1],
                            rows[2], rows[3]));
  }
}

// Piecewise linear functions of a value's magnitude. An entry has a slope and an intercept, or two
// of either.

namespace lanes {

// A sign, three bits of negative exponent and four of mantissa. All ones stand for zero.
constexpr uint32_t encode_byte(float value) {
  const uint32_t bits = std::bit_cast<uint32_t>(value) + (1 << 18);
  const uint32_t exponent = bits >> 23 & 0xFF;
  return exponent < 120 ? 0xFF : bits >> 31 << 7 | (127 - exponent) << 4 | (bits >> 19 & 15);
}
DRYPOD_INLINE vFloat decode_byte(vUInt code) {
  const vUInt bits = (code & 0x80) << 24 | (127 - (code >> 4 & 7)) << 23 | (code & 15) << 19;
  return select((code & 0xFF) == 0xFF, {}, bits.get());
}

// A 16-bit float, in which the largest exponent stands for zero.
constexpr uint32_t encode_half(float value) {
  const uint32_t bits = std::bit_cast<uint32_t>(value) + (1 << 12);
  const uint32_t exponent = bits >> 23 & 0xFF;
  return exponent < 112 ? 0x7C00 : bits >> 31 << 15 | (exponent - 112) << 10 | (bits >> 13 & 0x3FF);
}
DRYPOD_INLINE vFloat decode_half(vUInt code) {
  const vUInt bits = (code & 0x8000) << 16 | (((code & 0x7FFF) << 13) + (112 << 23));
  return select((code & 0x7C00) == 0x7C00, {}, bits.get());
}

template <int kBits, int kTag>
class Entry : public Vector {
 public:
  DRYPOD_INLINE explicit Entry(Handle handle) : Vector(handle) {}
  DRYPOD_INLINE Entry(float first, float second)
      : Vector(constant(kBits == 8 ? encode_byte(first) << 8 | encode_byte(second)
                                   : encode_half(second) << 16 | encode_half(first))) {}
};

DRYPOD_INLINE vUInt entry_for(vFloat magnitude, Vector below_one, Vector below_two, Vector rest) {
  return select(magnitude < 1.0F, below_one.get(),
                select(magnitude < 2.0F, below_two.get(), rest.get()));
}

}  // namespace lanes

using vLut8si = lanes::Entry<8, 0>;
using vLut16ss = lanes::Entry<16, 0>;
using vLut16ii = lanes::Entry<16, 1>;

DRYPOD_INLINE vFloat lut(vFloat value, lanes::Vector first, lanes::Vector second,
                         lanes::Vector third, LutSign sign = LutSign::Retain) {
  const vFloat x = setsgn(value, 0);
  const vUInt entry = lanes::entry_for(x, first, second, third);
  const vFloat result = lanes::decode_byte(entry >> 8) * x + lanes::decode_byte(entry);
  return sign == LutSign::Retain ? copysgn(result, value) : result;
}

// The pieces end at 0.5, 1, 1.5, 2 and 3.
DRYPOD_INLINE vFloat lut(vFloat value, vLut16ss slopes01, vLut16ii intercepts01, vLut16ss slopes23,
                         vLut16ii intercepts23, vLut16ss slopes45, vLut16ii intercepts45,
                         LutSign sign = LutSign::Retain) {
  const vFloat x = setsgn(value, 0);
  const vFloat middle = as<vFloat>(lanes::entry_for(x, vFloat(0.5F), vFloat(1.5F), vFloat(3.0F)));
  const vUInt places = lanes::select(x < middle, {}, lanes::constant(16));
  const vFloat result =
      lanes::decode_half(lanes::entry_for(x, slopes01, slopes23, slopes45) >> places) * x +
      lanes::decode_half(lanes::entry_for(x, intercepts01, intercepts23, intercepts45) >> places);
  return sign == LutSign::Retain ? copysgn(result, value) : result;
}

}  // namespace sfpi
