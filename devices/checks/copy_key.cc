#include "drypod/devices/checks/copy_key.h"

namespace drypod::checks {

namespace {

// It is linear in each value, so that the keys of a loop's DMAs pack as its counters do.
class Hash {
 public:
  void operator()(auto... values) {
    ((sum_ = (sum_ + static_cast<uint64_t>(values)) * kFactor), ...);
  }
  uint64_t key() const { return 2 * sum_ + 1; }

 private:
  static constexpr uint64_t kFactor = 0x9E3779B97F4A7C15;
  uint64_t sum_ = 1;
};

}  // namespace

// Each end's offset is split into an index along its strides, and a remainder. Two slices of one
// array onto another then agree if their indices differ by the same amount, even where one starts
// further on. Ends of different shapes agree only if they start at the same places.
uint64_t copy_key(const devices::Dma& dma, CoreId owner, uint64_t version) {
  const memory::Ref& from = dma.source.ref;
  const memory::Ref& to = dma.destination.ref;
  Hash add;
  add(owner.chip, int{owner.core}, static_cast<int>(owner.kind), owner.subcore, from.buffer,
      version);

  int64_t from_rest = from.offset;
  int64_t to_rest = to.offset;
  const bool is_plain = from.shape == to.shape && from.is_plain() && to.is_plain();
  for (int d = 0; is_plain && d < from.shape.size(); ++d) {
    if (from.strides[d] == 0 || to.strides[d] == 0) continue;
    add(from_rest / from.strides[d] - to_rest / to.strides[d]);
    from_rest %= from.strides[d];
    to_rest %= to.strides[d];
  }
  add(from_rest, to_rest);
  for (const memory::Ref* end : {&from, &to}) {
    for (const int64_t stride : end->strides) add(stride);
    if (is_plain) continue;
    for (const int64_t size : end->shape) add(size);
    add(end->phase, end->piece_stride, end->folds, end->fold_stride);
  }
  return add.key();
}

uint64_t copy_key(const Provenance& provenance) {
  const auto& [owner, buffer, shift] = provenance;
  Hash add;
  add(owner.chip, int{owner.core}, owner.subcore, buffer, shift);
  return add.key();
}

}  // namespace drypod::checks
