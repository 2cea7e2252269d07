#pragma once

#include <set>
#include <span>
#include <string>

#include "drypod/devices/megacore/chip/sync_unit.h"

namespace drypod::checks {
class AccessLogger;
}  // namespace drypod::checks

namespace drypod::megacore {

struct CoreSetup {
  CoreId id;
  int number;        // in its run
  int32_t position;  // its chip's logical device id
  std::span<const Payload> bindings;
  Buffers buffers;
  std::byte* arena;
  std::optional<StepRange> steps;  // in place of the core's own share of the grid
};

// What every kind of core has: memory, semaphores, a DMA engine and probes. Each kind adds a
// resumable interpreter, with no thread or stack of its own. One thread at a time may call a core;
// other cores reach it only through its port.
class Core {
 public:
  // Attaches the probes that the launch asks for. The references outlive it.
  Core(const Fabric& fabric, const CoreProgram& program, const CoreSetup& setup);
  virtual ~Core() = default;

  // Called once, before any core is resumed, for work that must precede all remote DMAs.
  virtual void enter() = 0;
  virtual devices::Run::Status resume() = 0;
  // Called once, when no core can go on. Appends the core's findings, log and trace. A blocked core
  // is then run on to see whom it would signal, so its state means nothing afterwards.
  virtual void collect(devices::Outcome& outcome, std::string& trace) = 0;

  // Only while it is not running.
  virtual bool has_finished() const = 0;
  virtual bool is_blocked() const = 0;

  // Before it runs.
  void attach(std::unique_ptr<devices::Probe> probe) { probes_.attach(std::move(probe)); }

  // Call before the core writes a buffer of its own. The other groups of its union become
  // undefined.
  void claim(int32_t buffer) {
    if (!port_.executable().placements[buffer].rivals.empty()) evict_rivals(buffer);
  }
  // Call after a wait. Marks what the DMAs that it ended have copied from racing reads.
  void follow_racy_transfers();

  // As `Symbolizer::epoch`.
  uint32_t epoch() const;
  int32_t position() const { return position_; }
  Port& port() { return port_; }
  FaultReporter& faults() { return faults_; }
  const devices::ProbeSet& probes() const { return probes_; }
  const Fabric& fabric() const { return fabric_; }
  DmaEngine& dma() { return dma_; }
  SyncUnit& sync() { return sync_; }

 protected:
  // Call after a watched load. Marks the elements that a DMA may have been writing.
  void follow_racy_load(const memory::Ref& ref, memory::Taint& taint);

  const Fabric& fabric_;
  int32_t position_;
  Port port_;
  FaultReporter faults_;
  std::unique_ptr<checks::CoreProver> prover_;  // may be null
  devices::ProbeSet probes_;
  DmaEngine dma_;
  SyncUnit sync_;

 private:
  void evict_rivals(int32_t buffer);

  checks::AccessLogger* logger_ = nullptr;  // among the probes, while there are any
  std::set<int32_t> claimed_;               // the members of unions that hold data
};

}  // namespace drypod::megacore
