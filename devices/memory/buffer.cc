#include "drypod/devices/memory/buffer.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "drypod/devices/memory/poison.h"

namespace drypod::memory {
namespace {

using Reason = Origin::Reason;

constexpr size_t kMostOrigins = 16;
constexpr size_t kMostDeferredCopies = 16;

void mark_padding(const Ref& ref, Origin reader, Taint& taint) {
  std::vector<uint8_t> padding(ref.shape.product(), kUnwritten);
  std::byte defined{0};
  copy(ref.valid, 1, View::dense(padding.data(), ref.shape, 1),
       {&defined, Dims::filled(ref.shape.size(), 0)});
  taint.mask.resize(padding.size());
  for (size_t i = 0; i < padding.size(); ++i) taint.mask[i] |= padding[i];
  reader.reason = Reason::kTilePadding;
  taint.add_origin(reader);
}

// Grows `range` to hold every byte that is, or is not, a member.
void include(std::optional<ByteRange>& range, const ByteSet& bytes, int64_t size, bool member) {
  bytes.for_each_range(0, size, member, [&](int64_t first, int64_t end) {
    range = range ? ByteRange{std::min(range->first, first), std::max(range->end, end)}
                  : ByteRange{first, end};
  });
}

}  // namespace

Buffer::Buffer(std::byte* data, ElementType type, int64_t size, Blank blank)
    : data_(data),
      type_(type),
      size_(size),
      all_defined_(!blank),
      blank_(blank.value_or(Reason::kOperand)),
      written_(size) {
  written_.reset(!blank);
}

void Buffer::rebind(std::byte* data, Blank blank) {
  if (data != data_) data_ = data;  // another core may be reading a pointer that stays the same
  if (!blank && is_all_defined() && !has_deferred()) return;
  const std::scoped_lock lock(mutex_);
  deferred_.clear();
  has_deferred_.store(false, std::memory_order_release);
  blank_ = blank.value_or(Reason::kOperand);
  written_.reset(!blank);
  written_in_iteration_.reset();
  layers_.clear();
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
  if (std::exchange(is_poisoned_, true)) return;
  written_.for_each_range(0, size_, false,
                          [&](int64_t first, int64_t end) { poison(type_, data_, first, end); });
}

void Buffer::begin_iteration() {
  const std::scoped_lock lock(mutex_);
  if (written_.empty()) return;
  if (!written_in_iteration_) written_in_iteration_.emplace(size_);
  written_in_iteration_->reset(false);
  update_summary();
}

void Buffer::prepare_read(const Ref& ref, const Origin& reader, Taint* taint) {
  if (taint != nullptr) taint->clear();
  if (!is_all_defined()) {
    const std::scoped_lock lock(mutex_);
    for (int i = 0; i < plane_count(ref); ++i) {
      const Region region = plane_of(ref, i).region();
      if (!written_.has_any(region, false)) continue;
      fill_unwritten(region, taint != nullptr ? &reader : nullptr);
    }
    if (taint != nullptr) {
      for (const Layer& layer : layers_) {
        const auto first = mark_elements(ref, layer.bytes, true, layer.cause, taint->mask);
        if (first) taint->add_origin(layer.origin_at(*first));
      }
      mark_other_iterations(ref, reader, *taint);
    }
    update_summary();
  }
  if (taint != nullptr && ref.valid != ref.shape) mark_padding(ref, reader, *taint);
}

void Buffer::prepare_write(const Ref& ref, const Taint* taint) {
  const bool is_tainted = taint != nullptr && taint->any();
  if (!is_tainted && is_all_defined()) return;

  const std::scoped_lock lock(mutex_);
  const bool is_whole = ref.type == ref.stored && bit_width(ref.type) >= 8 && ref.offset == 0 &&
                        ref.valid.product() * storage_bytes(ref.type) == size_;
  if (is_whole) assign_written({.run = size_});
  for (int i = 0; !is_whole && i < plane_count(ref); ++i) {
    const Plane plane = plane_of(ref, i);
    const Region region = plane.region();
    // The rest of a byte that is written only in part must not keep the host's contents.
    if (plane.bits < 8) fill_unwritten(region, nullptr);
    assign_written(region);
  }
  for (size_t i = 0; is_tainted && i < taint->origins.size(); ++i) {
    const Origin& origin = taint->origins[i];
    Layer& layer = layer_of(origin.cause());
    mark_bytes(ref, taint->mask, layer.cause, layer.bytes);
    for (int p = 0; p < plane_count(ref); ++p) layer.record(plane_of(ref, p).region(), origin);
    has_stored_unwritten_ |= layer.cause == kUnwritten;
  }
  update_summary();
}

void Buffer::note_written(const Region& region) {
  const std::scoped_lock lock(mutex_);
  assign_written(region);
  update_summary();
}

bool Buffer::defer_copy(ByteRange bytes, const std::byte* source) {
  const std::scoped_lock lock(mutex_);
  if (deferred_.size() == kMostDeferredCopies) return false;
  deferred_.push_back({bytes, source});
  has_deferred_.store(true, std::memory_order_release);
  return true;
}

// A read within one deferred copy goes to its source. Otherwise each copy that the reference meets
// is made now, unless all of it is about to be overwritten.
std::byte* Buffer::settle(const Ref& ref, bool writes) {
  ByteRange touched{size_, 0};
  bool is_run = ref.is_plain();
  for (int i = 0; i < plane_count(ref); ++i) {
    const Region region = plane_of(ref, i).region();
    if (region.empty()) continue;
    touched = {std::min(touched.first, region.offset), std::max(touched.end, region.end())};
    is_run &= region.counts.empty();
  }
  const std::scoped_lock lock(mutex_);
  for (auto copy = deferred_.begin(); copy != deferred_.end();) {
    const auto [first, end] = copy->bytes;
    if (end <= touched.first || touched.end <= first) {
      ++copy;
      continue;
    }
    if (!writes && first <= touched.first && touched.end <= end) {
      return const_cast<std::byte*>(copy->source) - first;
    }
    if (!writes || !is_run || first < touched.first || touched.end < end) {
      std::copy_n(copy->source, end - first, data_ + first);
    }
    copy = deferred_.erase(copy);
  }
  has_deferred_.store(!deferred_.empty(), std::memory_order_release);
  return data_;
}

void Buffer::peek(const Ref& ref, std::byte* out) {
  const int bytes = storage_bytes(ref.type);
  copy_dense(ref.shape, bytes, out, ref.view(data_to_read(ref)));
  const std::scoped_lock lock(mutex_);
  std::vector<uint8_t> unwritten;
  mark_elements(ref, written_, false, kUnwritten, unwritten);
  for (int64_t i = 0; i < std::ssize(unwritten); ++i) {
    if (unwritten[i] != 0) poison(type_, out, i * bytes, (i + 1) * bytes);
  }
}

bool Buffer::was_read_blank() {
  const std::scoped_lock lock(mutex_);
  return was_read_blank_;
}

bool Buffer::holds_undefined_values() {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(layers_, [](const Layer& layer) { return !layer.bytes.empty(); });
}

void Buffer::assign_written(const Region& region) {
  written_.assign(region, true);
  if (written_in_iteration_) written_in_iteration_->assign(region, true);
  for (Layer& layer : layers_) layer.bytes.assign(region, false);
}

void Buffer::mark(const Region& region, const Origin& origin) {
  const std::scoped_lock lock(mutex_);
  Layer& layer = layer_of(origin.cause());
  layer.bytes.assign(region, true);
  layer.record(region, origin);
  update_summary();
}

std::vector<Buffer::Undefined> Buffer::seal() {
  if (is_all_defined() || size_ == 0) return {};
  poison_unwritten();

  const std::scoped_lock lock(mutex_);
  std::vector<Undefined> found;
  layer_of(kUnwritten);
  for (const Layer& layer : layers_) {
    if (layer.cause == kUnwritten && came_poisoned_ && !has_stored_unwritten_) continue;
    std::optional<ByteRange> range;
    include(range, layer.bytes, size_, true);
    const auto origin = range ? std::optional(layer.origin_at(*range)) : std::nullopt;
    if (layer.cause == kUnwritten) include(range, written_, size_, false);
    if (range) found.push_back({*range, origin});
  }
  return found;
}

void Buffer::Layer::record(const Region& region, const Origin& origin) {
  const ByteRange range{region.offset, region.end()};
  std::erase_if(origins, [&](const auto& old) {
    return old.first.first >= range.first && old.first.end <= range.end;
  });
  if (origins.size() == kMostOrigins) origins.erase(origins.begin() + 1);
  origins.emplace_back(range, origin);
}

const Origin& Buffer::Layer::origin_at(ByteRange range) const {
  for (const auto& [own, origin] : origins | std::views::reverse) {
    if (own.first < range.end && range.first < own.end) return origin;
  }
  return origins.front().second;
}

Buffer::Layer& Buffer::layer_of(Cause cause) {
  const auto layer = std::ranges::find(layers_, cause, &Layer::cause);
  return layer != layers_.end() ? *layer : layers_.emplace_back(Layer{cause, ByteSet(size_)});
}

void Buffer::fill_unwritten(const Region& region, const Origin* reader) {
  Origin origin = reader != nullptr ? *reader : Origin();
  origin.reason = blank_;
  Layer* const layer = reader != nullptr ? &layer_of(origin.cause()) : nullptr;
  region.for_each_run([&](int64_t offset) {
    written_.for_each_range(offset, offset + region.run, false, [&](int64_t first, int64_t end) {
      was_read_blank_ = true;
      if (!is_poisoned_) poison(type_, data_, first, end);
      if (layer != nullptr) layer->bytes.assign({.offset = first, .run = end - first}, true);
    });
  });
  written_.assign(region, true);
  if (layer != nullptr) layer->record(region, origin);
}

// A step that fills only the first rows of a buffer reads the rest as padding, whoever wrote it. A
// step that reads nothing of its own relies on another.
void Buffer::mark_other_iterations(const Ref& ref, Origin reader, Taint& taint) const {
  std::vector<uint8_t> stale;
  if (!written_in_iteration_ ||
      !mark_elements(ref, *written_in_iteration_, false, kUnwritten, stale)) {
    return;
  }
  const bool is_whole = std::ranges::find(stale, 0) == stale.end();
  reader.reason = is_whole ? Reason::kOtherIteration : Reason::kLeftOver;
  const Cause cause = reader.cause();
  taint.mask.resize(stale.size());
  for (size_t i = 0; i < stale.size(); ++i) {
    taint.mask[i] |= (stale[i] & ~taint.mask[i] & kUnwritten) != 0 ? cause : 0;
  }
  taint.add_origin(reader);
  taint.trim();
}

void Buffer::update_summary() {
  const bool is_defined =
      written_.full() && (!written_in_iteration_ || written_in_iteration_->full()) &&
      std::ranges::all_of(layers_, [](const Layer& layer) { return layer.bytes.empty(); });
  all_defined_.store(is_defined, std::memory_order_release);
}

}  // namespace drypod::memory
