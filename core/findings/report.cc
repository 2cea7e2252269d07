#include "drypod/core/findings/report.h"

#include <fmt/color.h>
#include <fmt/format.h>

#include "drypod/core/base/text.h"
#include "drypod/core/findings/site_groups.h"
#include "drypod/core/findings/sources.h"

namespace drypod {
namespace {

constexpr size_t kMostGroups = 12;
constexpr size_t kMostCallers = 3;

std::string paint(const std::string& text, fmt::text_style style, bool colour) {
  return colour ? fmt::format(style, "{}", printable(text)) : printable(text);
}

std::string render_group(const SiteGroup& group, bool colour) {
  const Site& site = group.first();
  const std::string who = group.describe_cores();
  if (site.stack.empty()) return fmt::format("  {}: {}\n", who, printable(site.action));

  const auto place = [](const Frame& frame) {
    return fmt::format("{}:{}", printable(short_path(frame.file)), frame.line);
  };
  const auto quote = [&](const Frame& frame) {
    std::string line = printable(source_line(frame));
    if (line.empty()) return line;
    const auto margin = fmt::format("{:>8} |", frame.line);
    return fmt::format("{} {}\n", paint(margin, fg(fmt::terminal_color::blue), colour), line);
  };
  std::string text =
      fmt::format("  {}: {}: {}\n{}", paint(place(site.stack[0]), fmt::emphasis::bold, colour), who,
                  printable(site.action), quote(site.stack[0]));
  for (size_t i = 1; i < site.stack.size() && i <= kMostCallers; ++i) {
    text += fmt::format("         called from {}\n", place(site.stack[i]));
  }
  return text;
}

}  // namespace

std::string render(const Finding& finding, bool colour) {
  const bool is_error = finding.severity == Severity::kError;
  const auto tint = fg(is_error ? fmt::terminal_color::red : fmt::terminal_color::yellow);
  const std::string label = fmt::format("{}[{}]", name_of(finding.severity), name_of(finding.kind));
  std::string text = fmt::format("{}: {}", paint(label, tint | fmt::emphasis::bold, colour),
                                 paint(finding.message, fmt::emphasis::bold, colour));
  text += finding.count > 1 ? fmt::format(" ({} times)\n", finding.count) : "\n";

  const std::vector<SiteGroup> groups = group_sites(finding.sites);
  for (size_t i = 0; i < groups.size() && i < kMostGroups; ++i) {
    text += render_group(groups[i], colour);
  }
  if (groups.size() > kMostGroups) {
    text += fmt::format("  and {} more, which --report lists\n", groups.size() - kMostGroups);
  }
  if (!finding.hint.empty()) {
    text += fmt::format("  {} {}\n", paint("hint:", fg(fmt::terminal_color::cyan), colour),
                        printable(finding.hint));
  }
  return text;
}

std::string render(const std::vector<Finding>& findings, bool colour) {
  std::string text;
  for (const Finding& finding : findings) {
    if (!text.empty()) text += "\n";
    text += render(finding, colour);
  }
  return text;
}

}  // namespace drypod
