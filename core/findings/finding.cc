#include "drypod/core/findings/finding.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <set>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"

namespace drypod {
namespace {

// In the order of FindingKind.
constexpr std::array<std::string_view, kFindingKinds> kKindNames = {
    "race",
    "deadlock",
    "semaphore-leak",
    "out-of-bounds",
    "uninitialized-read",
    "bad-device",
    "memory-exhausted",
    "assertion",
    "circular-buffer",
    "misaligned",
    "tile-layout",
    "illegal-instruction",
    "broken-promise",
    "will-not-compile",
    "interrupted",
};

std::set<Stack> places(const Finding& finding) {
  std::set<Stack> stacks;
  for (const Site& site : finding.sites) stacks.insert(site.stack);
  return stacks;
}

std::tuple<ChipId, int, CoreKind, int> first_core(const Finding& finding) {
  if (finding.sites.empty()) return {};
  const Site& site = finding.sites.front();
  return {site.chip, site.core, site.kind, site.subcore};
}

}  // namespace

int64_t Witness::now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Site site_on(CoreId core, std::string action, Stack stack) {
  return {.chip = core.chip,
          .core = core.core,
          .action = std::move(action),
          .stack = std::move(stack),
          .kind = core.kind,
          .subcore = core.kind == CoreKind::kSparseVector ? core.subcore : 0,
          .witness = {.moment = Witness::now()}};
}

std::string describe_core(CoreKind kind, int core, std::vector<int> subcores) {
  if (kind == CoreKind::kMain) return fmt::format("core {}", core);
  return fmt::format("SparseCore {} {}", core,
                     kind == CoreKind::kSparseScalar
                         ? "scalar subcore"
                         : describe_numbered("subcore", std::move(subcores)));
}

std::string_view name_of(FindingKind kind) { return kKindNames.at(static_cast<size_t>(kind)); }

std::string_view name_of(Severity severity) {
  return severity == Severity::kError ? "error" : "warning";
}

std::optional<FindingKind> finding_kind_named(std::string_view name) {
  const auto* found = std::ranges::find(kKindNames, name);
  if (found == kKindNames.end()) return std::nullopt;
  return static_cast<FindingKind>(found - kKindNames.begin());
}

bool is_repeat(const Finding& a, const Finding& b) {
  return a.kind == b.kind && a.severity == b.severity && a.message == b.message &&
         places(a) == places(b);
}

bool merge_into(std::vector<Finding>& findings, Finding finding) {
  const auto earlier =
      std::ranges::find_if(findings, [&](const Finding& f) { return is_repeat(f, finding); });
  if (earlier == findings.end()) {
    findings.push_back(std::move(finding));
    return true;
  }
  earlier->count += finding.count;
  if (first_core(finding) < first_core(*earlier)) {
    earlier->sites = std::move(finding.sites);
    earlier->evidence = std::move(finding.evidence);
  }
  return false;
}

bool has_error(const std::vector<Finding>& findings) {
  return std::ranges::any_of(findings,
                             [](const Finding& f) { return f.severity == Severity::kError; });
}

bool stops_a_core(const Finding& finding) {
  using enum FindingKind;
  return !finding.core_went_on && !finding.is_at_compile_time && finding.kind != kRace &&
         finding.kind != kSemaphoreLeak && finding.kind != kUninitializedRead &&
         finding.kind != kBrokenPromise;
}

Suppression Suppression::parse(std::string_view text) {
  const size_t at = text.find('@');
  const std::optional<FindingKind> kind = finding_kind_named(text.substr(0, at));
  const auto malformed = [&] {
    return InputError(
        fmt::format("bad finding to ignore '{}': expected KIND@FILE:LINE, where KIND is one of {}",
                    text, fmt::join(kKindNames, ", ")));
  };
  if (!kind || at == std::string_view::npos) throw malformed();
  Suppression suppression;
  suppression.kind_ = *kind;
  std::string_view place = text.substr(at + 1);
  if (const size_t colon = place.rfind(':'); colon != std::string_view::npos) {
    int line = 0;
    const auto [stop, error] = std::from_chars(place.begin() + colon + 1, place.end(), line);
    if (error != std::errc() || stop != place.end() || line < 1) {
      throw InputError(
          fmt::format("bad finding to ignore '{}': the line is not a number from 1", text));
    }
    suppression.line_ = line;
    place = place.substr(0, colon);
  }
  while (place.starts_with("./")) place.remove_prefix(2);
  if (place.empty()) throw malformed();
  suppression.file_ = place;
  return suppression;
}

bool Suppression::matches(const Finding& finding) const {
  const auto is_here = [&](const Frame& frame) {
    return path_ends_with(frame.file, file_) && line_.value_or(frame.line) == frame.line;
  };
  return finding.kind == kind_ && std::ranges::any_of(finding.sites, [&](const Site& site) {
           return std::ranges::any_of(site.stack, is_here);
         });
}

bool path_ends_with(std::string_view path, std::string_view end) {
  return path == end || (path.ends_with(end) && path[path.size() - end.size() - 1] == '/');
}

std::string prefix_for(const Frame& place) {
  if (place.file.empty()) return "";
  return place.line > 0 ? fmt::format("{}:{}: ", place.file, place.line) : place.file + ": ";
}

}  // namespace drypod
