#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>

#include "drypod/core/base/text.h"
#include "drypod/scheduler/plan/passes.h"

namespace drypod::scheduler::plan {
namespace {

using BuiltinOp = devices::Builtin::Op;

class Specializer {
 public:
  Specializer(Graph& graph, Executables& executables) : graph_(graph), executables_(executables) {}

  void specialize(Op& op) {
    for (const TensorId id : op.results) {
      Tensor& tensor = graph_.tensors[id];
      tensor.layout = piece_of(tensor, tensor.encoding).layout;
    }
    auto* const dispatch = std::get_if<op::Dispatch>(&op.action);
    if (dispatch == nullptr) return;
    std::span operands(op.operands.data(), op.operands.size());
    std::span results(op.results.data(), op.results.size());
    for (op::Dispatch::KernelCall& part : dispatch->parts) {
      specialize(part, operands.first(part.operands), results.first(part.results));
      operands = operands.subspan(part.operands);
      results = results.subspan(part.results);
    }
  }

 private:
  // As the tensor's own chips lay it out.
  ArraySpec piece_of(const Tensor& tensor, const Encoding& encoding) const {
    const ChipId chip = graph_.mesh_of(tensor).chips.front();
    const devices::Target& target = executables_.target(chip);
    ArraySpec array{tensor.type.data.element, graph_.piece_shape(tensor)};
    const auto* const role = std::get_if<Role>(&encoding);
    array.layout = role != nullptr ? target.resolve(*role, array) : std::get<Layout>(encoding);
    if (role != nullptr || target.holds(array)) return array;

    std::vector<std::string_view> held;
    for (int i = 0; i < kLayouts; ++i) {
      array.layout = static_cast<Layout>(i);
      if (target.holds(array)) held.push_back(drypod::name_of(array.layout));
    }
    throw InputError(fmt::format(
        "{} has no layout {} for {}, which is {}; it has {}", executables_.describe_kind(chip),
        name_of(encoding), in_quotes(tensor.name), tensor.type.name(), fmt::join(held, ", ")));
  }

  void specialize(op::Dispatch::KernelCall& part, std::span<const TensorId> operands,
                  std::span<const TensorId> results) {
    const Kernel& kernel = graph_.kernels[part.kernel];
    const ChipId chip = graph_.meshes[part.mesh].chips.front();
    devices::Builtin arrays;
    for (int i = 0; i < part.operands; ++i) {
      const Tensor& tensor = graph_.tensors[operands[i]];
      arrays.operands.push_back(piece_of(tensor, kernel.encoding_for(i).value_or(tensor.encoding)));
      arrays.is_unsigned = tensor.type.data.is_unsigned;
    }
    for (const TensorId id : results) {
      const Tensor& tensor = graph_.tensors[id];
      arrays.results.push_back(
          piece_of(tensor, kernel.builtin ? kernel.result_role() : tensor.encoding));
      if (kernel.builtin == BuiltinOp::kConvert)
        arrays.parameter = tensor.type.data.is_unsigned ? 1 : 0;
    }
    if (kernel.builtin) {
      arrays.op = *kernel.builtin;
      const auto is_empty = [](const ArraySpec& array) { return array.shape.product() == 0; };
      if (std::ranges::none_of(arrays.operands, is_empty))
        part.executable = executables_.required(kernel.name, arrays, chip);
      return;
    }
    share_layouts(kernel, arrays.operands, arrays.results);
    part.executable =
        executables_.own(kernel, std::move(arrays.operands), std::move(arrays.results), chip);
  }

  static void share_layouts(const Kernel& kernel, std::vector<ArraySpec>& operands,
                            const std::vector<ArraySpec>& results) {
    std::vector<bool> is_taken(results.size());
    for (const auto& [operand, result] : kernel.source.aliases) {
      const bool exist = operand >= 0 && operand < std::ssize(operands) && result >= 0 &&
                         result < std::ssize(results) && !is_taken[result];
      if (exist) operands[operand].layout = results[result].layout;
      if (!exist || operands[operand].bytes() != results[result].bytes()) {
        throw InputError(fmt::format(
            "its kernel aliases operand {} with result {}, which are not one pair of equal size",
            operand, result));
      }
      is_taken[result] = true;
    }
  }

  Graph& graph_;
  Executables& executables_;
};

}  // namespace

void specialize(Graph& graph, Executables& executables) {
  Specializer specializer(graph, executables);
  for (Op& op : graph.ops) graph.within(op, [&] { specializer.specialize(op); });
}

}  // namespace drypod::scheduler::plan
