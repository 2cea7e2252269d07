#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "drypod/core/base/ids.h"
#include "drypod/devices/timing/virtual_time.h"

namespace drypod::timing {

// A row of spans that do not overlap.
struct Track {
  enum Kind : uint8_t {
    kHost,  // of kHostDevice
    kExecutions,
    kDispatches,
    kThrottle,
    kKernels,       // and XLA's own ops
    kAsynchronous,  // XLA's collectives and host copies; a lane for each thing that carries them
    // The rest belong to a processor.
    kScopes,  // a lane for each depth
    kWaits,
    kTransfers,  // as many lanes as overlap
    kArrivals,
  };
  static constexpr int32_t kWholeChip = -1;

  ChipId chip = 0;
  int32_t core = kWholeChip;
  int32_t processor = 0;
  Kind kind = kHost;
  int32_t lane = 0;

  friend auto operator<=>(const Track&, const Track&) = default;
};

inline bool carries_bytes(Track::Kind kind) {
  return kind == Track::kTransfers || kind == Track::kArrivals;
}

struct Label {
  std::string name;
  int32_t kernel = -1;  // in the stats
  std::string file;
  int line = 0;
  int32_t module = -1;  // in the stats
  int32_t op = -1;      // in that module's plan

  friend auto operator<=>(const Label&, const Label&) = default;
};
using LabelId = uint32_t;

struct Span {
  Time start = 0;
  Time duration = 0;
  LabelId label = 0;
  uint32_t count = 1;  // how many spans were merged into it
  int64_t amount = 0;  // a transfer's bytes, or else its execution's number
  // Not zero if an arrow leaves this transfer, or ends at this wait or arrival.
  uint64_t flow = 0;
};

// The spans of a whole profile. Past `most_spans`, the longest lines are summarised: time is cut
// into cells, and a cell's spans of one label become one, with the sum of their durations.
class Timeline {
 public:
  struct Line {
    Track::Kind kind;
    std::vector<Span> spans;
    Time end = 0;
  };

  explicit Timeline(size_t most_spans) : most_spans_(most_spans), limit_(most_spans) {}

  // The reference is valid as long as the timeline is.
  Line& line(const Track& track) { return lines_.try_emplace(track, track.kind).first->second; }
  LabelId label(Label label);
  // The span must not start before the end of the line.
  void add(Line& line, const Span& span);

  const std::map<Track, Line>& lines() const { return lines_; }
  const Label& label_of(LabelId id) const { return *labels_[id]; }
  bool is_summarised() const { return is_summarised_; }

 private:
  void summarise();
  void merge(Line& line, Time cell);

  size_t most_spans_;
  size_t limit_;
  size_t spans_ = 0;
  bool is_summarised_ = false;
  std::map<Track, Line> lines_;
  std::map<Label, LabelId> ids_;
  std::vector<const Label*> labels_;
  std::vector<size_t> merged_index_;  // by label; only of use within a cell
};

}  // namespace drypod::timing
