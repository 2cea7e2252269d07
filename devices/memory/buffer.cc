#include "drypod/devices/memory/buffer.h"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "drypod/devices/memory/poison.h"

namespace drypod::memory {
namespace {

constexpr size_t kMostOrigins = 16;

// Calls `visit(offset, first, count)` for each run of the plane's elements that is adjacent both
// in memory and in the reference's mask: at byte `offset`, and from the mask's `first` entry.
template <typename Visit>
void for_each_row(const Ref& ref, const Plane& plane, const Visit& visit) {
  Dims mask_strides = dense_strides(ref.shape, 1);
  int64_t mask_start = 0;
  if (plane.dim >= 0) {
    mask_start = plane.first * mask_strides[plane.dim];
    mask_strides[plane.dim] *= plane.step;
  }
  Dims rows = plane.shape;
  int64_t count = 1;
  while (!rows.empty() && plane.strides[rows.size() - 1] == count * plane.bytes() &&
         mask_strides[rows.size() - 1] == count) {
    count *= rows.back();
    rows.pop_back();
  }
  if (count == 0) return;
  for_each_index(rows, [&](const Dims& index) {
    visit(plane.first_byte() + dot(index, plane.strides), mask_start + dot(index, mask_strides),
          count);
  });
}

const uint8_t* find_byte(const uint8_t* first, const uint8_t* end, uint8_t value) {
  const void* const found = std::memchr(first, value, end - first);
  return found != nullptr ? static_cast<const uint8_t*>(found) : end;
}

void mark_padding(const Ref& ref, const Origin& reader, Taint& taint) {
  if (!taint.any()) taint.origin = reader;
  std::vector<uint8_t> padding(ref.shape.product(), 1);
  std::byte defined{0};
  copy(ref.valid, 1, View::dense(padding.data(), ref.shape, 1),
       {&defined, Dims::filled(ref.shape.size(), 0)});
  taint.mask.resize(padding.size());
  for (size_t i = 0; i < padding.size(); ++i) taint.mask[i] |= padding[i];
}

}  // namespace

Buffer::Buffer(std::byte* data, int64_t size, bool defined)
    : data_(data), size_(size), all_defined_(defined), written_(size), undefined_(size) {
  written_.reset(defined);
}

void Buffer::rebind(std::byte* data, bool defined) {
  if (data != data_) data_ = data;  // another core may be reading a pointer that stays the same
  if (defined && is_all_defined()) return;
  const std::scoped_lock lock(mutex_);
  written_.reset(defined);
  undefined_.reset(false);
  origins_.clear();
  is_poisoned_ = false;
  update_summary();
}

void Buffer::find_poison() {
  for_each_poisoned_run({data_, static_cast<size_t>(size_)}, [&](int64_t first, int64_t end) {
    written_.assign({.offset = first, .run = end - first}, false);
    is_poisoned_ = came_poisoned_ = true;
  });
  if (came_poisoned_) update_summary();
}

void Buffer::poison_unwritten() {
  if (is_all_defined()) return;
  const std::scoped_lock lock(mutex_);
  written_.for_each_range(0, size_, false,
                          [&](int64_t first, int64_t end) { poison(data_, first, end); });
  is_poisoned_ = true;
}

void Buffer::prepare_read(const Ref& ref, const Origin& reader, Taint* taint) {
  if (taint != nullptr) taint->mask.clear();
  if (!is_all_defined()) {
    const std::scoped_lock lock(mutex_);
    for (int i = 0; i < plane_count(ref); ++i) {
      const Plane plane = plane_of(ref, i);
      const Region region = plane.region();
      if (written_.has_any(region, false)) {
        zero_unwritten(region, taint != nullptr ? &reader : nullptr);
      }
      if (taint != nullptr && undefined_.has_any(region, true)) mark_undefined(ref, plane, *taint);
    }
    update_summary();
  }
  if (taint != nullptr && ref.valid != ref.shape) mark_padding(ref, reader, *taint);
}

void Buffer::prepare_write(const Ref& ref, const Taint* taint) {
  const bool tainted = taint != nullptr && taint->any();
  if (!tainted && is_all_defined()) return;
  const std::scoped_lock lock(mutex_);
  for (int i = 0; i < plane_count(ref); ++i) {
    const Plane plane = plane_of(ref, i);
    const Region region = plane.region();
    // The rest of a byte that is written only in part must not keep the host's contents.
    if (plane.bits < 8) zero_unwritten(region, nullptr);
    written_.assign(region, true);
    undefined_.assign(region, false);
  }
  for (int i = 0; tainted && i < plane_count(ref); ++i) {
    store_undefined(ref, plane_of(ref, i), *taint);
  }
  update_summary();
}

std::optional<Buffer::Undefined> Buffer::seal() {
  if (is_all_defined() || size_ == 0) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  if (came_poisoned_ && !has_stored_undefined_) return std::nullopt;
  Undefined found{.first = size_, .end = 0};
  const auto widen = [&](int64_t first, int64_t end) {
    found.first = std::min(found.first, first);
    found.end = std::max(found.end, end);
  };
  if (!undefined_.empty()) {
    undefined_.for_each_range(0, size_, true, widen);
    found.origin = origin_at(found.first, found.end);
  }
  written_.for_each_range(0, size_, false, widen);
  zero_unwritten({.offset = 0, .run = size_}, nullptr);
  update_summary();
  return found;
}

void Buffer::zero_unwritten(const Region& region, const Origin* reader) {
  region.for_each_run([&](int64_t offset) {
    written_.for_each_range(offset, offset + region.run, false, [&](int64_t first, int64_t end) {
      if (!is_poisoned_) std::memset(data_ + first, 0, end - first);
      if (reader != nullptr) undefined_.assign({.offset = first, .run = end - first}, true);
    });
  });
  written_.assign(region, true);
  if (reader != nullptr) record_origin(region, *reader);
}

void Buffer::mark_undefined(const Ref& ref, const Plane& plane, Taint& taint) const {
  const int bytes = plane.bytes();
  for_each_row(ref, plane, [&](int64_t offset, int64_t mask_first, int64_t count) {
    undefined_.for_each_range(
        offset, offset + count * bytes, true, [&](int64_t first, int64_t end) {
          if (!taint.any()) {
            taint.mask.resize(ref.shape.product());
            taint.origin = origin_at(first, end);
          }
          const auto row = taint.mask.begin() + mask_first;
          std::fill(row + (first - offset) / bytes, row + (end - offset + bytes - 1) / bytes, 1);
        });
  });
}

void Buffer::store_undefined(const Ref& ref, const Plane& plane, const Taint& taint) {
  const int bytes = plane.bytes();
  for_each_row(ref, plane, [&](int64_t offset, int64_t mask_first, int64_t count) {
    const uint8_t* row = taint.mask.data() + mask_first;
    const uint8_t* row_end = row + count;
    for (const uint8_t* first = find_byte(row, row_end, 1); first != row_end;) {
      const uint8_t* end = find_byte(first, row_end, 0);
      undefined_.assign({.offset = offset + (first - row) * bytes, .run = (end - first) * bytes},
                        true);
      first = find_byte(end, row_end, 1);
    }
  });
  has_stored_undefined_ = true;
  record_origin(plane.region(), taint.origin);
}

void Buffer::record_origin(const Region& region, const Origin& origin) {
  const OriginRange range{region.offset, region.end(), origin};
  std::erase_if(origins_, [&](const OriginRange& old) {
    return old.first >= range.first && old.end <= range.end;
  });
  if (origins_.size() == kMostOrigins) origins_.erase(origins_.begin() + 1);
  origins_.push_back(range);
}

Origin Buffer::origin_at(int64_t first, int64_t end) const {
  for (const OriginRange& range : origins_ | std::views::reverse) {
    if (range.first < end && first < range.end) return range.origin;
  }
  return origins_.front().origin;
}

void Buffer::update_summary() {
  all_defined_.store(written_.full() && undefined_.empty(), std::memory_order_release);
}

}  // namespace drypod::memory
