#include "drypod/devices/tile/hardware/c_library.h"

#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

namespace drypod::tile {
namespace {

template <typename T>
T argument(const uint32_t* registers, int index) {
  T value;
  std::memcpy(&value, reinterpret_cast<const char*>(registers) + index * sizeof value,
              sizeof value);
  return value;
}

template <typename T>
uint64_t result(T value) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

template <typename T, auto kFunction>
uint64_t of_one(const uint32_t* registers) {
  return result(kFunction(argument<T>(registers, 0)));
}

template <typename T, auto kFunction>
uint64_t of_two(const uint32_t* registers) {
  return result(kFunction(argument<T>(registers, 0), argument<T>(registers, 1)));
}

// Conversions to integers saturate.
template <typename From, typename To>
uint64_t convert(const uint32_t* registers) {
  const auto value = argument<From>(registers, 0);
  if constexpr (std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (!(value < static_cast<From>(Limits::max()))) return result(Limits::max());
    if (value <= static_cast<From>(Limits::min())) return result(Limits::min());
  }
  return result(static_cast<To>(value));
}

// Below, at or above zero; `kIfUnordered` for a NaN.
template <typename T, int32_t kIfUnordered>
int32_t compare(T a, T b) {
  if (std::isunordered(a, b)) return kIfUnordered;
  return a < b ? -1 : (a > b ? 1 : 0);
}

template <typename T>
int32_t unordered(T a, T b) {
  return std::isunordered(a, b) ? 1 : 0;
}

// As the instructions do, these give a value where C++ gives none.
template <typename T>
T quotient(T a, T b) {
  if (b == 0) return static_cast<T>(-1);
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? 0 - static_cast<uint64_t>(a) : a / b;
}

template <typename T>
uint64_t remainder(T a, T b) {
  return static_cast<uint64_t>(a) - static_cast<uint64_t>(quotient(a, b)) * b;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and templates.
// `f` is the type's letter in these names.
#define DRYPOD_SOFT_FLOAT(T, f)                                                                  \
  {"__add" f "f3", of_two<T, std::plus<T>{}>}, {"__sub" f "f3", of_two<T, std::minus<T>{}>},     \
      {"__mul" f "f3", of_two<T, std::multiplies<T>{}>},                                         \
      {"__div" f "f3", of_two<T, std::divides<T>{}>}, {"__eq" f "f2", of_two<T, compare<T, 1>>}, \
      {"__ne" f "f2", of_two<T, compare<T, 1>>}, {"__lt" f "f2", of_two<T, compare<T, 1>>},      \
      {"__le" f "f2", of_two<T, compare<T, 1>>}, {"__gt" f "f2", of_two<T, compare<T, -1>>},     \
      {"__ge" f "f2", of_two<T, compare<T, -1>>}, {"__unord" f "f2", of_two<T, unordered<T>>},   \
      {"__fix" f "fsi", convert<T, int32_t>}, {"__fixuns" f "fsi", convert<T, uint32_t>},        \
      {"__fix" f "fdi", convert<T, int64_t>}, {"__fixuns" f "fdi", convert<T, uint64_t>},        \
      {"__floatsi" f "f", convert<int32_t, T>}, {"__floatunsi" f "f", convert<uint32_t, T>},     \
      {"__floatdi" f "f", convert<int64_t, T>}, {                                                \
    "__floatundi" f "f", convert<uint64_t, T>                                                    \
  }
#define DRYPOD_MATHS(adapter, name)                                         \
  {#name "f", adapter<float, [](auto... x) { return std::name(x...); }>}, { \
    #name, adapter<double, [](auto... x) { return std::name(x...); }>       \
  }
// NOLINTEND(bugprone-macro-parentheses)

const LibraryFunction kFunctions[] = {
    {"memcpy"},
    {"memmove"},
    {"memset"},
    {"memcmp"},
    {"strlen"},
    {"abort"},
    {"__divdi3", of_two<int64_t, quotient<int64_t>>},
    {"__udivdi3", of_two<uint64_t, quotient<uint64_t>>},
    {"__moddi3", of_two<int64_t, remainder<int64_t>>},
    {"__umoddi3", of_two<uint64_t, remainder<uint64_t>>},
    {"__extendsfdf2", convert<float, double>},
    {"__truncdfsf2", convert<double, float>},
    DRYPOD_SOFT_FLOAT(float, "s"),
    DRYPOD_SOFT_FLOAT(double, "d"),
    DRYPOD_MATHS(of_one, sqrt),
    DRYPOD_MATHS(of_one, exp),
    DRYPOD_MATHS(of_one, log),
    DRYPOD_MATHS(of_one, floor),
    DRYPOD_MATHS(of_one, ceil),
    DRYPOD_MATHS(of_one, round),
    DRYPOD_MATHS(of_two, pow),
    DRYPOD_MATHS(of_two, fmax),
    DRYPOD_MATHS(of_two, fmin),
};

}  // namespace

std::span<const LibraryFunction> library() { return kFunctions; }

}  // namespace drypod::tile
