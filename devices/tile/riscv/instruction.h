#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace drypod::tile::riscv {

// RV32IM. An arithmetic operation adds its immediate to its second register, so one form serves
// both: either the register is x0 or the immediate is 0.
enum class Op : uint8_t {
  kAdd,
  kSub,
  kShiftLeft,
  kLess,
  kLessUnsigned,
  kXor,
  kShiftRight,
  kShiftRightSigned,
  kOr,
  kAnd,
  kMul,
  kMulHigh,
  kMulHighMixed,
  kMulHighUnsigned,
  kDiv,
  kDivUnsigned,
  kRem,
  kRemUnsigned,

  kLoadByte,
  kLoadHalf,
  kLoadWord,
  kLoadByteUnsigned,
  kLoadHalfUnsigned,
  kStoreByte,
  kStoreHalf,
  kStoreWord,

  kIfEqual,
  kIfUnequal,
  kIfLess,
  kIfNotLess,
  kIfLessUnsigned,
  kIfNotLessUnsigned,
  kJump,
  kJumpToRegister,
  kCall,  // ecall
  kIllegal,
};

constexpr bool is_load(Op op) { return op >= Op::kLoadByte && op <= Op::kLoadHalfUnsigned; }
constexpr bool is_store(Op op) { return op >= Op::kStoreByte && op <= Op::kStoreWord; }
constexpr bool is_branch(Op op) { return op >= Op::kIfEqual && op <= Op::kIfNotLessUnsigned; }

// Takes what would be written to x0, and stands for no destination.
inline constexpr uint8_t kSink = 32;

// Registers that it does not read are x0.
struct Instruction {
  Op op = Op::kIllegal;
  uint8_t rd = kSink;
  uint8_t rs1 = 0;
  uint8_t rs2 = 0;
  uint32_t immediate = 0;  // of a branch or jump, the index of its target
};

// For code that lies at `address`. One illegal instruction is added at the end, and every branch
// or jump that would leave the code leads to it. Control registers, if there are any, read as zero
// and take no write.
std::vector<Instruction> decode(std::span<const uint32_t> words, uint32_t address,
                                bool has_control_registers = false);

}  // namespace drypod::tile::riscv
