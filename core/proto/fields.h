#pragma once

#include <cstdint>

#include "drypod/core/base/error.h"

// For code that copies between a struct and its protobuf message.
namespace drypod {

template <typename Range, typename Field>
void add_all(const Range& values, Field& out) {
  out.Add(values.begin(), values.end());
}

// Throws InputError if `value` is past `last`, the highest enumerator.
template <typename Enum>
Enum enum_from_proto(uint32_t value, Enum last) {
  if (value > static_cast<uint32_t>(last)) throw InputError("a field has an unknown value");
  return static_cast<Enum>(value);
}

}  // namespace drypod
