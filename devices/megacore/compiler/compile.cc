#include "drypod/devices/megacore/compiler/compile.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/devices/megacore/compiler/attributes.h"
#include "drypod/devices/megacore/compiler/builder.h"
#include "drypod/devices/megacore/compiler/call_notes.h"
#include "drypod/devices/megacore/compiler/signature.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"
#include "drypod/devices/megacore/mosaic/import.h"
#include "drypod/devices/megacore/mosaic/upgrade.h"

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

// Whether the grid is split in two on an axis whose index the kernel never uses.
bool are_cores_alike(const Program& program, const GridStep& step) {
  const Grid& grid = program.grid;
  bool alike = !program.names_cores;
  int64_t shares = 1;
  for (int axis = 0; axis < grid.leading_parallel_axes; ++axis) {
    if (grid.bounds[axis] == 1) continue;
    shares *= grid.bounds[axis] == 2 ? 2 : 0;
    walk(step.body, [&](const mosaic::Op& op) {
      alike &= op.name != "tpu.core_id" &&
               std::ranges::count(op.operands, step.body.arguments[axis]) == 0 &&
               std::ranges::count(op.operands, step.indices_ahead[axis]) == 0;
    });
  }
  return alike && shares == 2;
}

}  // namespace

std::shared_ptr<const Executable> compile_kernel(KernelSpec spec) {
  auto executable = std::make_shared<Executable>();
  executable->kernel = std::move(spec);
  const KernelSpec& kernel = executable->kernel;
  auto program = std::make_unique<Program>();
  Allocations allocations(*executable, *program);
  mosaic::Module module;
  GridStep step;
  try {
    module = mosaic::import_module(kernel.module);
    mosaic::upgrade(module);
    require_known_attributes(module);
    step = bind_signature(module, allocations);
    read_call_notes(module.attributes, *executable);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}drypod cannot run the kernel {}: {}",
                                 place_prefix(kernel.call_stack), kernel.name, error.what()));
  }
  executable->debug.kernel = kernel.name;
  executable->debug.sites = std::move(module.sites);
  std::vector<Stack>& sites = executable->debug.sites;
  sites[0] = kernel.call_stack.empty() && sites.size() > 1 ? sites[1] : kernel.call_stack;

  simplify(step.body, module.types, std::move(step.replacements));
  const LiveRanges live_ranges(step.body, module.types);
  Builder builder(module.types, live_ranges, allocations);
  emit_grid_loop(builder, step);
  allocations.finish();
  executable->debug.cores_are_alike = are_cores_alike(*program, step);
  executable->programs.push_back(std::move(program));
  return executable;
}

}  // namespace drypod::megacore
