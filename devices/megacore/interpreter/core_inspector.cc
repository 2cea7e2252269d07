#include "drypod/devices/megacore/interpreter/core_inspector.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace drypod::megacore {
namespace {

using devices::Address;
using devices::BufferInfo;
using memory::Ref;

constexpr std::string_view kArraySuffix = "_hbm";

std::string memory_of(const Executable& executable, int32_t buffer) {
  const BufferInfo& info = executable.debug.buffers[buffer];
  if (executable.placements[buffer].is_in_smem) return "SMEM";
  if (!info.is_on_core()) return "HBM";
  return info.is_shared_vmem() ? "shared VMEM" : "VMEM";
}

}  // namespace

const devices::DebugInfo& CoreInspector::kernel_of(ChipId chip) const {
  return core_.fabric().executable(chip).debug;
}

devices::Extent CoreInspector::locate(CoreId core, const Ref& ref) const {
  return {{kernel_of(core.chip).buffers[ref.buffer].owner_for(core), ref.buffer},
          plane_count(ref) > 0 ? plane_of(ref, 0).region() : Region()};
}

BufferInfo CoreInspector::describe_buffer(Address buffer) const {
  return kernel_of(buffer.owner.chip).buffers[buffer.index];
}

std::string CoreInspector::semaphore_name(Address semaphore) const {
  return kernel_of(semaphore.owner.chip).semaphore_name(semaphore.index);
}

bool CoreInspector::counts_bytes(Address semaphore) const {
  return kernel_of(semaphore.owner.chip).semaphore_array(semaphore.index).counts_bytes;
}

devices::Inspector::Status CoreInspector::status() const {
  using Own = Interpreter::State;
  if (core_.state_ == Own::kFinished) return {State::kFinished};
  Status status{.site = next_site()};
  if (core_.state_ == Own::kHalted) {
    status.state = State::kHalted;
    status.site = core_.faults().site();
  } else if (core_.state_ == Own::kBlocked) {
    status.state = State::kWaiting;
    status.wait = core_.sync().describe_wait().wait.action;
  }
  if (status.state == State::kPaused && status.site == 0) return status;
  for (const Register& index : program_.grid.indices)
    status.grid_index.push_back(core_.registers().scalar(index));
  return status;
}

uint32_t CoreInspector::next_site() const {
  const size_t pc = core_.pc();
  return pc >= program_.body_start && pc < program_.code.size() ? program_.code[pc].site : 0;
}

bool CoreInspector::is_in_scope(int32_t allocation, bool is_semaphores) const {
  const auto holds_it = [&](const DebugTables::Scope& scope) {
    return std::ranges::count(is_semaphores ? scope.semaphores : scope.buffers, allocation) > 0;
  };
  const std::vector<DebugTables::Scope>& scopes = program_.debug_tables.scopes;
  const auto scope = std::ranges::find_if(scopes, holds_it);
  return scope == scopes.end() || core_.has_finished() ||
         (core_.pc() >= scope->first && core_.pc() <= scope->end);
}

std::vector<CoreInspector::Binding> CoreInspector::bindings() const {
  const Executable& executable = core_.port().executable();
  const std::vector<BufferInfo>& buffers = kernel().buffers;
  std::vector<Binding> bindings;
  const auto add = [&](std::string name, const Ref& ref, std::string description) {
    bindings.push_back({{std::move(name), ref.type, ref.shape, std::move(description)}, ref});
  };
  const auto add_whole = [&](std::string name, int32_t buffer) {
    add(std::move(name), Ref::whole(buffer, buffers[buffer].type, buffers[buffer].shape),
        memory_of(executable, buffer));
  };

  std::vector<bool> is_of_window(buffers.size());
  for (const Window& window : program_.windows) {
    is_of_window[window.array] = is_of_window[window.buffer] = true;
    is_of_window[window.second_buffer.value_or(window.buffer)] = true;
    add_whole(buffers[window.buffer].name + std::string(kArraySuffix), window.array);
  }
  for (const auto& [name, buffer] : program_.debug_tables.aliases) add_whole(name, buffer);
  for (int32_t buffer = 0; buffer < std::ssize(buffers); ++buffer) {
    if (!is_of_window[buffer] && is_in_scope(buffer, false))
      add_whole(buffers[buffer].name, buffer);
  }
  for (size_t i = 0; i < program_.windows.size(); ++i) {
    const Window& window = program_.windows[i];
    const std::string& name = buffers[window.buffer].name;
    if (const std::optional<Ref> block = core_.pipeline().block_of(i)) {
      add(name, *block, "a block in " + memory_of(executable, window.buffer));
    } else {
      add_whole(name, window.array);
    }
  }

  if (culprit_ == nullptr || core_.pc() != after_culprit_) return bindings;
  const auto add_value = [&](std::string name, const Register& value) {
    if (!value || value.type.is_ref()) return;
    bindings.push_back(
        {{std::move(name), value.type.element, value.type.shape, culprit_->name}, {}, value});
  };
  add_value("_result", culprit_->result);
  for (size_t i = 0; i < culprit_->operands.size(); ++i)
    add_value(fmt::format("_operands.{}", i), culprit_->operands[i]);
  return bindings;
}

std::vector<devices::Inspector::Variable> CoreInspector::variables() const {
  std::vector<Variable> variables;
  for (Binding& binding : bindings()) variables.push_back(std::move(binding.variable));
  return variables;
}

std::vector<uint32_t> CoreInspector::lanes_of(const Register& value) const {
  return memory::widen(value.type.shape, value.type.element, core_.registers().view(value), true);
}

std::vector<uint32_t> CoreInspector::read(size_t variable, int64_t first, int64_t rows) const {
  auto [described, ref, value] = bindings().at(variable);
  if (value) {
    memory::View view = core_.registers().view(value);
    if (!described.shape.empty()) {
      view = view.from(0, first);
      described.shape[0] = rows;
    }
    return memory::widen(described.shape, described.type, view, true);
  }
  if (!ref.shape.empty()) ref.slice(0, first, rows);
  const int element_bytes = storage_bytes(ref.type);
  std::vector<std::byte> bytes(ref.shape.product() * element_bytes);
  if (bytes.empty()) return {};
  core_.port().buffer(ref.buffer).peek(ref, bytes.data());
  return memory::widen(ref.shape, ref.type,
                       memory::View::dense(bytes.data(), ref.shape, element_bytes), true);
}

std::vector<devices::Inspector::Count> CoreInspector::semaphores() const {
  std::vector<Count> counts;
  for (int32_t array = 0; array < std::ssize(kernel().semaphores); ++array) {
    const devices::SemaphoreInfo& info = kernel().semaphores[array];
    if (!is_in_scope(array, true) || (array == 0 && !core_.port().executable().uses_barrier))
      continue;
    for (int32_t index = info.first; index < info.first + info.shape.product(); ++index) {
      counts.push_back({kernel().semaphore_name(index), core_.port().semaphores().read(index),
                        info.counts_bytes ? "bytes" : ""});
    }
  }
  return counts;
}

bool CoreInspector::is_part_of(CoreId core, const Ref& ref, std::string_view name) const {
  const std::vector<BufferInfo>& buffers = kernel_of(core.chip).buffers;
  if (core.chip == id().chip) {
    for (const Window& window : program_.windows) {
      if (window.array == ref.buffer)
        return name == kernel().buffers[window.buffer].name + std::string(kArraySuffix);
    }
  }
  const auto& aliases = program_.debug_tables.aliases;
  const auto alias = aliases.find(std::string(name));
  return buffers[ref.buffer].name == name ||
         (alias != aliases.end() && alias->second == ref.buffer);
}

std::optional<devices::Inspector::Nan> CoreInspector::find_nan(size_t pc,
                                                               std::span<const Touch> touched) {
  const auto found = program_.debug_tables.operations.find(pc);
  if (found == program_.debug_tables.operations.end()) return std::nullopt;
  const DebugTables::Operation& op = found->second;
  Registers& registers = core_.registers();
  const std::vector<uint32_t> lanes = lanes_of(op.result);
  const std::span<const uint8_t> undefined =
      registers.is_tracking() ? registers.taint(op.result).mask : std::span<const uint8_t>();

  size_t first = 0;
  int64_t count = 0;
  for (size_t i = 0; i < lanes.size(); ++i) {
    if (!std::isnan(std::bit_cast<float>(lanes[i])) || (i < undefined.size() && undefined[i] != 0))
      continue;
    if (count++ == 0) first = i;
  }
  if (count == 0) return std::nullopt;

  culprit_ = &op;
  after_culprit_ = core_.pc();
  const Dims& shape = op.result.type.shape;
  std::string text =
      touched.empty() ? op.name : "a load from " + kernel().buffers[touched[0].ref.buffer].name;
  text += count == 1 ? " gives a NaN" : fmt::format(" gives {} NaNs, the first", count);
  if (!shape.empty())
    text += fmt::format(" at [{}]", fmt::join(unravel(static_cast<int64_t>(first), shape), ", "));
  std::vector<float> inputs;
  for (const Register& operand : op.operands) {
    if (operand && !operand.type.is_ref() && is_float(operand.type.element) &&
        operand.type.shape == shape)
      inputs.push_back(std::bit_cast<float>(lanes_of(operand)[first]));
  }
  // Only a lanewise op's element comes from those in the same place.
  if (op.is_lanewise && !inputs.empty())
    text += fmt::format(", from {}", fmt::join(inputs, " and "));
  return Nan{program_.code[pc].site, text};
}

}  // namespace drypod::megacore
