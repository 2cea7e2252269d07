#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "drypod/devices/checks/core_prover.h"
#include "drypod/devices/interface/outcome.h"
#include "drypod/devices/megacore/chip/dma_engine.h"
#include "drypod/devices/megacore/chip/fabric.h"
#include "drypod/devices/megacore/chip/fault_reporter.h"

namespace drypod::megacore {

// The chip, by logical id, and the core that a DMA or signal names. Each defaults to the issuer's.
struct Destination {
  std::optional<int32_t> device;
  std::optional<int32_t> core;
  std::optional<int32_t> subcore;
  std::optional<CoreKind> kind;  // only if it is another than the issuer's

  bool is_remote() const { return device || core || subcore || kind; }
};

// Checks and carries out one core's signals, waits and DMA starts. A semaphore is given as a
// reference whose `buffer` is the number of its array. Only the core's thread may call it, and any
// call may throw Halt.
class SyncUnit {
 public:
  SyncUnit(Port& port, const Fabric& fabric, FaultReporter& faults, const devices::ProbeSet& probes,
           DmaEngine& dma, const checks::CoreProver* prover)
      : port_(port),
        fabric_(fabric),
        faults_(faults),
        probes_(probes),
        dma_(dma),
        prover_(prover) {}

  void signal(const memory::Ref& semaphore, int64_t amount, Destination to);
  // `sent` is given if the destination is remote, and may be for a push.
  void start_dma(const memory::Ref& source, const memory::Ref* sent, const memory::Ref& target,
                 const memory::Ref& landed, Destination to);
  // A gather or scatter. Its rows may be any numbers, but `ignored` skips a row.
  void start_indirect_dma(const memory::Ref& source, const memory::Ref& target,
                          const memory::Ref& landed, devices::Indirection indirection,
                          std::optional<int32_t> ignored);
  // Returns false if the core must block, and call again once woken.
  bool wait(const memory::Ref& semaphore, int64_t amount);
  // As `wait`, for all that has been started on the executable's `push_semaphore`.
  bool wait_for_pushes(const memory::Ref& semaphore);
  // What a DMA of `data` adds to the semaphore: its bytes, or 1 if that is a regular semaphore.
  int64_t amount_for(const memory::Ref& semaphore, const memory::Ref& data) const;
  // Returns the count, or nothing if the core is in a polling loop and must block. `state` is the
  // core's scalar registers.
  std::optional<int64_t> read(const memory::Ref& semaphore, size_t pc,
                              const std::vector<int32_t>& state);
  // Call when the core changes anything but its scalars, which shows that it is not only polling.
  void note_progress() { poll_.pc.reset(); }

  // Halts if there is no such core. `verb` is what the issuer does to it.
  CoreId find_core(Destination to, std::string_view verb);

  devices::BlockedCore describe_wait() const;

  // Of a blocked core: whether a later kernel may send what it waits for.
  bool can_borrow() const;
  // Lets that wait pass when it is tried again. The semaphore's count then falls below zero.
  void borrow() { borrows_ = true; }
  std::vector<devices::BlockedCore>& loans() { return loans_; }
  // For the deadlock report. From now on waits pass, and DMAs and signals only add their target
  // semaphores to `would_signal`, which must outlive those calls.
  void start_lookahead(std::vector<devices::Address>& would_signal) { lookahead_ = &would_signal; }
  bool is_looking_ahead() const { return lookahead_ != nullptr; }

 private:
  struct Wait {
    int32_t semaphore = 0;
    std::optional<int64_t> amount;  // absent when polling
    uint32_t site = 0;
  };
  struct Poll {
    std::optional<size_t> pc;
    uint64_t version = 0;
    std::vector<int32_t> state;
  };

  void start(devices::Dma& dma);
  devices::Stamp stamp() const { return prover_ != nullptr ? prover_->stamp() : devices::Stamp(); }
  void take_loan(int32_t semaphore, int64_t amount);
  int32_t index_of(const memory::Ref& semaphore, std::string_view verb);
  devices::Address resolve(Destination to, int32_t semaphore, const memory::Ref* target);

  Port& port_;
  const Fabric& fabric_;
  FaultReporter& faults_;
  const devices::ProbeSet& probes_;
  DmaEngine& dma_;
  const checks::CoreProver* prover_;  // may be null
  Wait wait_;
  Poll poll_;
  size_t last_read_pc_ = 0;
  int64_t pushed_ = 0;  // bytes, since the last wait for pushes
  bool borrows_ = false;
  std::map<int32_t, int64_t> borrowed_;  // by semaphore
  std::vector<devices::BlockedCore> loans_;
  std::vector<devices::Address>* lookahead_ = nullptr;
};

}  // namespace drypod::megacore
