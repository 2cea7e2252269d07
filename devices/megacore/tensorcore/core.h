#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "drypod/devices/interface/device.h"
#include "drypod/devices/megacore/chip/dma_engine.h"
#include "drypod/devices/megacore/chip/fabric.h"
#include "drypod/devices/megacore/chip/port.h"
#include "drypod/devices/megacore/chip/sync_unit.h"
#include "drypod/devices/megacore/chip/witness.h"
#include "drypod/devices/megacore/tensorcore/grid_walk.h"
#include "drypod/devices/megacore/tensorcore/matrix_units.h"
#include "drypod/devices/megacore/tensorcore/pipeline.h"
#include "drypod/devices/megacore/tensorcore/registers.h"

namespace drypod::megacore {

// A TensorCore: a resumable interpreter of a program, with no thread or stack of its own.
class Core {
 public:
  struct Setup {
    CoreId id;
    int number;        // in its run
    int32_t position;  // its chip's logical device id
    Dims grid_bounds;
    Buffers buffers;
    std::byte* arena;
  };

  Core(const Fabric& fabric, Setup setup);

  // Runs up to the body of its first step, so that its windows are filled.
  void enter();
  devices::Run::Status resume();
  // Called once, when no core can go on.
  void testify(devices::Outcome& outcome, std::string& trace);

  // The rest is for instructions.
  const Program& program() const { return port_.program(); }
  int32_t position() const { return position_; }
  Port& port() { return port_; }
  Registers& registers() { return registers_; }
  Witness& witness() { return witness_; }
  SyncUnit& sync() { return sync_; }
  Pipeline& pipeline() { return pipeline_; }
  MatrixUnits& matrix_units() { return matrix_units_; }
  const GridWalk& grid() const { return grid_; }
  uint64_t& random_state() { return random_state_; }

  size_t pc() const { return pc_; }
  void jump(size_t pc) { pc_ = pc; }
  // Starts the next grid step, or ends the kernel.
  void next_step();
  // Ends a synchronising instruction. One that did not pass is tried again when the core is woken.
  void synchronised(bool passed);
  void yield() { time_left_ = 0; }

  // Returns the elements, in place where it can, and sets `result`'s taint.
  memory::View load(const memory::Ref& ref, std::byte* spare, const Register& result);
  void store(const memory::Ref& ref, const memory::View& value, const memory::Taint* taint);
  // Makes a scoped buffer undefined again.
  void enter_scope(int32_t index);

  // Only while tracking. `decision` is what the value decides, such as "a branch".
  void require_defined(const Register& value, std::string_view decision);
  void print(std::string text);

 private:
  enum class State : uint8_t { kRunning, kBlocked, kFinished, kHalted };

  template <typename Condition>
  void run_while(const Condition& condition);
  template <typename Condition>
  void interpret_while(const Condition& condition);

  const Fabric& fabric_;
  int32_t position_;
  Port port_;
  Registers registers_;
  Witness witness_;
  DmaEngine dma_;
  SyncUnit sync_;
  Pipeline pipeline_;
  MatrixUnits matrix_units_{witness_};
  GridWalk grid_;

  State state_ = State::kRunning;
  size_t pc_ = 0;
  int64_t time_left_ = 0;
  uint64_t random_state_ = 0;
  memory::Taint loaded_;
};

}  // namespace drypod::megacore
