#include "drypod/core/findings/messages.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/core/proto/fields.h"

namespace drypod {
namespace {

void witness_to_proto(const Witness& witness, proto::Witness& out) {
  out.set_when(static_cast<uint32_t>(witness.when));
  out.set_moment(witness.moment);
  out.set_processor(witness.processor);
  if (witness.semaphore) out.set_semaphore(*witness.semaphore);
  if (!witness.buffer) return;
  to_proto(witness.owner, *out.mutable_owner());
  out.set_buffer(*witness.buffer);
  out.set_offset(witness.region.offset);
  out.set_run(witness.region.run);
  add_all(witness.region.counts, *out.mutable_counts());
  add_all(witness.region.strides, *out.mutable_strides());
}

Witness witness_from_proto(const proto::Witness& in) {
  if (in.counts_size() > kMaxRank || in.strides_size() != in.counts_size()) {
    throw InputError("a region is malformed");
  }
  Witness witness{.when = enum_from_proto(in.when(), Witness::When::kInEpoch),
                  .moment = in.moment(),
                  .processor = static_cast<uint8_t>(in.processor()),
                  .owner = from_proto(in.owner()),
                  .region = {in.offset(), in.run()}};
  for (const int64_t count : in.counts()) witness.region.counts.push_back(count);
  for (const int64_t stride : in.strides()) witness.region.strides.push_back(stride);
  if (in.has_buffer() && is_well_formed(witness.region)) witness.buffer = in.buffer();
  if (in.has_semaphore()) witness.semaphore = in.semaphore();
  return witness;
}

}  // namespace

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

void to_proto(CoreId core, proto::Core& out) {
  out.set_chip(core.chip);
  out.set_core(core.core);
  out.set_kind(static_cast<uint32_t>(core.kind));
  out.set_subcore(core.subcore);
}

CoreId from_proto(const proto::Core& core) {
  return {core.chip(), core.core(), enum_from_proto(core.kind(), CoreKind::kSparseVector),
          static_cast<uint8_t>(core.subcore())};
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
  return {site.chip(),
          site.core(),
          site.action(),
          stack_from_proto(site.stack()),
          site.place(),
          site.kernel_frames(),
          kind,
          site.subcore(),
          site.has_witness() ? witness_from_proto(site.witness()) : Witness()};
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
  if (!finding.evidence.empty()) out.set_evidence(finding.evidence);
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
                 .is_at_compile_time = finding.is_at_compile_time(),
                 .evidence = finding.evidence()};
  for (const proto::Site& site : finding.sites()) result.sites.push_back(from_proto(site));
  return result;
}

void findings_to_proto(const std::vector<Finding>& findings, FindingMessages& out) {
  for (const Finding& finding : findings) to_proto(finding, *out.Add());
}

void to_proto_with_witness(const Site& site, proto::Site& out) {
  to_proto(site, out);
  witness_to_proto(site.witness, *out.mutable_witness());
}

void findings_to_proto_with_witnesses(const std::vector<Finding>& findings, FindingMessages& out) {
  for (const Finding& finding : findings) {
    proto::Finding& added = *out.Add();
    to_proto(finding, added);
    for (int i = 0; i < added.sites_size(); ++i)
      witness_to_proto(finding.sites[i].witness, *added.mutable_sites(i)->mutable_witness());
  }
}

std::vector<Finding> findings_from_proto(const FindingMessages& messages) {
  std::vector<Finding> findings;
  for (const proto::Finding& finding : messages) findings.push_back(from_proto(finding));
  return findings;
}

}  // namespace drypod
