#pragma once

#include <cstdint>
#include <string>

#include "drypod/devices/interface/debug_info.h"
#include "drypod/devices/interface/event_log.h"
#include "drypod/devices/memory/ref.h"

namespace drypod::devices {

// Some bytes of one copy of a buffer.
struct Extent {
  Address buffer;
  Region region;
};

// Puts one instruction stream's probe events in the user's terms. Only the stream's thread may
// call it.
class Symbolizer {
 public:
  virtual ~Symbolizer() = default;

  virtual CoreId id() const = 0;
  virtual const DebugInfo& kernel() const = 0;
  // "core 1", or "core (3,0) BRISC": without the chip.
  virtual std::string name() const = 0;

  // What a reference of `core` covers. The buffers of a tile chip are its allocations.
  virtual Extent locate(CoreId core, const memory::Ref& ref) const = 0;
  virtual BufferInfo describe_buffer(Address buffer) const = 0;

  // The semaphore that `Probe::Wait` names by this index.
  virtual Address own_semaphore(int32_t index) const = 0;
  virtual std::string semaphore_name(Address semaphore) const = 0;
  virtual bool counts_bytes(Address semaphore) const = 0;
  // As `name`, for the owner of a semaphore or buffer.
  virtual std::string owner_name(CoreId owner) const = 0;

  // As in CoreLog, or 0 if the stream keeps none.
  virtual uint32_t epoch() const = 0;
};

}  // namespace drypod::devices
