#include "drypod/devices/megacore/compiler/independence.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/compiler/signature.h"

namespace drypod::megacore {
namespace {

// The number of leading axes of the grid whose index is also an index of the window's block.
int axes_that_choose_block(const Grid& grid, const Window& window) {
  int axis = 0;
  while (axis < grid.bounds.size() && !window.indexes_elements &&
         (grid.bounds[axis] == 1 ||
          std::ranges::count(window.indices, grid.indices_ahead[axis].id, &Register::id) > 0)) {
    ++axis;
  }
  return axis;
}

// Whether the kernel changes its arrays only through output windows, and can so be run again.
bool writes_only_outputs(const Executable& executable, const Program& program) {
  const std::vector<devices::BufferInfo>& buffers = executable.debug.buffers;
  for (int32_t i = 0; i < std::ssize(buffers); ++i) {
    const bool is_binding = executable.placements[i].binding.has_value();
    const bool has_window = std::ranges::count(program.windows, i, &Window::array) > 0;
    if (is_binding == buffers[i].is_on_core() || buffers[i].moved ||
        (is_binding && buffers[i].written && !has_window)) {
      return false;
    }
  }
  return std::ranges::none_of(program.windows, [&](const Window& window) {
    return window.reloads || (!window.is_output && buffers[window.buffer].written);
  });
}

}  // namespace

bool only_computes(const mosaic::Block& step) {
  static constexpr auto kHarmless = std::to_array<std::string_view>(
      {"scf.if", "scf.for", "scf.while", "scf.yield", "scf.condition", "tpu.region", "tpu.yield",
       "func.return", "memref.alloca", "cf.assert", "tpu.trace_start", "tpu.trace_stop",
       kChooseBlock, kMoveWindows});
  bool does = true;
  walk(step, [&](const mosaic::Op& op) {
    does &= op.name != "tpu.core_id" && (effects_of(op.name) <= OpEffects::kStore ||
                                         std::ranges::count(kHarmless, op.name) > 0);
  });
  return does;
}

void find_independent_steps(const Executable& executable, bool only_computes, Program& program) {
  Grid& grid = program.grid;
  int axes = grid.bounds.size();
  program.carried = program.scratch;
  for (Window& window : program.windows) {
    if (!window.is_output) continue;
    const int own = axes_that_choose_block(grid, window);
    window.is_never_revisited = own == grid.bounds.size();
    if (window.is_written_back) {
      axes = std::min(axes, own);
    } else {
      program.carried.push_back(window.buffer);
    }
  }
  if (only_computes && program.kind == CoreKind::kMain && !program.windows.empty() &&
      writes_only_outputs(executable, program)) {
    grid.independent_axes = axes;
  }
}

}  // namespace drypod::megacore
