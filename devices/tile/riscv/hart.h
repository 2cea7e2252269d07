#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "drypod/devices/tile/api/drypod/abi.h"
#include "drypod/devices/tile/riscv/instruction.h"

namespace drypod::tile::riscv {

// All the memory that one processor can reach.
struct AddressSpace {
  std::span<std::byte> l1;
  std::byte* local = nullptr;    // abi::kLocalBytes of it
  uint32_t first = abi::kZeros;  // of L1

  bool is_l1(uint32_t address) const { return address < l1.size(); }
  // Returns null unless all of the bytes are there.
  std::byte* find(uint32_t address, uint64_t bytes) const {
    if (address >= first && address + bytes <= l1.size()) return l1.data() + address;
    const uint32_t offset = address - abi::kLocalMemory;
    return offset + bytes <= abi::kLocalBytes ? local + offset : nullptr;
  }
};

// A resumable RV32IM processor. It touches nothing outside its address space. One thread at a time
// may call it.
class Hart {
 public:
  class Observer {
   public:
    enum class Outcome : uint8_t { kDone, kMustWait, kAbsent };

    virtual ~Observer() = default;
    // After a load from L1 or a store to it, if `watches_l1`. Returns whether the hart may go on
    // with its time.
    virtual bool on_access(uint32_t address, uint32_t bytes, bool is_store) = 0;
    // For a word that is in no memory. A load sets `value`.
    virtual Outcome on_register(uint32_t address, bool is_store, uint32_t& value) = 0;
    // The access goes ahead at the address rounded down, as on the hardware.
    virtual void on_misaligned(uint32_t address, uint32_t bytes) = 0;
  };

  // Why it stopped. Unless its time was up, `pc` is at the instruction, which has had no effect.
  enum class Stop : uint8_t { kTimeUp, kCall, kMustWait, kBadAccess, kBadJump, kIllegal };

  static constexpr int kReturnAddress = 1;
  static constexpr int kStackPointer = 2;
  static constexpr int kFirstArgument = 10;
  static constexpr int kCallNumber = 17;

  // `code` is from `decode`, for abi::kCode. It and `observer` outlive the hart.
  Hart(std::span<const Instruction> code, AddressSpace memory, Observer& observer, bool watches_l1)
      : code_(code), memory_(memory), observer_(observer), watches_l1_(watches_l1) {}

  Stop run(int64_t instructions);

  const AddressSpace& memory() const { return memory_; }
  const Instruction& next() const { return code_[pc]; }
  // Of the next instruction, if it is a load, a store or a jump to a register.
  uint32_t next_address() const { return x[next().rs1] + next().immediate; }

  // The instructions that made the calls that have not returned, the outermost first.
  std::span<const uint32_t> callers() const {
    return std::span(callers_).first(std::min<size_t>(depth_, callers_.size()));
  }

  std::array<uint32_t, kSink + 1> x{};
  uint32_t pc = 0;  // an index into the code
  int64_t retired = 0;

 private:
  // Returns nothing if the hart may go on.
  template <typename T, bool kIsStore>
  std::optional<Stop> access(const Instruction& instruction);
  void enter(uint32_t caller) {
    if (depth_++ < callers_.size()) callers_[depth_ - 1] = caller;
  }

  std::span<const Instruction> code_;
  AddressSpace memory_;
  Observer& observer_;
  bool watches_l1_;
  std::array<uint32_t, 32> callers_{};
  uint32_t depth_ = 0;
};

}  // namespace drypod::tile::riscv
