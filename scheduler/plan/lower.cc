#include <algorithm>
#include <span>
#include <utility>

#include "drypod/scheduler/plan/collectives.h"
#include "drypod/scheduler/plan/cost.h"
#include "drypod/scheduler/plan/passes.h"
#include "drypod/scheduler/plan/step_builder.h"

namespace drypod::scheduler::plan {
namespace {

using BoxCopy = StepBuilder::BoxCopy;
using Values = std::vector<ValueId>;

constexpr Layout kPlain = Layout::kRowMajor;

Box intersect(const Box& a, const Box& b) {
  Box both = a;
  for (int d = 0; d < a.size.size(); ++d) {
    both.start[d] = std::max(a.start[d], b.start[d]);
    const int64_t end = std::min(a.start[d] + a.size[d], b.start[d] + b.size[d]);
    both.size[d] = std::max<int64_t>(end - both.start[d], 0);
  }
  return both;
}

template <typename Offsets>
Box shifted(Box box, const Offsets& offsets, int sign) {
  for (int d = 0; d < box.size.size(); ++d) box.start[d] += sign * offsets[d];
  return box;
}

class Lowering {
 public:
  Lowering(const Graph& graph, Executables& executables)
      : graph_(graph), builder_(executables), first_pieces_(graph.tensors.size()) {
    builder_.async().steps.reserve(graph.ops.size() * 2);
  }

  Async lower() && {
    for (int index = 0; index < std::ssize(graph_.ops); ++index) {
      op_ = &graph_.ops[index];
      index_ = index;
      if (!op_->results.empty() || !op_->operands.empty()) {
        builder_.begin(index, op_->results.empty() ? op_->operands[0] : op_->results[0]);
      } else {
        builder_.begin(index, 0);
      }
      graph_.within(*op_,
                    [&] { std::visit([&](const auto& action) { lower(action); }, op_->action); });
    }
    return std::move(builder_.async());
  }

 private:
  // A tensor, as the values that its chips hold.
  struct Source {
    const Tensor& tensor;
    std::span<const ValueId> pieces;
  };

  const Tensor& result() const { return graph_.tensors[op_->results[0]]; }
  // The result is valid until the next call of `define`.
  Source source(TensorId id) const {
    const Tensor& tensor = graph_.tensors[id];
    return {tensor, std::span(pieces_).subspan(first_pieces_[id], graph_.mesh_of(tensor).size())};
  }
  Source operand(int index) const { return source(op_->operands[index]); }
  Box box_of(const Tensor& tensor, int position) const {
    return {graph_.piece_start(tensor, position), graph_.piece_shape(tensor)};
  }
  ArraySpec piece_of(const Tensor& tensor) const {
    return {.type = tensor.type.data.element,
            .shape = graph_.piece_shape(tensor),
            .layout = tensor.layout.value_or(kPlain)};
  }

  // `make(position, chip)` may give a piece in any layout.
  template <typename Make>
  void define(TensorId id, const Make& make) {
    const Tensor& tensor = graph_.tensors[id];
    const Mesh& mesh = graph_.mesh_of(tensor);
    const ArraySpec piece = piece_of(tensor);
    Values made;
    made.reserve(mesh.size());
    for (int position = 0; position < mesh.size(); ++position) {
      const ChipId chip = mesh.chips[position];
      made.push_back(piece.bytes() == 0 ? builder_.fill(chip, piece, "")
                                        : builder_.converted(make(position, chip), piece.layout));
    }
    first_pieces_[id] = pieces_.size();
    pieces_.insert(pieces_.end(), made.begin(), made.end());
  }

  // The pieces that hold a box, with `to` counted from its start. Of a piece's copies, it takes the
  // one that is nearest to `device` in the mesh, or else the first.
  std::vector<BoxCopy> parts_of(const Source& source, const Box& box, ChipId device) const {
    std::vector<BoxCopy> parts;
    if (box.size.product() == 0) return parts;
    const Mesh& mesh = graph_.mesh_of(source.tensor);
    const Dims shape = graph_.piece_shape(source.tensor);
    const auto own = mesh.positions.find(device);
    const int home = own != mesh.positions.end() ? own->second : 0;
    Dims first = shape;
    Dims counts = shape;
    for (int d = 0; d < shape.size(); ++d) {
      first[d] = box.start[d] / shape[d];
      counts[d] = (box.start[d] + box.size[d] - 1) / shape[d] - first[d] + 1;
    }
    for_each_index(counts, [&](const Dims& index) {
      int64_t position = home;
      for (int d = 0; d < shape.size(); ++d) {
        const int axis = source.tensor.sharding.axes.at(d);
        if (axis != kNoAxis)
          position += (first[d] + index[d] - mesh.coordinate(home, axis)) * mesh.axes[axis].stride;
      }
      const Box piece = box_of(source.tensor, static_cast<int>(position));
      const Box both = intersect(piece, box);
      parts.push_back(
          {source.pieces[position], shifted(both, piece.start, -1), shifted(both, box.start, -1)});
    });
    return parts;
  }

  // What is on its way to the host is converted there.
  std::vector<BoxCopy> plain(std::vector<BoxCopy> parts, ChipId device) {
    for (BoxCopy& part : parts) {
      if (builder_.array(part.source).layout == kPlain) continue;
      part.source = builder_.converted(
          device == kHostDevice ? builder_.moved(part.source, device) : part.source, kPlain);
    }
    return parts;
  }

  // A box of a tensor, on a device and in a layout. What comes from the host is converted there.
  ValueId fetch(const Source& source, const Box& box, ChipId device, Layout layout) {
    const std::vector<BoxCopy> parts = parts_of(source, box, device);
    const bool is_from_host = source.tensor.sharding.mesh == kHostMesh;
    ValueId value = parts.empty() ? 0 : parts[0].source;
    if (parts.size() != 1 || parts[0].from.size != builder_.array(value).shape) {
      const ChipId stage = is_from_host && layout != kPlain ? kHostDevice : device;
      value = builder_.assemble(stage, {source.tensor.type.data.element, box.size},
                                plain(parts, stage));
    }
    if (builder_.device(value) == kHostDevice) {
      value = builder_.converted(value, layout);
    } else if (!builder_.executables().target(device).holds(builder_.array(value))) {
      value = builder_.converted(value, kPlain);
    }
    return builder_.converted(builder_.moved(value, device), layout);
  }

  template <typename Offsets>
  void define_from(const Source& source, const Offsets& start) {
    define(op_->results[0], [&](int position, ChipId chip) {
      return fetch(source, shifted(box_of(result(), position), start, 1), chip,
                   piece_of(result()).layout);
    });
  }

  void import(External external) {
    const Tensor whole{.type = result().type, .sharding = Sharding(kHostMesh)};
    const ValueId value = builder_.import(piece_of(whole), std::move(external));
    define_from({whole, {&value, 1}}, Dims::filled(kMaxRank, 0));
  }

  void lower(const op::Input& input) { import({External::Kind::kInput, input.index}); }
  void lower(const op::Constant& constant) {
    import({External::Kind::kConstant, 0, constant.data});
  }
  void lower(const op::Transfer& /*transfer*/) {
    define_from(operand(0), Dims::filled(kMaxRank, 0));
  }
  void lower(const op::Slice& slice) { define_from(operand(0), slice.start); }

  void lower(const op::Fill& fill) {
    ArraySpec piece = piece_of(result());
    const bool is_zero = std::ranges::count(fill.element, '\0') == std::ssize(fill.element);
    const bool is_only_elements = piece.layout != Layout::kPacked &&
                                  piece.layout != Layout::kBlockFloat8 &&
                                  piece.layout != Layout::kBlockFloat4 &&
                                  piece.bytes() == bytes_in(kPlain, piece.type, piece.shape);
    if (!is_zero && !is_only_elements) piece.layout = kPlain;
    define(op_->results[0], [&](int /*position*/, ChipId chip) {
      return builder_.fill(chip, piece, is_zero ? std::string(1, '\0') : fill.element);
    });
  }

  void lower(const op::Iota& iota) {
    define(op_->results[0], [&](int position, ChipId chip) {
      ArraySpec piece = piece_of(result());
      piece.layout = builder_.executables().target(chip).resolve(Role::kElementwise, piece);
      const auto first = static_cast<int32_t>(graph_.piece_start(result(), position)[iota.dim]);
      return builder_.apply(
          "iota", {devices::Builtin::Op::kIota, {{ElementType::kI32, {1}}}, {piece}, 1, iota.dim},
          builder_.literal(chip, {first}), piece);
    });
  }

  void lower(const op::Update& update) {
    const Box patch = shifted(Box::whole(operand(1).tensor.type.shape), update.start, 1);
    define(op_->results[0], [&](int position, ChipId chip) {
      const Box piece = box_of(result(), position);
      const Box changed = intersect(piece, patch);
      if (changed.size.product() == 0)
        return fetch(operand(0), piece, chip, piece_of(result()).layout);
      std::vector<BoxCopy> parts = parts_of(operand(1), shifted(changed, update.start, -1), chip);
      for (BoxCopy& part : parts)
        part.to = shifted(shifted(part.to, changed.start, 1), piece.start, -1);
      const ValueId base = fetch(operand(0), piece, chip, kPlain);
      return builder_.assemble(chip, builder_.array(base), plain(std::move(parts), chip), base);
    });
  }

  void lower(const op::Output& output) {
    const Source tensor = operand(0);
    const TensorType& type = tensor.tensor.type;
    const std::vector<BoxCopy> parts =
        plain(parts_of(tensor, Box::whole(type.shape), kHostDevice), kHostDevice);
    builder_.make_external(builder_.assemble(kHostDevice, {type.data.element, type.shape}, parts),
                           {External::Kind::kOutput, output.index});
  }

  void lower(const op::Expect& expect) {
    const ValueId found =
        fetch(operand(0), Box::whole(operand(0).tensor.type.shape), kHostDevice, kPlain);
    builder_.add({.action = step::Check{expect.data}, .operands = {found}, .device = kHostDevice});
  }

  void lower(const op::Collective& collective) {
    const Mesh& mesh = graph_.meshes[op_->mesh];
    const Mesh::Axis& axis = mesh.axes[collective.axis];
    const Source from = operand(0);
    Values results(mesh.size());
    for (int first = 0; first < mesh.size() && result().type.bytes() > 0; ++first) {
      if (mesh.coordinate(first, collective.axis) != 0) continue;
      Values group;
      for (int i = 0; i < axis.size; ++i) {
        const int position = first + i * axis.stride;
        const ChipId chip = mesh.chips[position];
        const ArraySpec piece = piece_of(result());
        // Only a broadcast takes an operand from elsewhere, and only its root needs that.
        if (from.tensor.sharding.mesh == op_->mesh) {
          group.push_back(from.pieces[position]);
        } else {
          group.push_back(i == collective.root
                              ? fetch(from, Box::whole(piece.shape), chip, piece.layout)
                              : builder_.fill(chip, piece, ""));
        }
      }
      group = lower_collective(builder_, collective, group,
                               from.tensor.sharding.dim_on(collective.axis),
                               from.tensor.type.data.is_unsigned);
      for (int i = 0; i < axis.size; ++i) results[first + i * axis.stride] = group[i];
    }
    define(op_->results[0], [&](int position, ChipId /*chip*/) { return results[position]; });
  }

  void lower(const op::Dispatch& dispatch) {
    Executables& executables = builder_.executables();
    const bool communicates =
        std::ranges::any_of(dispatch.parts, [&](const op::Dispatch::KernelCall& part) {
          return part.executable && executables[*part.executable]->spec().has_communication;
        });
    Step step;
    step::Dispatch action{{}, dispatch.first_position, dispatch.execution, dispatch.is_by_chip};
    const auto flush = [&] {
      const auto next = action.first_position + static_cast<int>(action.members.size());
      builder_.dispatch(action, std::exchange(step.operands, {}), std::exchange(step.results, {}),
                        std::exchange(step.cost, 0));
      action.members.clear();
      action.first_position = next;
    };
    std::vector<Values> made(op_->results.size());  // by result, then position
    std::span operands(op_->operands.data(), op_->operands.size());
    size_t first_result = 0;
    for (const op::Dispatch::KernelCall& part : dispatch.parts) {
      for (int position = 0; position < graph_.meshes[part.mesh].size(); ++position) {
        add_member(part, position, operands, first_result, action, step, made);
        if (!communicates && !action.members.empty()) flush();
      }
      operands = operands.subspan(part.operands);
      first_result += part.results;
    }
    if (communicates) flush();
    for (size_t i = 0; i < made.size(); ++i) {
      builder_.begin(index_, op_->results[i]);
      define(op_->results[i], [&](int position, ChipId /*chip*/) { return made[i][position]; });
    }
  }

  void add_member(const op::Dispatch::KernelCall& part, int position,
                  std::span<const TensorId> operands, size_t first_result, step::Dispatch& action,
                  Step& step, std::vector<Values>& made) {
    const ChipId chip = graph_.meshes[part.mesh].chips[position];
    const KernelSpec* const kernel =
        part.executable ? &builder_.executables()[*part.executable]->spec() : nullptr;
    for (int i = 0; i < part.results; ++i) {
      const TensorId id = op_->results[first_result + i];
      builder_.begin(index_, id);
      ArraySpec piece = piece_of(graph_.tensors[id]);
      if (kernel != nullptr) piece.layout = kernel->results[i].layout;
      // An empty operand needs no kernel: a sum of no terms is zero.
      made[first_result + i].push_back(kernel != nullptr
                                           ? step.results.emplace_back(builder_.value(chip, piece))
                                           : builder_.fill(chip, piece, std::string(1, '\0')));
    }
    if (!part.executable) return;
    for (int i = 0; i < part.operands; ++i) {
      step.operands.push_back(
          builder_.converted(source(operands[i]).pieces[position], kernel->operands[i].layout));
    }
    if (graph_.kernels[part.kernel].builtin == devices::Builtin::Op::kMatmul) {
      step.cost = cost_of_multiplying(kernel->operands[0].shape, kernel->operands[1].shape);
    }
    action.members.push_back({chip, *part.executable});
  }

  const Graph& graph_;
  StepBuilder builder_;
  Values pieces_;
  std::vector<size_t> first_pieces_;  // by tensor
  const Op* op_ = nullptr;
  int index_ = 0;
};

}  // namespace

Async lower(const Graph& graph, Executables& executables) {
  return Lowering(graph, executables).lower();
}

}  // namespace drypod::scheduler::plan
