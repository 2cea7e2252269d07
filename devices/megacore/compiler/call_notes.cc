#include "drypod/devices/megacore/compiler/call_notes.h"

#include <algorithm>

#include "drypod/devices/megacore/compiler/builder.h"

namespace drypod::megacore {
namespace {

void read_kept_bytes(const std::vector<int64_t>& by_result, Executable& executable) {
  const KernelSpec& kernel = executable.kernel;
  for (size_t result = 0; result < std::min(by_result.size(), kernel.results.size()); ++result) {
    const int owner = kernel.owner_of(static_cast<int>(kernel.operands.size() + result));
    for (size_t buffer = 0; buffer < executable.placements.size(); ++buffer) {
      if (by_result[result] >= 0 && executable.placements[buffer].binding == owner)
        executable.debug.buffers[buffer].kept_bytes = by_result[result];
    }
  }
}

}  // namespace

void read_call_notes(const mosaic::Attributes& module, Executable& executable) {
  executable.checks_bounds = !module.flag("drypod.disable_bounds_checks");
  executable.debug.allows_leaks = module.flag("drypod.disable_semaphore_checks");
  executable.may_borrow = module.flag("drypod.may_borrow");
  executable.debug.call = module.integer_or("drypod.call", 0);
  if (module.has("drypod.concurrent_calls"))
    executable.debug.concurrent_calls = module.at("drypod.concurrent_calls").integers;

  for (Executable::Placement& placement : executable.placements) {
    const auto is_listed = [&](std::string_view name) {
      return placement.binding && module.has(name) &&
             std::ranges::count(module.at(name).integers, *placement.binding) > 0;
    };
    placement.is_temporary = is_listed("drypod.temporaries");
    placement.is_computed = is_listed("drypod.computed");
    placement.is_in_hbm = is_listed("drypod.in_hbm");
    placement.is_wanted &= executable.has_data;
  }

  if (module.has("drypod.kept_bytes"))
    read_kept_bytes(module.at("drypod.kept_bytes").integers, executable);

  if (!module.has("drypod.mesh_axes")) return;
  const std::vector<mosaic::Attribute>& names = module.at("drypod.mesh_axes").items;
  const std::vector<int64_t>& sizes = module.at("drypod.mesh_shape").integers;
  for (size_t axis = 0; axis < names.size(); ++axis) {
    require(axis < sizes.size() && sizes[axis] > 0, "its mesh is malformed");
    executable.debug.mesh.emplace_back(names[axis].text, sizes[axis]);
  }
}

}  // namespace drypod::megacore
