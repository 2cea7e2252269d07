#include "drypod/devices/checks/copy_key.h"

#include <boost/container_hash/hash.hpp>
#include <tuple>

namespace drypod::checks {

// Each end's offset is split into an index along its strides, and a remainder. Two slices of one
// array onto another then agree if their indices differ by the same amount, even where one starts
// further on. Ends of different shapes agree only if they start at the same places.
uint64_t copy_key(const devices::Dma& dma, CoreId owner, uint64_t version) {
  const memory::Ref& from = dma.source.ref;
  const memory::Ref& to = dma.destination.ref;
  size_t key = 0;
  const auto add = [&](auto... values) { (boost::hash_combine(key, values), ...); };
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
  return key | 1U;
}

uint64_t copy_key(const Provenance& provenance) {
  const auto& [owner, buffer, shift] = provenance;
  return boost::hash_value(std::tuple(owner.chip, int{owner.core}, owner.subcore, buffer, shift)) |
         1U;
}

}  // namespace drypod::checks
