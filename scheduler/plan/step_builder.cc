#include "drypod/scheduler/plan/step_builder.h"

#include <algorithm>

#include "drypod/scheduler/plan/cost.h"

namespace drypod::scheduler::plan {
namespace {

constexpr int kRecentArrays = 8;

Region region_of(const ArraySpec& array, const Box& box) {
  const int bytes = storage_bytes(array.type);
  const Dims strides = dense_strides(array.shape, bytes);
  return Region::of(dot(box.start, strides), box.size, strides, bytes);
}

}  // namespace

void StepBuilder::begin(int op, TensorId tensor) {
  op_ = op;
  tensor_ = tensor;
}

ValueId StepBuilder::value(ChipId device, const ArraySpec& array) {
  async_.values.push_back({device, tensor_, array.bytes()});
  array_numbers_.push_back(number_of(array));
  return static_cast<ValueId>(async_.values.size()) - 1;
}

void StepBuilder::make_external(ValueId value, External external) {
  async_.values[value].external = static_cast<int32_t>(async_.externals.size());
  async_.externals.push_back(std::move(external));
}

void StepBuilder::add(Step step, double extra_cost) {
  size_ += std::max<int64_t>(std::ssize(step.operands), 1);
  require_plannable(size_);
  step.op = op_;
  int64_t bytes = 0;
  for (const auto* const values : {&step.operands, &step.results}) {
    for (const ValueId id : *values)
      bytes += device(id) == step.device ? async_.values[id].bytes : 0;
  }
  step.cost =
      cost_of_touching(std::holds_alternative<step::Import>(step.action) ? 0 : bytes) + extra_cost;
  async_.steps.push_back(std::move(step));
}

ValueId StepBuilder::import(const ArraySpec& array, External external) {
  const ValueId result = value(kHostDevice, array);
  make_external(result, std::move(external));
  add({.action = step::Import{}, .results = {result}, .device = kHostDevice});
  return result;
}

ValueId StepBuilder::fill(ChipId device, const ArraySpec& array, std::string pattern) {
  const ValueId result = value(device, array);
  add({.action = step::Fill{std::move(pattern)}, .results = {result}, .device = device});
  return result;
}

ValueId StepBuilder::literal(ChipId device, std::vector<int32_t> words) {
  const ValueId result = value(device, {ElementType::kI32, {std::ssize(words)}});
  add({.action = step::Literal{std::move(words)}, .results = {result}, .device = device});
  return result;
}

ValueId StepBuilder::assemble(ChipId device, const ArraySpec& array,
                              const std::vector<BoxCopy>& parts, std::optional<ValueId> base) {
  const ValueId result = value(device, array);
  Step step{.results = {result}, .device = device};
  step::Assemble assemble;
  for (const auto& [source, from, to] : parts) {
    step.operands.push_back(source);
    assemble.cuts.push_back(std::make_shared<step::Assemble::Cut>(
        region_of(this->array(source), from), region_of(array, to)));
  }
  if (base) {
    step.aliases.emplace_back(step.operands.size(), 0);
    step.operands.push_back(*base);
  }
  step.action = std::move(assemble);
  add(std::move(step));
  return result;
}

void StepBuilder::reshape(ValueId value, const ArraySpec& array) {
  array_numbers_[value] = number_of(array);
}

ValueId StepBuilder::moved(ValueId value, ChipId device) {
  if (this->device(value) == device) return value;
  const ValueId result = this->value(device, array(value));
  add({.action = step::Assemble{{nullptr}},
       .operands = {value},
       .results = {result},
       .device = device});
  return result;
}

ValueId StepBuilder::converted(ValueId value, Layout layout) {
  const ArraySpec from = array(value);
  if (from.layout == layout) return value;
  const int64_t key = int64_t{value} * kLayouts + static_cast<int64_t>(layout);
  if (const auto known = conversions_.find(key); known != conversions_.end()) return known->second;

  ArraySpec to = from;
  to.layout = layout;
  const ChipId chip = device(value);
  const TensorId tensor = std::exchange(tensor_, async_.values[value].tensor);
  ValueId result = 0;
  if (to.bytes() == 0) {
    result = fill(chip, to, "");
  } else if (chip == kHostDevice) {
    result = this->value(chip, to);
    add({.action = step::Convert{std::make_shared<ArraySpec>(from), layout},
         .operands = {value},
         .results = {result},
         .device = chip});
  } else if (const std::optional<int> kernel = executables_.builtin(
                 "convert_layout", {devices::Builtin::Op::kRelayout, {from}, {to}}, chip)) {
    result = this->value(chip, to);
    dispatch({{{chip, *kernel}}}, {value}, {result});
  } else {
    result = moved(converted(moved(value, kHostDevice), layout), chip);
  }
  tensor_ = tensor;
  return conversions_[key] = result;
}

void StepBuilder::dispatch(step::Dispatch dispatch, SmallVector<ValueId> operands,
                           SmallVector<ValueId> results, double extra_cost) {
  Step step{.operands = std::move(operands),
            .results = std::move(results),
            .device = dispatch.members.front().chip};
  int first_operand = 0;
  int first_result = 0;
  for (const step::Dispatch::Member& member : dispatch.members) {
    const KernelSpec& kernel = executables_[member.executable]->spec();
    dispatch.is_ordered |= kernel.has_communication || kernel.collective_id;
    for (const auto& [operand, result] : kernel.aliases)
      step.aliases.emplace_back(first_operand + operand, first_result + result);
    first_operand += static_cast<int>(kernel.operands.size());
    first_result += static_cast<int>(kernel.results.size());
  }
  step.action = std::move(dispatch);
  add(std::move(step), extra_cost);
}

ValueId StepBuilder::apply(const std::string& name, const devices::Builtin& builtin,
                           ValueId operand, const ArraySpec& result) {
  const ChipId chip = device(operand);
  const std::optional<int> own = executables_.builtin(name, builtin, chip);
  const ChipId runner = own ? chip : kHostDevice;
  const int kernel = own ? *own : executables_.required(name, builtin, runner);
  const ValueId source = moved(operand, runner);
  const ValueId target = value(runner, result);
  dispatch({{{runner, kernel}}}, {source}, {target});
  return moved(target, chip);
}

int32_t StepBuilder::number_of(const ArraySpec& array) {
  const auto count = static_cast<int32_t>(arrays_.size());
  for (int32_t number = count - 1; number >= std::max(count - kRecentArrays, 0); --number) {
    if (arrays_[number] == array) return number;
  }
  arrays_.push_back(array);
  return count;
}

}  // namespace drypod::scheduler::plan
