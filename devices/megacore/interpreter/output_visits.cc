#include "drypod/devices/megacore/interpreter/output_visits.h"

#include <fmt/format.h>

namespace drypod::megacore {

void OutputVisits::add(Core& core, const Dims& start, const memory::Ref& part, int64_t iteration) {
  const auto [first, is_new] = iterations_.try_emplace(dot(start, part.strides), iteration);
  const bool is_parallel = first->second != iteration;
  if (is_new || (window_.reloads && !is_parallel) || std::exchange(is_broken_, true)) return;

  const devices::DebugInfo& kernel = core.port().executable().debug;
  const std::string& name = kernel.buffers[window_.array].name;
  const std::string block = kernel.slice_name(window_.array, plane_of(part, 0).region());
  const CoreId id = core.port().id();
  const uint32_t store = core.faults().last_write(window_.buffer);
  core.faults().report(
      {.kind = FindingKind::kBrokenPromise,
       .message = is_parallel
                      ? fmt::format("steps of a parallel axis share a block of {}", name)
                      : fmt::format("the grid returns to a block of {} that it has left", name),
       .hint = is_parallel
                   ? "they may run in any order, or on either core; make the axis \"arbitrary\""
                   : "the block starts undefined again; put the axes that it does not depend "
                     "on last in the grid, or alias the output with an input",
       .sites = {site_on(id, "writes " + name, kernel.sites[store]),
                 site_on(id, fmt::format("chooses {} again", block), kernel.sites[window_.site])}});
}

}  // namespace drypod::megacore
