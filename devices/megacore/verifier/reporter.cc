#include "drypod/devices/megacore/verifier/reporter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

namespace drypod::megacore::verifier {

void Reporter::report(std::string_view rule_name, const mosaic::Op& op, std::string action) {
  const Rule& rule = rule_named(rule_name);
  const std::optional<Severity> severity = rule.severity(generation_, jax_);
  if (!severity) return;
  Finding finding{.kind = FindingKind::kWillNotCompile,
                  .severity = *severity,
                  .message = std::string(rule.statement),
                  .hint = fmt::format("{} (rule {}, from {})", rule.repair, rule.name, rule.source),
                  .sites = {{.action = std::move(action), .stack = module_.sites[op.site]}},
                  .is_at_compile_time = true};
  if (!rule.compiler_says.empty()) {
    finding.message += fmt::format("; the compiler says \"{}\"",
                                   fmt::format(fmt::runtime(rule.compiler_says), op.name));
  }
  const auto is_same = [&](const Finding& known) { return is_repeat(known, finding); };
  if (std::ranges::none_of(findings_, is_same)) findings_.push_back(std::move(finding));
}

std::string describe(ElementType element, const Dims& shape) {
  std::vector<std::string> sizes;
  for (const int64_t size : shape) sizes.push_back(size < 0 ? "?" : fmt::to_string(size));
  return fmt::format("{}[{}]", name_of(element), fmt::join(sizes, ","));
}

}  // namespace drypod::megacore::verifier
