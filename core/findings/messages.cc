#include "drypod/core/findings/messages.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"

namespace drypod {

void stack_to_proto(const Stack& stack, Frames& out) {
  for (const Frame& frame : stack) {
    proto::Frame& added = *out.Add();
    added.set_file(valid_utf8(frame.file));
    added.set_line(frame.line);
    added.set_column(frame.column);
    added.set_function(valid_utf8(frame.function));
  }
}

Stack stack_from_proto(const Frames& frames) {
  Stack stack;
  for (const proto::Frame& frame : frames) {
    stack.push_back({frame.file(), frame.line(), frame.column(), frame.function()});
  }
  return stack;
}

void to_proto(const Site& site, proto::Site& out) {
  out.set_chip(site.chip);
  out.set_core(site.core);
  out.set_action(valid_utf8(site.action));
  stack_to_proto(site.stack, *out.mutable_stack());
  if (!site.place.empty()) out.set_place(valid_utf8(site.place));
  if (site.kernel_frames != 0) out.set_kernel_frames(site.kernel_frames);
  if (site.kind == CoreKind::kSparseVector || site.subcore != 0) out.set_subcore(site.subcore);
  if (site.kind == CoreKind::kMain) return;
  out.set_subcore_kind(site.kind == CoreKind::kSparseVector ? "vector" : "scalar");
}

Site from_proto(const proto::Site& site) {
  CoreKind kind = CoreKind::kMain;
  if (site.has_subcore_kind()) {
    kind = site.subcore_kind() == "vector" ? CoreKind::kSparseVector : CoreKind::kSparseScalar;
  }
  return {site.chip(),  site.core(),          site.action(), stack_from_proto(site.stack()),
          site.place(), site.kernel_frames(), kind,          site.subcore()};
}

void to_proto(const Finding& finding, proto::Finding& out) {
  out.set_kind(std::string(name_of(finding.kind)));
  out.set_severity(std::string(name_of(finding.severity)));
  out.set_message(valid_utf8(finding.message));
  out.set_hint(valid_utf8(finding.hint));
  for (const Site& site : finding.sites) to_proto(site, *out.add_sites());
  out.set_count(std::min<int64_t>(finding.count, std::numeric_limits<uint32_t>::max()));
  if (finding.core_went_on) out.set_core_went_on(true);
  if (finding.is_at_compile_time) out.set_is_at_compile_time(true);
}

Finding from_proto(const proto::Finding& finding) {
  const std::optional<FindingKind> kind = finding_kind_named(finding.kind());
  if (!kind) throw InputError(fmt::format("unknown kind of finding '{}'", finding.kind()));
  const bool is_warning = finding.severity() == name_of(Severity::kWarning);
  Finding result{.kind = *kind,
                 .severity = is_warning ? Severity::kWarning : Severity::kError,
                 .message = finding.message(),
                 .hint = finding.hint(),
                 .count = finding.count(),
                 .core_went_on = finding.core_went_on(),
                 .is_at_compile_time = finding.is_at_compile_time()};
  for (const proto::Site& site : finding.sites()) result.sites.push_back(from_proto(site));
  return result;
}

void findings_to_proto(const std::vector<Finding>& findings, FindingMessages& out) {
  for (const Finding& finding : findings) to_proto(finding, *out.Add());
}

std::vector<Finding> findings_from_proto(const FindingMessages& messages) {
  std::vector<Finding> findings;
  for (const proto::Finding& finding : messages) findings.push_back(from_proto(finding));
  return findings;
}

}  // namespace drypod
