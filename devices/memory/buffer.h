#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "drypod/devices/memory/byte_set.h"
#include "drypod/devices/memory/ref.h"
#include "drypod/devices/memory/taint.h"

namespace drypod::memory {

// Emulated memory that tracks which of its bytes are defined. It does not own the bytes.
//
// A byte that was never written becomes zero when first read, so results never depend on the host's
// memory and nothing is cleared in advance. Any thread may call it, but `rebind` to another address
// must not overlap a use of `data`.
class Buffer {
 public:
  Buffer(std::byte* data, int64_t size, bool defined);

  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }
  bool is_all_defined() const { return all_defined_.load(std::memory_order_acquire); }

  // Points the buffer at `data`, all of which then counts as defined, or as never written.
  void rebind(std::byte* data, bool defined);

  // For an operand, before any use: what is poisoned in it counts as never written.
  void find_poison();
  // Poisons what was never written, and it stays never written. After either of these, a read
  // leaves such bytes as they are, until `rebind`.
  void poison_unwritten();

  // Call before reading `ref`. If `taint` is given, it is set to what is undefined there.
  void prepare_read(const Ref& ref, const Origin& reader, Taint* taint);
  // Call before writing `ref`. `taint`, if given, has the reference's shape.
  void prepare_write(const Ref& ref, const Taint* taint);

  struct Undefined {
    int64_t first;  // a range of bytes that holds all that is undefined
    int64_t end;
    std::optional<Origin> origin;  // absent if the bytes were never written
  };
  // Call before the whole buffer becomes a result. Zeroes what was never written, unless it is
  // poisoned. Returns the extent of the undefined bytes, unless there are none or the caller gave
  // them.
  std::optional<Undefined> seal();

 private:
  struct OriginRange {
    int64_t first;
    int64_t end;
    Origin origin;
  };

  void zero_unwritten(const Region& region, const Origin* reader);
  void mark_undefined(const Ref& ref, const Plane& plane, Taint& taint) const;
  void store_undefined(const Ref& ref, const Plane& plane, const Taint& taint);
  void record_origin(const Region& region, const Origin& origin);
  Origin origin_at(int64_t first, int64_t end) const;
  void update_summary();

  std::byte* data_;
  const int64_t size_;
  std::atomic<bool> all_defined_;

  std::mutex mutex_;
  bool is_poisoned_ = false;
  bool came_poisoned_ = false;
  bool has_stored_undefined_ = false;
  ByteSet written_;
  ByteSet undefined_;                 // written, or zeroed, but with no defined value
  std::vector<OriginRange> origins_;  // where recent undefined values came from; newest last
};

}  // namespace drypod::memory
