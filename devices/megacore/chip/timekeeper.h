#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "drypod/devices/megacore/chip/dma_engine.h"
#include "drypod/devices/megacore/chip/fabric.h"
#include "drypod/devices/timing/tracer.h"

namespace drypod::megacore {

// Follows one core for the timing model.
//
// The emulator moves a step's blocks just before the step. The trace has them as the hardware's
// pipeline does: a fetch starts a step early, and a write-back is awaited a step late.
class Timekeeper {
 public:
  Timekeeper(const Fabric& fabric, CoreId core);

  // Before each instruction.
  void reach(size_t pc) {
    if (const int32_t stretch = program_.stretch_at[pc]; stretch != Program::kNoStretch) {
      tracer_.work(prices_[stretch]);
    }
  }
  void delay(int64_t nanoseconds);
  void enter_scope(const std::string& name) { tracer_.enter_scope(tracer_.name(name)); }
  void leave_scope() { tracer_.leave_scope(); }

  void signal(devices::Address semaphore, int64_t amount);
  void transfer(const Transfer& transfer);
  // For a wait that has passed, or a read that has seen `amount`.
  void wait(int32_t semaphore, int64_t amount, int64_t taken, uint32_t site);
  void keep(int32_t semaphore, int32_t key);

  // These take the part of a window's array that is moved. A step's moves end in `start_step`, and
  // the last ones in `drain`.
  void fetch(const Window& window, const memory::Ref& block);
  void write_back(const Window& window, const memory::Ref& block);
  void start_step();
  void drain();

  void finish(std::string& trace) { tracer_.finish(trace); }

 private:
  timing::Transfer block_transfer(const Window& window, const memory::Ref& block, bool is_fetch);
  void await_blocks(std::vector<timing::Wait>& waits);
  void copy_kept_operands();
  timing::Place place_of(CoreId core, int32_t buffer) const;
  timing::Name name_of(int32_t buffer, const char* prefix);
  void spend(double cycles);

  const Fabric& fabric_;
  const Program& program_;
  const timing::Spec& spec_;
  std::span<const timing::Work> prices_;
  CoreId core_;
  timing::Tracer tracer_;

  std::vector<std::optional<timing::Name>> semaphore_names_;  // by array
  struct BufferName {
    const char* prefix;
    timing::Name name;
  };
  std::vector<std::vector<BufferName>> buffer_names_;  // by buffer

  std::optional<size_t> prefetch_position_;  // at the start of the step before
  std::vector<timing::Wait> due_;            // before the next step
  std::vector<timing::Wait> due_later_;      // before the one after that
};

}  // namespace drypod::megacore
