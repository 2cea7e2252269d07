#pragma once

#include <span>

#include "drypod/core/proto/evidence.pb.h"
#include "drypod/devices/history/marks.h"

namespace drypod::history {

// A timeline has at most so many lanes, however many cores a finding names.
inline constexpr size_t kMostLanes = 4;

// Lays out the events around the marks, those in `also`, and some that these are linked to.
void lay_out_timeline(const Finding& finding, std::span<const Mark> marks,
                      std::span<const EventId> also, const EventGraph& graph,
                      const devices::Symbols& symbols, proto::evidence::Timeline& out);

}  // namespace drypod::history
