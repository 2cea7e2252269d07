#include "drypod/devices/tile/tensix/dst.h"

#include "drypod/devices/tile/tensix/formats.h"

namespace drypod::tile::tensix {

void Dst::convert(uint32_t place, State wanted) {
  const uint32_t high = place & ~kLowHalves;
  const uint32_t low = place | kLowHalves;
  if (states_[place] == kClear) {
    rows_[place].fill(0);
  } else if (wanted == kNarrow) {
    for (uint32_t i = 0; i < kColumns; ++i) {
      rows_[low][i] = raw_to_cell(rows_[high][i] & ~kBFloat16Bits);
      rows_[high][i] &= kBFloat16Bits;
    }
    states_[high] = states_[low] = kNarrow;
  } else if (states_[low] == kNarrow) {
    for (uint32_t i = 0; i < kColumns; ++i) rows_[high][i] |= cell_to_raw(rows_[low][i]);
  }
  states_[place] = wanted;
  if (wanted == kWide) states_[low] = kWide;
}

void Dst::clear_row(bool is_wide, uint32_t row) {
  const uint32_t place = place_of(is_wide, row);
  rows(is_wide, row);
  states_[place] = kClear;
  if (is_wide) states_[place | kLowHalves] = kClear;
  undefined_[place] = false;
}

void Dst::clear(uint32_t first, uint32_t count) {
  std::fill_n(&states_[first % kRows], count, kClear);
  set_undefined(false, first, count, false);
}

}  // namespace drypod::tile::tensix
