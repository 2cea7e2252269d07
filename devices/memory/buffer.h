#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>
#include <optional>
#include <vector>

#include "drypod/devices/memory/byte_set.h"
#include "drypod/devices/memory/masks.h"
#include "drypod/devices/memory/ref.h"
#include "drypod/devices/memory/taint.h"

namespace drypod::memory {

// Emulated memory that tracks which of its bytes are defined. It does not own the bytes.
//
// A byte that was never written is poisoned when first read, so results never depend on the host's
// memory and nothing is filled in advance. A copy from memory that never changes may be deferred:
// the bytes are read from there until a part of them is written. Any thread may call it, but
// `rebind` to another address must not overlap a use of `data`.
class Buffer {
 public:
  // Why a buffer's bytes start undefined; nothing if they are defined.
  using Blank = std::optional<Origin::Reason>;

  Buffer(std::byte* data, ElementType type, int64_t size, Blank blank);

  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }
  bool is_all_defined() const { return all_defined_.load(std::memory_order_acquire); }

  // Held from the read to the write of an atomic update.
  std::mutex& update_mutex() { return update_mutex_; }

  // Points the buffer at `data`, and starts afresh.
  void rebind(std::byte* data, Blank blank);
  // For an operand, before any use: what is poisoned in it counts as never written.
  void find_poison();
  // Poisons what was never written, and it stays never written.
  void poison_unwritten();
  // From now on, what has been written so far is another iteration's, until it is written again.
  void begin_iteration();

  // Call before reading `ref`. If `taint` is given, it is set to what is undefined there.
  void prepare_read(const Ref& ref, const Origin& reader, Taint* taint);
  // Call before writing `ref`. `taint`, if given, has the reference's shape.
  void prepare_write(const Ref& ref, const Taint* taint);
  // As that, for bytes that hold defined values already.
  void note_written(const Region& region);

  // `prepare_write` must come first. Returns false, and does nothing, if it has too many already.
  bool defer_copy(ByteRange bytes, const std::byte* source);
  // What stands for `data` in a read of `ref`.
  std::byte* data_to_read(const Ref& ref) { return has_deferred() ? settle(ref, false) : data_; }
  // Returns `data`, for a write to all of `ref`.
  std::byte* data_to_write(const Ref& ref) { return has_deferred() ? settle(ref, true) : data_; }

  // Copies the elements of a plain reference to `out`, densely, and marks nothing as read. What was
  // never written comes out as poison.
  void peek(const Ref& ref, std::byte* out);

  // Whether a byte has ever been read before it was written.
  bool was_read_blank();
  // Whether something undefined has been stored, and is still there.
  bool holds_undefined_values();

  // Makes bytes that have been written undefined, and leaves their values.
  void mark(const Region& region, const Origin& origin);

  struct Undefined {
    ByteRange bytes;               // that hold all that has this cause
    std::optional<Origin> origin;  // absent if the bytes were never written
  };
  // Call before the whole buffer becomes a result. Poisons what was never written. Returns what is
  // undefined, by cause, but for poison that the caller gave.
  std::vector<Undefined> seal();

 private:
  // The bytes that were written, or poisoned, with values of one cause.
  struct Layer {
    Cause cause;
    ByteSet bytes;
    std::vector<std::pair<ByteRange, Origin>> origins;  // of recent values; newest last

    void record(const Region& region, const Origin& origin);
    const Origin& origin_at(ByteRange range) const;
  };

  struct DeferredCopy {
    ByteRange bytes;
    const std::byte* source;
  };

  bool has_deferred() const { return has_deferred_.load(std::memory_order_acquire); }
  std::byte* settle(const Ref& ref, bool writes);
  void assign_written(const Region& region);
  Layer& layer_of(Cause cause);
  void fill_unwritten(const Region& region, const Origin* reader);
  void mark_other_iterations(const Ref& ref, Origin reader, Taint& taint) const;
  void update_summary();

  std::byte* data_;
  const ElementType type_;
  const int64_t size_;
  std::atomic<bool> all_defined_;
  std::atomic<bool> has_deferred_ = false;

  std::mutex update_mutex_;
  std::mutex mutex_;
  Origin::Reason blank_;
  bool is_poisoned_ = false;  // all that was never written
  bool came_poisoned_ = false;
  bool has_stored_unwritten_ = false;
  bool was_read_blank_ = false;
  ByteSet written_;
  std::optional<ByteSet> written_in_iteration_;
  std::vector<Layer> layers_;
  std::vector<DeferredCopy> deferred_;
};

}  // namespace drypod::memory
