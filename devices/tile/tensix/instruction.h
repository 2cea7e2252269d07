#pragma once

#include <cstdint>
#include <string>

// The Tensix coprocessor of Wormhole and Blackhole, at the level of its instructions. Tenstorrent's
// ISA documentation (github.com/tenstorrent/tt-isa-documentation) describes each of them.
namespace drypod::tile::tensix {

enum class Opcode : uint8_t {
  kMacro = 0x01,
  kNothing = 0x02,
  kSetMacroMask = 0x03,
  kReplay = 0x04,

  kMoveDstToA = 0x08,
  kMoveAToDstAtOnce = 0x09,
  kMoveDstToB = 0x0A,
  kMoveBToA = 0x0B,
  kClearDst = 0x10,
  kClearSources = 0x11,
  kMoveAToDst = 0x12,
  kMoveBToDst = 0x13,
  kTransposeB = 0x16,
  kShiftB = 0x18,
  kMatrixProduct = 0x26,
  kMultiply = 0x27,
  kAdd = 0x28,
  kSubtract = 0x30,
  kMaximumPool = 0x33,
  kAveragePool = 0x34,
  kResetGates = 0x35,
  kReleaseSources = 0x36,
  kSetRowCounters = 0x37,
  kAdvanceRowCounters = 0x38,

  kPack = 0x41,
  kUnpack = 0x42,
  kUnpackNothing = 0x43,
  kSetRegister = 0x45,
  kRegisterToUnit = 0x48,
  kSetAddressCounter = 0x50,
  kSetXy = 0x51,
  kAdvanceXy = 0x52,
  kReturnXy = 0x53,
  kSetZw = 0x54,
  kAdvanceZw = 0x55,
  kReturnZw = 0x56,
  kHandOverSources = 0x57,
  kAddRegisters = 0x58,
  kSubtractRegisters = 0x59,
  kMultiplyRegisters = 0x5A,
  kSetXRange = 0x5E,
  kScalarNothing = 0x60,
  kStoreRegister = 0x67,

  kLoad = 0x70,
  kLoadImmediate = 0x71,
  kStore = 0x72,
  kMultiplyImmediate = 0x74,
  kAddImmediate = 0x75,
  kScaleExponent = 0x76,
  kExtractExponent = 0x77,
  kExtractMantissa = 0x78,
  kAddIntegers = 0x79,
  kShift = 0x7A,
  kSetFlags = 0x7B,
  kMove = 0x7C,
  kAbsolute = 0x7D,
  kAnd = 0x7E,
  kOr = 0x7F,
  kNot = 0x80,
  kLeadingZeros = 0x81,
  kSetExponent = 0x82,
  kSetMantissa = 0x83,
  kMultiplyAdd = 0x84,
  kAddFloats = 0x85,
  kMultiplyFloats = 0x86,
  kPushFlags = 0x87,
  kPopFlags = 0x88,
  kSetSign = 0x89,
  kEnableFlags = 0x8A,
  kInvertFlags = 0x8B,
  kTranspose = 0x8C,
  kXor = 0x8D,
  kRound = 0x8E,
  kVectorNothing = 0x8F,
  kCast = 0x90,
  kConfigureLanes = 0x91,
  kSwap = 0x92,
  kShuffle = 0x94,
  kAtMost = 0x96,
  kGreater = 0x97,
  kMultiplyIntegers = 0x98,
  kReciprocal = 0x99,

  kLock = 0xA0,
  kUnlock = 0xA1,
  kStall = 0xA2,
  kSetSemaphores = 0xA3,
  kPost = 0xA4,
  kTake = 0xA5,
  kAwaitSemaphores = 0xA6,

  kWriteConfiguration = 0xB0,
  kReadConfiguration = 0xB1,
  kWriteThreadConfiguration = 0xB2,
  kModifyByte0 = 0xB3,
  kModifyByte1 = 0xB4,
  kModifyByte2 = 0xB5,
  kModifyByte3 = 0xB6,
  kCombineConfiguration = 0xB8,
};

constexpr uint32_t bits_of(uint32_t word, int lowest, int count) {
  return word >> lowest & (count < 32 ? (1U << count) - 1 : ~0U);
}

struct Instruction {
  uint32_t word = 0;

  Opcode opcode() const { return static_cast<Opcode>(word >> 24); }
  uint32_t field(int lowest, int count) const { return bits_of(word, lowest, count); }
  bool bit(int index) const { return (word >> index & 1) != 0; }
};

// Thrown for an instruction, or a mode of one, that is not emulated or has no defined effect.
struct Unsupported {
  std::string what;  // "upsampling in the unpacker"
};

}  // namespace drypod::tile::tensix
