#include "drypod/devices/history/picture.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "drypod/core/proto/fields.h"
#include "drypod/devices/memory/masks.h"

namespace drypod::history {
namespace {

using memory::ByteRange;
using proto::evidence::Picture;

constexpr int64_t kMostRows = 64;
constexpr int64_t kMostColumns = 128;

std::vector<ByteRange> runs_of(const Region& region) {
  std::vector<ByteRange> runs;
  region.for_each_run([&](int64_t offset) { runs.push_back({offset, offset + region.run}); });
  return runs;
}

std::vector<ByteRange> intersect(const std::vector<ByteRange>& a, const std::vector<ByteRange>& b) {
  std::vector<ByteRange> common;
  for (size_t i = 0, j = 0; i < a.size() && j < b.size(); ++(a[i].end < b[j].end ? i : j)) {
    const ByteRange both{std::max(a[i].first, b[j].first), std::min(a[i].end, b[j].end)};
    if (both.first < both.end) common.push_back(both);
  }
  return common;
}

// The runs themselves if they form a region, and else all from the first to the last.
Region region_around(const std::vector<ByteRange>& runs) {
  Region region{runs[0].first, runs[0].end - runs[0].first};
  for (const auto [first, end] : std::span(runs).subspan(1)) {
    if (!absorb(region, {first, end - first}))
      return {runs[0].first, runs.back().end - runs[0].first};
  }
  return region;
}

// A cell shows whatever touches any of its elements, so one element of a vast buffer is still seen.
class Canvas {
 public:
  explicit Canvas(const BufferInfo& buffer)
      : element_bytes_(storage_bytes(buffer.type)),
        width_(buffer.shape.empty() ? 1 : buffer.shape.back()),
        height_(buffer.shape.product() / width_),
        rows_(std::min(height_, kMostRows)),
        columns_(std::min(width_, kMostColumns)),
        cells_(rows_ * columns_, Picture::NEITHER) {}

  void paint(const std::vector<ByteRange>& runs, Picture::Cell cell) {
    for (const auto [first_byte, end_byte] : runs) {
      const int64_t first = first_byte / element_bytes_;
      const int64_t last = (end_byte - 1) / element_bytes_;
      const int64_t top = first / width_;
      const int64_t bottom = last / width_;
      paint_box(top, top, first % width_, top == bottom ? last % width_ : width_ - 1, cell);
      if (bottom > top + 1) paint_box(top + 1, bottom - 1, 0, width_ - 1, cell);
      if (bottom > top) paint_box(bottom, bottom, 0, last % width_, cell);
    }
  }

  void copy_to(Picture& out) const {
    out.set_rows(rows_);
    out.set_columns(columns_);
    out.set_cells(cells_);
  }

 private:
  void paint_box(int64_t top, int64_t bottom, int64_t left, int64_t right, Picture::Cell cell) {
    for (int64_t row = top * rows_ / height_; row <= bottom * rows_ / height_; ++row) {
      for (int64_t column = left * columns_ / width_; column <= right * columns_ / width_;
           ++column) {
        char& painted = cells_[row * columns_ + column];
        painted = static_cast<char>(cell == Picture::OVERLAP ? cell : painted | cell);
      }
    }
  }

  int64_t element_bytes_;
  int64_t width_;
  int64_t height_;
  int64_t rows_;
  int64_t columns_;
  std::string cells_;
};

}  // namespace

bool draw_buffer(std::span<const Mark> marks, Picture& out) {
  std::vector<const Mark*> drawn;
  for (const Mark& mark : marks) {
    if (mark.buffer == nullptr || mark.region.empty() || drawn.size() == 2) continue;
    const History::Buffer& buffer = *(drawn.empty() ? mark : *drawn[0]).buffer;
    if (mark.buffer->address == buffer.address && mark.region.end() <= buffer.info.bytes())
      drawn.push_back(&mark);
  }
  if (drawn.empty()) return false;

  const auto& [address, info] = *drawn[0]->buffer;
  out.set_buffer(fmt::format("{}: {}[{}] on chip {}", info.name, name_of(info.type),
                             fmt::join(info.shape, ", "), address.owner.chip));
  add_all(info.shape, *out.mutable_shape());
  Canvas canvas(info);
  std::vector<std::vector<ByteRange>> runs;
  for (const Mark* const mark : drawn) {
    canvas.paint(runs.emplace_back(runs_of(mark->region)),
                 mark == drawn[0] ? Picture::FIRST : Picture::SECOND);
    Picture::Part& part = *out.add_parts();
    part.set_site(mark->site);
    part.set_slice(info.slice_name(mark->region));
  }

  if (const auto common = runs.size() == 2 ? intersect(runs[0], runs[1]) : std::vector<ByteRange>();
      !common.empty()) {
    canvas.paint(common, Picture::OVERLAP);
    int64_t bytes = 0;
    for (const auto [first, end] : common) bytes += end - first;
    out.set_overlap(fmt::format("{} bytes of {}", bytes, info.slice_name(region_around(common))));
  }
  canvas.copy_to(out);
  return true;
}

}  // namespace drypod::history
