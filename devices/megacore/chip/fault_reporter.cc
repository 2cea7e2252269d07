#include "drypod/devices/megacore/chip/fault_reporter.h"

#include <fmt/format.h>

#include <utility>

#include "drypod/devices/megacore/chip/undefined_values.h"

namespace drypod::megacore {

FaultReporter::FaultReporter(const Fabric& fabric, CoreId core)
    : fabric_(fabric),
      executable_(fabric.executable(core.chip)),
      kernel_(executable_.debug),
      core_(core),
      last_write_(kernel_.buffers.size()),
      overhangs_(last_write_.size()) {}

Site FaultReporter::here(std::string action) const {
  return site_on(core_, std::move(action), kernel_.sites[site_]);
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
  findings_.push_back(describe_out_of_bounds(violation, verb, name, here("")));
  throw Halt{};
}

template <typename Describe>
void FaultReporter::count_or_record(Key key, const Describe& describe) {
  const auto [entry, is_new] = repeated_.try_emplace(key);
  if (is_new) {
    entry->second = describe();
  } else {
    ++entry->second.count;
  }
}

void FaultReporter::report_overrun(const memory::Ref& ref, std::string_view verb) {
  const memory::Violation& violation = ref.overrun.violation;
  const std::string& name = kernel_.buffers[ref.buffer].name;
  if (executable_.checks_bounds) halt_out_of_bounds(violation, verb, name);
  if (!fabric_.is_checked()) return;
  count_or_record({site_, ref.buffer, 0}, [&] {
    Finding finding = describe_out_of_bounds(violation, verb, name, here(""));
    finding.hint += "; with disable_bounds_checks the chip goes on, and uses other arrays' memory";
    finding.core_went_on = true;
    return finding;
  });
}

void FaultReporter::report_undefined(const memory::Taint& taint, std::string_view decision) {
  for (const memory::Origin& origin : taint.origins) {
    if (origin.cause() == memory::kRace) {
      const std::pair read(origin.core.chip, origin.site);
      if (!used_racy_reads_.contains(read))
        used_racy_reads_[read] = describe_origin(fabric_, origin);
      continue;
    }
    count_or_record({site_, origin.site, origin.cause()}, [&] {
      return describe_decision(fabric_, origin, decision,
                               here(fmt::format("uses it for {}", decision)));
    });
  }
}

void FaultReporter::report_write_to_operand(int32_t buffer) {
  if (!fabric_.is_checked()) return;
  count_or_record({site_, buffer, UINT8_MAX}, [&] {
    const std::string& name = kernel_.buffers[buffer].name;
    const bool is_temporary = executable_.placements[buffer].is_temporary;
    return Finding{
        .kind = FindingKind::kBrokenPromise,
        .severity = is_temporary ? Severity::kWarning : Severity::kError,
        .message = fmt::format("the kernel writes to {}, an input that is not aliased", name),
        .hint = is_temporary
                    ? "nothing else uses it here, but XLA may share it with an equal array; "
                      "make it an output, or name it in input_output_aliases"
                    : "on a TPU that changes the caller's own array; name it in "
                      "input_output_aliases",
        .sites = {here("writes " + name)}};
  });
}

void FaultReporter::report_write_to_overhang(int32_t buffer) {
  if (!fabric_.is_checked()) return;
  count_or_record({site_, buffer, UINT8_MAX}, [&] {
    const std::string& name = kernel_.buffers[buffer].name;
    return Finding{
        .kind = FindingKind::kBrokenPromise,
        .severity = Severity::kWarning,
        .message = fmt::format("the kernel writes to a block that overhangs the input {}", name),
        .hint = "if XLA keeps the array in VMEM, that overruns it; mask the loaded value instead",
        .sites = {here("writes " + name)}};
  });
}

void FaultReporter::collect(devices::Outcome& outcome) {
  for (auto& [key, finding] : std::exchange(repeated_, {}))
    merge_into(outcome.findings, std::move(finding));
  for (Finding& finding : std::exchange(findings_, {}))
    merge_into(outcome.findings, std::move(finding));
  for (auto& [key, read] : used_racy_reads_) outcome.used_racy_reads.push_back(std::move(read));
}

}  // namespace drypod::megacore
