#pragma once

#include <span>
#include <string>

#include "drypod/devices/megacore/chip/sync_unit.h"

namespace drypod::megacore {

struct CoreSetup {
  CoreId id;
  int number;        // in its run
  int32_t position;  // its chip's logical device id
  std::span<const Payload> bindings;
  Buffers buffers;
  std::byte* arena;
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

  int32_t position() const { return position_; }
  Port& port() { return port_; }
  FaultReporter& faults() { return faults_; }
  const devices::ProbeSet& probes() const { return probes_; }
  const Fabric& fabric() const { return fabric_; }
  DmaEngine& dma() { return dma_; }
  SyncUnit& sync() { return sync_; }

 protected:
  const Fabric& fabric_;
  int32_t position_;
  Port port_;
  FaultReporter faults_;
  devices::ProbeSet probes_;
  DmaEngine dma_;
  SyncUnit sync_;
};

}  // namespace drypod::megacore
