#include "drypod/devices/megacore/chip/fault_reporter.h"

#include <fmt/format.h>

#include <utility>

namespace drypod::megacore {

FaultReporter::FaultReporter(const Fabric& fabric, CoreId core)
    : fabric_(fabric),
      kernel_(fabric.executable(core.chip).debug),
      core_(core),
      last_write_(kernel_.buffers.size()) {}

Site FaultReporter::here(std::string action) const {
  return {core_.chip, core_.core, std::move(action), kernel_.sites[site_]};
}

void FaultReporter::halt(FindingKind kind, std::string message, std::string action,
                         std::string hint) {
  findings_.push_back({.kind = kind,
                       .message = std::move(message),
                       .hint = std::move(hint),
                       .sites = {here(std::move(action))}});
  throw Halt{};
}

void FaultReporter::halt_out_of_bounds(const memory::Violation& violation, std::string_view verb,
                                       std::string_view name) {
  const std::string range = violation.stop == violation.start + 1
                                ? fmt::format("index {}", violation.start)
                                : fmt::format("{}:{}", violation.start, violation.stop);
  halt(FindingKind::kOutOfBounds, fmt::format("an access to {} is out of bounds", name),
       fmt::format("{} {} at {} of axis {}, whose size is {}", verb, name, range, violation.dim,
                   violation.extent),
       violation.start < 0 ? "a negative index that is known only at run time does not wrap around"
                           : "clamp the index, or guard the access with pl.when");
}

void FaultReporter::report_undefined(const memory::Origin& origin, std::string_view decision) {
  merge_into(findings_, {.kind = FindingKind::kUninitializedRead,
                         .message = fmt::format("an undefined value decides {}", decision),
                         .hint = "write the memory, or wait for the DMA that fills it, first",
                         .sites = {describe_origin(fabric_, origin),
                                   here(fmt::format("uses it for {}", decision))}});
}

void FaultReporter::collect(devices::Outcome& outcome) {
  for (Finding& finding : findings_) merge_into(outcome.findings, std::move(finding));
  findings_.clear();
}

Site describe_origin(const Fabric& fabric, const memory::Origin& origin) {
  const devices::DebugInfo& kernel = fabric.executable(origin.core.chip).debug;
  const std::string& name = kernel.buffers[origin.buffer].name;
  return {origin.core.chip, origin.core.core,
          fmt::format("uses a part of {} that was never written", name), kernel.sites[origin.site]};
}

}  // namespace drypod::megacore
