#include "drypod/core/findings/html/page.h"

#include <fmt/format.h>

#include <algorithm>

#include "drypod/core/findings/html/figures.h"
#include "drypod/core/findings/html/style.h"
#include "drypod/core/findings/messages.h"
#include "drypod/core/findings/site_groups.h"
#include "drypod/core/proto/report.pb.h"

namespace drypod::html {
namespace {

// So few sites are each listed by themselves, since the timeline tells them apart.
constexpr size_t kMostUngrouped = 4;
constexpr size_t kGroupsInView = 12;
constexpr size_t kMostCallers = 6;

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string title_of(const Finding& finding) {
  return fmt::format(R"(<span class="{0}">{0}[{1}]</span>: {2}{3})", name_of(finding.severity),
                     name_of(finding.kind), escape(finding.message),
                     finding.count > 1 ? fmt::format(" ({} times)", finding.count) : "");
}

std::vector<SiteGroup> groups_of(const Finding& finding) {
  if (finding.sites.size() > kMostUngrouped) return group_sites(finding.sites);
  std::vector<SiteGroup> groups;
  groups.reserve(finding.sites.size());
  for (const Site& site : finding.sites) groups.push_back({{&site}});
  return groups;
}

std::string item_of(const SiteGroup& group, int number) {
  const Stack& stack = group.first().stack;
  std::string item = "<li>" + badge(number);
  if (!stack.empty()) item += fmt::format("<b>{}</b>: ", place_of(stack[0].file, stack[0].line));
  item += fmt::format("{}: {}", escape(group.describe_cores()), escape(group.first().action));
  for (size_t i = 1; i < stack.size() && i <= kMostCallers; ++i)
    item += fmt::format("<small>called from {}</small>", place_of(stack[i].file, stack[i].line));
  return item + "</li>";
}

std::string section_of(const Finding& finding, size_t position) {
  const std::vector<SiteGroup> groups = groups_of(finding);
  SiteNumbers numbers(finding.sites.size());
  std::string in_view;
  std::string rest;
  for (size_t i = 0; i < groups.size(); ++i) {
    const auto number = static_cast<int>(i + 1);
    for (const Site* const site : groups[i].sites) numbers[site - finding.sites.data()] = number;
    (i < kGroupsInView ? in_view : rest) += item_of(groups[i], number);
  }

  std::string text = fmt::format(R"(<section id="finding-{}"><h2>{}</h2><ul class="sites">{}</ul>)",
                                 position + 1, title_of(finding), in_view);
  if (!rest.empty()) {
    text += fmt::format(R"(<details><summary>{} more</summary><ul class="sites">{}</ul></details>)",
                        groups.size() - kGroupsInView, rest);
  }
  if (!finding.hint.empty())
    text += fmt::format(R"(<p class="hint"><b>Hint:</b> {}</p>)", escape(finding.hint));
  text += source_listing(finding, numbers);
  if (proto::evidence::Evidence evidence; evidence.ParseFromString(finding.evidence)) {
    text += wait_figure(finding, evidence) + timeline_figure(evidence.timeline(), numbers) +
            buffer_figure(evidence.picture(), numbers);
  }
  return text + "</section>\n";
}

std::string describe_run(const proto::Summary& summary) {
  std::string text = fmt::format("{} on {}, with checks {}", summary.pod(),
                                 counted(summary.hosts(), "host"), summary.checks());
  if (summary.has_seed()) text += fmt::format(" and seed {}", summary.seed());
  if (summary.ignored() > 0) text += "; " + counted(summary.ignored(), "finding") + " ignored";
  return escape(text);
}

}  // namespace

std::string to_page(const proto::Report& report) {
  std::vector<Finding> findings = findings_from_proto(report.findings());
  std::ranges::stable_partition(
      findings, [](const Finding& finding) { return finding.severity == Severity::kError; });
  const proto::Summary& summary = report.summary();
  const std::string title =
      findings.empty() ? "drypod: no findings"
                       : fmt::format("drypod: {} and {}", counted(summary.errors(), "error"),
                                     counted(summary.warnings(), "warning"));
  std::string index;
  std::string sections;
  for (size_t i = 0; i < findings.size(); ++i) {
    index += fmt::format(R"(<li><a href="#finding-{}">{}</a></li>)", i + 1, title_of(findings[i]));
    sections += section_of(findings[i], i);
  }
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}</title><style>{1}</style></head>
<body><h1>{0}</h1><p class="key">{2}</p>{3}
{4}{5}</body></html>
)",
                     title, kStyleSheet, describe_run(summary),
                     findings.size() > 1 ? "<nav><ol>" + index + "</ol></nav>" : "", sections,
                     kArrowHeads);
}

}  // namespace drypod::html
