// Ops that work on each element alone.

#include <array>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/devices/megacore/compiler/formula.h"
#include "drypod/devices/megacore/compiler/rules.h"

namespace drypod::megacore {
namespace {

using simd::LaneOp;
using Term = Formula::Term;
using enum LaneOp;

constexpr int kF32MantissaBits = 23;
constexpr uint32_t kF32SignBit = 0x8000'0000;
constexpr uint32_t kF32Infinity = 0x7F80'0000;

using Compute = std::function<Term(Builder&, Formula&)>;

// A rule whose result is `compute`'s 32-bit lanes, narrowed to the result's type.
Rule lanewise(Compute compute) {
  return {OpEffects::kLanewise, [compute = std::move(compute)](Builder& builder) {
            Formula formula(builder);
            formula.emit_result(compute(builder, formula));
          }};
}

// A rule whose result is `compute`'s, which is already as it is stored.
Rule lanewise_stored(Compute compute) {
  return {OpEffects::kLanewise, [compute = std::move(compute)](Builder& builder) {
            Formula formula(builder);
            const Term stored = compute(builder, formula);
            formula.emit(stored, builder.define_result());
          }};
}

Rule unary(LaneOp op, bool is_signed = false) {
  return lanewise(
      [=](Builder& b, Formula& f) { return f.apply(op, {f.lanes(b.operand(0), is_signed)}); });
}

Rule binary(LaneOp op, bool is_signed = false) {
  return lanewise([=](Builder& b, Formula& f) {
    return f.apply(op, {f.lanes(b.operand(0), is_signed), f.lanes(b.operand(1), is_signed)});
  });
}

// These keep an i1 at 0 or 1 by themselves.
Rule bitwise(LaneOp op) {
  return lanewise_stored([=](Builder& b, Formula& f) {
    const Term lanes = f.apply(op, {f.lanes(b.operand(0)), f.lanes(b.operand(1))});
    const ElementType type = b.result_type().element;
    return type == ElementType::kI1 ? lanes : f.narrow(lanes, type);
  });
}

Rule resize(bool is_signed) {
  return lanewise([=](Builder& b, Formula& f) { return f.lanes(b.operand(0), is_signed); });
}

Rule float_to_integer(bool is_signed) {
  return lanewise([=](Builder& b, Formula& f) {
    const Term wide = f.apply(is_signed ? kFToS : kFToU, {f.lanes(b.operand(0))});
    const int bits = bit_width(b.result_type().element);
    if (bits == 32) return wide;
    if (!is_signed) return f.apply(kMinU, {wide, f.constant((1U << bits) - 1)});
    const uint32_t largest = (1U << (bits - 1)) - 1;
    return f.apply(kMaxS, {f.apply(kMinS, {wide, f.constant(largest)}), f.constant(~largest)});
  });
}

struct Comparison {
  LaneOp op;
  bool swaps = false;
  bool negates = false;
  bool is_signed = false;
};

Term compare(Builder& b, Formula& f, const Comparison& how) {
  Term left = f.lanes(b.operand(0), how.is_signed);
  Term right = f.lanes(b.operand(1), how.is_signed);
  if (how.swaps) std::swap(left, right);
  const Term holds = f.apply(how.op, {left, right});
  return how.negates ? f.apply(kXor, {holds, f.constant(1)}) : holds;
}

Term compare_integers(Builder& b, Formula& f) {
  static constexpr auto kPredicates = std::to_array<Comparison>({
      {kEqI},
      {kNeI},
      {.op = kLtS, .is_signed = true},
      {.op = kLeS, .is_signed = true},
      {.op = kLtS, .swaps = true, .is_signed = true},
      {.op = kLeS, .swaps = true, .is_signed = true},
      {kLtU},
      {kLeU},
      {.op = kLtU, .swaps = true},
      {.op = kLeU, .swaps = true},
  });
  const auto predicate = static_cast<size_t>(b.attributes().integer("predicate"));
  require(predicate < kPredicates.size(), "its predicate is unknown");
  return compare(b, f, kPredicates[predicate]);
}

Term compare_floats(Builder& b, Formula& f) {
  // MLIR's predicates from 1. JAX 0.10 lowers `!=` to "one", and means it to hold for NaN.
  static constexpr auto kPredicates = std::to_array<Comparison>({
      {kEqF},                                        // oeq
      {.op = kLtF, .swaps = true},                   // ogt
      {.op = kLeF, .swaps = true},                   // oge
      {kLtF},                                        // olt
      {kLeF},                                        // ole
      {kNeF},                                        // one
      {.op = kUnordered, .negates = true},           // ord
      {kEqF},                                        // ueq, completed below
      {.op = kLeF, .negates = true},                 // ugt
      {.op = kLtF, .negates = true},                 // uge
      {.op = kLeF, .swaps = true, .negates = true},  // ult
      {.op = kLtF, .swaps = true, .negates = true},  // ule
      {kNeF},                                        // une
      {kUnordered},                                  // uno
  });
  constexpr size_t kUnorderedOrEqual = 7;
  const auto predicate = static_cast<size_t>(b.attributes().integer("predicate") - 1);
  require(predicate < kPredicates.size(), "its predicate is unknown");
  const Term holds = compare(b, f, kPredicates[predicate]);
  if (predicate != kUnorderedOrEqual) return holds;
  return f.apply(kOr, {holds, compare(b, f, {kUnordered})});
}

Term select(Builder& b, Formula& f) {
  const ElementType type = bits_type(b.result_type().element);
  const auto bits = [&](size_t operand) {
    require(b.operand(operand).type.element == b.result_type().element, "its types differ");
    return f.widen(f.input(b.operand(operand)), type);
  };
  return f.narrow(f.apply(kSelect, {f.input(b.operand(0)), bits(1), bits(2)}), type);
}

// A TPU multiplies by the reciprocal, in kernels and outside them, so the two agree. XLA:CPU does
// that for a divisor that is constant or broadcast, and a kernel must then too.
Term divide(Builder& b, Formula& f) {
  const Register divisor = b.operand(1);
  const mosaic::Op* const definition = b.live_ranges().definition(divisor.id);
  const bool is_repeated =
      b.is_constant(divisor) || (definition != nullptr && definition->name == "vector.broadcast");
  const Term x = f.lanes(b.operand(0));
  if (!is_repeated || divisor.type.element != ElementType::kF32)
    return f.apply(kDivF, {x, f.lanes(divisor)});
  return f.apply(kMulF, {x, f.apply(kReciprocal, {f.lanes(divisor)})});
}

Term count_leading_zeros(Builder& b, Formula& f) {
  const Term zeros = f.apply(kCountLeadingZeros, {f.lanes(b.operand(0))});
  return f.apply(kSubI, {zeros, f.constant(32 - bit_width(b.result_type().element))});
}

// The high half of a product. For 32 bits it is built from the four products of 16-bit halves; a
// signed one then loses each operand for which the other is negative.
Term high_product(Builder& b, Formula& f, bool is_signed) {
  const Term x = f.lanes(b.operand(0), is_signed);
  const Term y = f.lanes(b.operand(1), is_signed);
  if (const int bits = bit_width(b.result_type().element); bits < 32) {
    return f.apply(kShrU, {f.apply(kMulI, {x, y}), f.constant(bits)});
  }
  const auto low = [&](Term t) { return f.apply(kAnd, {t, f.constant(0xFFFF)}); };
  const auto high = [&](Term t) { return f.apply(kShrU, {t, f.constant(16)}); };
  const auto times = [&](Term p, Term q) { return f.apply(kMulI, {p, q}); };
  const auto plus = [&](Term p, Term q) { return f.apply(kAddI, {p, q}); };
  const Term first = plus(times(high(x), low(y)), high(times(low(x), low(y))));
  const Term second = plus(times(low(x), high(y)), low(first));
  const Term product = plus(plus(times(high(x), high(y)), high(first)), high(second));
  if (!is_signed) return product;
  const auto if_negative = [&](Term sign, Term t) {
    return f.apply(kAnd, {f.apply(kShrS, {sign, f.constant(31)}), t});
  };
  return f.apply(kSubI, {product, plus(if_negative(x, y), if_negative(y, x))});
}

Rule extended_product(bool is_signed) {
  return {OpEffects::kPure, [=](Builder& b) {
            binary(kMulI).lower(b);
            Formula f(b);
            f.emit_result(high_product(b, f, is_signed), 1);
          }};
}

Term keep_nan(Formula& f, Term x, Term otherwise) {
  return f.apply(kSelect, {f.apply(kUnordered, {x, x}), x, otherwise});
}

// As XLA's ReducePrecision: rounds the mantissa to nearest even, then sends exponents outside the
// narrower range to zero or infinity.
Term reduce_precision(Builder& b, Formula& f) {
  const Term x = f.lanes(b.operand(0));
  const int64_t dropped = kF32MantissaBits - b.attributes().integer("mantissa_bits");
  const int64_t exponent_bits = b.attributes().integer("exponent_bits");
  require(dropped <= kF32MantissaBits && exponent_bits >= 1, "its bit counts are too small");
  Term y = x;
  if (dropped > 0) {
    const uint32_t unit = 1U << dropped;
    const Term odd = f.apply(kAnd, {f.apply(kShrU, {x, f.constant(dropped)}), f.constant(1)});
    const Term bias = f.apply(kAddI, {odd, f.constant(unit / 2 - 1)});
    y = f.apply(kAnd, {f.apply(kAddI, {x, bias}), f.constant(~(unit - 1))});
  }
  if (exponent_bits < 8) {
    const uint32_t bias = (1U << (exponent_bits - 1)) - 1;
    const Term exponent = f.apply(kAnd, {y, f.constant(kF32Infinity)});
    const Term zero = f.apply(kAnd, {y, f.constant(kF32SignBit)});
    const Term overflows = f.apply(kLtU, {f.constant((127 + bias) << kF32MantissaBits), exponent});
    const Term underflows = f.apply(kLeU, {exponent, f.constant((127 - bias) << kF32MantissaBits)});
    y = f.apply(kSelect, {overflows, f.apply(kOr, {zero, f.constant(kF32Infinity)}), y});
    y = f.apply(kSelect, {underflows, zero, y});
  }
  return keep_nan(f, x, y);
}

// The smallest normal number of a float with so many bits of mantissa, as the bits of an f32.
uint32_t smallest_normal(ElementType type, int mantissa_bits) {
  const uint32_t code = 1U << mantissa_bits;
  const simd::Source source{reinterpret_cast<const std::byte*>(&code), 0, false};
  uint32_t bits = 0;
  simd::widen_kernel(type, false)({1, 1}, {reinterpret_cast<std::byte*>(&bits), 0}, &source);
  return bits;
}

// Adds random bits below the result's last place, and then truncates. Subnormal results are spaced
// as the lowest normal ones are, so such a value is rounded with the smallest normal number added.
Term round_stochastically(Builder& b, Formula& f) {
  const ElementType type = b.result_type().element;
  require(is_float(type) && bit_width(type) < 32, "its result type is not supported");
  const std::string_view name = name_of(type);
  int kept = type == ElementType::kBF16 ? 7 : 10;
  if (bit_width(type) < 16) kept = name[name.find('M') + 1] - '0';
  const uint32_t below = (1U << (kF32MantissaBits - kept)) - 1;

  const Term x = f.lanes(b.operand(0));
  const Term size = f.apply(kAbsF, {x});
  const Term normal = f.constant(smallest_normal(type, kept));
  const Term shift = f.apply(kSelect, {f.apply(kLtF, {size, normal}), normal, f.constant(0)});
  const Term noise = f.apply(kAnd, {f.lanes(b.operand(1)), f.constant(below)});
  const Term noisy = f.apply(kAddI, {f.apply(kAddF, {size, shift}), noise});
  const Term rounded = f.apply(kSubF, {f.apply(kAnd, {noisy, f.constant(~below)}), shift});
  return keep_nan(f, x, f.apply(kCopySign, {rounded, x}));
}

ElementType packed_type(Builder& b, std::string_view attribute) {
  const std::optional<ElementType> type = element_type_named(b.attributes().at(attribute).text);
  require(type && bit_width(*type) < 32, "its packed type is not supported");
  return *type;
}

Term pack(Builder& b, Formula& f) {
  const ElementType type = packed_type(b, "target_type");
  Term word = f.constant(0);
  for (size_t i = 0; i < b.op().operands.size(); ++i) {
    const Term field = f.widen(f.narrow(f.lanes(b.operand(i)), type), bits_type(type));
    word = f.apply(kOr, {word, f.apply(kShl, {field, f.constant(i * bit_width(type))})});
  }
  return word;
}

Term unpack(Builder& b, Formula& f) {
  const ElementType type = packed_type(b, "source_type");
  const int bits = bit_width(type);
  const Term shift = f.constant(b.attributes().integer("index") * bits);
  const Term field =
      f.apply(kAnd, {f.apply(kShrU, {f.lanes(b.operand(0)), shift}), f.constant((1U << bits) - 1)});
  return f.widen(f.narrow(field, bits_type(type)), type, /*sign_extend=*/true);
}

void add_integer_rules(Rules& rules) {
  constexpr bool kSigned = true;
  rules.insert({
      {"arith.addi", binary(kAddI)},
      {"arith.subi", binary(kSubI)},
      {"arith.muli", binary(kMulI)},
      {"arith.divsi", binary(kDivS, kSigned)},
      {"arith.divui", binary(kDivU)},
      {"arith.remsi", binary(kRemS, kSigned)},
      {"arith.remui", binary(kRemU)},
      {"arith.andi", bitwise(kAnd)},
      {"arith.ori", bitwise(kOr)},
      {"arith.xori", bitwise(kXor)},
      {"arith.shli", binary(kShl)},
      {"arith.shrsi", binary(kShrS, kSigned)},
      {"arith.shrui", binary(kShrU)},
      {"arith.minsi", binary(kMinS, kSigned)},
      {"arith.minui", binary(kMinU)},
      {"arith.maxsi", binary(kMaxS, kSigned)},
      {"arith.maxui", binary(kMaxU)},
      {"arith.mulsi_extended", extended_product(kSigned)},
      {"arith.mului_extended", extended_product(!kSigned)},
      {"arith.cmpi", lanewise_stored(compare_integers)},
      {"arith.extsi", resize(kSigned)},
      {"arith.extui", resize(!kSigned)},
      {"arith.trunci", resize(!kSigned)},
      {"arith.index_cast", resize(kSigned)},
      {"arith.index_castui", resize(!kSigned)},
      {"arith.sitofp", unary(kSToF, kSigned)},
      {"arith.uitofp", unary(kUToF)},
      {"arith.fptosi", float_to_integer(kSigned)},
      {"arith.fptoui", float_to_integer(!kSigned)},
      {"math.absi", unary(kAbsI, kSigned)},
      {"math.ctlz", lanewise(count_leading_zeros)},
      {"math.ctpop", unary(kPopCount)},
  });
}

void add_float_rules(Rules& rules) {
  static constexpr auto kBinary = std::to_array<std::pair<const char*, LaneOp>>({
      {"arith.addf", kAddF},
      {"arith.subf", kSubF},
      {"arith.mulf", kMulF},
      {"arith.remf", kRemF},
      {"arith.minimumf", kMinF},
      {"arith.maximumf", kMaxF},
      {"arith.minnumf", kMinNumF},
      {"arith.maxnumf", kMaxNumF},
      {"math.powf", kPow},
      {"math.atan2", kAtan2},
      {"math.copysign", kCopySign},
  });
  static constexpr auto kUnary = std::to_array<std::pair<const char*, LaneOp>>({
      {"arith.negf", kNegF},
      {"math.absf", kAbsF},
      {"math.ceil", kCeil},
      {"math.floor", kFloor},
      {"math.trunc", kTrunc},
      {"math.round", kRound},
      {"math.roundeven", kRoundEven},
      {"math.sqrt", kSqrt},
      {"math.rsqrt", kRsqrt},
      {"math.exp", kExp},
      {"math.exp2", kExp2},
      {"math.expm1", kExpm1},
      {"math.log", kLog},
      {"math.log2", kLog2},
      {"math.log1p", kLog1p},
      {"math.tanh", kTanh},
      {"math.sin", kSin},
      {"math.cos", kCos},
      {"math.tan", kTan},
      {"math.erf", kErf},
      {"tpu.logistic", kLogistic},
      {"tpu.reciprocal", kReciprocal},
      {"tpu.weird", kNotFinite},
  });
  for (const auto& [name, op] : kBinary) rules[name] = binary(op);
  for (const auto& [name, op] : kUnary) rules[name] = unary(op);
  for (const char* name : {"arith.extf", "arith.truncf", "tpu.extf", "tpu.truncf"}) {
    rules[name] = resize(false);
  }
  rules["arith.divf"] = lanewise(divide);
  rules["arith.cmpf"] = lanewise_stored(compare_floats);
  rules["tpu.reduce_precision"] = lanewise(reduce_precision);
  rules["tpu.stochastic_convert"] = lanewise(round_stochastically);
}

}  // namespace

void add_lane_rules(Rules& rules) {
  add_integer_rules(rules);
  add_float_rules(rules);
  rules["arith.select"] = lanewise_stored(select);
  rules["tpu.pack_elementwise"] = lanewise(pack);
  rules["tpu.unpack_elementwise"] = lanewise(unpack);
}

}  // namespace drypod::megacore
