#pragma once

#include "sfpi_types.h"

namespace sfpi {
namespace lanes {

using Comparison = drypod::abi::Comparison;

DRYPOD_INLINE Handle multiply_add(Handle a, Handle b, Handle c) {
  return compute(instruction(0x84), {}, c, b, a);
}
DRYPOD_INLINE Handle negate(Handle a) { return compute(instruction(0x7C, 1), {}, a); }
DRYPOD_INLINE Handle add(Handle a, Handle b) { return compute(instruction(0x79), b, a); }
DRYPOD_INLINE Handle subtract(Handle a, Handle b) { return compute(instruction(0x79, 2), b, a); }
DRYPOD_INLINE Handle both(Handle a, Handle b) { return compute(instruction(0x7E), a, b); }
DRYPOD_INLINE Handle either(Handle a, Handle b) { return compute(instruction(0x7F), a, b); }
DRYPOD_INLINE Handle differ(Handle a, Handle b) { return compute(instruction(0x8D), a, b); }
DRYPOD_INLINE Handle invert(Handle a) { return compute(instruction(0x80), {}, a); }
DRYPOD_INLINE Handle select(vBool condition, Handle chosen, Handle other) {
  return compute(word_of(Op::kSelect), condition.get(), chosen, other);
}
DRYPOD_INLINE vBool compare(Comparison kind, Handle a, Handle b) {
  return vBool(compute(word_of(Op::kCompare, static_cast<uint32_t>(kind)), a, b));
}
// A negative amount shifts to the right.
DRYPOD_INLINE Handle shift(Handle a, Handle amount, bool keeps_sign) {
  return compute(instruction(0x7A, keeps_sign ? 2 : 0), a, amount);
}
DRYPOD_INLINE Handle shift(Handle a, int amount, bool keeps_sign) {
  return compute(instruction(0x7A, keeps_sign ? 3 : 1, amount), a);
}

// Tenstorrent's compiler fuses a product with the sum that it goes into, and some kernels need the
// one rounding. So a product remembers its factors until the end of its expression.
class Product : public vFloat {
 public:
  DRYPOD_INLINE Product(Handle a, Handle b)
      : vFloat(multiply_add(a, b, constant(0x80000000))), a_(a), b_(b) {}
  Product(const Product&) = default;
  DRYPOD_INLINE Product& operator=(const Product& other) { return *this = vFloat(other); }
  DRYPOD_INLINE Product& operator=(vFloat other) {
    vFloat::operator=(other);
    a_ = get();
    b_ = constant(0x3F800000);
    return *this;
  }

  DRYPOD_INLINE vFloat plus(vFloat other) const { return multiply_add(a_, b_, other.get()); }
  DRYPOD_INLINE Product negated() const { return {negate(a_), b_}; }

 private:
  Handle a_;
  Handle b_;
};

// Neither matches a named variable.
template <typename T>
concept Fresh = std::same_as<T, Product>;
template <typename T>
concept Addend = std::is_convertible_v<T, vFloat> && !Fresh<T>;

}  // namespace lanes

DRYPOD_INLINE vBool operator&&(vBool a, vBool b) { return vBool(lanes::both(a.get(), b.get())); }
DRYPOD_INLINE vBool operator||(vBool a, vBool b) { return vBool(lanes::either(a.get(), b.get())); }
DRYPOD_INLINE vBool operator!(vBool a) { return vBool(lanes::invert(a.get())); }

DRYPOD_INLINE vFloat operator+(vFloat a) { return a; }
DRYPOD_INLINE vFloat operator-(vFloat a) { return lanes::negate(a.get()); }
DRYPOD_INLINE lanes::Product operator*(vFloat a, vFloat b) { return {a.get(), b.get()}; }
DRYPOD_INLINE vFloat operator+(vFloat a, vFloat b) { return (a * 1.0F).plus(b); }
DRYPOD_INLINE vFloat operator-(vFloat a, vFloat b) { return (b * -1.0F).plus(a); }

template <lanes::Fresh Product>
DRYPOD_INLINE Product operator-(Product&& a) {
  return a.negated();
}
template <lanes::Fresh Product, std::convertible_to<vFloat> Other>
DRYPOD_INLINE vFloat operator+(Product&& a, Other&& b) {
  return a.plus(b);
}
template <lanes::Addend Other, lanes::Fresh Product>
DRYPOD_INLINE vFloat operator+(Other&& a, Product&& b) {
  return b.plus(a);
}
template <lanes::Fresh Product, std::convertible_to<vFloat> Other>
DRYPOD_INLINE vFloat operator-(Product&& a, Other&& b) {
  const vFloat subtrahend = b;
  return a.plus(-subtrahend);
}
template <lanes::Addend Other, lanes::Fresh Product>
DRYPOD_INLINE vFloat operator-(Other&& a, Product&& b) {
  return b.negated().plus(a);
}

namespace lanes {

template <typename T>
concept SignedVector = std::is_same_v<T, vInt> || std::is_same_v<T, Constant<vInt>>;
template <typename T>
concept UnsignedVector = std::is_base_of_v<vUInt, T>;
template <typename T>
concept IntegerVector = SignedVector<T> || UnsignedVector<T>;
// One is a vector, and the other may also be a scalar or a register.
template <typename A, typename B>
concept Integers = (IntegerVector<A> && std::is_convertible_v<B, vInt>) ||
                   (IntegerVector<B> && std::is_convertible_v<A, vInt>);

// A magnitude goes with either sign.
template <typename A, typename B>
using Common = std::conditional_t<(SignedVector<A> || SignedVector<B>) &&
                                      !std::is_same_v<A, vUInt> && !std::is_same_v<B, vUInt>,
                                  vInt, vUInt>;

template <typename As, typename T>
DRYPOD_INLINE Handle handle_of(const T& operand) {
  if constexpr (IntegerVector<T>) {
    return operand.get();
  } else {
    const As converted = operand;
    return converted.get();
  }
}

template <typename A, typename B>
DRYPOD_INLINE vBool compare_integers(bool for_less, const A& a, const B& b) {
  using Type = Common<A, B>;
  const Comparison less =
      SignedVector<A> || SignedVector<B> ? Comparison::kLessSigned : Comparison::kLessUnsigned;
  return compare(for_less ? less : Comparison::kSameBits, handle_of<Type>(a), handle_of<Type>(b));
}

// A comparison of floats subtracts them, so its two zeros are equal. One with the scalar zero looks
// at the bits.
DRYPOD_INLINE vBool compare_floats(bool for_less, vFloat a, vFloat b, bool by_bits = false) {
  const Comparison less = by_bits ? Comparison::kLessRank : Comparison::kLessValue;
  const Comparison same = by_bits ? Comparison::kSameBits : Comparison::kSameValue;
  return compare(for_less ? less : same, a.get(), b.get());
}

DRYPOD_INLINE vBool compare_magnitudes(bool for_less, auto a, auto b) {
  return compare(for_less ? Comparison::kLessRank : Comparison::kSameBits, vSMag(a).get(),
                 vSMag(b).get());
}

// A constraint would not do: clang 19 refuses an operator of two numbers before it checks one.
template <typename A>
using FloatBeside = std::enable_if_t<std::is_class_v<A>, float>;

}  // namespace lanes

// clang-format off
#define DRYPOD_OF_INTEGERS template <typename A, typename B> requires lanes::Integers<A, B>
#define DRYPOD_INTEGER_OPERATOR(op, function)                                                \
  DRYPOD_OF_INTEGERS DRYPOD_INLINE lanes::Common<A, B> operator op(A a, B b) {               \
    using Type = lanes::Common<A, B>;                                                        \
    return function(lanes::handle_of<Type>(a), lanes::handle_of<Type>(b));                   \
  }
DRYPOD_INTEGER_OPERATOR(+, lanes::add)
DRYPOD_INTEGER_OPERATOR(-, lanes::subtract)
DRYPOD_INTEGER_OPERATOR(&, lanes::both)
DRYPOD_INTEGER_OPERATOR(|, lanes::either)
DRYPOD_INTEGER_OPERATOR(^, lanes::differ)

#define DRYPOD_COMPARISONS(head, A, B, test, ...)                                            \
  head DRYPOD_INLINE vBool operator==(A a, B b) { return test(false, a, b __VA_ARGS__); }    \
  head DRYPOD_INLINE vBool operator!=(A a, B b) { return !test(false, a, b __VA_ARGS__); }   \
  head DRYPOD_INLINE vBool operator<(A a, B b) { return test(true, a, b __VA_ARGS__); }      \
  head DRYPOD_INLINE vBool operator>(A a, B b) { return test(true, b, a __VA_ARGS__); }      \
  head DRYPOD_INLINE vBool operator<=(A a, B b) { return !test(true, b, a __VA_ARGS__); }    \
  head DRYPOD_INLINE vBool operator>=(A a, B b) { return !test(true, a, b __VA_ARGS__); }
DRYPOD_COMPARISONS(DRYPOD_OF_INTEGERS, A, B, lanes::compare_integers)
DRYPOD_COMPARISONS(, vFloat, vFloat, lanes::compare_floats)
DRYPOD_COMPARISONS(template <std::convertible_to<vFloat> A>, A, lanes::FloatBeside<A>, lanes::compare_floats, , b == 0)
DRYPOD_COMPARISONS(, vSMag, vSMag, lanes::compare_magnitudes)
DRYPOD_COMPARISONS(, vSMag, uint32_t, lanes::compare_magnitudes)

#define DRYPOD_SHIFT(op, direction)                                                          \
  template <lanes::IntegerVector A, typename B>                                              \
  DRYPOD_INLINE auto operator op(A a, B b) {                                                 \
    using Type = std::conditional_t<std::is_base_of_v<vMag, A> && direction 1 < 0, vMag,     \
                                    lanes::Common<A, A>>;                                    \
    if constexpr (lanes::Integer<B>) {                                                       \
      return Type(lanes::shift(a.get(), direction static_cast<int>(b), lanes::SignedVector<A>)); \
    } else {                                                                                 \
      return Type(lanes::shift(a.get(), (0 direction vInt(b.get())).get(), lanes::SignedVector<A>)); \
    }                                                                                        \
  }
DRYPOD_SHIFT(<<, +)
DRYPOD_SHIFT(>>, -)

template <lanes::IntegerVector A> DRYPOD_INLINE lanes::Common<A, A> operator~(A a) { return lanes::invert(a.get()); }
template <lanes::IntegerVector A> DRYPOD_INLINE lanes::Common<A, A> operator-(A a) { return 0 - a; }

#define DRYPOD_ASSIGNMENT(op)                                                                       \
  template <lanes::AnyVector Type, typename Other>                                                  \
  DRYPOD_INLINE Type& operator op##=(Type& a, Other&& b) {                                          \
    if constexpr (std::is_base_of_v<vFloat, Type>) {                                                \
      return a = vFloat(a) op std::forward<Other>(b);                                               \
    } else {                                                                                        \
      return a = as<Type>(a op b);                                                                  \
    }                                                                                               \
  }
DRYPOD_ASSIGNMENT(+) DRYPOD_ASSIGNMENT(-) DRYPOD_ASSIGNMENT(*) DRYPOD_ASSIGNMENT(&)
DRYPOD_ASSIGNMENT(|) DRYPOD_ASSIGNMENT(^) DRYPOD_ASSIGNMENT(<<) DRYPOD_ASSIGNMENT(>>)

template <lanes::AnyVector Type> DRYPOD_INLINE Type operator++(Type& a) { return a += 1; }
template <lanes::AnyVector Type> DRYPOD_INLINE Type operator--(Type& a) { return a -= 1; }
template <lanes::AnyVector Type> DRYPOD_INLINE Type operator++(Type& a, int) { const Type old = a; ++a; return old; }
template <lanes::AnyVector Type> DRYPOD_INLINE Type operator--(Type& a, int) { const Type old = a; --a; return old; }

DRYPOD_INLINE vMag operator&(vMag a, unsigned b) { return as<vMag>(vUInt(a) & b); }
DRYPOD_INLINE vMag operator&(vMag a, int b) { return as<vMag>(vUInt(a) & b); }
DRYPOD_INLINE vMag operator&(vMag a, vMag b) { return as<vMag>(vUInt(a) & vUInt(b)); }
DRYPOD_INLINE vUInt operator&(vSMag a, unsigned b) { return as<vUInt>(a) & b; }
// clang-format on

// An operand may be a register, and so of a type from there.
namespace lanes {
using sfpi::operator+, sfpi::operator-, sfpi::operator*, sfpi::operator&, sfpi::operator|;
using sfpi::operator^, sfpi::operator<<, sfpi::operator>>, sfpi::operator==, sfpi::operator!=;
using sfpi::operator~, sfpi::operator<, sfpi::operator>, sfpi::operator<=, sfpi::operator>=;
}  // namespace lanes

}  // namespace sfpi

DRYPOD_INLINE sfpi::lanes::Handle __builtin_rvtt_sfpmad(sfpi::lanes::Handle a,
                                                        sfpi::lanes::Handle b,
                                                        sfpi::lanes::Handle c, unsigned mode) {
  return sfpi::lanes::compute(sfpi::lanes::instruction(0x84, mode), {}, c, b, a);
}

DRYPOD_INLINE sfpi::lanes::Handle __builtin_rvtt_sfpgt(sfpi::lanes::Handle a, sfpi::lanes::Handle b,
                                                       unsigned mode) {
  return sfpi::lanes::compute(sfpi::lanes::instruction(0x97, mode), a, b);
}
