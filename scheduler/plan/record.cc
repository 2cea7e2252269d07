#include "drypod/scheduler/plan/record.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "drypod/core/base/text.h"
#include "drypod/devices/layouts/relayout.h"
#include "drypod/scheduler/command_buffer.h"
#include "drypod/scheduler/plan/elements.h"

namespace drypod::scheduler::plan {
namespace {

// Turns each step into commands, in the schedule's order. A value that another device needs is sent
// right after the step that makes it, and received by the step that uses it.
class CommandEmitter {
 public:
  CommandEmitter(const Graph& graph, const Async& async, const Schedule& schedule,
                 const Executables& executables, const PlanOptions& options)
      : graph_(graph),
        async_(async),
        schedule_(schedule),
        executables_(executables),
        options_(options) {
    const auto count = [&](External::Kind kind) {
      return static_cast<int>(std::ranges::count(async.externals, kind, &External::kind));
    };
    const int inputs = count(External::Kind::kInput);
    for (const External& external : async.externals) {
      if (external.kind == External::Kind::kConstant) {
        externals_.emplace_back(Buffer::of_host(external.data));
      } else {
        externals_.emplace_back(Slot{
            external.index + (external.kind == External::Kind::kOutput ? inputs : 0), kHostDevice});
      }
    }
    int index = inputs + count(External::Kind::kOutput);
    for (const auto& [device, size] : schedule.slabs) slabs_[device] = index++;
    list_sends();
    labels_.reserve(graph.ops.size());
    for (const Op& op : graph.ops) labels_.push_back(commands_.label(graph.place_of(op)));
  }

  std::shared_ptr<const Recording> record() && {
    for (const StepId id : schedule_.order) {
      const Step& step = async_.steps[id];
      commands_.label(labels_[step.op]);
      for (const auto& [operand, result] : step.aliases) {
        const ValueId from = step.operands[operand];
        const ValueId to = step.results[result];
        if (async_.values[from].external >= 0 || schedule_.offsets[from] != schedule_.offsets[to])
          commands_.copy(range(from), range(to));
      }
      std::visit([&](const auto& action) { record(id, step, action); }, step.action);
      for (const ValueId result : step.results) send(result);
    }
    return std::move(commands_).finish();
  }

 private:
  // An operand of a step on another device.
  struct Send {
    StepId step = 0;
    int32_t operand = 0;
    CommandBuffer::Parcel parcel{};
  };

  // Fills `sends_` by a counting sort: by value, and for each value by step.
  void list_sends() {
    first_sends_.assign(async_.values.size() + 1, 0);
    for (const Step& step : async_.steps) {
      for (const ValueId id : step.operands) first_sends_[id] += async_.is_sent(step, id) ? 1 : 0;
    }
    std::partial_sum(first_sends_.begin(), first_sends_.end(), first_sends_.begin());
    sends_.resize(first_sends_.back());
    for (auto id = static_cast<StepId>(async_.steps.size()) - 1; id >= 0; --id) {
      const Step& step = async_.steps[id];
      for (auto i = static_cast<int32_t>(step.operands.size()) - 1; i >= 0; --i) {
        if (async_.is_sent(step, step.operands[i]))
          sends_[--first_sends_[step.operands[i]]] = {id, i};
      }
    }
  }

  std::span<Send> sends_of(ValueId id) {
    return std::span(sends_).subspan(first_sends_[id], first_sends_[id + 1] - first_sends_[id]);
  }

  // All of a value, or a part.
  Range range(ValueId id, const Region* part = nullptr) const {
    const Value& value = async_.values[id];
    const bool is_external = value.external >= 0;
    Range::Memory memory =
        is_external ? externals_[value.external] : Slot{slabs_.at(value.device), value.device};
    const int64_t offset = is_external ? 0 : schedule_.offsets[id];
    if (part == nullptr) return {std::move(memory), offset, value.bytes};
    Region region = *part;
    region.offset += offset;
    return {std::move(memory), region};
  }

  void send(ValueId id) {
    const int32_t external = async_.values[id].external;
    for (Send& send : sends_of(id)) {
      const Step& step = async_.steps[send.step];
      const auto& cut = std::get<step::Assemble>(step.action).cuts[send.operand];
      send.parcel =
          commands_.send(range(id, cut ? &cut->from : nullptr), step.device, external >= 0);
    }
  }

  void record(StepId /*id*/, const Step& /*step*/, const step::Import& /*import*/) {}

  void record(StepId /*id*/, const Step& step, const step::Fill& fill) {
    if (!fill.pattern.empty())
      commands_.fill(std::as_bytes(std::span(fill.pattern)), range(step.results[0]));
  }

  void record(StepId /*id*/, const Step& step, const step::Literal& literal) {
    commands_.update(std::as_bytes(std::span(literal.words)), range(step.results[0]));
  }

  void record(StepId id, const Step& step, const step::Assemble& assemble) {
    for (int32_t i = 0; i < std::ssize(assemble.cuts); ++i) {
      const auto& cut = assemble.cuts[i];
      const ValueId source = step.operands[i];
      const Range target = range(step.results[0], cut ? &cut->to : nullptr);
      if (!async_.is_sent(step, source)) {
        commands_.copy(range(source, cut ? &cut->from : nullptr), target);
        continue;
      }
      const auto key = [](const Send& send) { return std::pair(send.step, send.operand); };
      const std::span<Send> sends = sends_of(source);
      commands_.receive(std::ranges::lower_bound(sends, std::pair(id, i), {}, key)->parcel, target);
    }
  }

  void record(StepId /*id*/, const Step& step, const step::Convert& convert) {
    commands_.call("convert_layout", {range(step.operands[0]), range(step.results[0])},
                   [convert](std::span<const Payload> memory) {
                     devices::relayout(*convert.from, memory[0].data(), convert.to,
                                       memory[1].data());
                   });
  }

  void record(StepId /*id*/, const Step& step, const step::Dispatch& dispatch) {
    std::vector<CommandBuffer::Member> members;
    members.reserve(dispatch.members.size());
    std::span operands(step.operands.data(), step.operands.size());
    std::span results(step.results.data(), step.results.size());
    for (const auto& [chip, executable] : dispatch.members) {
      CommandBuffer::Member& member = members.emplace_back(chip, executables_[executable]);
      member.runtime_arguments = executables_.runtime_arguments(
          executable, dispatch.first_position + static_cast<int>(members.size()) - 1);
      const KernelSpec& kernel = member.kernel->spec();
      member.bindings.reserve(kernel.bindings());
      for (int i = 0; i < std::ssize(kernel.operands); ++i) {
        const auto alias = kernel.aliases.find(i);
        member.bindings.push_back(
            range(alias != kernel.aliases.end() ? results[alias->second] : operands[i]));
      }
      for (const ValueId result : results.first(kernel.results.size()))
        member.bindings.push_back(range(result));
      operands = operands.subspan(kernel.operands.size());
      results = results.subspan(kernel.results.size());
    }
    graph_.within(graph_.ops[step.op], [&] {
      commands_.dispatch(members, {dispatch.first_position, dispatch.execution});
    });
  }

  void record(StepId /*id*/, const Step& step, const step::Check& check) {
    const Op& op = graph_.ops[step.op];
    const Tensor& tensor = graph_.tensors[op.operands[0]];
    const Frame place = graph_.place_of(op);
    const Site site{graph_.mesh_of(tensor).chips.front(), 0, "gives " + tensor.name,
                    place.line > 0 ? Stack{place} : Stack{}};
    commands_.call(
        "verify", {range(step.operands[0])},
        [site, name = tensor.name, type = tensor.type, expected = check.expected,
         report = options_.on_mismatch,
         tolerance = options_.tolerance](std::span<const Payload> memory) {
          const std::optional<std::string> difference =
              describe_difference(type, memory[0].data(), expected.data(), tolerance);
          if (!difference) return;
          report({.kind = FindingKind::kAssertion,
                  .message = fmt::format("{} is not as expected: {}", in_quotes(name), *difference),
                  .hint = "another kind of CPU may round differently; --tolerance allows for that",
                  .sites = {site}});
        });
  }

  const Graph& graph_;
  const Async& async_;
  const Schedule& schedule_;
  const Executables& executables_;
  const PlanOptions& options_;
  CommandBuffer commands_;
  std::vector<Range::Memory> externals_;
  std::unordered_map<ChipId, int> slabs_;  // their places in the binding table
  std::vector<Send> sends_;
  std::vector<uint32_t> first_sends_;         // by value
  std::vector<CommandBuffer::Label> labels_;  // by op
};

}  // namespace

std::shared_ptr<const Recording> record(const Graph& graph, const Async& async,
                                        const Schedule& schedule, const Executables& executables,
                                        const PlanOptions& options) {
  return CommandEmitter(graph, async, schedule, executables, options).record();
}

}  // namespace drypod::scheduler::plan
