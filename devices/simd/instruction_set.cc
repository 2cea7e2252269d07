#include "drypod/devices/simd/instruction_set.h"

#include <fmt/format.h>
#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "drypod/core/base/error.h"

namespace drypod::simd {
namespace {

constexpr std::array<std::string_view, 4> kNames{"scalar", "avx2", "avx512", "avx512bf16"};

// An index into the names, or `kNames.size()` if DRYPOD_SIMD holds another value.
size_t read_limit() {
  const char* const name = std::getenv("DRYPOD_SIMD");
  if (name == nullptr || *name == '\0') return kNames.size() - 1;
  return std::ranges::find(kNames, name) - kNames.begin();
}

}  // namespace

bool is_allowed(InstructionSet set) { return static_cast<size_t>(set) <= read_limit(); }

void limit_instruction_sets() {
  if (read_limit() == kNames.size()) {
    throw InputError(fmt::format("DRYPOD_SIMD must be one of {}", fmt::join(kNames, ", ")));
  }
  if (is_allowed(InstructionSet::kAvx512)) return;
  hwy::DisableTargets(HWY_AVX3_DL | HWY_AVX3 | (is_allowed(InstructionSet::kAvx2) ? 0 : HWY_AVX2));
}

}  // namespace drypod::simd
