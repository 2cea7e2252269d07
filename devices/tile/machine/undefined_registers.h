#pragma once

#include <bitset>
#include <cstdint>

#include "drypod/devices/tile/machine/l1.h"
#include "drypod/devices/tile/riscv/hart.h"

namespace drypod::tile {

// Follows the values that a processor loads from L1 that nothing wrote. Kernels copy such values
// about as padding, so it is a fault only if one decides a branch or an address, or goes to a
// register or a call. A value is followed through registers, and for a limited time.
class UndefinedRegisters {
 public:
  // The references outlive it.
  UndefinedRegisters(const Issuer& issuer, const L1& l1) : issuer_(issuer), l1_(l1) {}

  bool is_following() const { return steps_left_ > 0; }
  // The issuer's site is that of the load.
  void add(uint8_t target, uint32_t address);
  // Call before each instruction while it is following, with the issuer's site that instruction's.
  void follow(const riscv::Hart& hart);

 private:
  const Issuer& issuer_;
  const L1& l1_;
  std::bitset<riscv::kSink + 1> registers_;
  int steps_left_ = 0;
  uint32_t address_ = 0;  // of the last such load
  uint32_t site_ = 0;
};

}  // namespace drypod::tile
