#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "drypod/scheduler/plan/cost.h"
#include "drypod/scheduler/plan/inference.h"
#include "drypod/scheduler/plan/passes.h"

namespace drypod::scheduler::plan {
namespace {

// Goes through the ops in order, and estimates when each chip is free and each tensor ready.
class Placer {
 public:
  explicit Placer(Graph& graph)
      : graph_(graph),
        free_at_(graph.pod.devices()),
        by_load_(graph.pod.islands().size()),
        ready_at_(graph.tensors.size()) {
    for (ChipId chip = 0; chip < graph.pod.devices(); ++chip)
      by_load_[graph.pod.island_of(chip)].emplace(0, chip);
  }

  void place() {
    std::vector<Op> ops = std::exchange(graph_.ops, {});
    graph_.ops.reserve(ops.size() * 2);
    for (Op& op : ops) {
      graph_.within(op, [&] {
        if (op.mesh == kUnplaced) op.mesh = choose_mesh(op);
        infer(graph_, op, [&](TensorId tensor, const Sharding& sharding, const Encoding& encoding) {
          return move(tensor, sharding, encoding, op.line);
        });
      });
      add(std::move(op));
    }
  }

 private:
  MeshId choose_mesh(const Op& op) {
    const auto* const dispatch = std::get_if<op::Dispatch>(&op.action);
    if (dispatch == nullptr)
      return op.operands.empty() ? kHostMesh : graph_.tensors[op.operands[0]].sharding.mesh;
    for (const TensorId id : op.operands) {
      if (graph_.mesh_of(graph_.tensors[id]).size() > 1) return graph_.tensors[id].sharding.mesh;
    }
    const Kernel& kernel = graph_.kernels[dispatch->parts.front().kernel];
    if (kernel.source.has_communication)
      throw InputError("its kernel communicates, so say which chips it is `on`");
    return graph_.mesh_of({choose_chip(op, kernel)});
  }

  // The one where it can start soonest: an operand's, or the least busy of an island. A built-in
  // kernel goes to a tile chip only to be with its operands, or if the pod has no other.
  ChipId choose_chip(const Op& op, const Kernel& kernel) const {
    const Pod& pod = graph_.pod;
    std::vector<ChipId> candidates;
    for (const TensorId id : op.operands) {
      const ChipId chip = graph_.mesh_of(graph_.tensors[id]).chips.front();
      if (chip != kHostDevice && (kernel.builtin || pod.spec(chip).family == kernel.source.family))
        candidates.push_back(chip);
    }
    const auto is_suited = [&](const Island& island) {
      return island.spec.family == kernel.source.family;
    };
    const bool takes_any = kernel.builtin && std::ranges::none_of(pod.islands(), is_suited);
    for (size_t i = 0; i < by_load_.size(); ++i) {
      if (takes_any || is_suited(pod.islands()[i]))
        candidates.push_back(by_load_[i].begin()->second);
    }
    if (candidates.empty())
      throw InputError(fmt::format("{} has no chip that can run its kernel", pod.name()));
    return std::ranges::min(candidates, {}, [&](ChipId chip) { return start_of(op, chip); });
  }

  double start_of(const Op& op, ChipId chip) const {
    double start = chip == kHostDevice ? 0 : free_at_[chip];
    double moving = 0;
    for (const TensorId id : op.operands) {
      const Tensor& tensor = graph_.tensors[id];
      if (!graph_.mesh_of(tensor).positions.contains(chip))
        moving += cost_of_sending(tensor.type.bytes());
      start = std::max(start, ready_at_[id]);
    }
    return start + moving;
  }

  double cost_of(const Op& op, const op::Dispatch& dispatch) const {
    int64_t bytes = 0;
    for (const auto* const ids : {&op.operands, &op.results}) {
      for (const TensorId id : *ids) bytes += graph_.tensors[id].type.bytes();
    }
    double cost = cost_of_touching(bytes);
    if (graph_.kernels[dispatch.parts.front().kernel].builtin == devices::Builtin::Op::kMatmul) {
      cost += cost_of_multiplying(graph_.tensors[op.operands[0]].type.shape,
                                  graph_.tensors[op.operands[1]].type.shape);
    }
    return cost / graph_.meshes[op.mesh].size();
  }

  void add(Op op) {
    const std::vector<ChipId>& chips = graph_.meshes[op.mesh].chips;
    double end = 0;
    if (const auto* const dispatch = std::get_if<op::Dispatch>(&op.action)) {
      end = start_of(op, chips.front()) + cost_of(op, *dispatch);
      for (const ChipId chip : chips) occupy(chip, end);
    } else {
      for (const TensorId id : op.operands) end = std::max(end, ready_at_[id]);
    }
    ready_at_.resize(graph_.tensors.size());
    for (const TensorId id : op.results) ready_at_[id] = end;
    graph_.ops.push_back(std::move(op));
  }

  void occupy(ChipId chip, double until) {
    if (chip == kHostDevice || until <= free_at_[chip]) return;
    auto& chips = by_load_[graph_.pod.island_of(chip)];
    auto entry = chips.extract({free_at_[chip], chip});
    entry.value().first = free_at_[chip] = until;
    chips.insert(std::move(entry));
  }

  TensorId move(TensorId id, const Sharding& sharding, const Encoding& encoding, int line) {
    const Tensor& tensor = graph_.tensors[id];
    if (tensor.sharding == sharding) return id;
    const auto next = static_cast<TensorId>(graph_.tensors.size());
    const auto [copy, is_new] = copies_.try_emplace({id, sharding, encoding}, next);
    if (!is_new) return copy->second;
    graph_.tensors.push_back(
        {fmt::format("{}@{}", tensor.name, copies_.size()), tensor.type, sharding, encoding});
    add({op::Transfer{}, {id}, {next}, {}, sharding.mesh, line});
    return next;
  }

  Graph& graph_;
  std::vector<double> free_at_;                               // by chip
  std::vector<std::set<std::pair<double, ChipId>>> by_load_;  // by island
  std::vector<double> ready_at_;                              // by tensor
  std::map<std::tuple<TensorId, Sharding, Encoding>, TensorId> copies_;
};

}  // namespace

void place(Graph& graph) { Placer(graph).place(); }

}  // namespace drypod::scheduler::plan
