#pragma once

#include <optional>

#include "drypod/devices/memory/byte_set.h"
#include "drypod/devices/memory/ref.h"
#include "drypod/devices/memory/taint.h"

// Converts between sets of a buffer's bytes and masks of a reference's elements.
namespace drypod::memory {

struct ByteRange {
  int64_t first;
  int64_t end;
};

// Gives `cause` to each element that has a byte which is, or is not, a `member` of the set. Returns
// the first run of such bytes. The mask grows to the reference's size only if there is one.
std::optional<ByteRange> mark_elements(const Ref& ref, const ByteSet& bytes, bool member,
                                       Cause cause, std::vector<uint8_t>& mask);

// Adds to the set the bytes of each element that has `cause`.
void mark_bytes(const Ref& ref, const std::vector<uint8_t>& mask, Cause cause, ByteSet& bytes);

}  // namespace drypod::memory
