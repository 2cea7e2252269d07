#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "drypod/devices/tile/tensix/expander.h"
#include "drypod/devices/tile/tensix/matrix_unit.h"
#include "drypod/devices/tile/tensix/packer.h"
#include "drypod/devices/tile/tensix/vector_values.h"

namespace drypod::tile::tensix {

// One core's coprocessor, as the firmware leaves it for a kernel. Its three threads are those of
// unpack, math and pack. An instruction takes effect as it is issued, so the processor that issues
// it waits if it must. Not thread-safe. Its functions throw Unsupported.
class Coprocessor {
 public:
  static constexpr uint32_t kThreads = 3;
  static constexpr uint32_t kSemaphores = 8;

  // `core` outlives it.
  Coprocessor(Architecture architecture, Surroundings& core);

  // These return false if the thread has stalled. It then takes no instruction until `resume` has
  // returned true.
  bool issue(uint32_t thread, Instruction instruction);
  bool resume(uint32_t thread);
  bool is_stalled(uint32_t thread) const { return !queues_[thread].instructions.empty(); }
  // Rises with each instruction that is executed.
  int64_t executed() const { return executed_; }

  // See VectorValues::call.
  uint32_t call_vector(uint32_t thread, Instruction instruction,
                       std::span<const uint32_t, 4> operands, const VectorValues::Roots& roots);

  // What the processors reach through memory. The words of configuration count through both banks.
  Thread& thread(uint32_t index) { return threads_[index]; }
  Expander& expander(uint32_t thread) { return queues_[thread].expander; }
  uint32_t read_configuration(uint32_t word) const;
  void write_configuration(uint32_t word, uint32_t value);
  uint32_t read_semaphore(uint32_t index);
  void post(uint32_t semaphore);
  void take(uint32_t semaphore);
  // Rises whenever a semaphore changes.
  int64_t version() const { return version_; }

 private:
  struct Queue {
    Expander expander;
    std::vector<Instruction> instructions;
    size_t next = 0;
    VectorValues values;
  };
  struct Semaphore {
    uint32_t value = 0;
    uint32_t most = 1;
  };

  // These return false, and do nothing, if the thread must wait.
  bool execute(Thread& thread, Instruction instruction);
  bool synchronise(Thread& thread, Instruction instruction);
  bool await_semaphores(Thread& thread, Instruction instruction);

  void execute_scalar(Thread& thread, Instruction instruction);
  void configure(Thread& thread, Instruction instruction);
  void set_setting(uint32_t bank, uint32_t word, uint32_t value);
  uint32_t words_in_bank() const { return state_.architecture == kWormhole ? 188 : 224; }

  State state_;
  std::array<Thread, kThreads> threads_;
  std::array<Queue, kThreads> queues_;
  MatrixUnit matrix_unit_;
  VectorUnit vector_unit_;
  Packer packer_;
  std::array<Semaphore, kSemaphores> semaphores_;
  std::array<const Thread*, 8> lock_holders_{};
  int64_t executed_ = 0;
  int64_t version_ = 0;
};

}  // namespace drypod::tile::tensix
