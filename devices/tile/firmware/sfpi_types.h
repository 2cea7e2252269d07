#pragma once

namespace sfpi {
namespace lanes {

using Op = drypod::abi::VectorOp;
enum class Handle : uint32_t { kZeros };

// The compiler may merge or drop a call of `compute`, and not one of `act`. `word` is an
// instruction of the vector unit or an Op; the others are its operands VD, VC, VB and VA.
#define DRYPOD_VECTOR_CALL(qualifier)                                                     \
  register uint32_t number asm("a7") = static_cast<uint32_t>(drypod::abi::Call::kVector); \
  register uint32_t first asm("a0") = word;                                               \
  register Handle second asm("a1") = d;                                                   \
  register Handle third asm("a2") = c;                                                    \
  if (__builtin_constant_p(b) && b == Handle() && __builtin_constant_p(a) && a == b) {    \
    asm qualifier("ecall" : "+r"(first) : "r"(number), "r"(second), "r"(third));          \
  } else {                                                                                \
    register Handle fourth asm("a3") = b;                                                 \
    register Handle fifth asm("a4") = a;                                                  \
    asm qualifier("ecall"                                                                 \
                  : "+r"(first)                                                           \
                  : "r"(number), "r"(second), "r"(third), "r"(fourth), "r"(fifth));       \
  }                                                                                       \
  return Handle{first};

DRYPOD_INLINE Handle compute(uint32_t word, Handle d, Handle c = {}, Handle b = {},
                             Handle a = {}){DRYPOD_VECTOR_CALL()} DRYPOD_INLINE Handle
    act(uint32_t word, Handle d, Handle c = {}, Handle b = {}, Handle a = {}) {
  DRYPOD_VECTOR_CALL(volatile)
}
#undef DRYPOD_VECTOR_CALL

constexpr uint32_t word_of(Op op, uint32_t detail = 0) {
  return static_cast<uint32_t>(op) << 24 | detail;
}
DRYPOD_INLINE Handle act(Op op, uint32_t detail, Handle d = {}, Handle c = {}) {
  return act(word_of(op, detail), d, c);
}
DRYPOD_INLINE Handle constant(uint32_t bits) {
  return compute(word_of(Op::kConstant), Handle{bits});
}

// An instruction with an immediate of 12 bits.
constexpr uint32_t instruction(uint32_t opcode, uint32_t mode = 0, uint32_t immediate = 0) {
  return opcode << 24 | (immediate & 0xFFF) << 12 | mode;
}

template <typename T>
concept Integer = std::is_integral_v<T> || (std::is_enum_v<T> && std::is_convertible_v<T, int>);

// What all the types of vector are made of. Assignment changes only the lanes that are enabled.
class Vector {
 public:
  Vector() = default;
  Vector(const Vector&) = default;
  DRYPOD_INLINE Vector(Handle handle) : handle_(handle) {}
  DRYPOD_INLINE Vector& operator=(const Vector& other) {
    handle_ = act(Op::kAssign, 0, handle_, other.handle_);
    return *this;
  }

  DRYPOD_INLINE Handle get() const { return handle_; }

 private:
  Handle handle_{};
};

template <typename T>
concept AnyVector = std::is_base_of_v<Vector, T>;

// A vector whose values are known to fit a narrower format.
template <typename Wide, int kTag>
class Narrow : public Wide {
 public:
  Narrow() = default;
  DRYPOD_INLINE explicit Narrow(Handle handle) : Wide(handle) {}
  DRYPOD_INLINE explicit Narrow(Integer auto value) : Wide(constant(value)) {}
  template <AnyVector Other>
  DRYPOD_INLINE explicit Narrow(Other other) : Wide(other.get()) {}
};

template <typename T>
struct Constant;

}  // namespace lanes

// Scalars, by their bits.
class sFloat16a {
 public:
  DRYPOD_INLINE explicit sFloat16a(lanes::Integer auto bits) : bits_(bits) {}
  DRYPOD_INLINE uint32_t get() const { return bits_; }

 private:
  uint16_t bits_;
};

class sFloat16b {
 public:
  DRYPOD_INLINE explicit sFloat16b(lanes::Integer auto bits) : bits_(bits) {}
  DRYPOD_INLINE explicit sFloat16b(float value) : bits_(std::bit_cast<uint32_t>(value) >> 16) {}
  DRYPOD_INLINE uint32_t get() const { return bits_; }

 private:
  uint16_t bits_;
};
using s2vFloat16a = sFloat16a;
using s2vFloat16b = sFloat16b;

class vFloat : public lanes::Vector {
 public:
  vFloat() = default;
  DRYPOD_INLINE vFloat(lanes::Handle handle) : Vector(handle) {}
  DRYPOD_INLINE vFloat(float value) : Vector(lanes::constant(std::bit_cast<uint32_t>(value))) {}
  DRYPOD_INLINE vFloat(sFloat16b value) : Vector(lanes::constant(value.get() << 16)) {}
  DRYPOD_INLINE vFloat(sFloat16a value) : Vector(lanes::compute(0x71010000 | value.get(), {})) {}
};
using vFloat16a = lanes::Narrow<vFloat, 0>;
using vFloat16b = lanes::Narrow<vFloat, 1>;

class vInt;

class vUInt : public lanes::Vector {
 public:
  vUInt() = default;
  DRYPOD_INLINE vUInt(lanes::Handle handle) : Vector(handle) {}
  DRYPOD_INLINE vUInt(lanes::Integer auto value) : Vector(lanes::constant(value)) {}
  template <std::same_as<vInt> Signed>
  DRYPOD_INLINE vUInt(Signed other) : Vector(other) {}
};
// It is not negative, whether it is read as signed or not.
using vMag = lanes::Narrow<vUInt, 31>;
using vUInt16 = lanes::Narrow<vMag, 16>;
using vUInt8 = lanes::Narrow<vUInt16, 8>;

class vInt : public lanes::Vector {
 public:
  vInt() = default;
  DRYPOD_INLINE vInt(lanes::Handle handle) : Vector(handle) {}
  DRYPOD_INLINE vInt(lanes::Integer auto value) : Vector(lanes::constant(value)) {}
  template <std::derived_from<vUInt> Unsigned>
  DRYPOD_INLINE vInt(Unsigned other) : Vector(other) {}
};

// An integer with a sign and a magnitude.
class vSMag : public lanes::Vector {
 public:
  vSMag() = default;
  DRYPOD_INLINE explicit vSMag(lanes::Handle handle) : Vector(handle) {}
  DRYPOD_INLINE explicit vSMag(uint32_t bits) : Vector(lanes::constant(bits)) {}
};
using vSMag16 = lanes::Narrow<vSMag, 16>;
using vSMag8 = lanes::Narrow<vSMag16, 8>;

// Each lane is all ones or all zeros. It has a value in every lane, enabled or not.
class vBool {
 public:
  DRYPOD_INLINE explicit vBool(lanes::Handle handle) : handle_(handle) {}
  template <lanes::AnyVector T>
  DRYPOD_INLINE vBool(T nonzero)
      : handle_(lanes::compute(
            lanes::word_of(lanes::Op::kCompare,
                           static_cast<uint32_t>(drypod::abi::Comparison::kLessUnsigned)),
            {}, nonzero.get())) {}

  DRYPOD_INLINE lanes::Handle get() const { return handle_; }

 private:
  lanes::Handle handle_;
};

template <lanes::AnyVector T>
DRYPOD_INLINE T as(lanes::Vector value) {
  return T(value.get());
}
template <lanes::AnyVector T>
DRYPOD_INLINE T reinterpret(lanes::Vector value) {
  return T(value.get());
}

}  // namespace sfpi
