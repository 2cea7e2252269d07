#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "drypod/scheduler/plan/async.h"
#include "drypod/scheduler/plan/executables.h"

namespace drypod::scheduler::plan {

// A block of a tensor's elements.
struct Box {
  static Box whole(const Dims& shape) { return {Dims::filled(shape.size(), 0), shape}; }

  Dims start;
  Dims size;

  friend bool operator==(const Box&, const Box&) = default;
};

// Adds steps for one op after another. It knows the array that each value holds, which the steps
// themselves do not.
class StepBuilder {
 public:
  // Elements of a row-major value, and where they go.
  struct BoxCopy {
    ValueId source = 0;
    Box from;
    Box to;
  };

  // `executables` outlives it.
  explicit StepBuilder(Executables& executables) : executables_(executables) {}

  Executables& executables() const { return executables_; }
  Async& async() { return async_; }
  // The steps that follow belong to this op, and their values are named after this tensor.
  void begin(int op, TensorId tensor);

  ArraySpec array(ValueId value) const { return arrays_[array_numbers_[value]]; }
  ChipId device(ValueId value) const { return async_.values[value].device; }
  // Declares a value, which the caller must then make the result of a step.
  ValueId value(ChipId device, const ArraySpec& array);
  void make_external(ValueId value, External external);
  void add(Step step, double extra_cost = 0);

  ValueId import(const ArraySpec& array, External external);
  ValueId fill(ChipId device, const ArraySpec& array, std::string pattern);
  ValueId literal(ChipId device, std::vector<int32_t> words);
  // Copies boxes into a new row-major value, which starts as `base` if there is one.
  ValueId assemble(ChipId device, const ArraySpec& array, const std::vector<BoxCopy>& parts,
                   std::optional<ValueId> base = std::nullopt);
  // Gives a value's bytes another array type, with no step. Only for a value that no other op has
  // used.
  void reshape(ValueId value, const ArraySpec& array);

  // These return the value itself if it is already on that device, or in that layout. Each
  // conversion is made once.
  ValueId moved(ValueId value, ChipId device);
  ValueId converted(ValueId value, Layout layout);

  // Adds aliases as the executables have them.
  void dispatch(step::Dispatch dispatch, SmallVector<ValueId> operands,
                SmallVector<ValueId> results, double extra_cost = 0);
  // A built-in kernel with one operand and result; on the host, if the operand's chip lacks it.
  ValueId apply(const std::string& name, const devices::Builtin& builtin, ValueId operand,
                const ArraySpec& result);

 private:
  int32_t number_of(const ArraySpec& array);

  Executables& executables_;
  Async async_;
  std::vector<ArraySpec> arrays_;       // few, since values come in runs of one kind
  std::vector<int32_t> array_numbers_;  // by value
  std::unordered_map<int64_t, ValueId> conversions_;
  int64_t size_ = 0;
  int op_ = 0;
  TensorId tensor_ = 0;
};

}  // namespace drypod::scheduler::plan
