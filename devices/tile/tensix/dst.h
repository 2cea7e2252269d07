#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace drypod::tile::tensix {

inline constexpr uint32_t kColumns = 16;
using Row = std::array<uint32_t, kColumns>;

// The registers that math fills and the packer empties: 1024 rows of 16-bit cells. A row of 32-bit
// cells takes two of them, eight apart.
//
// Here every cell has 32 bits, so that arithmetic needs no conversion. A narrow cell keeps its
// value in the top half. A wide row lies whole in the first of its two, and is split again only if
// one of them is used as a narrow row. Rows are cleared when they are next used.
class Dst {
 public:
  static constexpr uint32_t kRows = 1024;

  Dst() { states_.fill(kClear); }

  // The rows that follow, up to the next multiple of eight, lie behind the one returned.
  Row* rows(bool is_wide, uint32_t first, uint32_t count = 1) {
    const uint32_t place = place_of(is_wide, first);
    const State wanted = is_wide ? kWide : kNarrow;
    for (uint32_t row = place; row < place + count; ++row) {
      if (states_[row] != wanted) convert(row, wanted);
    }
    return &rows_[place];
  }
  bool is_clear(bool is_wide, uint32_t row) const {
    return states_[place_of(is_wide, row)] == kClear;
  }

  void clear_row(bool is_wide, uint32_t row);
  // Both are multiples of 16, and count narrow rows.
  void clear(uint32_t first, uint32_t count);

  // Whether a row was computed from memory that nothing wrote.
  bool is_undefined(bool is_wide, uint32_t row) const { return undefined_[place_of(is_wide, row)]; }
  void set_undefined(bool is_wide, uint32_t first, uint32_t count, bool value) {
    std::fill_n(&undefined_[place_of(is_wide, first)], count, value);
  }

 private:
  enum State : uint8_t { kClear, kNarrow, kWide };
  static constexpr uint32_t kLowHalves = 8;

  static uint32_t place_of(bool is_wide, uint32_t row) {
    return is_wide ? (row & 0x1F8) << 1 | (row & 0x207) : row % kRows;
  }
  void convert(uint32_t place, State wanted);

  alignas(64) std::array<Row, kRows> rows_;
  std::array<State, kRows> states_;
  std::array<bool, kRows> undefined_{};
};

}  // namespace drypod::tile::tensix
