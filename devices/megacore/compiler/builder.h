#pragma once

#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "drypod/devices/megacore/compiler/allocations.h"
#include "drypod/devices/megacore/compiler/basic_blocks.h"
#include "drypod/devices/megacore/compiler/live_ranges.h"
#include "drypod/devices/megacore/compiler/range_allocator.h"
#include "drypod/devices/megacore/compiler/skipping.h"
#include "drypod/devices/megacore/interpreter/registers.h"

namespace drypod::megacore {

// Throws InputError with `reason`, unless `condition` holds. The builder adds the op and its line.
void require(bool condition, std::string_view reason);
void require_supported(const mosaic::Type& type);
// Returns `index`, which must be one of the shape's dimensions.
int checked_axis(int64_t index, const Dims& shape);
// Each of `axes` must be one of the shape's dimensions, and none may come twice.
void require_distinct_axes(const Dims& axes, const Dims& shape);
// The entries of `values` that `axes` name, in that order.
template <typename Axes>
Dims pick(const Dims& values, const Axes& axes) {
  Dims picked;
  for (const int64_t axis : axes) picked.push_back(values[static_cast<int>(axis)]);
  return picked;
}

memory::View permuted(const memory::View& view, const auto& axes) {
  return {view.data, pick(view.strides, axes)};
}
// Whether `axes` names each of the shape's dimensions exactly once.
bool is_permutation_of(const auto& axes, const Dims& shape) {
  return std::ranges::is_permutation(axes, std::views::iota(int64_t{0}, int64_t{shape.size()}));
}
inline bool are_scalars(std::span<const Register> values) {
  return std::ranges::all_of(values, &mosaic::Type::is_scalar, &Register::type);
}

// "ring.py:12: ", to start an error with; empty if the stack is.
std::string place_prefix(const Stack& stack);

struct VectorStep;

// Turns a simplified body into a program's code, op by op, through each op's rule. Its methods
// throw InputError for an op that drypod cannot run.
//
// Memory is planned as it goes. Each vector gets a range of the arena, and each vector or reference
// a register slot, from its definition to the end of its live range; later values then reuse them.
// So running a kernel allocates nothing for its values.
class Builder {
 public:
  // All of these outlive it.
  Builder(const std::vector<mosaic::Type>& types, const LiveRanges& live_ranges,
          Allocations& allocations);
  ~Builder();

  Executable& executable() { return executable_; }
  Program& program() { return program_; }
  Allocations& allocations() { return allocations_; }
  BasicBlocks& blocks() { return blocks_; }
  const LiveRanges& live_ranges() const { return live_ranges_; }
  // The steps so far of the chain that the current op is in.
  std::vector<VectorStep>& open_chain() { return open_chain_; }

  // Lowers the block's ops but for its terminator, and returns that one's operands.
  std::vector<Register> lower(const mosaic::Block& block);
  void finish();

  // The op being lowered, and the one after it.
  const mosaic::Op& op() const { return *op_; }
  const mosaic::Op& next_op() const { return op_[1]; }
  const mosaic::Attributes& attributes() const { return op_->attributes; }
  // An absent register for kNoValue.
  Register value(mosaic::ValueId id) const;
  std::vector<Register> values(std::span<const mosaic::ValueId> ids) const;
  Register operand(size_t index) const;
  const mosaic::Type& result_type(size_t index = 0) const;

  // These give a value its register.
  Register define(mosaic::ValueId id);
  Register define_result(size_t index = 0);
  Register define_scalar(mosaic::ValueId id, int32_t bits);
  // Also makes it refer to the whole of a buffer, or of an array of semaphores.
  void define_ref(mosaic::ValueId id, int32_t allocation);
  // Notes that the reference `to` may be set to `from` at run time.
  void pass_ref(const Register& to, const Register& from);

  // These last for the current op only.
  Register temporary(const mosaic::Type& type);
  Register constant(int32_t bits);
  Storage scratch(int64_t bytes);
  // Takes the arguments of Allocations::built_in_semaphore.
  Register built_in_semaphore(std::optional<int32_t>& array, const char* name, bool counts_bytes);

  // Room for a vector's elements, for as long as it lives.
  Storage storage_for(const Register& value);
  bool outlives_op(const Register& value) const { return end_of(value.id) > now_; }

  // The buffer, or array of semaphores, that a reference points into. Of one that is chosen at run
  // time it is any of the candidates, which share what is noted about them.
  int32_t allocation_of(const Register& ref) const;
  devices::BufferInfo& buffer_of(const Register& ref);
  devices::SemaphoreInfo& semaphores_of(const Register& ref);
  bool is_constant(const Register& value) const;
  bool is_zero_constant(const Register& value) const;

  // Returns the instruction's address.
  size_t emit(Action run, Action track = {}, int64_t cost = 10);
  size_t next_address() const { return program_.code.size(); }
  // For a jump whose target was not yet known.
  void patch(size_t address, Action run) { program_.code[address].run = std::move(run); }

 private:
  void lower_op(const mosaic::Op& op);
  // For a debugger, once the instructions from `first` on have been emitted for the op.
  void describe_op(const mosaic::Op& op, size_t first);
  Register make_register(const mosaic::Type& type, int32_t id);
  int32_t end_of(int32_t id) const;
  mosaic::ValueId root_of(const Register& ref) const;
  bool is_of_semaphores(const Register& ref) const;

  const std::vector<mosaic::Type>& types_;
  const LiveRanges& live_ranges_;
  Executable& executable_;
  Program& program_;
  Allocations& allocations_;
  BasicBlocks blocks_;

  const mosaic::Op* op_ = nullptr;
  int32_t now_ = 0;
  std::vector<int32_t> slots_;                                  // by value
  std::unordered_map<mosaic::ValueId, int32_t> allocation_of_;  // by root
  std::unordered_map<int32_t, int32_t> constant_slots_;         // by bits
  std::vector<VectorStep> open_chain_;
  std::vector<SkippedOp> skipped_;
  RangeAllocator arena_;
  RangeAllocator vector_slots_;
  RangeAllocator ref_slots_;
};

}  // namespace drypod::megacore
