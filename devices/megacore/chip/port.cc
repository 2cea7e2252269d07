#include "drypod/devices/megacore/chip/port.h"

#include "drypod/devices/memory/poison.h"
#include "drypod/devices/simd/float_mode.h"

namespace drypod::megacore {

using memory::Ref;
using memory::View;

void Port::note_transfer(int32_t semaphore, int64_t amount, Semaphores::Signaller from,
                         const Ref* source, const Ref* destination) {
  if (executable_.handles.empty() ||
      executable_.debug.semaphore_array(semaphore).lifetime != devices::Lifetime::kHandle) {
    return;
  }
  const std::scoped_lock lock(mutex_);
  Transfer& transfer = transfers_.emplace_back(Transfer{semaphore, amount, from});
  if (source != nullptr) transfer.source = *source;
  if (destination != nullptr) transfer.destination = *destination;
}

// A binding's memory is the caller's, who will look at nothing else.
void Port::write(const Ref& ref, const View& value, const memory::Taint* taint) const {
  memory::Buffer& target = buffer(ref.buffer);
  std::byte* const data = target.data_to_write(ref);
  target.prepare_write(ref, taint);
  const int element_bytes = storage_bytes(ref.type);
  const int64_t bytes = ref.shape.product() * element_bytes;
  const bool may_defer = bytes >= kLeastDeferredBytes && ref.is_plain() &&
                         !executable_.placements[ref.buffer].binding &&
                         value.data != data + ref.offset && constants_.contains(value.data) &&
                         is_dense(ref.shape, element_bytes, value) &&
                         is_dense(ref.shape, element_bytes, ref.view(data));
  if (may_defer && target.defer_copy({ref.offset, ref.offset + bytes}, value.data)) return;
  memory::write(data, ref, value);
}

std::vector<uint32_t> Port::add(const Ref& ref, const View& addends, uint32_t site,
                                memory::Taint* taint) const {
  const int bytes = storage_bytes(ref.type);
  const int64_t count = ref.shape.product();
  std::vector<uint32_t> old(count);
  std::vector<uint32_t> sums(count);
  std::vector<std::byte> spare(count * bytes);
  const View old_lanes = View::dense(old.data(), ref.shape, simd::kLaneBytes);
  const View sum_lanes = View::dense(sums.data(), ref.shape, simd::kLaneBytes);
  const memory::Operand before{&old_lanes, simd::kLaneBytes};
  const memory::Operand after{&sum_lanes, simd::kLaneBytes};
  const simd::Kernel widen = simd::widen_kernel(ref.type, false);
  const simd::FloatMode mode;
  memory::map(widen, ref.shape, after, {{{&addends, bytes}}});

  const std::scoped_lock lock(buffer(ref.buffer).update_mutex());
  memory::Taint held;
  const View stored = read(ref, spare.data(), site, taint != nullptr ? &held : nullptr);
  memory::map(widen, ref.shape, before, {{{&stored, bytes}}});
  memory::map(simd::lane_kernel(is_float(ref.type) ? simd::LaneOp::kAddF : simd::LaneOp::kAddI),
              ref.shape, after, {{before, after}});
  const View result = View::dense(spare.data(), ref.shape, bytes);
  memory::map(simd::narrow_kernel(ref.type), ref.shape, {&result, bytes}, {{after}});
  if (taint != nullptr) taint->merge(held);
  write(ref, result, taint);
  return old;
}

View Port::read_overrun(const Ref& ref, std::byte* spare, uint32_t site,
                        memory::Taint* taint) const {
  const int bytes = storage_bytes(ref.type);
  const View elements = View::dense(spare, ref.shape, bytes);
  memory::poison(ref.type, spare, 0, ref.shape.product() * bytes);
  if (taint != nullptr) {
    taint->clear();
    taint->mark_all(
        ref.shape.product(),
        {id_, site, ref.buffer, memory::Origin::Reason::kPastTheEnd, ref.overrun.violation});
  }
  const std::optional<Ref> part = ref.existing_part();
  if (!part) return elements;

  const auto within = [start = ref.existing_start()](const View& whole) {
    return View{whole.data + dot(start, whole.strides), whole.strides};
  };
  std::vector<std::byte> gathered(part->is_plain() ? 0 : part->shape.product() * bytes);
  memory::Taint own;
  copy(part->shape, bytes, within(elements),
       read(*part, gathered.data(), site, taint != nullptr ? &own : nullptr));
  if (taint != nullptr) {
    own.mask.resize(part->shape.product());
    copy(part->shape, 1, within(View::dense(taint->mask.data(), ref.shape, 1)),
         View::dense(own.mask.data(), part->shape, 1));
    taint->add_origins(own);
    taint->trim();
  }
  return elements;
}

}  // namespace drypod::megacore
