#include "drypod/devices/memory/poison.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace drypod::memory {
namespace {

constexpr int64_t kWordBytes = sizeof kPoison;
constexpr int64_t kMostSamples = 4096;
// A row of 128 bytes is the least that a kernel usually leaves out.
constexpr int64_t kLeastStep = 128 / kWordBytes;

// A slice may have moved the pattern by one float32.
bool is_poisoned(std::span<const std::byte> array, int64_t word) {
  uint64_t bits = 0;
  std::memcpy(&bits, array.data() + word * kWordBytes, kWordBytes);
  return bits == kPoison || bits == std::rotl(kPoison, 32);
}

}  // namespace

void poison(ElementType type, std::byte* array, int64_t first, int64_t end) {
  if (const int bits = bit_width(type); bits < 8) {
    std::memset(array + first, (1 << (bits - 1)) - 1, end - first);
    return;
  }
  const uint64_t shifted = std::rotr(kPoison, static_cast<int>(first % kWordBytes) * 8);
  for (; first + kWordBytes <= end; first += kWordBytes) {
    std::memcpy(array + first, &shifted, kWordBytes);
  }
  std::memcpy(array + first, &shifted, end - first);
}

void for_each_poisoned_run(std::span<const std::byte> array,
                           const std::function<void(int64_t first, int64_t end)>& visit) {
  const int64_t words = std::ssize(array) / kWordBytes;
  // An odd step visits every column of an array whose rows are a power of two long.
  const int64_t step = std::max(kLeastStep, words / kMostSamples) | 1;
  int64_t sample = words - 1;
  while (sample >= 0 && !is_poisoned(array, sample)) sample -= step;
  if (sample < 0) return;
  for (int64_t word = 0; word < words; ++word) {
    const int64_t first = word;
    while (word < words && is_poisoned(array, word)) ++word;
    if (word > first) visit(first * kWordBytes, word * kWordBytes);
  }
}

}  // namespace drypod::memory
