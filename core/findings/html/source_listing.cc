#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "drypod/core/findings/html/figures.h"
#include "drypod/core/findings/sources.h"

namespace drypod::html {
namespace {

constexpr int kLinesAround = 4;
constexpr size_t kMostMarkedLines = 24;
constexpr size_t kMostBadges = 3;
constexpr size_t kLongestLine = 400;

// The numbers of the sites at each line.
using Marks = std::map<int, std::set<int>>;

std::string listing_line(int number, std::string text, const Marks& marks) {
  if (text.size() > kLongestLine) {
    size_t end = kLongestLine;
    while (end > 0 && (text[end] & 0xC0) == 0x80) --end;
    text.replace(end, std::string::npos, "…");
  }
  std::string badges;
  if (const auto marked = marks.find(number); marked != marks.end()) {
    for (const int site : marked->second | std::views::take(kMostBadges)) badges += badge(site);
  }
  return fmt::format(R"(<tr{}><td>{}</td><th>{}</th><td><code>{}</code></td></tr>)",
                     badges.empty() ? "" : R"( class="marked")", badges, number, escape(text));
}

std::string listing_of(const std::string& file, const Marks& marks) {
  const int first = std::max(marks.begin()->first - kLinesAround, 1);
  const std::vector<std::string> lines = source_lines(
      file, first, std::min(marks.rbegin()->first, INT32_MAX - kLinesAround) + kLinesAround);
  std::string rows;
  int last_shown = 0;
  for (int number = first; number - first < std::ssize(lines); ++number) {
    const auto near = marks.lower_bound(number - kLinesAround);
    if (near == marks.end() || near->first > number + kLinesAround) continue;
    if (last_shown != 0 && last_shown != number - 1)
      rows += "<tr><td></td><th>⋮</th><td></td></tr>";
    rows += listing_line(number, lines[number - first], marks);
    last_shown = number;
  }
  return fmt::format(
      R"(<div class="scroll"><table class="source"><caption>{}{}</caption>{}</table></div>)",
      escape(short_path(file)), rows.empty() ? " cannot be read" : "", rows);
}

}  // namespace

std::string source_listing(const Finding& finding, const SiteNumbers& numbers) {
  std::map<std::string, Marks> files;
  size_t marked = 0;
  for (size_t i = 0; i < finding.sites.size() && marked < kMostMarkedLines; ++i) {
    const Stack& stack = finding.sites[i].stack;
    if (stack.empty() || stack[0].line < 1) continue;
    std::set<int>& sites = files[stack[0].file][stack[0].line];
    marked += sites.empty() ? 1 : 0;
    sites.insert(numbers[i]);
  }
  std::string listings;
  for (const auto& [file, marks] : files) listings += listing_of(file, marks);
  return listings.empty() ? "" : "<h3>Source</h3>" + listings;
}

}  // namespace drypod::html
