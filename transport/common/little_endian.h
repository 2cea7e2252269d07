#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstring>

namespace drypod::transport {

static_assert(std::endian::native == std::endian::little, "payloads travel as they lie in memory");

// Each of these moves the cursor past the value.

template <std::integral T>
void put(std::byte*& cursor, T value) {
  std::memcpy(cursor, &value, sizeof value);
  cursor += sizeof value;
}

template <std::integral T>
T get(const std::byte*& cursor) {
  T value;
  std::memcpy(&value, cursor, sizeof value);
  cursor += sizeof value;
  return value;
}

}  // namespace drypod::transport
