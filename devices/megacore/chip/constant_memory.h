#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <span>

namespace drypod::megacore {

// The operands that nothing changes during a run. Only `add` changes it, before any core runs.
class ConstantMemory {
 public:
  void add(std::span<const std::byte> array) {
    starts_[array.data() + array.size()] = array.data();
  }

  bool contains(const std::byte* address) const {
    const auto array = starts_.upper_bound(address);
    return array != starts_.end() && std::less_equal()(array->second, address);
  }

 private:
  std::map<const std::byte*, const std::byte*> starts_;  // by end
};

}  // namespace drypod::megacore
