#include "drypod/devices/memory/byte_set.h"

#include <bit>
#include <numeric>

namespace drypod::memory {

void ByteSet::reset(bool member) {
  granule_ = std::max<int64_t>(size_, 1);
  granules_ = size_ > 0 ? 1 : 0;
  members_ = member ? granules_ : 0;
  words_.resize(1);
  words_[0] = members_;
}

void ByteSet::assign(const Region& region, bool member) {
  if (region.empty() || (member ? full() : empty())) return;
  if (region.run == size_) return reset(member);
  refine_for(region);
  const int64_t length = region.run / granule_;
  region.for_each_run([&](int64_t offset) {
    const int64_t first = offset / granule_;
    assign_bits(first, first + length, member);
  });
  if (empty() || full()) reset(member);
}

bool ByteSet::has_any(const Region& region, bool member) const {
  if (region.empty() || (member ? empty() : full())) return false;
  bool found = false;
  region.for_each_run([&](int64_t offset) {
    if (found) return;
    const int64_t limit = (offset + region.run + granule_ - 1) / granule_;
    found = find(offset / granule_, limit, member) < limit;
  });
  return found;
}

int64_t ByteSet::find(int64_t first, int64_t limit, bool member) const {
  while (first < limit) {
    const uint64_t word = words_[first / 64];
    const uint64_t matches = (member ? word : ~word) >> (first % 64);
    if (matches != 0) return std::min(limit, first + std::countr_zero(matches));
    first += 64 - first % 64;
  }
  return limit;
}

void ByteSet::assign_bits(int64_t first, int64_t end, bool member) {
  while (first < end) {
    const int64_t count = std::min(end - first, 64 - first % 64);
    const uint64_t bits = (~uint64_t{0} >> (64 - count)) << (first % 64);
    uint64_t& word = words_[first / 64];
    const uint64_t changed = bits & (member ? ~word : word);
    const int64_t changes = changed == bits ? count : std::popcount(changed);
    word ^= changed;
    members_ += member ? changes : -changes;
    first += count;
  }
}

void ByteSet::refine_for(const Region& region) {
  int64_t granule = granule_;
  const auto divide = [&](int64_t value) {
    if (value % granule != 0) granule = std::gcd(granule, value);
  };
  divide(region.offset);
  divide(region.run);
  for (const int64_t stride : region.strides) divide(stride);
  if (granule == granule_) return;

  const int64_t factor = granule_ / granule;
  const int64_t old_granules = granules_;
  granule_ = granule;
  granules_ *= factor;
  members_ = 0;
  words_.swap(spare_words_);
  words_.assign((granules_ + 63) / 64, 0);
  for (int64_t bit = 0; bit < old_granules; ++bit) {
    if ((spare_words_[bit / 64] >> (bit % 64) & 1) != 0) {
      assign_bits(bit * factor, (bit + 1) * factor, true);
    }
  }
}

}  // namespace drypod::memory
