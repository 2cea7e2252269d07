#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "drypod/core/findings/html/figures.h"

namespace drypod::html {
namespace {

using proto::evidence::Picture;

// In pixels.
constexpr size_t kWidth = 640;
constexpr size_t kMostHeight = 240;
constexpr size_t kTallestRow = 20;
// More planes than this are not ruled off from each other.
constexpr int64_t kMostPlanes = 16;

// One rectangle for each run of equal cells, across all the rows below that are the same.
std::string rectangles_of(const Picture& picture) {
  static constexpr std::array kClasses{"", "first", "second", "apart", "overlap"};
  const size_t columns = picture.columns();
  const auto row_at = [&](size_t row) {
    return std::string_view(picture.cells()).substr(row * columns, columns);
  };
  std::string rectangles;
  for (size_t top = 0, bottom = 0; top < picture.rows(); top = bottom) {
    const std::string_view row = row_at(top);
    while (bottom < picture.rows() && row_at(bottom) == row) ++bottom;
    for (size_t left = 0, right = 0; left < columns; left = right) {
      right = std::min(row.find_first_not_of(row[left], left), columns);
      if (row[left] == Picture::NEITHER) continue;
      rectangles += fmt::format(R"(<rect class="{}" x="{}" y="{}" width="{}" height="{}"/>)",
                                kClasses[static_cast<uint8_t>(row[left]) % kClasses.size()], left,
                                top, right - left, bottom - top);
    }
  }
  return rectangles;
}

}  // namespace

std::string buffer_figure(const Picture& picture, const SiteNumbers& numbers) {
  const size_t rows = picture.rows();
  if (picture.cells().empty() || picture.cells().size() != rows * picture.columns()) return "";

  const std::vector<int64_t> shape(picture.shape().begin(), picture.shape().end());
  std::string rules;
  if (shape.size() > 2 && shape[0] <= kMostPlanes) {
    for (int64_t plane = 1; plane < shape[0]; ++plane) {
      rules += fmt::format(R"(<path d="M0 {:g}H{}"/>)",
                           static_cast<double>(rows * plane) / static_cast<double>(shape[0]),
                           picture.columns());
    }
  }
  std::string key;
  for (int i = 0; i < picture.parts_size(); ++i) {
    const Picture::Part& part = picture.parts(i);
    if (part.site() >= numbers.size()) continue;
    key +=
        fmt::format(R"(<li><i class="{}"></i>{} <code>{}</code></li>)", i == 0 ? "first" : "second",
                    badge(numbers[part.site()]), escape(part.slice()));
  }
  if (!picture.overlap().empty())
    key += fmt::format(R"(<li><i class="overlap"></i>Both: <code>{}</code></li>)",
                       escape(picture.overlap()));
  if (picture.cells().find(static_cast<char>(Picture::APART)) != std::string::npos)
    key += R"(<li><i class="apart"></i>Both, at different bytes</li>)";

  return fmt::format(
      R"(<h3>Buffer</h3><figure class="buffer"><figcaption><code>{}</code>, with its last dimension across</figcaption>)"
      R"(<svg width="{}" height="{}" viewBox="0 0 {} {}" preserveAspectRatio="none">{}{}</svg><ul>{}</ul></figure>)",
      escape(picture.buffer()), kWidth, std::min(rows * kTallestRow, kMostHeight),
      picture.columns(), rows, rectangles_of(picture), rules, key);
}

}  // namespace drypod::html
