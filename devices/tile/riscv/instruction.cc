#include "drypod/devices/tile/riscv/instruction.h"

#include <array>

namespace drypod::tile::riscv {
namespace {

using enum Op;

// By funct3.
constexpr std::array kArithmetic{kAdd, kShiftLeft,  kLess, kLessUnsigned,
                                 kXor, kShiftRight, kOr,   kAnd};
constexpr std::array kProducts{kMul, kMulHigh,     kMulHighMixed, kMulHighUnsigned,
                               kDiv, kDivUnsigned, kRem,          kRemUnsigned};
constexpr std::array kLoads{kLoadByte,         kLoadHalf,         kLoadWord, kIllegal,
                            kLoadByteUnsigned, kLoadHalfUnsigned, kIllegal,  kIllegal};
constexpr std::array kStores{kStoreByte, kStoreHalf, kStoreWord, kIllegal,
                             kIllegal,   kIllegal,   kIllegal,   kIllegal};
constexpr std::array kBranches{kIfEqual, kIfUnequal, kIllegal,        kIllegal,
                               kIfLess,  kIfNotLess, kIfLessUnsigned, kIfNotLessUnsigned};

Op arithmetic(uint32_t funct3, uint32_t funct7) {
  if (funct7 == 0) return kArithmetic[funct3];
  if (funct7 == 0x20 && funct3 == 0) return kSub;
  return funct7 == 0x20 && funct3 == 5 ? kShiftRightSigned : kIllegal;
}

// A branch's or jump's immediate is left as a distance in bytes.
Instruction decode_one(uint32_t word, uint32_t address, bool has_control_registers) {
  const auto field = [&](int low, int bits) { return word >> low & ((1U << bits) - 1); };
  const auto sign_from = [&](int bit) { return word >> 31 != 0 ? ~0U << bit : 0; };
  const uint8_t rd = field(7, 5) == 0 ? kSink : field(7, 5);
  const uint8_t rs1 = field(15, 5);
  const uint8_t rs2 = field(20, 5);
  const uint32_t funct3 = field(12, 3);
  const uint32_t funct7 = field(25, 7);
  const uint32_t low_immediate = sign_from(11) | field(20, 11);

  switch (field(0, 7)) {
    case 0x37:  // lui
      return {kAdd, rd, 0, 0, word & 0xFFFFF000};
    case 0x17:  // auipc
      return {kAdd, rd, 0, 0, address + (word & 0xFFFFF000)};
    case 0x13:
      return {funct3 % 4 == 1 ? arithmetic(funct3, funct7) : kArithmetic[funct3], rd, rs1, 0,
              low_immediate};
    case 0x33:
      return {funct7 == 1 ? kProducts[funct3] : arithmetic(funct3, funct7), rd, rs1, rs2};
    case 0x03:
      return {kLoads[funct3], rd, rs1, 0, low_immediate};
    case 0x23:
      return {kStores[funct3], kSink, rs1, rs2, sign_from(11) | field(25, 6) << 5 | field(7, 5)};
    case 0x63:
      return {kBranches[funct3], kSink, rs1, rs2,
              sign_from(12) | field(7, 1) << 11 | field(25, 6) << 5 | field(8, 4) << 1};
    case 0x6F:
      return {kJump, rd, 0, 0,
              sign_from(20) | field(12, 8) << 12 | field(20, 1) << 11 | field(21, 10) << 1};
    case 0x67:
      return {funct3 == 0 ? kJumpToRegister : kIllegal, rd, rs1, 0, low_immediate};
    case 0x0F:  // fence
      return {kAdd};
    case 0x73:
      if (funct3 != 0 && has_control_registers) return {kAdd, rd};
      return {word == 0x73 ? kCall : kIllegal};
    default:
      return {};
  }
}

}  // namespace

std::vector<Instruction> decode(std::span<const uint32_t> words, uint32_t address,
                                bool has_control_registers) {
  std::vector<Instruction> code(words.size() + 1);
  for (uint32_t i = 0; i < words.size(); ++i) {
    Instruction& instruction = code[i] =
        decode_one(words[i], address + 4 * i, has_control_registers);
    if (!is_branch(instruction.op) && instruction.op != kJump) continue;
    const uint32_t target = 4 * i + instruction.immediate;
    instruction.immediate =
        target % 4 == 0 && target / 4 < words.size() ? target / 4 : words.size();
  }
  return code;
}

}  // namespace drypod::tile::riscv
