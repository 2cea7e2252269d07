#include "drypod/scheduler/plan/inference.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "drypod/core/base/text.h"

namespace drypod::scheduler::plan {
namespace {

using BuiltinOp = devices::Builtin::Op;
using Kind = op::Collective::Kind;

template <typename... Arguments>
void require(bool condition, fmt::format_string<Arguments...> otherwise, Arguments&&... arguments) {
  if (!condition) throw InputError(fmt::format(otherwise, std::forward<Arguments>(arguments)...));
}

// A layout belongs to one kind of chip, so a tensor that moves keeps its encoding only if that is a
// role.
Encoding portable(const Encoding& encoding) {
  return std::holds_alternative<Role>(encoding) ? encoding : Role::kPlain;
}

int arity_of(BuiltinOp op) {
  switch (op) {
    case BuiltinOp::kNothing:
      return 0;
    case BuiltinOp::kRelu:
    case BuiltinOp::kGelu:
    case BuiltinOp::kExp:
    case BuiltinOp::kTanh:
    case BuiltinOp::kConvert:
      return 1;
    default:
      return 2;
  }
}

// Tensors are read by value, since a move adds to their list.
class Inference {
 public:
  Inference(Graph& graph, Op& op, const Move& move)
      : graph_(graph), op_(op), move_(move), mesh_(op.mesh) {}

  void operator()(const op::Input& /*input*/) { define_as_declared(0); }
  void operator()(const op::Constant& /*constant*/) { define_as_declared(0); }
  void operator()(const op::Fill& /*fill*/) { define_as_declared(0); }
  void operator()(const op::Output& /*output*/) {}

  void operator()(const op::Expect& expect) {
    require(std::ssize(expect.data.bytes()) == type(0).bytes(), "its blob is not of the size of {}",
            type(0).name());
  }

  void operator()(const op::Iota& iota) {
    const TensorType result = declared_type(0);
    require(result.data == DataType{ElementType::kI32}, "its result must be of i32");
    require_dim(iota.dim, result);
    define(0, result, declared_sharding(0, result), Role::kElementwise);
  }

  void operator()(const op::Transfer& /*transfer*/) {
    const Sharding sharding = is_split_declared(0) ? declared_sharding(0, type(0)) : carried(0);
    define(0, type(0), sharding, portable(operand(0).encoding));
  }

  void operator()(op::Slice& slice) {
    TensorType result = type(0);
    Sharding sharding = carried(0);
    require(
        std::ssize(slice.size) == result.shape.size() && slice.start.size() == slice.size.size(),
        "it needs a start and a size for each dimension of {}", result.name());
    for (int d = 0; d < result.shape.size(); ++d) {
      if (slice.size[d] == -1 && slice.start[d] >= 0)
        slice.size[d] = result.shape[d] - slice.start[d];
      if (std::exchange(result.shape[d], slice.size[d]) != slice.size[d])
        sharding.axes.at(d) = kNoAxis;
    }
    require_inside(slice.start, result.shape, type(0));
    define(0, result, is_split_declared(0) ? declared_sharding(0, result) : sharding, Role::kPlain);
  }

  void operator()(const op::Update& update) {
    require(type(0).data == type(1).data && type(0).shape.size() == type(1).shape.size() &&
                std::ssize(update.start) == type(0).shape.size(),
            "it needs one element type and a start for each dimension, and has {} and {}",
            type(0).name(), type(1).name());
    require_inside(update.start, type(1).shape, type(0));
    define(0, type(0), is_split_declared(0) ? declared_sharding(0, type(0)) : carried(0),
           Role::kPlain);
  }

  void operator()(op::Collective& collective) {
    const int axis = collective.axis = mesh().axis_named(collective.axis_name);
    const Mesh::Axis& along = mesh().axes[axis];
    TensorType result = type(0);
    Sharding sharding = operand(0).sharding;
    if (sharding.mesh != mesh_) {
      require(collective.kind == Kind::kBroadcast, "its operand is on {}, and it on {}",
              graph_.mesh_of(operand(0)).name, mesh().name);
      sharding = Sharding(mesh_);
    }
    const std::optional<int> split = sharding.dim_on(axis);
    if (collective.kind == Kind::kPermute) {
      require_pairs(collective, along.size);
      return define_exactly(result, sharding, operand(0).encoding);
    }
    const bool joins = collective.kind == Kind::kAllGather || collective.kind == Kind::kAllToAll;
    require(split || !joins, "its operand is not split along {}", along.name);
    require(collective.root >= 0 && collective.root < along.size, "{} has no place {}", along.name,
            collective.root);
    if (split) sharding.axes.at(*split) = kNoAxis;
    if (split && !joins) result.shape[*split] /= along.size;
    if (collective.kind == Kind::kAllToAll || collective.kind == Kind::kReduceScatter) {
      require_dim(collective.dim, result);
      require(sharding.axes.at(collective.dim) == kNoAxis, "dimension {} is split already",
              collective.dim);
      sharding.axes.at(collective.dim) = axis;
    }
    sharding.partial_axis = kNoAxis;
    define_exactly(
        result, sharding,
        collective.kind == Kind::kBroadcast ? portable(operand(0).encoding) : Role::kPlain);
  }

  void operator()(op::Dispatch& dispatch) {
    for (op::Dispatch::KernelCall& part : dispatch.parts) {
      if (!dispatch.is_by_chip) part.mesh = op_.mesh;
      mesh_ = part.mesh;
      const Kernel& kernel = graph_.kernels[part.kernel];
      if (kernel.builtin) {
        infer_builtin(kernel, *kernel.builtin, part);
      } else {
        for (int i = 0; i < part.operands; ++i) need(kernel, i, carried(i));
        for (int i = 0; i < part.results; ++i) define_as_declared(i);
      }
      first_operand_ += part.operands;
      first_result_ += part.results;
    }
  }

 private:
  const Mesh& mesh() const { return graph_.meshes[mesh_]; }
  const Tensor& operand(int index) const {
    return graph_.tensors[op_.operands[first_operand_ + index]];
  }
  TensorType type(int index) const { return operand(index).type; }
  const Declaration& declaration(int result) const {
    return op_.declarations[first_result_ + result];
  }
  bool is_split_declared(int result) const { return !declaration(result).split.empty(); }

  TensorType declared_type(int result) const {
    const std::optional<TensorType>& type = declaration(result).type;
    if (!type) {
      throw InputError(in_quotes(graph_.tensors[op_.results[first_result_ + result]].name) +
                       " needs a type, such as f32[8,128]");
    }
    return *type;
  }

  Sharding declared_sharding(int result, const TensorType& type) const {
    const std::vector<std::string>& split = declaration(result).split;
    require(std::ssize(split) <= type.shape.size(), "its split has {} dimensions, and {} only {}",
            split.size(), type.name(), type.shape.size());
    Sharding sharding(mesh_);
    for (size_t d = 0; d < split.size(); ++d) {
      if (split[d].empty()) continue;
      const int axis = mesh().axis_named(split[d]);
      require(!sharding.dim_on(axis), "it is split along {} twice", split[d]);
      sharding.axes.at(d) = axis;
    }
    return sharding;
  }

  // An operand keeps its split on a mesh of the same shape, and is whole on any other.
  Sharding carried(int index) const {
    Sharding sharding = operand(index).sharding;
    const auto& axes = graph_.meshes[sharding.mesh].axes;
    if (!std::ranges::equal(axes, mesh().axes, {}, &Mesh::Axis::size, &Mesh::Axis::size))
      return Sharding(mesh_);
    sharding.mesh = mesh_;
    return sharding;
  }

  void need(const Kernel& kernel, int index, const Sharding& sharding) {
    require_divisible(type(index), sharding);
    const Encoding encoding =
        kernel.encoding_for(index).value_or(portable(operand(index).encoding));
    TensorId& id = op_.operands[first_operand_ + index];
    id = move_(id, sharding, encoding);
  }

  void define(int result, const TensorType& type, const Sharding& sharding,
              const Encoding& otherwise) {
    const Declaration& declared = declaration(result);
    if (declared.type && *declared.type != type) {
      throw InputError(fmt::format("its result is {}, not {}", type.name(), declared.type->name()));
    }
    require_sane(type.shape);
    require_divisible(type, sharding);
    Tensor& tensor = graph_.tensors[op_.results[first_result_ + result]];
    tensor.type = type;
    tensor.sharding = sharding;
    tensor.encoding = declared.encoding.value_or(otherwise);
  }

  void define_as_declared(int result) {
    const TensorType type = declared_type(result);
    define(result, type, declared_sharding(result, type), Role::kPlain);
  }

  void define_exactly(const TensorType& type, const Sharding& sharding, const Encoding& otherwise) {
    require(!is_split_declared(0) || declared_sharding(0, type) == sharding,
            "its result is not split as declared; leave that out, or add a transfer");
    define(0, type, sharding, otherwise);
  }

  void require_divisible(const TensorType& type, const Sharding& sharding) const {
    for (int d = 0; d < type.shape.size(); ++d) {
      if (sharding.axes.at(d) == kNoAxis) continue;
      const Mesh::Axis& axis = mesh().axes[sharding.axes.at(d)];
      if (type.shape[d] % axis.size == 0) continue;
      throw InputError(fmt::format("dimension {} of {} cannot be split over the {} chips along {}",
                                   d, type.name(), axis.size, axis.name));
    }
  }

  static void require_dim(int dim, const TensorType& type) {
    require(dim >= 0 && dim < type.shape.size(), "{} has no dimension {}", type.name(), dim);
  }

  static void require_inside(const std::vector<int64_t>& start, const Dims& size,
                             const TensorType& whole) {
    for (int d = 0; d < size.size(); ++d) {
      if (start[d] >= 0 && size[d] >= 0 && size[d] <= whole.shape[d] - start[d]) continue;
      throw InputError(fmt::format("[{}] elements from [{}] are not inside {}",
                                   fmt::join(size, ","), fmt::join(start, ","), whole.name()));
    }
  }

  static void require_pairs(const op::Collective& permute, int size) {
    require(permute.pairs.empty() || permute.shift == 0, "give a shift or pairs, not both");
    std::set<int> sources;
    std::set<int> targets;
    for (const auto& [from, to] : permute.pairs) {
      require(std::min(from, to) >= 0 && std::max(from, to) < size,
              "the pair {}, {} is outside 0 to {}", from, to, size - 1);
      require(sources.insert(from).second && targets.insert(to).second,
              "the pair {}, {} repeats a source or a target", from, to);
    }
  }

  void infer_builtin(const Kernel& kernel, BuiltinOp op, const op::Dispatch::KernelCall& part) {
    const int results = op == BuiltinOp::kNothing || op == BuiltinOp::kExpectEqual ? 0 : 1;
    require(part.operands == arity_of(op) && part.results == results,
            "it takes {} operand(s) and gives {} result(s)", arity_of(op), results);
    if (op == BuiltinOp::kMatmul) return infer_matmul(kernel);
    if (op != BuiltinOp::kNothing) infer_elementwise(kernel, part);
  }

  void infer_elementwise(const Kernel& kernel, const op::Dispatch::KernelCall& part) {
    TensorType result = type(0);
    const TensorType other = type(part.operands - 1);
    bool fits = result.data == other.data && result.shape.size() == other.shape.size();
    for (int d = 0; fits && d < result.shape.size(); ++d) {
      fits = result.shape[d] == other.shape[d] || result.shape[d] == 1 || other.shape[d] == 1;
      if (result.shape[d] == 1) result.shape[d] = other.shape[d];
    }
    if (!fits) {
      throw InputError(fmt::format(
          "{} and {} must have one element type and rank, and sizes that are equal or 1",
          type(0).name(), other.name()));
    }
    if (kernel.builtin == BuiltinOp::kConvert) result.data = declared_type(0).data;

    Sharding sharding(mesh_);
    for (int i = 0; i < part.operands; ++i) {
      const Sharding own = carried(i);
      for (int d = 0; d < result.shape.size(); ++d) {
        if (sharding.axes.at(d) == kNoAxis && !sharding.dim_on(own.axes.at(d)))
          sharding.axes.at(d) = own.axes.at(d);
      }
    }
    if (part.results > 0 && is_split_declared(0)) sharding = declared_sharding(0, result);
    for (int i = 0; i < part.operands; ++i) {
      Sharding own = sharding;
      for (int d = 0; d < result.shape.size(); ++d) {
        if (type(i).shape[d] != result.shape[d]) own.axes.at(d) = kNoAxis;
      }
      need(kernel, i, own);
    }
    if (part.results > 0) define(0, result, sharding, kernel.result_role());
  }

  void infer_matmul(const Kernel& kernel) {
    const TensorType lhs = type(0);
    const TensorType rhs = type(1);
    if (lhs.data != rhs.data || lhs.shape.size() != 2 || rhs.shape.size() != 2 ||
        lhs.shape[1] != rhs.shape[0]) {
      throw InputError(fmt::format("it takes [m,k] and [k,n] of one element type, not {} and {}",
                                   lhs.name(), rhs.name()));
    }
    TensorType result{is_float(lhs.data.element) ? lhs.data : DataType{ElementType::kI32},
                      {lhs.shape[0], rhs.shape[1]}};
    result.data = declaration(0).type.value_or(result).data;

    Sharding left = carried(0);
    Sharding right = carried(1);
    Sharding sharding(mesh_);
    sharding.axes[0] = left.axes[0];
    if (right.axes[1] != left.axes[0]) sharding.axes[1] = right.axes[1];
    if (is_split_declared(0)) sharding = declared_sharding(0, result);
    for (const int axis : {right.axes[0], left.axes[1]}) {
      if (axis != kNoAxis && !sharding.dim_on(axis) && mesh().axes[axis].size > 1)
        sharding.partial_axis = axis;
    }
    left.axes[0] = sharding.axes[0];
    left.axes[1] = right.axes[0] = sharding.partial_axis;
    right.axes[1] = sharding.axes[1];
    need(kernel, 0, left);
    need(kernel, 1, right);
    define(0, result, sharding, kernel.result_role());
  }

  Graph& graph_;
  Op& op_;
  const Move& move_;
  MeshId mesh_;
  int first_operand_ = 0;
  int first_result_ = 0;
};

void require_no_partial_sums(const Graph& graph, const Op& op) {
  const auto* const collective = std::get_if<op::Collective>(&op.action);
  const bool sums =
      collective != nullptr && collective->fold == BuiltinOp::kSumRows &&
      (collective->kind == Kind::kAllReduce || collective->kind == Kind::kReduceScatter);
  for (const TensorId id : op.operands) {
    const Tensor& tensor = graph.tensors[id];
    const int axis = tensor.sharding.partial_axis;
    if (axis == kNoAxis ||
        (sums && graph.mesh_of(tensor).axis_named(collective->axis_name) == axis))
      continue;
    throw InputError(
        fmt::format("{} is only partial sums; add them with all_reduce or reduce_scatter along {}",
                    in_quotes(tensor.name), graph.mesh_of(tensor).axes[axis].name));
  }
}

}  // namespace

void infer(Graph& graph, Op& op, const Move& move) {
  require_no_partial_sums(graph, op);
  std::visit(Inference(graph, op, move), op.action);
  op.declarations = {};
}

}  // namespace drypod::scheduler::plan
