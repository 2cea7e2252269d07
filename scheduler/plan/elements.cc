#include "drypod/scheduler/plan/elements.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "drypod/core/base/error.h"
#include "drypod/devices/simd/kernels.h"

namespace drypod::scheduler::plan {
namespace {

bool has_sign(DataType type) { return !type.is_unsigned && type.element != ElementType::kI1; }

uint32_t lane_of(double number, DataType type) {
  if (is_float(type.element)) return std::bit_cast<uint32_t>(static_cast<float>(number));
  const double count = std::ldexp(1, bit_width(type.element));
  const double least = has_sign(type) ? -count / 2 : 0;
  if (number != std::trunc(number) || number < least || number >= least + count) {
    throw InputError(fmt::format("{} is no {}", number, type.name()));
  }
  return static_cast<uint32_t>(static_cast<int64_t>(number));
}

double number_at(const std::byte* elements, int64_t index, DataType type) {
  uint32_t lane = 0;
  const simd::Source source{elements + index * storage_bytes(type.element), 0, false};
  simd::widen_kernel(type.element, has_sign(type))({1, 1}, {reinterpret_cast<std::byte*>(&lane), 0},
                                                   &source);
  if (is_float(type.element)) return std::bit_cast<float>(lane);
  return has_sign(type) ? static_cast<double>(static_cast<int32_t>(lane)) : lane;
}

}  // namespace

Payload encode_elements(std::span<const double> numbers, DataType type) {
  std::vector<uint32_t> lanes;
  lanes.reserve(numbers.size());
  for (const double number : numbers) lanes.push_back(lane_of(number, type));
  Payload elements = Payload::allocate(numbers.size() * storage_bytes(type.element));
  const simd::Source source{reinterpret_cast<const std::byte*>(lanes.data()), 0, false};
  if (!lanes.empty())
    simd::narrow_kernel(type.element)({1, std::ssize(lanes)}, {elements.data(), 0}, &source);
  return elements;
}

std::optional<std::string> describe_difference(const TensorType& type, const std::byte* found,
                                               const std::byte* expected, double tolerance) {
  if (type.bytes() == 0 || std::memcmp(found, expected, type.bytes()) == 0) return std::nullopt;
  const int64_t count = type.shape.product();
  const bool is_lenient = tolerance > 0 && is_float(type.data.element);
  double largest = 0;
  for (int64_t i = 0; is_lenient && i < count; ++i) {
    const double number = number_at(expected, i, type.data);
    if (std::isfinite(number)) largest = std::max(largest, std::abs(number));
  }

  const int bytes = storage_bytes(type.data.element);
  int64_t wrong = 0;
  std::string first;
  for (int64_t i = 0; i < count; ++i) {
    if (std::memcmp(found + i * bytes, expected + i * bytes, bytes) == 0) continue;
    const double is = number_at(found, i, type.data);
    const double was = number_at(expected, i, type.data);
    if (is_lenient &&
        (std::abs(is - was) <= tolerance * largest || (std::isnan(is) && std::isnan(was))))
      continue;
    if (wrong++ > 0) continue;
    first = fmt::format("at [{}] it is {:.9g}, not {:.9g}", fmt::join(unravel(i, type.shape), ", "),
                        is, was);
  }
  if (wrong == 0) return std::nullopt;
  return fmt::format("{} of {} elements differ; {}", wrong, count, first);
}

}  // namespace drypod::scheduler::plan
