#include "drypod/devices/timing/timeline.h"

#include <algorithm>
#include <utility>

#include "drypod/core/base/text.h"

namespace drypod::timing {

LabelId Timeline::label(Label label) {
  label.name = valid_utf8(label.name);
  label.file = valid_utf8(label.file);
  const auto [entry, is_new] = ids_.try_emplace(std::move(label), labels_.size());
  if (is_new) labels_.push_back(&entry->first);
  return entry->second;
}

void Timeline::add(Line& line, const Span& span) {
  line.spans.push_back(span);
  line.end = span.start + span.duration;
  if (++spans_ > limit_) summarise();
}

void Timeline::summarise() {
  const size_t fair_share = std::max<size_t>(most_spans_ / (2 * lines_.size()), 1);
  merged_index_.resize(labels_.size());
  spans_ = 0;
  for (auto& [track, line] : lines_) {
    for (Time cell = line.end / static_cast<Time>(fair_share) + 1; line.spans.size() > fair_share;
         cell *= 2) {
      merge(line, cell);
      if (cell > line.end) break;
    }
    spans_ += line.spans.size();
  }
  // A large pod may have more lines and labels than that.
  limit_ = std::max(most_spans_, 2 * spans_);
}

void Timeline::merge(Line& line, Time cell) {
  std::vector<Span> merged;
  for (auto next = line.spans.begin(); next != line.spans.end();) {
    const size_t first = merged.size();
    Time start = next->start;
    for (const Time stop = (start / cell + 1) * cell;
         next != line.spans.end() && next->start < stop; ++next) {
      size_t& index = merged_index_[next->label];
      if (index < first || index >= merged.size() || merged[index].label != next->label) {
        index = merged.size();
        merged.push_back(*next);
        continue;
      }
      Span& sum = merged[index];
      sum.duration += next->duration;
      sum.count += next->count;
      if (carries_bytes(line.kind)) sum.amount += next->amount;
      sum.flow = 0;
      is_summarised_ = true;
    }
    for (size_t i = first; i < merged.size(); ++i) {
      merged[i].start = std::exchange(start, start + merged[i].duration);
    }
  }
  line.spans = std::move(merged);
}

}  // namespace drypod::timing
