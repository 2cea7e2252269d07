// Ops that allocate references, or make one out of another.

#include <fmt/format.h>

#include <utility>

#include "drypod/devices/megacore/compiler/builder.h"
#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/compiler/taint_rules.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"

namespace drypod::megacore {
namespace {

using memory::Ref;

// The bridge names a scoped allocation after the variable that holds it.
std::string name_of_allocation(Builder& builder, std::string_view otherwise) {
  const mosaic::Attributes& attributes = builder.attributes();
  return std::string(attributes.has("drypod.name") ? attributes.at("drypod.name").text : otherwise);
}

int32_t allocate(Builder& builder, size_t result) {
  const mosaic::Type& type = builder.result_type(result);
  require(type.space != mosaic::Space::kSemaphores, "it allocates semaphores");
  std::string name = name_of_allocation(builder, "a scoped buffer");
  if (builder.op().results.size() > 1) name += fmt::format(".{}", result);
  const int32_t buffer = builder.allocations().add_buffer(std::move(name), type);
  builder.define_ref(builder.op().results[result], buffer);
  builder.emit([buffer](Interpreter& core) { core.reset_buffer(buffer); });
  return buffer;
}

// The groups share memory in a way that is not specified. Here each has its own, and a write to one
// makes the others undefined.
void lower_alloca_union(Builder& builder) {
  std::vector<Executable::Placement>& placements = builder.executable().placements;
  std::vector<int32_t> members;
  for (const int64_t size : builder.attributes().at("group_sizes").integers) {
    const std::vector<int32_t> earlier = members;
    for (int64_t i = 0; i < size; ++i) {
      members.push_back(allocate(builder, members.size()));
      placements[members.back()].rivals = earlier;
      for (const int32_t rival : earlier) placements[rival].rivals.push_back(members.back());
    }
  }
}

// Pallas asks this only of an array whose place it left to XLA.
void lower_memory_space_is(Builder& builder) {
  const Register ref = builder.operand(0);
  builder.buffer_of(ref);
  require(builder.result_type().is_scalar(), "its result is not a scalar");
  const bool is_on_core = builder.executable().is_on_core(builder.allocation_of(ref));
  const std::string_view asked = builder.attributes().at("memory_space").keyword();
  builder.define_scalar(builder.op().results[0],
                        asked.starts_with(is_on_core ? "vmem" : "hbm") ? 1 : 0);
}

void lower_sem_alloc(Builder& builder) {
  const mosaic::Type& type = builder.result_type();
  require(type.space == mosaic::Space::kSemaphores, "it allocates data");
  builder.define_ref(builder.op().results[0], builder.allocations().add_semaphores(
                                                  name_of_allocation(builder, "a scoped semaphore"),
                                                  type, devices::Lifetime::kKernel));
}

void lower_sem_barrier(Builder& builder) {
  const mosaic::Type& type = builder.result_type();
  require(
      type.space == mosaic::Space::kSemaphores && type.shape == Dims::filled(type.shape.size(), 1),
      "its result is not one semaphore");
  builder.executable().uses_barrier = true;
  builder.define_ref(builder.op().results[0], Executable::kBarrierSemaphore);
}

// `change` turns a copy of the operand into the result.
template <typename Change>
void emit_view(Builder& builder, const Change& change, std::vector<Register> starts = {},
               std::vector<Register> sizes = {}) {
  const mosaic::Type from = builder.operand(0).type;
  const mosaic::Type& to = builder.result_type();
  require(from.is_ref() && to.is_ref(), "a memref is expected");
  require(from.element == to.element || builder.op().name == "tpu.memref_bitcast",
          "it changes the type of the elements");
  const Register source = builder.operand(0);
  const Register result = builder.define_result();
  builder.emit(
      [source, result, change](Interpreter& core) {
        Registers& registers = core.registers();
        change(core, registers.ref(result) = registers.ref(source));
      },
      taint_ref(result, source, std::move(starts), std::move(sizes)), 30);
}

void lower_slice(Builder& builder) {
  const Dims& shape = builder.result_type().shape;
  const Register source = builder.operand(0);
  const std::vector<Register> values = builder.values(std::span(builder.op().operands).subspan(1));
  require(source.type.shape.size() == shape.size() &&
              std::ssize(values) == shape.size() + std::ranges::count(shape, mosaic::kDynamic) &&
              are_scalars(values),
          "its indices do not fit the memref");
  const mosaic::Space space = builder.result_type().space;
  const bool is_tiled = space != mosaic::Space::kSmem && space != mosaic::Space::kSemaphores;
  const auto slice = [=](Interpreter& core, Ref& ref) {
    auto next_size = values.begin() + shape.size();
    for (int d = 0; d < shape.size(); ++d) {
      const int64_t start = core.registers().scalar(values[d]);
      const bool is_dynamic = shape[d] == mosaic::kDynamic;
      const int64_t size = is_dynamic ? core.registers().scalar(*next_size++) : shape[d];
      // `emit_pipeline` rounds its last block up to whole tiles, and so into the array's padding.
      if (is_dynamic && is_tiled) {
        ref.slice_tiles(d, start, size);
      } else {
        ref.slice(d, start, size);
      }
    }
  };
  const auto sizes = values.begin() + shape.size();
  emit_view(builder, slice, {values.begin(), sizes}, {sizes, values.end()});
}

void lower_squeeze(Builder& builder) {
  const Dims from = builder.operand(0).type.shape;
  Dims left = builder.result_type().shape;
  Dims dropped;  // in falling order
  for (int d = from.size() - 1; d >= 0; --d) {
    if (!left.empty() && left.back() == from[d]) {
      left.pop_back();
    } else {
      require(from[d] == 1, "it drops a dimension whose size is not one");
      dropped.push_back(d);
    }
  }
  require(left.empty(), "its shapes do not agree");
  emit_view(builder, [dropped](Interpreter&, Ref& ref) {
    for (const int64_t dim : dropped) ref.squeeze(static_cast<int>(dim));
  });
}

[[noreturn]] void halt_at_view(Interpreter& core, const Ref& ref, std::string_view verb) {
  core.faults().halt(
      FindingKind::kOutOfBounds, fmt::format("this part of a reference cannot be {}", verb),
      fmt::format("takes a view of a slice of shape [{}]", fmt::join(ref.shape, ", ")),
      "apply the view to the whole reference, and slice afterwards");
}

void note_reinterpreted(Builder& builder) {
  const Register source = builder.operand(0);
  if (source.type.space != mosaic::Space::kSemaphores)
    builder.buffer_of(source).is_reinterpreted = true;
}

void lower_reshape(Builder& builder) {
  const mosaic::Type from = builder.operand(0).type;
  const mosaic::Type& to = builder.result_type();
  require(to.is_static() && (!from.is_static() || from.shape.product() == to.shape.product()),
          "it changes the number of elements");
  note_reinterpreted(builder);
  emit_view(builder, [shape = to.shape](Interpreter& core, Ref& ref) {
    if (ref.reshape(shape)) return;
    // Of a reference that is out of bounds, no element is then taken to exist.
    if (ref.in_bounds()) halt_at_view(core, ref, "reshaped");
    const memory::Violation violation = ref.overrun.violation;
    ref = Ref::whole(ref.buffer, ref.type, shape);
    ref.overrun = {.violation = violation, .is_total = true};
  });
}

void lower_bitcast(Builder& builder) {
  builder.buffer_of(builder.operand(0));
  require(builder.operand(0).type.shape.size() == builder.result_type().shape.size(),
          "it changes the rank");
  note_reinterpreted(builder);
  emit_view(builder, [type = builder.result_type().element](Interpreter& core, Ref& ref) {
    if (!ref.bitcast(type)) halt_at_view(core, ref, "bitcast");
  });
}

// The other annotations change only the time that a kernel takes.
void lower_annotate(Builder& builder) {
  const memory::Assumptions added{
      .no_store = builder.attributes().flag("no_store"),
      .no_dependencies = builder.attributes().flag("no_hazard_no_deps")};
  require(builder.operand(0).type.shape == builder.result_type().shape, "it changes the shape");
  if (added.no_store || added.no_dependencies)
    builder.buffer_of(builder.operand(0)).is_annotated = true;
  emit_view(builder, [added](Interpreter&, Ref& ref) {
    ref.assumed.no_store |= added.no_store;
    ref.assumed.no_dependencies |= added.no_dependencies;
  });
}

// The shared VMEM is striped over the subcores' own, so each can load its share of the columns.
void lower_shared_slice(Builder& builder) {
  const mosaic::Type from = builder.operand(0).type;
  const mosaic::Type& to = builder.result_type();
  require(from.space == mosaic::Space::kSharedVmem && to.is_static() && !to.shape.empty() &&
              from.shape.size() == to.shape.size() &&
              std::equal(to.shape.begin(), to.shape.end() - 1, from.shape.begin()),
          "its shapes do not agree");
  emit_view(builder, [width = to.shape.back()](Interpreter& core, Ref& ref) {
    ref.slice(ref.shape.size() - 1, core.port().id().subcore * width, width);
  });
}

// Makes the padding of an array's last tiles addressable.
void lower_pad(Builder& builder) {
  const Dims& shape = builder.result_type().shape;
  require(builder.operand(0).type.shape.size() == shape.size(), "it changes the rank");
  emit_view(builder, [shape](Interpreter&, Ref& ref) {
    for (int d = 0; d < shape.size(); ++d) ref.shape[d] = std::max(ref.shape[d], shape[d]);
  });
}

}  // namespace

void add_ref_rules(Rules& rules) {
  rules.insert({
      {"memref.alloca", {OpEffects::kOther, [](Builder& builder) { allocate(builder, 0); }}},
      {"tpu.alloca_union", {OpEffects::kOther, lower_alloca_union}},
      {"tpu.memref_memory_space_is", {OpEffects::kPure, lower_memory_space_is}},
      {"tpu.sem_alloc", {OpEffects::kOther, lower_sem_alloc}},
      {"tpu.sem_barrier", {OpEffects::kOther, lower_sem_barrier}},
      {"tpu.memref_slice", {OpEffects::kView, lower_slice}},
      {"tpu.memref_squeeze", {OpEffects::kView, lower_squeeze}},
      {"tpu.memref_reshape", {OpEffects::kView, lower_reshape}},
      {"tpu.memref_bitcast", {OpEffects::kView, lower_bitcast}},
      {"tpu.annotate", {OpEffects::kView, lower_annotate}},
      {"tpu.shared_memref_slice", {OpEffects::kView, lower_shared_slice}},
      {"tpu.memref_pad", {OpEffects::kView, lower_pad}},
  });
}

}  // namespace drypod::megacore
