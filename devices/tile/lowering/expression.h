#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace drypod::tile {

using Numbers = std::vector<int64_t>;

// What the names in an expression stand for. Both calls throw InputError for an unknown name.
class Names {
 public:
  virtual ~Names() = default;

  virtual Numbers value(std::string_view name) const = 0;
  virtual int64_t call(std::string_view name, std::span<const int64_t> arguments) const = 0;
};

// Evaluates expressions that are separated by commas. They have C's operators on 64-bit integers,
// "A..B" for the numbers from A to B, and the functions min, max, ceil_div, log2, f32, bf16 and
// bf16x2. Throws InputError.
Numbers evaluate(std::string_view text, const Names& names);

}  // namespace drypod::tile
