#pragma once

#include <cstdint>

#include "drypod/devices/interface/probe.h"

namespace drypod::checks {

// A hash of where a DMA takes each byte from; never 0. DMAs with one key that overlap write the
// same bytes there, provided that their source is the same `version` of its buffer. `owner` says
// whose copy of that buffer it is.
uint64_t copy_key(const devices::Dma& dma, CoreId owner, uint64_t version);

// Where one run of bytes comes from, in a buffer that never changes.
struct Provenance {
  CoreId owner;
  int32_t buffer;
  int64_t shift;  // from an offset in the copy to that in the buffer
};

// The key of a DMA that puts such a run in place, directly or from a copy.
uint64_t copy_key(const Provenance& provenance);

}  // namespace drypod::checks
