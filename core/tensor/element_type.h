#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace drypod {

// Integers are signless: the operation decides the sign.
enum class ElementType : uint8_t {
  kI1,
  kI2,
  kI4,
  kI8,
  kI16,
  kI32,
  kF4E2M1FN,
  kF8E3M4,
  kF8E4M3,
  kF8E4M3FN,
  kF8E4M3FNUZ,
  kF8E4M3B11FNUZ,
  kF8E5M2,
  kF8E5M2FNUZ,
  kF8E8M0FNU,
  kBF16,
  kF16,
  kF32,
};

// The width of the type on the hardware.
int bit_width(ElementType type);

// The bytes that one element takes in emulated memory and registers. A type narrower than a byte
// sits in the low bits of one, with the rest zero. An i1 is a 32-bit 0 or 1, like a mask's lane.
int storage_bytes(ElementType type);

bool is_float(ElementType type);

// MLIR's spelling, such as "bf16" or "f8E4M3FN".
std::string_view name_of(ElementType type);
std::optional<ElementType> element_type_named(std::string_view name);

}  // namespace drypod
