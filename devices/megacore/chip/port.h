#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "drypod/devices/interface/device.h"
#include "drypod/devices/megacore/chip/constant_memory.h"
#include "drypod/devices/megacore/chip/executable.h"
#include "drypod/devices/megacore/chip/semaphores.h"
#include "drypod/devices/memory/buffer.h"

namespace drypod::megacore {

// By buffer number. A chip's cores hold the same entries for what they share.
using Buffers = std::vector<std::shared_ptr<memory::Buffer>>;

// The part of a core that DMAs and signals reach: its memory and semaphores. Thread-safe.
class Port {
 public:
  struct Transfer {
    int32_t semaphore;
    int64_t amount;
    Semaphores::Signaller from;
    std::optional<memory::Ref> source;
    std::optional<memory::Ref> destination;
  };

  // A shorter copy is quicker to make than to keep track of.
  static constexpr int64_t kLeastDeferredBytes = 16 << 10;

  // `number` is the core's number in its run.
  Port(const Executable& executable, CoreId id, int number, Buffers buffers,
       const ConstantMemory& constants, devices::Environment& environment)
      : executable_(executable),
        id_(id),
        number_(number),
        buffers_(std::move(buffers)),
        semaphores_(executable.debug.semaphore_count()),
        constants_(constants),
        environment_(environment) {}

  const Executable& executable() const { return executable_; }
  CoreId id() const { return id_; }
  int number() const { return number_; }
  memory::Buffer& buffer(int32_t index) const { return *buffers_[index]; }
  const Buffers& buffers() const { return buffers_; }
  Semaphores& semaphores() { return semaphores_; }

  // `spare` holds the elements unless the reference is plain and in bounds. Those that are out of
  // bounds are undefined.
  memory::View read(const memory::Ref& ref, std::byte* spare, uint32_t site,
                    memory::Taint* taint) const {
    if (!ref.in_bounds()) return read_overrun(ref, spare, site, taint);
    buffer(ref.buffer).prepare_read(ref, {id_, site, ref.buffer}, taint);
    return memory::read(buffer(ref.buffer).data_to_read(ref), ref, spare);
  }
  // The reference must be in bounds.
  void write(const memory::Ref& ref, const memory::View& value, const memory::Taint* taint) const;

  // Adds to the elements, atomically. `taint` is that of the addends, or null if none is followed.
  // Returns the old values as 32-bit lanes, and gives `taint` what is undefined in them as well.
  std::vector<uint32_t> add(const memory::Ref& ref, const memory::View& addends, uint32_t site,
                            memory::Taint* taint) const;

  void signal(int32_t semaphore, int64_t amount, Semaphores::Signaller from) {
    if (semaphores_.signal(semaphore, amount, from)) environment_.wake(number_);
  }

  // Remembers one or both ends of a DMA, if its semaphore outlives the kernel.
  void note_transfer(int32_t semaphore, int64_t amount, Semaphores::Signaller from,
                     const memory::Ref* source, const memory::Ref* destination);
  // Oldest first. Only while no core runs.
  const std::vector<Transfer>& transfers() const { return transfers_; }

 private:
  memory::View read_overrun(const memory::Ref& ref, std::byte* spare, uint32_t site,
                            memory::Taint* taint) const;

  const Executable& executable_;
  CoreId id_;
  int number_;
  Buffers buffers_;
  Semaphores semaphores_;
  const ConstantMemory& constants_;
  devices::Environment& environment_;
  std::mutex mutex_;
  std::vector<Transfer> transfers_;
};

}  // namespace drypod::megacore
