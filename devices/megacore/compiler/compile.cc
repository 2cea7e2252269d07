#include "drypod/devices/megacore/compiler/compile.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/devices/megacore/compiler/attributes.h"
#include "drypod/devices/megacore/compiler/builder.h"
#include "drypod/devices/megacore/compiler/call_notes.h"
#include "drypod/devices/megacore/compiler/independence.h"
#include "drypod/devices/megacore/compiler/signature.h"
#include "drypod/devices/megacore/compiler/subcore_forms.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"
#include "drypod/devices/megacore/mosaic/functions.h"
#include "drypod/devices/megacore/mosaic/import.h"
#include "drypod/devices/megacore/mosaic/upgrade.h"
#include "drypod/devices/megacore/verifier/footprint.h"

namespace drypod::megacore {
namespace {

void emit_grid_loop(Builder& builder, const GridStep& step) {
  Grid& grid = builder.program().grid;
  for (int axis = 0; axis < grid.bounds.size(); ++axis) {
    grid.indices.push_back(builder.define(step.body.arguments[axis]));
    require(grid.indices.back().type.is_scalar(), "a grid index is not a scalar");
    grid.indices_ahead.push_back(builder.define(step.indices_ahead[axis]));
  }
  std::set<mosaic::ValueId> used;
  walk(step.body, [&](const mosaic::Op& op) {
    for (const mosaic::ValueId operand : op.operands) {
      if (builder.live_ranges().definition(operand) == nullptr) used.insert(operand);
    }
  });
  for (const auto& [argument, allocation] : step.refs) {
    builder.define_ref(argument, allocation);
    const Register ref = builder.value(argument);
    for (Window& window : builder.program().windows) {
      if (ref.type.space == mosaic::Space::kSemaphores || window.buffer != allocation) continue;
      window.ref = ref;
      window.is_used = used.contains(argument);
    }
  }
  const size_t head = builder.emit([](Interpreter& core) { core.look_ahead(); });
  builder.program().head = head;
  builder.lower(step.body);
  builder.emit([head](Interpreter& core) { core.jump(head); });
  builder.finish();
}

bool uses_index(const GridStep& step, int axis) {
  bool is_used = false;
  walk(step.body, [&](const mosaic::Op& op) {
    is_used |= op.name == "tpu.core_id" || op.name == "tpu.subcore_id" ||
               op.name == "tpu.shared_memref_slice" ||
               std::ranges::count(op.operands, step.body.arguments[axis]) > 0 ||
               std::ranges::count(op.operands, step.indices_ahead[axis]) > 0;
  });
  return is_used;
}

devices::UnusedIndices find_unused_indices(const Program& program, const GridStep& step) {
  const Grid& grid = program.grid;
  if (program.kind != CoreKind::kMain) {
    return {!grid.core_axis || !uses_index(step, *grid.core_axis),
            !grid.subcore_axis || !uses_index(step, *grid.subcore_axis)};
  }
  // Two TensorCores are alike only if the grid is split in two, on an axis that is not used.
  bool alike = !program.names_cores;
  int64_t shares = 1;
  for (int axis = 0; axis < grid.leading_parallel_axes; ++axis) {
    if (grid.bounds[axis] == 1) continue;
    shares *= grid.bounds[axis] == 2 ? 2 : 0;
    alike &= !uses_index(step, axis);
  }
  return {.core = alike && shares == 2};
}

// A subcore that ignores its number may still be told apart by what others put in its memory.
void note_what_subcores_are_told(devices::DebugInfo& kernel) {
  auto& [main, scalar, vector] = kernel.unused_indices;
  scalar.core = vector.core = scalar.core && vector.core;
  for (const devices::BufferInfo& buffer : kernel.buffers) {
    if (buffer.kind != CoreKind::kMain && buffer.exposed && !buffer.is_shared_vmem())
      scalar = vector = {};
  }
}

void add_program(std::unique_ptr<Program> program, GridStep step, const mosaic::Module& module,
                 Allocations& allocations) {
  simplify(step.body, module.types, std::move(step.replacements));
  if (!allocations.executable().is_debugged) arrange_for_fusion(step.body, module.types);
  const LiveRanges live_ranges(step.body, module.types);
  Builder builder(module.types, live_ranges, allocations);
  emit_grid_loop(builder, step);
  Executable& executable = allocations.executable();
  executable.debug.unused_indices[static_cast<int>(program->kind)] =
      find_unused_indices(*program, step);
  executable.programs.push_back(std::move(program));
}

CoreProgram::Needs needs_of(const mosaic::Module& module, const mosaic::Op& entry, CoreKind kind,
                            const KernelSpec& kernel) {
  using enum mosaic::Space;
  const auto size = [&](mosaic::Space space) {
    return verifier::footprint_of(module, entry, kind, kernel, space).size;
  };
  return {size(kVmem), size(kSharedVmem), size(kSmem), size(kSemaphores)};
}

// Runs a stage whose errors do not name the kernel themselves.
template <typename Stage>
auto naming(const KernelSpec& kernel, const Stage& stage) {
  try {
    return stage();
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}drypod cannot run the kernel {}: {}",
                                 place_prefix(kernel.call_stack), kernel.name, error.what()));
  }
}

}  // namespace

std::shared_ptr<const Executable> compile_kernel(KernelSpec spec, bool is_debugged) {
  auto executable = std::make_shared<Executable>();
  executable->kernel = std::move(spec);
  executable->is_debugged = is_debugged;
  const KernelSpec& kernel = executable->kernel;
  mosaic::Module module;
  const std::map<CoreKind, mosaic::Op*> entries = naming(kernel, [&] {
    module = mosaic::import_module(kernel.module);
    mosaic::upgrade(module);
    require_known_attributes(module);
    mosaic::place_kernel(module, kernel.call_stack);
    return mosaic::find_entries(module);
  });
  executable->has_data = !module.attributes.flag("drypod.without_data");
  executable->debug.kernel = kernel.name;
  executable->debug.sites = std::move(module.sites);
  executable->debug.unused_indices.fill({true, true});

  Allocations allocations(*executable);
  SharedArguments shared;
  const auto begin = [&](CoreKind kind) {
    auto program = std::make_unique<Program>();
    program->kind = kind;
    allocations.begin(*program);
    return program;
  };
  std::vector<std::pair<Program*, bool>> programs;  // and whether each only computes
  for (const auto& entry : entries) {
    std::unique_ptr<Program> program = begin(entry.first);
    GridStep step = naming(kernel, [&] {
      program->needs = needs_of(module, *entry.second, entry.first, kernel);
      if (entry.first != CoreKind::kMain) use_subcore_forms(entry.second->regions[0], module.types);
      return bind_signature(module, *entry.second, allocations, shared);
    });
    programs.emplace_back(program.get(), only_computes(step.body));
    add_program(std::move(program), std::move(step), module, allocations);
  }
  for (const CoreKind kind : shared.semaphore_owners) {
    if (entries.contains(kind)) continue;
    std::unique_ptr<Program> program = begin(kind);
    program->is_idle = true;
    add_program(std::move(program), {.body = {.ops = {{.name = kMoveWindows}}}}, module,
                allocations);
  }
  std::ranges::sort(executable->programs, {}, [](const auto& program) { return program->kind; });
  naming(kernel, [&] { read_call_notes(module.attributes, *executable); });
  allocations.finish();
  for (const auto& [program, computes] : programs)
    find_independent_steps(*executable, computes, *program);
  note_what_subcores_are_told(executable->debug);
  return executable;
}

}  // namespace drypod::megacore
