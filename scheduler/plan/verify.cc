#include "drypod/scheduler/plan/verify.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>
#include <stdexcept>
#include <unordered_map>

namespace drypod::scheduler::plan {
namespace {

void check(bool condition, std::string_view phase, std::string_view fault) {
  if (!condition)
    throw std::logic_error(fmt::format("the planner's {} phase is broken: {}", phase, fault));
}

template <typename Node>
void define_and_use(const Node& node, std::vector<bool>& is_defined, std::string_view phase) {
  for (const int32_t id : node.operands)
    check(is_defined.at(id), phase, "a use comes before its definition");
  for (const int32_t id : node.results) {
    check(!is_defined.at(id), phase, "something is defined twice");
    is_defined[id] = true;
  }
}

void verify_tensor(const Graph& graph, const Tensor& tensor) {
  check(tensor.sharding.mesh != kUnplaced, "tensor", "a tensor is on no chips");
  for (int d = 0; d < kMaxRank; ++d) {
    const int axis = tensor.sharding.axes.at(d);
    check(axis == kNoAxis || (d < tensor.type.shape.size() && tensor.sharding.dim_on(axis) == d &&
                              tensor.type.shape[d] % graph.mesh_of(tensor).axes.at(axis).size == 0),
          "tensor", "a split does not fit its tensor");
  }
}

void verify_dispatch(const Graph& graph, const Op& op, const op::Dispatch& dispatch) {
  std::span operands(op.operands.data(), op.operands.size());
  std::span results(op.results.data(), op.results.size());
  for (const op::Dispatch::KernelCall& part : dispatch.parts) {
    for (const std::span<const TensorId> ids :
         {operands.first(part.operands), results.first(part.results)}) {
      for (const TensorId id : ids) {
        check(graph.tensors[id].sharding.mesh == part.mesh, "tensor",
              "a dispatch and its tensors are on different chips");
      }
    }
    operands = operands.subspan(part.operands);
    results = results.subspan(part.results);
  }
}

void verify_dispatch(const Async& async, const Step& step, const step::Dispatch& dispatch,
                     const Executables& executables) {
  size_t operand = 0;
  size_t result = 0;
  for (const auto& [chip, executable] : dispatch.members) {
    const KernelSpec& kernel = executables[executable]->spec();
    for (int i = 0; i < kernel.bindings(); ++i) {
      const Value& value = async.values[kernel.is_operand(i) ? step.operands.at(operand++)
                                                             : step.results.at(result++)];
      check(value.device == chip && value.bytes == kernel.array(i).bytes(), "async",
            "a value does not fit its executable");
    }
  }
}

void verify_assemble(const Async& async, const Step& step, const step::Assemble& assemble) {
  const int64_t target = async.values[step.results.at(0)].bytes;
  int64_t written = 0;
  for (size_t i = 0; i < assemble.cuts.size(); ++i) {
    const int64_t source = async.values[step.operands.at(i)].bytes;
    const step::Assemble::Cut* const cut = assemble.cuts[i].get();
    check(cut != nullptr ? cut->from.end() <= source && cut->to.end() <= target : source == target,
          "async", "a copy is outside its values");
    written += cut != nullptr ? cut->to.run * cut->to.counts.product() : target;
  }
  check(written == target || !step.aliases.empty(), "async", "the parts of a value do not add up");
}

}  // namespace

void verify_tensors(const Graph& graph) {
  std::vector<bool> is_defined(graph.tensors.size());
  for (const Op& op : graph.ops) {
    define_and_use(op, is_defined, "tensor");
    for (const TensorId id : op.results) verify_tensor(graph, graph.tensors[id]);
    if (const auto* const dispatch = std::get_if<op::Dispatch>(&op.action))
      verify_dispatch(graph, op, *dispatch);
  }
}

void verify_async(const Async& async, const Executables& executables) {
  std::vector<bool> is_defined(async.values.size());
  for (const Step& step : async.steps) {
    define_and_use(step, is_defined, "async");
    if (const auto* const dispatch = std::get_if<step::Dispatch>(&step.action)) {
      verify_dispatch(async, step, *dispatch, executables);
      continue;
    }
    if (const auto* const assemble = std::get_if<step::Assemble>(&step.action))
      verify_assemble(async, step, *assemble);
    for (const ValueId id : step.results)
      check(async.values[id].device == step.device, "async", "a result is on another device");
    for (const ValueId id : step.operands) {
      check(async.values[id].device == step.device || async.is_sent(step, id), "async",
            "an operand is on another device");
    }
  }
}

// Each byte of a slab is owned by the value that last wrote it, and a value must own its bytes
// whenever it is read.
void verify_schedule(const Async& async, const Schedule& schedule) {
  check(schedule.order.size() == async.steps.size(), "commands", "a step is missing");
  std::vector<bool> is_defined(async.values.size());
  std::vector<bool> is_overwritten(async.values.size());
  std::unordered_map<ChipId, std::map<int64_t, ValueId>> owners;  // by offset
  const auto write = [&](ValueId id) {
    const Value& value = async.values[id];
    if (value.external >= 0 || value.bytes == 0) return;
    const int64_t start = schedule.offsets[id];
    check(start >= 0 && start + value.bytes <= schedule.slabs.at(value.device), "commands",
          "a value is outside its slab");
    std::map<int64_t, ValueId>& slab = owners[value.device];
    for (auto next = slab.lower_bound(start + value.bytes); next != slab.begin();) {
      const auto [offset, old] = *std::prev(next);
      if (offset + async.values[old].bytes <= start) break;
      is_overwritten[old] = true;
      slab.erase(offset);
    }
    slab[start] = id;
  };
  std::vector<bool> is_aliased;
  for (const StepId id : schedule.order) {
    const Step& step = async.steps.at(id);
    define_and_use(step, is_defined, "commands");
    const auto require_intact = [&](ValueId value) {
      check(!is_overwritten[value] || async.is_sent(step, value), "commands",
            "a value is overwritten while it is needed");
    };
    std::ranges::for_each(step.operands, require_intact);
    std::ranges::for_each(step.results, write);
    is_aliased.assign(step.operands.size(), false);
    for (const auto& [operand, result] : step.aliases) is_aliased[operand] = true;
    for (size_t i = 0; i < step.operands.size(); ++i) {
      if (!is_aliased[i]) require_intact(step.operands[i]);
    }
    std::ranges::for_each(step.results, require_intact);
  }
}

}  // namespace drypod::scheduler::plan
