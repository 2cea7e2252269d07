#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "drypod/devices/interface/device.h"

namespace drypod::megacore {

// Recognises an array when a later kernel is given it. The address alone is not enough, because XLA
// reuses its memory for other arrays.
struct ArrayMark {
  uint64_t home = 0;
  size_t contents = 0;  // a hash

  static uint64_t home_of(const devices::Launch::Local& chip, int binding) {
    return chip.homes.empty() ? reinterpret_cast<uintptr_t>(chip.bindings[binding].data())
                              : chip.homes[binding];
  }

  static ArrayMark of(const devices::Launch::Local& chip, int binding) {
    const Payload& array = chip.bindings[binding];
    const std::string_view bytes(reinterpret_cast<const char*>(array.data()), array.size());
    return {home_of(chip, binding), std::hash<std::string_view>()(bytes)};
  }

  friend bool operator==(const ArrayMark&, const ArrayMark&) = default;
};

}  // namespace drypod::megacore
