#include "drypod/scheduler/plan/graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drypod/core/base/text.h"

namespace drypod::scheduler::plan {

int Mesh::axis_named(std::string_view wanted) const {
  std::vector<std::string_view> names;
  for (const Axis& axis : axes) {
    if (axis.name == wanted || (wanted.empty() && axes.size() == 1))
      return static_cast<int>(names.size());
    names.emplace_back(axis.name);
  }
  throw InputError(fmt::format("{} of the axes of {}: {}",
                               wanted.empty() ? "name one" : in_quotes(wanted) + " is none", name,
                               fmt::join(names, ", ")));
}

std::optional<int> Sharding::dim_on(int axis) const {
  const auto* const found = std::ranges::find(axes, axis);
  if (axis == kNoAxis || found == axes.end()) return std::nullopt;
  return static_cast<int>(found - axes.begin());
}

std::string_view name_of(const Encoding& encoding) {
  return std::visit([](auto choice) { return drypod::name_of(choice); }, encoding);
}

void require_plannable(int64_t steps) {
  constexpr int64_t kMostSteps = 10'000'000;
  if (steps <= kMostSteps) return;
  throw InputError(
      fmt::format("the plan has over {} steps and copies, on all chips together", kMostSteps));
}

Graph::Graph(const Pod& pod) : pod(pod) { mesh_of({kHostDevice}); }

MeshId Graph::mesh_of(const std::vector<ChipId>& chips) {
  if (const auto known = plain_meshes_.find(chips); known != plain_meshes_.end())
    return known->second;
  std::string name = chips.front() == kHostDevice ? "host" : describe_chips(chips);
  if (!std::ranges::is_sorted(chips)) name = fmt::format("chips {}", fmt::join(chips, ", "));
  return plain_meshes_[chips] = add_mesh(name, chips, {{"chips", static_cast<int>(chips.size())}});
}

MeshId Graph::add_mesh(std::string name, std::vector<ChipId> chips, std::vector<Mesh::Axis> axes) {
  const auto [lowest, highest] = std::ranges::minmax(chips);
  if (lowest != highest &&
      (lowest == kHostDevice || pod.island_of(lowest) != pod.island_of(highest))) {
    throw InputError(fmt::format(
        "a tensor lies on the host or on chips of one island of {}; a transfer takes it to another",
        pod.name()));
  }
  Mesh mesh{std::move(name), std::move(chips), std::move(axes)};
  for (int axis = static_cast<int>(mesh.axes.size()) - 1; axis > 0; --axis) {
    mesh.axes[axis - 1].stride = mesh.axes[axis].stride * mesh.axes[axis].size;
  }
  for (int position = 0; position < mesh.size(); ++position)
    mesh.positions[mesh.chips[position]] = position;
  meshes.push_back(std::move(mesh));
  return static_cast<MeshId>(meshes.size()) - 1;
}

Dims Graph::piece_shape(const Tensor& tensor) const {
  Dims shape = tensor.type.shape;
  for (int d = 0; d < shape.size(); ++d) {
    if (const int axis = tensor.sharding.axes.at(d); axis != kNoAxis)
      shape[d] /= mesh_of(tensor).axes[axis].size;
  }
  return shape;
}

Dims Graph::piece_start(const Tensor& tensor, int position) const {
  Dims start = piece_shape(tensor);
  for (int d = 0; d < start.size(); ++d) {
    const int axis = tensor.sharding.axes.at(d);
    start[d] *= axis == kNoAxis ? 0 : mesh_of(tensor).coordinate(position, axis);
  }
  return start;
}

std::string Graph::kind_of(const Op& op) const {
  // In the order of Op::Action, and of Collective::Kind.
  static constexpr auto kKinds =
      std::to_array({"input", "constant", "fill", "iota", "slice", "update", "transfer", "",
                     "dispatch", "output", "expect"});
  static constexpr auto kCollectives = std::to_array(
      {"all_gather", "all_reduce", "reduce_scatter", "all_to_all", "broadcast", "permute"});
  if (const auto* const collective = std::get_if<op::Collective>(&op.action)) {
    return kCollectives.at(static_cast<size_t>(collective->kind));
  }
  const auto* const dispatch = std::get_if<op::Dispatch>(&op.action);
  if (dispatch == nullptr || dispatch->parts.empty()) return kKinds.at(op.action.index());
  return "dispatch " + kernels[dispatch->parts.front().kernel].name;
}

Frame Graph::place_of(const Op& op) const {
  const bool is_sink = std::holds_alternative<op::Output>(op.action) ||
                       std::holds_alternative<op::Expect>(op.action);
  const SmallVector<TensorId>& named = is_sink ? op.operands : op.results;
  return {file, op.line, 0, named.empty() ? "" : tensors[named.front()].name};
}

void Graph::throw_at(const Op& op, std::string_view cause) const {
  const Frame place = place_of(op);
  throw InputError(fmt::format("{}{}{}: {}", prefix_for(place), kind_of(op),
                               place.function.empty() ? "" : " " + in_quotes(place.function),
                               cause));
}

}  // namespace drypod::scheduler::plan
