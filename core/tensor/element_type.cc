#include "drypod/core/tensor/element_type.h"

#include <array>
#include <cstddef>

namespace drypod {
namespace {

struct Traits {
  std::string_view name;
  int bits;
  int bytes;
};

// In the order of ElementType.
constexpr auto kTraits = std::to_array<Traits>({
    {"i1", 1, 4},
    {"i2", 2, 1},
    {"i4", 4, 1},
    {"i8", 8, 1},
    {"i16", 16, 2},
    {"i32", 32, 4},
    {"f4E2M1FN", 4, 1},
    {"f8E3M4", 8, 1},
    {"f8E4M3", 8, 1},
    {"f8E4M3FN", 8, 1},
    {"f8E4M3FNUZ", 8, 1},
    {"f8E4M3B11FNUZ", 8, 1},
    {"f8E5M2", 8, 1},
    {"f8E5M2FNUZ", 8, 1},
    {"f8E8M0FNU", 8, 1},
    {"bf16", 16, 2},
    {"f16", 16, 2},
    {"f32", 32, 4},
});
static_assert(kTraits.size() == static_cast<size_t>(ElementType::kF32) + 1);

const Traits& traits(ElementType type) { return kTraits[static_cast<size_t>(type)]; }

}  // namespace

int bit_width(ElementType type) { return traits(type).bits; }

int storage_bytes(ElementType type) { return traits(type).bytes; }

bool is_float(ElementType type) { return type > ElementType::kI32; }

std::string_view name_of(ElementType type) { return traits(type).name; }

std::optional<ElementType> element_type_named(std::string_view name) {
  for (size_t i = 0; i < kTraits.size(); ++i) {
    if (kTraits[i].name == name) return static_cast<ElementType>(i);
  }
  return std::nullopt;
}

}  // namespace drypod
