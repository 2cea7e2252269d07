// A vector subcore's indirect DMAs, barrier and atomic adds.

#include "drypod/devices/megacore/compiler/builder.h"
#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/compiler/taint_rules.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"

namespace drypod::megacore {
namespace {

using memory::Ref;
using memory::Taint;
using memory::View;

void require_vector_subcore(Builder& builder) {
  require(builder.program().kind == CoreKind::kSparseVector, "only a vector subcore has it");
}

// An undefined offset is reported, and then taken for `otherwise`.
std::vector<int32_t> read_offsets(Interpreter& core, const Register& offsets, int32_t otherwise) {
  Registers& registers = core.registers();
  const Dims shape = offsets.type.is_ref() ? registers.ref(offsets).shape : offsets.type.shape;
  std::vector<int32_t> rows(shape.product());
  Taint taint;
  View elements;
  if (offsets.type.is_ref()) {
    elements =
        core.port().read(registers.ref(offsets), reinterpret_cast<std::byte*>(rows.data()),
                         core.faults().site(), core.fabric().is_checked() ? &taint : nullptr);
  } else {
    elements = registers.view(offsets);
    if (registers.is_tracking()) taint = registers.taint(offsets);
  }
  copy_dense(shape, sizeof(int32_t), rows.data(), elements);
  core.faults().report_undefined(taint, "an address");
  for (size_t i = 0; i < taint.mask.size(); ++i) {
    if ((taint.mask[i] & kGarbage) != 0) rows[i] = otherwise;
  }
  return rows;
}

void lower_enqueue_indirect(Builder& builder) {
  require_vector_subcore(builder);
  const Register source = builder.operand(0);
  const Register target = builder.operand(1);
  const Register offsets = builder.operand(2);
  const Register landed = builder.operand(3);
  const Register filter = builder.op().operands.size() > 4 ? builder.operand(4) : Register();
  require(source.type.element == target.type.element && !source.type.shape.empty() &&
              source.type.shape.size() == target.type.shape.size(),
          "its two ends differ in type");
  require(offsets.type.element == ElementType::kI32 && !offsets.type.is_scalar() &&
              filter.type.is_scalar(),
          "its offsets are not an array of i32");
  builder.semaphores_of(landed);
  builder.buffer_of(target).written = true;
  for (const Register& ref : {source, target, offsets}) {
    if (ref.id == offsets.id && !ref.type.is_ref()) continue;
    builder.buffer_of(ref);
    builder.allocations().note_dma(builder.allocation_of(ref), builder.allocation_of(landed));
  }

  const auto start = [=, adds = builder.attributes().flag("add")](Interpreter& core) {
    Registers& registers = core.registers();
    const std::optional<int32_t> ignored =
        filter ? std::optional(registers.scalar(filter)) : std::nullopt;
    devices::Indirection indirection{source.type.space == mosaic::Space::kVmem, adds,
                                     read_offsets(core, offsets, ignored.value_or(0))};
    if (offsets.type.is_ref()) indirection.offsets = registers.ref(offsets).existing_part();
    core.sync().start_indirect_dma(registers.ref(source), registers.ref(target),
                                   registers.ref(landed), std::move(indirection), ignored);
    core.end_sync(true);
  };
  const auto check = [=](Interpreter& core) {
    for (const Register& end : {source, target}) check_defined_size(core, end);
    for (const Register& value : {source, target, landed, filter})
      check_defined(core, value, "an address");
    if (offsets.type.is_ref()) check_defined(core, offsets, "an address");
  };
  const mosaic::Type& dense = (source.type.space == mosaic::Space::kVmem ? source : target).type;
  builder.emit(start, check, 200 + (dense.is_static() ? dense.bytes() / 8 : 0));
}

// The others report to the first subcore, which lets them go once all have.
void lower_barrier(Builder& builder) {
  require_vector_subcore(builder);
  const Register semaphore = builder.built_in_semaphore(builder.executable().subcore_barrier,
                                                        "the subcore barrier", false);
  builder.semaphores_of(semaphore).shared = true;
  const auto count = [](Interpreter& core) {
    return core.fabric().count(CoreKind::kSparseVector).subcores;
  };
  const auto is_first = [](Interpreter& core) { return core.port().id().subcore == 0; };
  builder.emit([=](Interpreter& core) {
    if (!is_first(core)) core.sync().signal(core.registers().ref(semaphore), 1, {.subcore = 0});
  });
  builder.emit([=](Interpreter& core) {
    core.end_sync(
        core.sync().wait(core.registers().ref(semaphore), is_first(core) ? count(core) - 1 : 1));
  });
  builder.emit([=](Interpreter& core) {
    for (int other = 1; is_first(core) && other < count(core); ++other) {
      core.sync().signal(core.registers().ref(semaphore), 1, {.subcore = other});
    }
  });
}

void lower_fetch_and_add(Builder& builder) {
  require_vector_subcore(builder);
  const Register result = builder.define_result();
  const ElementAddress address = ElementAddress::of(builder, builder.op(), 0, result.type);
  const Register addend = builder.operand(1 + address.indices.size());
  const Register subcore = builder.operand(2 + address.indices.size());
  require(are_scalars({{result, addend, subcore}}) && result.type.element == ElementType::kI32,
          "it does not add an i32");
  devices::BufferInfo& buffer = builder.buffer_of(address.ref);
  buffer.written = buffer.exposed = true;

  std::vector<Register> controls = address.indices;
  controls.insert(controls.end(), {address.ref, subcore});
  const auto add = [=](Interpreter& core) {
    Registers& registers = core.registers();
    const CoreId owner = core.sync().find_core({.subcore = registers.scalar(subcore)}, "adds on");
    const Ref ref = address.locate(registers);
    if (!ref.in_bounds()) return core.faults().report_overrun(ref, "adds to");
    core.probes().report(&devices::Probe::fetch_and_add, owner, ref, core.faults().site());
    core.sync().note_progress();
    Taint taint = registers.is_tracking() ? registers.taint(addend) : Taint();
    registers.scalar(result) = static_cast<int32_t>(
        core.fabric().find(owner)->add(ref, registers.view(addend), core.faults().site(),
                                       core.fabric().is_checked() ? &taint : nullptr)[0]);
    if (taint.any()) registers.start_tracking();
    if (registers.is_tracking()) registers.taint(result) = std::move(taint);
    core.end_sync(true);
  };
  builder.emit(add, require_defined(std::move(controls), "an address"), 300);
}

}  // namespace

void add_subcore_sync_rules(Rules& rules) {
  rules.insert({
      {"tpu.enqueue_indirect_dma", {OpEffects::kSync, lower_enqueue_indirect}},
      {"tpu.barrier", {OpEffects::kSync, lower_barrier}},
      {"tpu.fetch_and_add_sync", {OpEffects::kSync, lower_fetch_and_add}},
  });
}

}  // namespace drypod::megacore
