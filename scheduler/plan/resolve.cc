#include <fmt/format.h>

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <set>
#include <utility>

#include "drypod/core/base/text.h"
#include "drypod/core/tensor/npy.h"
#include "drypod/scheduler/plan/elements.h"
#include "drypod/scheduler/plan/passes.h"
#include "drypod/scheduler/plan/scope.h"

namespace drypod::scheduler::plan {
namespace {

namespace schema = program::schema;
using Kind = op::Collective::Kind;

constexpr size_t kLongestCycleShown = 8;

devices::Builtin::Op parse_fold(const std::string& text) {
  const std::string name = lower_case(text);
  if (name.empty() || name == "sum") return devices::Builtin::Op::kSumRows;
  if (name == "max") return devices::Builtin::Op::kMaximumOfRows;
  if (name == "min") return devices::Builtin::Op::kMinimumOfRows;
  throw InputError(in_quotes(text) + " is not sum, max or min");
}

op::Collective read_permute(const schema::Permute& permute) {
  op::Collective collective{
      .kind = Kind::kPermute, .axis_name = permute.axis(), .shift = permute.shift()};
  for (const schema::Permute::Pair& pair : permute.pairs())
    collective.pairs.emplace_back(pair.from(), pair.to());
  return collective;
}

// Converts the parts of an op that refer to no name.
Op::Action read_action(const schema::Op& op) {
  switch (op.kind_case()) {
    case schema::Op::kConstant:
      return op::Constant{};
    case schema::Op::kFill:
      return op::Fill{};
    case schema::Op::kIota:
      return op::Iota{op.iota().dim()};
    case schema::Op::kSlice:
      return op::Slice{{op.slice().start().begin(), op.slice().start().end()},
                       {op.slice().size().begin(), op.slice().size().end()}};
    case schema::Op::kUpdate:
      return op::Update{{op.update().start().begin(), op.update().start().end()}};
    case schema::Op::kTransfer:
      return op::Transfer{};
    case schema::Op::kAllGather:
      return op::Collective{Kind::kAllGather, op.all_gather().axis()};
    case schema::Op::kAllReduce:
      return op::Collective{Kind::kAllReduce, op.all_reduce().axis()};
    case schema::Op::kReduceScatter:
      return op::Collective{Kind::kReduceScatter, op.reduce_scatter().axis(),
                            op.reduce_scatter().dim()};
    case schema::Op::kAllToAll:
      return op::Collective{Kind::kAllToAll, op.all_to_all().axis(), op.all_to_all().dim()};
    case schema::Op::kBroadcast:
      return op::Collective{.kind = Kind::kBroadcast,
                            .axis_name = op.broadcast().axis(),
                            .root = op.broadcast().root()};
    case schema::Op::kPermute:
      return read_permute(op.permute());
    default:
      return op::Dispatch{};
  }
}

class Resolver {
 public:
  Resolver(const program::Program& program, const PlanOptions& options, Graph& graph)
      : contents_(program.contents()),
        message_(contents_.message),
        graph_(graph),
        scope_(program, options, graph) {}

  void resolve(bool with_expectations) {
    const size_t count = message_.inputs_size() + message_.ops_size();
    ops_.reserve(count);
    tensors_.reserve(count);
    graph_.tensors.reserve(count);
    graph_.ops.reserve(count + message_.outputs_size());
    for (int i = 0; i < message_.inputs_size(); ++i) {
      add(op::Input{i}, "inputs", i, [&](Op& op) { define(op, message_.inputs(i)); });
    }
    for (int i = 0; i < message_.ops_size(); ++i) {
      add(read_action(message_.ops(i)), "ops", i, [&](Op& op) { read(message_.ops(i), op); });
    }
    for (int i = 0; i < message_.ops_size(); ++i) {
      Op& op = ops_[message_.inputs_size() + i];
      graph_.within(op, [&] {
        for (const std::string& name : message_.ops(i).operands())
          op.operands.push_back(tensor(name));
      });
    }
    add_outputs();
    for (int i = 0; with_expectations && i < message_.expectations_size(); ++i) {
      const schema::Expectation& expectation = message_.expectations(i);
      add_sink(op::Expect{}, "expectations", i, expectation.tensor());
      Op& op = ops_.back();
      graph_.within(op, [&] { op.action = op::Expect{blob(expectation.blob())}; });
    }
    sort();
  }

 private:
  template <typename Read>
  void add(Op::Action action, std::string_view field, int index, const Read& read) {
    Op& op = ops_.emplace_back(std::move(action));
    op.line = contents_.line_of(field, index);
    graph_.within(op, [&] {
      read(op);
      least_steps_ += op.mesh == kUnplaced ? 1 : graph_.meshes[op.mesh].size();
      require_plannable(least_steps_);
    });
  }

  void add_outputs() {
    std::set<std::string_view> seen;
    for (int i = 0; i < message_.outputs_size(); ++i) {
      add_sink(op::Output{i}, "outputs", i, message_.outputs(i));
      if (!seen.insert(message_.outputs(i)).second)
        graph_.throw_at(ops_.back(), "it is listed twice");
    }
  }

  void add_sink(Op::Action action, std::string_view field, int index, const std::string& name) {
    add(std::move(action), field, index, [&](Op& op) { op.operands = {tensor(name)}; });
    sinks_.emplace(producers_[ops_.back().operands[0]], ops_.size() - 1);
  }

  void define(Op& op, const schema::Tensor& result) {
    require_name(result.name());
    const auto id = static_cast<TensorId>(graph_.tensors.size());
    graph_.tensors.push_back({result.name()});
    op.results.push_back(id);
    producers_.push_back(ops_.size() - 1);
    if (!tensors_.try_emplace(result.name(), id).second) {
      throw InputError(in_quotes(result.name()) + " is defined twice");
    }
    op.declarations.push_back(scope_.declaration(result));
    place_on(op, result.on());
  }

  void place_on(Op& op, const std::string& on) {
    const MeshId mesh = scope_.mesh(on);
    if (op.mesh == kUnplaced) op.mesh = mesh;
    if (mesh != kUnplaced && mesh != op.mesh)
      throw InputError("it and all its results must be on the same chips");
  }

  TensorId tensor(std::string_view name) const {
    if (const auto known = tensors_.find(name); known != tensors_.end()) return known->second;
    std::vector<std::string_view> names;
    names.reserve(graph_.tensors.size());
    for (const Tensor& each : graph_.tensors) names.emplace_back(each.name);
    throw InputError(
        fmt::format("there is no tensor {}{}", in_quotes(name), suggestion(name, names)));
  }

  Payload blob(uint32_t number) const {
    if (number >= contents_.blobs.size())
      throw InputError(fmt::format("there is no blob {}", number));
    return contents_.blobs[number];
  }

  void read(const schema::Op& given, Op& op) {
    for (const schema::Tensor& result : given.results()) define(op, result);
    place_on(op, given.on());
    if (given.has_dispatch()) return read_dispatch(given, op);
    if (given.kind_case() == schema::Op::KIND_NOT_SET) {
      throw InputError("it has no kind, such as dispatch { kernel: ... } or transfer {}");
    }
    const bool is_source = given.has_constant() || given.has_fill() || given.has_iota();
    const int operands = is_source ? 0 : 1 + static_cast<int>(given.has_update());
    if (given.operands_size() != operands || op.results.size() != 1) {
      throw InputError(fmt::format("it takes {} operand(s) and gives one result", operands));
    }
    std::optional<TensorType>& type = op.declarations[0].type;
    if (given.has_constant()) op.action = op::Constant{read_constant(given.constant(), type)};
    if (given.has_fill() && type) {
      const Payload element = encode_elements(std::array{given.fill().value()}, type->data);
      op.action = op::Fill{{reinterpret_cast<const char*>(element.data()), element.size()}};
    }
    if (auto* const collective = std::get_if<op::Collective>(&op.action)) {
      collective->fold = parse_fold(given.has_all_reduce() ? given.all_reduce().op()
                                                           : given.reduce_scatter().op());
    }
  }

  Payload read_constant(const schema::Constant& constant, std::optional<TensorType>& type) const {
    const std::array forms{!constant.values().empty(), !constant.file().empty(),
                           constant.has_blob()};
    if (std::ranges::count(forms, true) > 1)
      throw InputError("give only one of values, file and blob");
    if (!constant.file().empty()) {
      const drypod::Tensor loaded = load_npy(contents_.folder() / constant.file(),
                                             type ? std::optional(type->data) : std::nullopt);
      if (type && loaded.type != *type) {
        throw InputError(fmt::format("expected {}, but {} holds {}", type->name(), constant.file(),
                                     loaded.type.name()));
      }
      type = loaded.type;
      return loaded.data;
    }
    if (!type) return {};
    Payload data = constant.has_blob()
                       ? blob(constant.blob())
                       : encode_elements({constant.values().data(),
                                          static_cast<size_t>(constant.values_size())},
                                         type->data);
    if (std::ssize(data.bytes()) != type->bytes()) {
      throw InputError(fmt::format("{} has {} elements, but {} are given", type->name(),
                                   type->shape.product(),
                                   data.size() / storage_bytes(type->data.element)));
    }
    return data;
  }

  void read_dispatch(const schema::Op& given, Op& op) {
    const schema::Dispatch& message = given.dispatch();
    auto& dispatch = std::get<op::Dispatch>(op.action);
    dispatch = {{}, !message.parts().empty(), message.first_position(), message.execution()};
    if (dispatch.first_position < 0 || dispatch.first_position >= graph_.pod.devices() ||
        dispatch.execution < 0) {
      throw InputError("its first_position is outside the pod, or its execution negative");
    }
    if (!dispatch.is_by_chip) {
      dispatch.parts.push_back(
          {scope_.kernel(message.kernel()), op.mesh, given.operands_size(), given.results_size()});
      return;
    }
    int64_t operands = 0;
    int64_t results = 0;
    std::vector<ChipId> chips;
    for (const schema::Dispatch::Part& part : message.parts()) {
      if (part.chip() < 0 || part.chip() >= graph_.pod.devices()) {
        throw InputError(fmt::format("{} has no chip {}", graph_.pod.name(), part.chip()));
      }
      if (part.operands() < 0 || part.results() < 0)
        throw InputError("a part has a negative count");
      dispatch.parts.push_back({scope_.kernel(part.kernel()), graph_.mesh_of({part.chip()}),
                                part.operands(), part.results()});
      operands += part.operands();
      results += part.results();
      chips.push_back(part.chip());
    }
    if (!message.kernel().empty() || op.mesh != kUnplaced)
      throw InputError("with parts, it has no kernel or `on` of its own");
    if (operands != given.operands_size() || results != given.results_size()) {
      throw InputError("its parts do not add up to its operands and results");
    }
    op.mesh = graph_.mesh_of(chips);
    if (graph_.meshes[op.mesh].positions.size() != chips.size())
      throw InputError("two parts are for one chip");
  }

  // Depth first. An output follows its tensor at once, so that its memory is soon free.
  void sort() {
    enum class State : uint8_t { kUnseen, kOpen, kDone };
    std::vector<State> states(ops_.size(), State::kUnseen);
    std::vector<std::pair<size_t, size_t>> path;  // an op, and how many of its operands are done
    for (size_t root = 0; root < ops_.size(); ++root) {
      if (states[root] == State::kUnseen) path.emplace_back(root, 0);
      while (!path.empty()) {
        auto& [index, done] = path.back();
        states[index] = State::kOpen;
        if (done < ops_[index].operands.size()) {
          const size_t producer = producers_[ops_[index].operands[done++]];
          if (states[producer] == State::kOpen) refuse_cycle(path, producer);
          if (states[producer] == State::kUnseen) path.emplace_back(producer, 0);
          continue;
        }
        states[index] = State::kDone;
        graph_.ops.push_back(std::move(ops_[index]));
        for (auto [sink, end] = sinks_.equal_range(index); sink != end; ++sink) {
          states[sink->second] = State::kDone;
          graph_.ops.push_back(std::move(ops_[sink->second]));
        }
        path.pop_back();
      }
    }
  }

  [[noreturn]] void refuse_cycle(const std::vector<std::pair<size_t, size_t>>& path,
                                 size_t first) const {
    std::vector<std::string> names;
    for (auto step = std::ranges::find(path, first, &std::pair<size_t, size_t>::first);
         step != path.end(); ++step) {
      names.push_back(in_quotes(graph_.tensors[ops_[step->first].operands[step->second - 1]].name));
    }
    if (names.size() > kLongestCycleShown) {
      names.erase(names.begin() + kLongestCycleShown - 1, names.end() - 1);
      names[kLongestCycleShown - 2] = "...";
    }
    graph_.throw_at(ops_[first], fmt::format("it is in a cycle: it needs {}",
                                             fmt::join(names, ", which needs ")));
  }

  const program::Program::Contents& contents_;
  const schema::Program& message_;
  Graph& graph_;
  Scope scope_;
  int64_t least_steps_ = 0;
  std::vector<Op> ops_;  // in the program's order
  boost::unordered_flat_map<std::string_view, TensorId> tensors_;
  std::vector<size_t> producers_;        // by tensor
  std::multimap<size_t, size_t> sinks_;  // by the op that they follow
};

}  // namespace

Graph resolve(const program::Program& program, const Pod& pod, const PlanOptions& options) {
  Graph graph(pod);
  graph.file = program.contents().file.string();
  Resolver(program, options, graph).resolve(options.on_mismatch != nullptr);
  return graph;
}

}  // namespace drypod::scheduler::plan
