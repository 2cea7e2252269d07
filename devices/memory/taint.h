#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "drypod/core/base/ids.h"
#include "drypod/devices/memory/ref.h"

namespace drypod::memory {

// Why an element cannot be trusted, which decides the finding if it is used. Each is a bit of a
// mask.
enum Cause : uint8_t {
  kUnwritten = 1,
  kWildAddress = 2,  // it was loaded from an address that an unwritten value decided
  kOutOfBounds = 4,
  kRace = 8,
  kBrokenPromise = 16,
};

// Where an untrusted value first appeared. `site` and `buffer` index the kernel that `core` ran.
struct Origin {
  enum class Reason : uint8_t {
    kScratch,      // that nothing has written
    kOutput,       // likewise
    kOperand,      // an earlier kernel, or `lax.empty`, left it undefined
    kOverhang,     // the part of a block that is outside its array
    kTilePadding,  // beyond the array's last row or column
    kMaskedOff,    // a lane that a subcore's masked load left out
    kLeftOver,     // by another step of a parallel axis, beside what this step wrote
    kPastTheEnd,
    kRace,
    kFalseMultiple,
    kOtherGroup,      // of a union of references has taken the memory
    kOtherIteration,  // of a parallel axis wrote all that was read
  };

  CoreId core;
  uint32_t site = 0;
  int32_t buffer = 0;
  Reason reason = Reason::kScratch;
  // Past the end: how. Of a false multiple: `start` is the value, and `extent` its supposed factor.
  Violation violation;
  std::optional<uint32_t> load_site;  // whose address the value decided, in the same kernel

  Cause cause() const;
};

// Which elements of a value are undefined, and why.
//
// Definedness travels with the data. A read gives a mask if its bytes were never written, lie past
// the end of their buffer, or race with a DMA; the read becomes the mask's origin. Each op computes
// its result's mask from its operands', and a store or DMA writes the mask into the target Buffer.
// Nothing is reported until a masked element decides an address, a branch or a count, or is left in
// an output. So a kernel may load garbage and select it away, and one that never meets an undefined
// value handles no masks.
struct Taint {
  // The causes of each element, in row-major order. Empty when all are defined.
  std::vector<uint8_t> mask;
  std::vector<Origin> origins;  // one for each cause in the mask

  bool any() const { return !mask.empty(); }
  uint8_t causes() const;

  void clear() {
    mask.clear();
    origins.clear();
  }
  // These keep the origin that a cause already has.
  void add_origin(const Origin& origin);
  void add_origins(const Taint& other);
  // Adds what is undefined in a value of the same shape.
  void merge(const Taint& other);
  // Gives the origin's cause to all of a value's `elements`.
  void mark_all(int64_t elements, const Origin& origin);
  // Call after changing the mask. Drops the origins that it no longer needs, or all of it.
  void trim();
};

}  // namespace drypod::memory
