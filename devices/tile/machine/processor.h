#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "drypod/devices/interface/inspector.h"
#include "drypod/devices/tile/machine/circular_buffers.h"
#include "drypod/devices/tile/machine/held_waits.h"
#include "drypod/devices/tile/machine/noc.h"
#include "drypod/devices/tile/machine/peripherals.h"
#include "drypod/devices/tile/machine/printer.h"
#include "drypod/devices/tile/machine/scalar_accesses.h"
#include "drypod/devices/tile/machine/tile_engine.h"
#include "drypod/devices/tile/machine/undefined_registers.h"
#include "drypod/devices/tile/riscv/hart.h"
#include "drypod/devices/tile/riscv/spin.h"
#include "drypod/devices/timing/trace.h"

namespace drypod::tile {

// What the processors of one core share. All of it outlives them.
struct CoreResources {
  Chip& chip;
  Fabric& fabric;
  FindingCollector& findings;
  devices::Environment& environment;
  HeldWaits& held_waits;
  const RuntimeArguments& arguments;
  const timing::Spec* costs;  // null unless the run is traced
  devices::RunOptions options;
  int number;  // the core's, in the run
  CircularBuffers buffers;
  // Kernels on drypod's own headers make calls of the engine, if there is a compute kernel. Those
  // on TT-Metalium's drive the units' registers.
  std::unique_ptr<TileEngine> engine;
  std::unique_ptr<SharedUnits> units;

  // Rises whenever something that a processor may poll changes, other than L1.
  int64_t version() const { return buffers.version() + (units ? units->version() : 0); }
};

// One of a core's five processors, running its kernel. Only the core's thread may call it.
class Processor final : private riscv::Hart::Observer {
 public:
  // `plan` and `core` outlive it.
  Processor(ProcessorIndex who, const ProcessorPlan& plan, CoreResources& core);

  // Runs until it must wait, or has used up `budget`, which is in instructions. Returns how much it
  // used, which is 0 only if it can do nothing.
  int64_t run(int64_t budget);
  // Whether a probe ended its last turn.
  bool is_paused() const { return is_paused_; }
  // See Noc::drain.
  bool drain() { return noc_ && noc_->drain(); }

  bool has_ended() const { return state_ == State::kEnded; }
  // Whether it waits only for another of the compute processors.
  bool waits_for_engine() const;
  bool is_compute() const { return issuer_.who.processor >= abi::kUnpack; }
  // Only for a processor that has not ended.
  devices::BlockedCore describe_wait() const;
  // Called once, when no core can run. Appends what its probes have gathered.
  void finish(devices::Outcome& outcome, std::string& trace);

 private:
  friend class ProcessorInspector;

  enum class State : uint8_t {
    kRunning,
    kWaiting,  // in a call
    kStalled,  // at a register
    kSpinning,
    kEnded
  };

  bool on_access(uint32_t address, uint32_t bytes, bool is_store) override;
  Outcome on_register(uint32_t address, bool is_store, uint32_t& value) override;
  void on_misaligned(uint32_t address, uint32_t bytes) override;

  void set_up(const ProcessorPlan& plan);
  uint32_t stack_bytes() const;
  Fault bad_access(uint32_t address, std::string action) const;
  uint32_t site_at(uint32_t pc) const;
  std::string_view operation() const;
  int64_t progress() const;
  void flush();
  void note_effect();
  bool pauses() { return is_paused_ = issuer_.probes.pauses(); }
  std::optional<int32_t> awaited_counter() const;
  void report_instructions();
  abi::Call pending_call() const;
  CallArguments arguments() const;

  riscv::Hart::Stop execute(int64_t instructions);
  int64_t interpret(int64_t budget);
  [[noreturn]] void fail(riscv::Hart::Stop reason);
  void look_for_spin();

  // These return false, or nothing, if the processor must wait.
  bool make_call();
  std::optional<uint32_t> dispatch(abi::Call call, const CallArguments& a);
  std::optional<uint32_t> wait_for_word(uint32_t address, uint32_t value, bool is_minimum);
  std::optional<uint32_t> use_buffer(abi::Call call, uint32_t index, uint32_t pages);

  uint32_t call_vector();
  uint32_t call_library(uint32_t function, const CallArguments& a);
  std::byte* touch(uint32_t address, uint32_t bytes, Access::Kind kind);

  CoreResources& core_;
  const DecodedBinary& binary_;
  L1& l1_;
  Issuer issuer_;
  riscv::Hart hart_;
  ScalarAccesses scalar_accesses_;
  std::unique_ptr<Noc> noc_;  // of a data mover
  std::optional<Peripherals> peripherals_;
  UndefinedRegisters undefined_;
  std::optional<Printer> printer_;

  State state_ = State::kRunning;
  riscv::Spin spin_;
  int64_t spin_version_ = 0;        // of the core
  std::optional<int64_t> held_in_;  // the round of HeldWaits
  int64_t since_effect_ = 0;        // instructions since a call that had an effect
  int64_t next_spin_check_ = 0;
  int64_t reported_ = 0;  // the instructions that the probes have been told of
  bool is_paused_ = false;
  bool is_halted_ = false;
  std::unique_ptr<devices::Inspector> inspector_;  // if the launch has probes
};

}  // namespace drypod::tile
