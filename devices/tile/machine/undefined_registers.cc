#include "drypod/devices/tile/machine/undefined_registers.h"

#include <fmt/format.h>

namespace drypod::tile {
namespace {

constexpr int kLongestTrail = 512;  // in instructions

}  // namespace

void UndefinedRegisters::add(uint8_t target, uint32_t address) {
  if (steps_left_ == 0) registers_.reset();
  registers_.set(target);
  steps_left_ = kLongestTrail;
  address_ = address;
  site_ = issuer_.site;
}

void UndefinedRegisters::follow(const riscv::Hart& hart) {
  using riscv::Hart;
  const riscv::Instruction& next = hart.next();
  const bool first = registers_[next.rs1];
  const bool second = registers_[next.rs2];
  const bool is_access = riscv::is_load(next.op) || riscv::is_store(next.op);
  std::string_view use;
  if (riscv::is_branch(next.op) && (first || second)) use = "branches on it";
  if ((is_access || next.op == riscv::Op::kJumpToRegister) && first) use = "makes an address of it";
  if (riscv::is_store(next.op) && second && hart.memory().find(hart.next_address(), 1) == nullptr) {
    use = "gives it to the hardware";
  }
  const bool is_call = next.op == riscv::Op::kCall;
  const auto call = static_cast<abi::Call>(hart.x[Hart::kCallNumber]);
  if (is_call && call >= abi::Call::kWaitWord && call < abi::Call::kAcquireDst &&
      (registers_[Hart::kFirstArgument] || registers_[Hart::kFirstArgument + 1])) {
    use = "passes it to a call";
  }

  registers_[is_call ? Hart::kFirstArgument : next.rd] = !is_access && (first || second);
  registers_.reset(riscv::kSink);
  steps_left_ = registers_.none() || !use.empty() ? 0 : steps_left_ - 1;
  if (use.empty()) return;
  issuer_.findings.report(
      issuer_.where(),
      {FindingKind::kUninitializedRead, "a value that nothing wrote decides what a kernel does",
       std::string(use), "on the chip it is whatever an earlier program left there"},
      {issuer_.findings.site_of({issuer_.who, site_},
                                "loads it from " + l1_.describe(address_, false))});
}

}  // namespace drypod::tile
