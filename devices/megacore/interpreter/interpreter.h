#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "drypod/devices/interface/inspector.h"
#include "drypod/devices/megacore/chip/core.h"
#include "drypod/devices/megacore/interpreter/grid_walk.h"
#include "drypod/devices/megacore/interpreter/matrix_units.h"
#include "drypod/devices/megacore/interpreter/pipeline.h"
#include "drypod/devices/megacore/interpreter/registers.h"

namespace drypod::megacore {

// Interprets a Program, step by step through its share of the grid.
class Interpreter final : public Core {
 public:
  Interpreter(const Fabric& fabric, const Program& program, const CoreSetup& setup);

  void enter() override;
  devices::Run::Status resume() override;
  void collect(devices::Outcome& outcome, std::string& trace) override;
  bool has_finished() const override { return state_ == State::kFinished; }
  bool is_blocked() const override { return state_ == State::kBlocked; }

  // The rest is for instructions.
  Registers& registers() { return registers_; }
  Pipeline& pipeline() { return pipeline_; }
  MatrixUnits& matrix_units() { return matrix_units_; }
  const GridWalk& grid() const { return grid_; }
  uint64_t& random_state() { return random_state_; }

  size_t pc() const { return pc_; }
  void jump(size_t pc) { pc_ = pc; }
  // Sets the indices for the index maps, which run a step ahead. Skips them if no step is left.
  void look_ahead();
  // Starts the next grid step, or ends the kernel.
  void next_step();
  // Ends a synchronising instruction. One that did not pass is tried again when the core is woken.
  void end_sync(bool passed);
  void yield() { time_left_ = 0; }

  // Returns the elements, in place where it can, and sets `result`'s taint.
  memory::View load(const memory::Ref& ref, std::byte* spare, const Register& result);
  void store(const memory::Ref& ref, const memory::View& value, const memory::Taint* taint);
  // As a store of the sums. `taint` is that of the addends, and may be changed.
  void add(memory::Ref ref, const memory::View& addends, memory::Taint& taint);
  // Makes a scoped buffer undefined again.
  void reset_buffer(int32_t index);
  void print(std::string text);

  // How many threads an op may be cut up for, and a way to run its parts on them.
  int threads() const { return threads_to_share_ + 1; }
  void share(int64_t parts, const std::function<void(int64_t)>& work) const;

 private:
  friend class CoreInspector;

  enum class State : uint8_t { kRunning, kBlocked, kFinished, kHalted };

  template <typename Condition>
  void run_while(const Condition& condition);
  template <typename Condition>
  void interpret_while(const Condition& condition);

  void announce_store(const memory::Ref& ref);
  void store_existing_part(const memory::Ref& ref, const memory::View& value);
  void begin_step(const Dims& index);
  int64_t number_on(std::span<const int> axes, const Dims& index) const;

  const Program& program_;
  Registers registers_;
  Pipeline pipeline_;
  MatrixUnits matrix_units_{faults_};
  GridWalk grid_;  // at the step whose blocks are being chosen
  int threads_to_share_;
  bool is_ahead_ = false;  // whether there is such a step
  std::optional<Dims> next_index_;
  std::optional<int64_t> share_;  // the current step's number on the leading parallel axes

  State state_ = State::kRunning;
  size_t pc_ = 0;
  int64_t time_left_ = 0;
  uint64_t random_state_ = 0;
  memory::Taint loaded_;
  std::unique_ptr<devices::Inspector> inspector_;  // if the launch has probes
};

}  // namespace drypod::megacore
