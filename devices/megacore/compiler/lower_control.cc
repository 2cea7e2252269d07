// Branches, loops, scopes and the steps of the grid.

#include <algorithm>

#include "drypod/devices/megacore/compiler/builder.h"
#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/compiler/signature.h"
#include "drypod/devices/megacore/compiler/simplify.h"
#include "drypod/devices/megacore/compiler/taint_rules.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"

namespace drypod::megacore {
namespace {

// A value that is assigned in several places.
struct Variable {
  Register value;
  Storage storage;
};

std::vector<Variable> define_variables(Builder& builder, std::span<const mosaic::ValueId> ids) {
  std::vector<Variable> variables;
  for (const mosaic::ValueId id : ids) {
    const Register value = builder.define(id);
    variables.push_back({value, value.type.is_vector() ? builder.storage_for(value) : Storage()});
  }
  return variables;
}

void emit_copy(Builder& builder, const Variable& to, const Register& from) {
  const mosaic::Type& type = to.value.type;
  require(from.type.kind == type.kind && from.type.element == type.element &&
              from.type.shape == type.shape,
          "it passes on a value of another type");
  if (type.is_ref()) {
    builder.pass_ref(to.value, from);
    const auto assign = [target = to.value, from](Interpreter& core) {
      core.registers().ref(target) = core.registers().ref(from);
      core.sync().note_progress();
    };
    builder.emit(assign, taint_ref(to.value, from));
    return;
  }
  Action track = taint_lanewise(to.value, {from});
  if (type.is_scalar()) {
    const auto assign = [target = to.value.slot, source = from.slot](Interpreter& core) {
      core.registers().scalar(target) = core.registers().scalar(source);
    };
    builder.emit(assign, std::move(track));
    return;
  }
  const auto assign = [to, from](Interpreter& core) {
    Registers& registers = core.registers();
    registers.set(to.value, copy_dense(from.type.shape, from.type.element_bytes(),
                                       registers.at(to.storage), registers.view(from)));
    core.sync().note_progress();
  };
  builder.emit(assign, std::move(track), 20 + type.bytes() / 16);
}

// Assigns them all at once, although some values may be views of the variables.
void emit_assignment(Builder& builder, std::span<const Variable> variables,
                     std::span<const Register> values) {
  require(variables.size() == values.size(), "it passes on the wrong number of values");
  std::vector<Register> sources(values.begin(), values.end());
  for (size_t i = 0; i < sources.size(); ++i) {
    const mosaic::ValueId root = builder.live_ranges().root(sources[i].id);
    const auto is_root = [&](const Variable& variable) { return variable.value.id == root; };
    if (sources[i].id == variables[i].value.id || std::ranges::none_of(variables, is_root))
      continue;
    const Register saved = builder.temporary(sources[i].type);
    emit_copy(builder, {saved, saved.type.is_ref() ? Storage() : builder.storage_for(saved)},
              sources[i]);
    sources[i] = saved;
  }
  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i].id != variables[i].value.id) emit_copy(builder, variables[i], sources[i]);
  }
}

Action jump_to(size_t address) {
  return [address](Interpreter& core) { core.jump(address); };
}

Action jump_unless(const Register& condition, size_t address) {
  require(condition.type.is_scalar(), "its condition is not a scalar");
  return [slot = condition.slot, address](Interpreter& core) {
    if (core.registers().scalar(slot) == 0) core.jump(address);
  };
}

const mosaic::Block& region(Builder& builder, size_t index) {
  require(index < builder.op().regions.size(), "it lacks a region");
  return builder.op().regions[index];
}

void lower_if(Builder& builder) {
  const Register condition = builder.operand(0);
  const std::vector<Variable> results = define_variables(builder, builder.op().results);
  const size_t branch = builder.emit({}, require_defined({condition}, "a branch"));
  emit_assignment(builder, results, builder.lower(region(builder, 0)));
  const size_t skip = builder.emit({});
  builder.patch(branch, jump_unless(condition, builder.next_address()));
  emit_assignment(builder, results, builder.lower(region(builder, 1)));
  builder.patch(skip, jump_to(builder.next_address()));
}

void emit_loop_stage(Builder& builder, devices::Probe::LoopStage stage) {
  builder.emit(
      [stage](Interpreter& core) { core.probes().report(&devices::Probe::parallel_loop, stage); },
      {}, 1);
}

// Call once the loop's body is lowered.
void mark_written_in_parallel(Builder& builder) {
  walk(region(builder, 0), [&](const mosaic::Op& op) {
    std::optional<size_t> target;
    if (effects_of(op.name) == OpEffects::kStore || op.name == "tpu.enqueue_indirect_dma")
      target = 1;
    if (op.name == "tpu.enqueue_dma") target = op.optional_operand(1) == mosaic::kNoValue ? 1 : 2;
    if (target) builder.buffer_of(builder.value(op.operands[*target])).is_in_parallel_loop = true;
  });
}

void lower_for(Builder& builder) {
  const Register end = builder.operand(1);
  const Register step = builder.operand(2);
  const std::vector<Register> operands = builder.values(builder.op().operands);
  const std::vector<Variable> variables = define_variables(builder, region(builder, 0).arguments);
  require(!variables.empty() && variables[0].value.type.is_scalar() && end.type.is_scalar() &&
              step.type.is_scalar(),
          "its bounds are not scalars");
  const Register& counter = variables[0].value;
  const std::span<const Variable> carried = std::span(variables).subspan(1);
  emit_copy(builder, variables[0], operands[0]);
  emit_assignment(builder, carried, std::span(operands).subspan(3));

  using enum devices::Probe::LoopStage;
  const bool is_parallel = builder.attributes().has("sc.parallel_access");
  if (is_parallel) emit_loop_stage(builder, carried.empty() ? kEntered : kEnteredWithCarry);
  const size_t entry = builder.emit({}, [=](Interpreter& core) {
    // A step of zero would never end the loop.
    core.faults().report_undefined(core.registers().taint(step), "a loop's count");
    for (const Register& bound : {counter, end}) check_defined(core, bound, "a loop's count");
  });
  if (is_parallel) emit_loop_stage(builder, kNextIteration);
  emit_assignment(builder, carried, builder.lower(region(builder, 0)));
  builder.emit(
      [counter = counter.slot, end = end.slot, step = step.slot, entry](Interpreter& core) {
        Registers& registers = core.registers();
        const int64_t next = int64_t{registers.scalar(counter)} + registers.scalar(step);
        if (next >= registers.scalar(end)) return;
        registers.scalar(counter) = static_cast<int32_t>(next);
        core.jump(entry + 1);
      });
  builder.patch(entry, [counter = counter.slot, end = end.slot,
                        exit = builder.next_address()](Interpreter& core) {
    if (core.registers().scalar(counter) >= core.registers().scalar(end)) core.jump(exit);
  });
  if (!is_parallel) return;
  emit_loop_stage(builder, kLeft);
  mark_written_in_parallel(builder);
}

void lower_while(Builder& builder) {
  const std::vector<Variable> before = define_variables(builder, region(builder, 0).arguments);
  const std::vector<Variable> after = define_variables(builder, region(builder, 1).arguments);
  emit_assignment(builder, before, builder.values(builder.op().operands));

  const size_t head = builder.next_address();
  const std::vector<Register> passed = builder.lower(region(builder, 0));
  require(!passed.empty(), "it has no condition");
  emit_assignment(builder, after, std::span(passed).subspan(1));
  const size_t test = builder.emit({}, require_defined({passed[0]}, "a loop's count"));
  emit_assignment(builder, before, builder.lower(region(builder, 1)));
  builder.emit(jump_to(head));
  builder.patch(test, jump_unless(passed[0], builder.next_address()));
}

void lower_scope(Builder& builder) {
  const size_t first = builder.next_address();
  builder.lower(region(builder, 0));

  std::vector<int32_t> buffers;
  std::vector<int32_t> semaphores;
  for (const mosaic::Op& op : region(builder, 0).ops) {
    if (op.name != "memref.alloca" && op.name != "tpu.alloca_union" && op.name != "tpu.sem_alloc")
      continue;
    for (const Register& ref : builder.values(op.results)) {
      (op.name == "tpu.sem_alloc" ? semaphores : buffers).push_back(builder.allocation_of(ref));
    }
  }
  if (buffers.empty() && semaphores.empty()) return;
  builder.program().debug_tables.scopes.push_back(
      {first, builder.next_address(), buffers, semaphores});
  builder.emit([=](Interpreter& core) {
    const uint32_t site = core.faults().site();
    for (const int32_t buffer : buffers)
      core.probes().report(&devices::Probe::release_buffer, buffer, site);
    for (const int32_t array : semaphores)
      core.probes().report(&devices::Probe::release_semaphores, array, site);
  });
}

void lower_select_ref(Builder& builder) {
  const Register condition = builder.operand(0);
  const std::vector<Variable> result = define_variables(builder, builder.op().results);
  const size_t branch = builder.emit({}, require_defined({condition}, "an address"));
  emit_copy(builder, result[0], builder.operand(1));
  const size_t skip = builder.emit({});
  builder.patch(branch, jump_unless(condition, builder.next_address()));
  emit_copy(builder, result[0], builder.operand(2));
  builder.patch(skip, jump_to(builder.next_address()));
}

void lower_choose_block(Builder& builder) {
  const auto index = static_cast<size_t>(builder.attributes().integer("window"));
  std::vector<Register>& indices = builder.program().windows.at(index).indices;
  indices = builder.values(builder.op().operands);
  require(are_scalars(indices), "a block index is not a scalar");
  builder.emit(
      [index](Interpreter& core) { core.pipeline().choose_block(index, core.registers()); },
      require_defined(indices, "a block index"));
}

void lower_move_windows(Builder& builder) {
  builder.emit([](Interpreter& core) { core.next_step(); }, {}, 1000);
  builder.program().body_start = builder.next_address();
}

}  // namespace

void add_control_rules(Rules& rules) {
  rules.insert({
      {"scf.if", {OpEffects::kOther, lower_if}},
      {"scf.for", {OpEffects::kOther, lower_for}},
      {"scf.while", {OpEffects::kOther, lower_while}},
      {"tpu.region", {OpEffects::kOther, lower_scope}},
      {kSelectRef, {OpEffects::kPure, lower_select_ref}},
      {kChooseBlock, {OpEffects::kOther, lower_choose_block}},
      {kMoveWindows, {OpEffects::kOther, lower_move_windows}},
  });
}

}  // namespace drypod::megacore
