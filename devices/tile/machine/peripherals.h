#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "drypod/devices/tile/machine/coprocessor_port.h"
#include "drypod/devices/tile/machine/noc_registers.h"
#include "drypod/devices/tile/riscv/hart.h"

namespace drypod::tile {

// The units of a core that its processors share, for kernels that drive them through registers.
struct SharedUnits {
  // The references outlive it.
  SharedUnits(const Geometry& geometry, const CorePlan& plan, CircularBuffers& buffers, L1& l1);

  // Rises whenever a register that a processor may poll changes.
  int64_t version() const {
    return noc_counters.version + letters + (port ? port->coprocessor().version() : 0);
  }

  StreamRegisters streams;
  NocCounters noc_counters;
  Handoffs handoffs;
  std::unique_ptr<CoprocessorPort> port;  // null without a compute kernel
  std::map<uint32_t, std::deque<uint32_t>> mailboxes;
  int64_t letters = 0;  // that were sent
};

// One processor's memory-mapped registers. Only the core's thread may call it. Its functions throw
// Fault.
class Peripherals {
 public:
  using Outcome = riscv::Hart::Observer::Outcome;

  // The references outlive it. `noc` is null for a compute processor.
  Peripherals(Issuer& issuer, const Chip& chip, SharedUnits& units, Noc* noc);

  // After kMustWait, the processor makes the same access again. `operation` is the part of the
  // low-level library that makes it, if any.
  Outcome load(uint32_t address, uint32_t& value);
  Outcome store(uint32_t address, uint32_t value, std::string_view operation);

  // For abi::Call::kVector and kDeclareFormat.
  uint32_t call_vector(const CallArguments& a, const tensix::VectorValues::Roots& roots);
  void declare_format(uint32_t buffer, uint32_t format);

  void flush() {
    if (port_ != nullptr) port_->flush();
  }
  // Call after a fault, in place of `flush`.
  void abandon() {
    if (port_ != nullptr) port_->forget_accesses();
  }
  int64_t executed() const { return port_ != nullptr ? port_->coprocessor().executed() : 0; }
  // Whether an access since the last call has changed something, or read something that changes by
  // itself.
  bool take_effect() { return std::exchange(has_effect_, false); }

  // The words of L1 that loads have stood for, and the last register that was polled or waited for.
  std::map<uint32_t, uint32_t> polled_words;
  std::string_view wait;

 private:
  tensix::Coprocessor& coprocessor();
  uint32_t thread() const { return issuer_.who.processor - abi::kUnpack; }
  Outcome issue(uint32_t instruction, std::string_view operation);
  void check_macro(std::string_view operation);
  uint32_t mailbox_index(uint32_t address, bool sends) const;

  Issuer& issuer_;
  SharedUnits& units_;
  CoprocessorPort* port_;  // of a compute processor
  std::optional<NocRegisters> noc_;
  bool has_effect_ = false;
  uint32_t time_ = 0;
  // The operation that the macro template was last written for, and where.
  std::optional<std::string_view> prepared_;
  uint32_t prepared_at_ = 0;
};

}  // namespace drypod::tile
