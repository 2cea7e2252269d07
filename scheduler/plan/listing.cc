#include "drypod/scheduler/plan/listing.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "drypod/core/base/text.h"

namespace drypod::scheduler::plan {
namespace {

using Kind = op::Collective::Kind;

template <typename Items, typename Spell>
std::string join(const Items& items, const Spell& spell) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + spell(item);
  return text;
}

std::string name_device(ChipId device) {
  return device == kHostDevice ? "host" : fmt::format("chip {}", device);
}

template <typename Node>
std::string name_devices(const Node& node) {
  std::vector<ChipId> chips;
  node.for_each_device([&](ChipId chip) { chips.push_back(chip); });
  return chips.size() == 1 ? name_device(chips[0]) : describe_chips(chips);
}

// Notes that the line gives its results, and returns the lines that give its operands.
template <typename Node>
std::vector<int> link(const Node& node, size_t line, std::vector<int>& givers) {
  std::set<int> needs;
  for (const int32_t id : node.operands) needs.insert(givers[id]);
  for (const int32_t id : node.results) givers[id] = static_cast<int>(line);
  return {needs.begin(), needs.end()};
}

std::string spell(const Graph& graph, const Tensor& tensor) {
  const Mesh& mesh = graph.mesh_of(tensor);
  std::string text = fmt::format("{} on {}", tensor.type.name(), mesh.name);
  const std::span axes(tensor.sharding.axes.data(), tensor.type.shape.size());
  if (std::ranges::count(axes, kNoAxis) < std::ssize(axes)) {
    text += fmt::format(" split=[{}]", join(axes, [&](int axis) {
                          return axis == kNoAxis ? "_" : mesh.axes[axis].name;
                        }));
  }
  if (tensor.sharding.partial_axis != kNoAxis)
    text += " partial=" + mesh.axes[tensor.sharding.partial_axis].name;
  return fmt::format("{} encoding={}", text, name_of(tensor.encoding));
}

std::string attributes_of(const Graph& graph, const Op& op) {
  if (const auto* iota = std::get_if<op::Iota>(&op.action))
    return fmt::format(" dim={}", iota->dim);
  if (const auto* slice = std::get_if<op::Slice>(&op.action))
    return fmt::format(" start=[{}]", fmt::join(slice->start, ","));
  if (const auto* update = std::get_if<op::Update>(&op.action))
    return fmt::format(" start=[{}]", fmt::join(update->start, ","));
  const auto* const collective = std::get_if<op::Collective>(&op.action);
  if (collective == nullptr)
    return op.results.empty() && op.operands.empty() ? " on " + graph.meshes[op.mesh].name : "";
  std::string text = " along " + graph.meshes[op.mesh].axes[collective->axis].name;
  if (collective->fold == devices::Builtin::Op::kMaximumOfRows) text += " op=max";
  if (collective->fold == devices::Builtin::Op::kMinimumOfRows) text += " op=min";
  if (collective->kind == Kind::kBroadcast) text += fmt::format(" root={}", collective->root);
  if (collective->kind != Kind::kPermute) return text;
  if (collective->pairs.empty()) return fmt::format("{} shift={}", text, collective->shift);
  return fmt::format("{} pairs=[{}]", text, join(collective->pairs, [](const auto& pair) {
                       return fmt::format("{}>{}", pair.first, pair.second);
                     }));
}

std::string spell(const Region& region) {
  if (region.counts.empty()) return fmt::format("[{}:{}]", region.offset, region.end());
  return fmt::format("[{}:{} in {} runs of {}]", region.offset, region.end(),
                     region.counts.product(), region.run);
}

std::string spell(const KernelSpec& kernel) {
  return fmt::format("{}({}) -> ({})", kernel.name, join(kernel.operands, describe),
                     join(kernel.results, describe));
}

struct StepFormatter {
  std::string name(ValueId id) const {
    return fmt::format("%{}.{}", id, graph.tensors[async.values[id].tensor].name);
  }
  std::string whole(ValueId id) const {
    return name(id) + spell(Region{.run = async.values[id].bytes});
  }
  std::string operands() const {
    return join(step.operands, [&](ValueId id) { return whole(id); });
  }

  std::string operator()(const step::Import& /*import*/) const { return "import"; }
  std::string operator()(const step::Fill& fill) const {
    return fill.pattern.empty() ? "reserve" : "fill";
  }
  std::string operator()(const step::Literal& literal) const {
    return fmt::format("literal {}", fmt::join(literal.words, ", "));
  }
  std::string operator()(const step::Check& /*check*/) const { return "verify " + operands(); }
  std::string operator()(const step::Convert& convert) const {
    return fmt::format("convert_layout({}) {} -> {}", operands(), describe(*convert.from),
                       drypod::name_of(convert.to));
  }
  std::string operator()(const step::Dispatch& dispatch) const {
    const int number = dispatch.members.front().executable;
    const KernelSpec& kernel = executables[number]->spec();
    const bool converts = kernel.name == "convert_layout" && kernel.bindings() == 2;
    return fmt::format("dispatch #{} {}({}){}", number, kernel.name, operands(),
                       converts ? fmt::format(" {} -> {}", describe(kernel.array(0)),
                                              drypod::name_of(kernel.array(1).layout))
                                : "");
  }
  std::string operator()(const step::Assemble& assemble) const {
    std::vector<std::string> parts;
    for (size_t i = 0; i < step.operands.size(); ++i) {
      const ValueId id = step.operands[i];
      const step::Assemble::Cut* const cut =
          i < assemble.cuts.size() ? assemble.cuts[i].get() : nullptr;
      parts.push_back(cut != nullptr ? name(id) + spell(cut->from) : whole(id));
      if (async.is_sent(step, id)) parts.back() += " from " + name_device(async.values[id].device);
      if (cut != nullptr) parts.back() += " to " + spell(cut->to);
      if (i == assemble.cuts.size()) parts.back().insert(0, "over ");
    }
    return fmt::format("copy {}", fmt::join(parts, ", "));
  }

  const Graph& graph;
  const Async& async;
  const Executables& executables;
  const Step& step;
};

struct CommandFormatter {
  std::string name(const Span& span) const {
    const Recording::Need& need = recording.slots[span.slot];
    Region region = span.pattern ? *span.pattern : Region{.run = span.size};
    region.offset = span.offset;
    return (need.buffer ? fmt::format("constant{}", span.slot) : table[need.index]) + spell(region);
  }
  std::string names(const std::vector<Span>& spans) const {
    return join(spans, [&](const Span& span) { return name(span); });
  }

  std::string operator()(const command::Fill& fill) const { return "fill " + name(fill.target); }
  std::string operator()(const command::Update& update) const {
    return "update " + name(update.target);
  }
  std::string operator()(const command::Copy& copy) const {
    return fmt::format("copy {} to {}", name(copy.source), name(copy.target));
  }
  std::string operator()(const command::Send& send) const {
    return fmt::format("send {} to {}", name(send.source), name_device(send.peer));
  }
  std::string operator()(const command::Receive& receive) const {
    return fmt::format("receive {} from {} (command {})", name(receive.target),
                       name_device(receive.peer), receive.send);
  }
  std::string operator()(const command::Call& call) const {
    return fmt::format("call {}({})", call.name, names(call.memory));
  }
  std::string operator()(const command::Dispatch& dispatch) const {
    return "dispatch " + join(dispatch.members, [&](const command::Dispatch::Member& member) {
             return fmt::format("{}({})", recording.kernels.at(member.kernel)->spec().name,
                                names(member.bindings));
           });
  }

  const Recording& recording;
  const std::vector<std::string>& table;
};

// So that no name can be taken for DOT's own syntax or escapes.
std::string dot_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return quoted + '"';
}

}  // namespace

std::string Listing::as_text() const {
  std::string text;
  for (const std::string& line : heading) text += line + '\n';
  if (!heading.empty()) text += '\n';
  for (const Line& line : lines) text += line.text + '\n';
  return text;
}

std::string Listing::as_dot() const {
  std::string text = "digraph plan {\n  node [shape=box, fontname=monospace];\n";
  for (size_t i = 0; i < lines.size(); ++i) {
    text += fmt::format("  n{} [label={}];\n", i, dot_string(lines[i].text));
    for (const int earlier : lines[i].needs) text += fmt::format("  n{} -> n{};\n", earlier, i);
  }
  return text + "}\n";
}

Listing list_tensors(const Graph& graph) {
  Listing listing{{"pod " + graph.pod.name()}};
  for (const Mesh& mesh : graph.meshes) {
    if (mesh.axes.size() == 1 && mesh.axes[0].name == "chips") continue;
    listing.heading.push_back(fmt::format(
        "mesh {}: {} as [{}]", mesh.name, describe_chips(mesh.chips),
        join(mesh.axes,
             [](const Mesh::Axis& axis) { return fmt::format("{}={}", axis.name, axis.size); })));
  }
  std::vector<int> givers(graph.tensors.size());
  const auto name = [&](TensorId id) { return graph.tensors[id].name; };
  for (const Op& op : graph.ops) {
    std::string text = graph.kind_of(op);
    if (!op.operands.empty()) text += fmt::format("({})", join(op.operands, name));
    text += attributes_of(graph, op);
    if (!op.results.empty()) {
      text = fmt::format(
          "{} = {} : {}", join(op.results, name), text,
          join(op.results, [&](TensorId id) { return spell(graph, graph.tensors[id]); }));
    }
    listing.lines.push_back({std::move(text), link(op, listing.lines.size(), givers)});
  }
  return listing;
}

Listing list_steps(const Graph& graph, const Async& async, const Executables& executables) {
  Listing listing;
  for (int number = 0; number < executables.size(); ++number) {
    const scheduler::Kernel& kernel = *executables[number];
    listing.heading.push_back(fmt::format("executable #{} for {}: {}", number,
                                          executables.describe_kind(kernel.example_chip),
                                          spell(kernel.spec())));
  }
  std::vector<int> givers(async.values.size());
  for (const Step& step : async.steps) {
    const StepFormatter speller{graph, async, executables, step};
    const std::string results = join(step.results, [&](ValueId id) { return speller.whole(id); });
    listing.lines.push_back(
        {fmt::format("{}: {}{}{}", name_devices(step), results, results.empty() ? "" : " = ",
                     std::visit(speller, step.action)),
         link(step, listing.lines.size(), givers)});
  }
  return listing;
}

Listing list_commands(const Recording& recording, const std::vector<std::string>& table) {
  Listing listing;
  std::map<int, std::string> slots;
  for (const Recording::Need& need : recording.slots) {
    if (need.buffer) continue;
    slots[need.index] = fmt::format("slot {}: {}, {} on {}", need.index, table[need.index],
                                    describe_bytes(need.size), name_device(need.device));
  }
  for (auto& [index, line] : slots) listing.heading.push_back(std::move(line));
  std::map<ChipId, int> latest;
  for (const Command& command : *recording.commands) {
    std::set<int> needs;
    command.for_each_device([&](ChipId device) {
      if (latest.contains(device)) needs.insert(latest[device]);
      latest[device] = static_cast<int>(command.number);
    });
    if (const auto* receive = std::get_if<command::Receive>(&command.action))
      needs.insert(static_cast<int>(receive->send));
    listing.lines.push_back(
        {fmt::format("{:>4} {}: {}", command.number, name_devices(command),
                     std::visit(CommandFormatter{recording, table}, command.action)),
         {needs.begin(), needs.end()}});
  }
  return listing;
}

}  // namespace drypod::scheduler::plan
