// Time runs down, with a column for each core. The events are boxes of HTML, so that their text
// wraps and can be searched, and the arrows are one SVG behind them.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "drypod/core/base/text.h"
#include "drypod/core/findings/html/figures.h"

namespace drypod::html {
namespace {

using proto::evidence::Timeline;

// In pixels. The style sheet has the size of a box.
constexpr int kMargin = 44;
constexpr int kBoxWidth = 236;
constexpr int kBoxHeight = 50;
constexpr int kLaneWidth = kBoxWidth + kMargin;
constexpr int kRowHeight = kBoxHeight + 8;
constexpr int kHeadHeight = 34;

struct Point {
  int x;
  int y;
};

Point corner_of(const Timeline::Event& event) {
  return {kMargin + static_cast<int>(event.lane()) * kLaneWidth,
          kHeadHeight + static_cast<int>(event.row()) * kRowHeight};
}

// A curve from the side of one box to the side of another. Within a lane it bulges into a margin.
std::string path_between(const Timeline::Event& from, const Timeline::Event& to, bool bulges_left) {
  const bool is_in_lane = from.lane() == to.lane();
  const auto side_of = [](const Timeline::Event& event, bool is_left) {
    const Point corner = corner_of(event);
    return Point{corner.x + (is_left ? 0 : kBoxWidth), corner.y + kBoxHeight / 2};
  };
  const bool leaves_left = is_in_lane ? bulges_left : to.lane() < from.lane();
  const Point start = side_of(from, leaves_left);
  const Point end = side_of(to, is_in_lane == leaves_left);
  const int reach = (leaves_left ? -1 : 1) * (is_in_lane ? kMargin - 8 : kMargin / 2);
  return fmt::format("M{} {}C{} {} {} {} {} {}", start.x, start.y, start.x + reach, start.y,
                     end.x + (is_in_lane ? reach : -reach), end.y, end.x, end.y);
}

std::string box_of(const Timeline::Event& event, const SiteNumbers& numbers) {
  static constexpr std::array kClasses{"other", "access", "signal", "wait", "dma", "gap"};
  std::string badges;
  for (const uint32_t site : event.sites()) {
    if (site < numbers.size()) badges += badge(numbers[site]);
  }
  const proto::Frame& frame = event.frame();
  const std::string place =
      event.has_frame() ? place_of(std::filesystem::path(frame.file()).filename(), frame.line())
                        : "";
  const Point corner = corner_of(event);
  return fmt::format(
      R"(<div class="event {}{}" style="left:{}px;top:{}px" title="{}">{}<span>{}</span><small>{}</small></div>)",
      kClasses[static_cast<size_t>(event.kind()) % kClasses.size()],
      badges.empty() ? "" : " marked", corner.x, corner.y, escape(event.text()), badges,
      escape(event.text()), place);
}

std::string arrows_of(const Timeline& timeline) {
  const auto path_of = [&](const Timeline::Link& link, bool is_missing) -> std::string {
    if (std::cmp_greater_equal(std::max(link.from(), link.to()), timeline.events_size())) return "";
    const Timeline::Event& from = timeline.events(static_cast<int>(link.from()));
    const Timeline::Event& to = timeline.events(static_cast<int>(link.to()));
    return fmt::format(R"(<path class="{}" d="{}"/>)", is_missing ? "missing" : "link",
                       path_between(from, to, is_missing));
  };
  std::string paths;
  for (const Timeline::Link& link : timeline.links()) paths += path_of(link, false);
  return timeline.has_missing() ? paths + path_of(timeline.missing(), true) : paths;
}

}  // namespace

std::string timeline_figure(const Timeline& timeline, const SiteNumbers& numbers) {
  if (timeline.events().empty()) return "";
  std::string boxes;
  int height = 0;
  for (int lane = 0; lane < timeline.lanes_size(); ++lane) {
    boxes += fmt::format(R"(<div class="lane" style="left:{}px">{}</div>)",
                         kMargin + lane * kLaneWidth, escape(timeline.lanes(lane)));
  }
  for (const Timeline::Event& event : timeline.events()) {
    boxes += box_of(event, numbers);
    height = std::max(height, corner_of(event).y + kRowHeight);
  }
  std::string explanation;
  for (const std::string_view line : split(trimmed(timeline.explanation()), '\n'))
    explanation += fmt::format(R"(<p class="explanation">{}</p>)", escape(line));

  return fmt::format(
      R"(<h3>Timeline</h3>{2}<p class="key">Time runs down. A grey arrow leads from a signal or DMA to )"
      R"(the wait that took it in this run.{3}</p><div class="scroll">)"
      R"(<div class="timeline" style="width:{0}px;height:{1}px"><svg width="{0}" height="{1}">{4}</svg>{5}</div></div>)",
      kMargin + timeline.lanes_size() * kLaneWidth, height, explanation,
      timeline.has_missing() ? " The dashed one is the ordering that is missing." : "",
      arrows_of(timeline), boxes);
}

}  // namespace drypod::html
