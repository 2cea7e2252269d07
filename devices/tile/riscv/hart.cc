#include "drypod/devices/tile/riscv/hart.h"

#include <atomic>

namespace drypod::tile::riscv {
namespace {

int64_t wide(uint32_t value) { return static_cast<int32_t>(value); }

}  // namespace

// Accesses are atomic, because the NoC may raise a flag from another thread while it is polled.
template <typename T, bool kIsStore>
[[gnu::always_inline]] inline std::optional<Hart::Stop> Hart::access(
    const Instruction& instruction) {
  uint32_t address = x[instruction.rs1] + instruction.immediate;
  const uint32_t excess = address % sizeof(T);
  std::byte* const place = memory_.find(address - excess, sizeof(T));
  if (place == nullptr) {
    uint32_t value = x[instruction.rs2];
    const Observer::Outcome outcome = observer_.on_register(address & ~3U, kIsStore, value);
    if (outcome == Observer::Outcome::kAbsent) return Stop::kBadAccess;
    if (outcome == Observer::Outcome::kMustWait) return Stop::kMustWait;
    x[instruction.rd] = static_cast<uint32_t>(int64_t{static_cast<T>(value >> address % 4 * 8)});
    return std::nullopt;
  }
  if (excess != 0) {
    observer_.on_misaligned(address, sizeof(T));
    address -= excess;
  }
  const std::atomic_ref<T> cell(*reinterpret_cast<T*>(place));
  if constexpr (kIsStore) {
    cell.store(static_cast<T>(x[instruction.rs2]), std::memory_order_release);
  } else {
    x[instruction.rd] = static_cast<uint32_t>(int64_t{cell.load(std::memory_order_acquire)});
  }
  const bool goes_on =
      !watches_l1_ || !memory_.is_l1(address) || observer_.on_access(address, sizeof(T), kIsStore);
  return goes_on ? std::nullopt : std::optional(Stop::kTimeUp);
}

Hart::Stop Hart::run(int64_t instructions) {
  const Instruction* const code = code_.data();
  uint32_t index = pc;
  int64_t left = instructions;
  const auto stop = [&](Stop reason) {
    pc = index;
    retired += instructions - left;
    return reason;
  };

  for (; left > 0; --left) {
    const Instruction instruction = code[index];
    const uint32_t a = x[instruction.rs1];
    const uint32_t b = x[instruction.rs2];
    const uint32_t operand = b + instruction.immediate;
    uint32_t& result = x[instruction.rd];
    bool is_taken = false;
    std::optional<Stop> halt;
    pc = index;

    // clang-format off
    switch (instruction.op) {
      using enum Op;
      case kAdd: result = a + operand; break;
      case kSub: result = a - operand; break;
      case kShiftLeft: result = a << operand % 32; break;
      case kLess: result = wide(a) < wide(operand) ? 1 : 0; break;
      case kLessUnsigned: result = a < operand ? 1 : 0; break;
      case kXor: result = a ^ operand; break;
      case kShiftRight: result = a >> operand % 32; break;
      case kShiftRightSigned: result = wide(a) >> operand % 32; break;
      case kOr: result = a | operand; break;
      case kAnd: result = a & operand; break;
      case kMul: result = a * b; break;
      case kMulHigh: result = wide(a) * wide(b) >> 32; break;
      case kMulHighMixed: result = wide(a) * int64_t{b} >> 32; break;
      case kMulHighUnsigned: result = uint64_t{a} * b >> 32; break;
      case kDiv: result = b == 0 ? -1 : wide(a) / wide(b); break;
      case kDivUnsigned: result = b == 0 ? ~0U : a / b; break;
      case kRem: result = b == 0 ? a : wide(a) % wide(b); break;
      case kRemUnsigned: result = b == 0 ? a : a % b; break;

      case kLoadByte: halt = access<int8_t, false>(instruction); break;
      case kLoadHalf: halt = access<int16_t, false>(instruction); break;
      case kLoadWord: halt = access<uint32_t, false>(instruction); break;
      case kLoadByteUnsigned: halt = access<uint8_t, false>(instruction); break;
      case kLoadHalfUnsigned: halt = access<uint16_t, false>(instruction); break;
      case kStoreByte: halt = access<uint8_t, true>(instruction); break;
      case kStoreHalf: halt = access<uint16_t, true>(instruction); break;
      case kStoreWord: halt = access<uint32_t, true>(instruction); break;

      case kIfEqual: is_taken = a == b; break;
      case kIfUnequal: is_taken = a != b; break;
      case kIfLess: is_taken = wide(a) < wide(b); break;
      case kIfNotLess: is_taken = wide(a) >= wide(b); break;
      case kIfLessUnsigned: is_taken = a < b; break;
      case kIfNotLessUnsigned: is_taken = a >= b; break;
      // clang-format on
      case kJump:
        result = abi::kCode + 4 * (index + 1);
        if (instruction.rd == kReturnAddress) enter(index);
        is_taken = true;
        break;
      case kJumpToRegister: {
        const uint32_t offset = ((a + instruction.immediate) & ~1U) - abi::kCode;
        if (offset % 4 != 0 || offset / 4 >= code_.size()) return stop(Stop::kBadJump);
        result = abi::kCode + 4 * (index + 1);
        if (instruction.rd == kReturnAddress) {
          enter(index);
        } else if (instruction.rs1 == kReturnAddress && depth_ > 0) {
          --depth_;
        }
        index = offset / 4;
        continue;
      }
      case kCall:
        return stop(Stop::kCall);
      case kIllegal:
        return stop(Stop::kIllegal);
    }
    if (halt == Stop::kTimeUp) {
      ++index;
      --left;
    }
    if (halt) return stop(*halt);
    index = is_taken ? instruction.immediate : index + 1;
  }
  return stop(Stop::kTimeUp);
}

}  // namespace drypod::tile::riscv
