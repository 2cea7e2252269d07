#pragma once

#include <span>

#include "drypod/core/proto/evidence.pb.h"
#include "drypod/devices/history/marks.h"

namespace drypod::history {

// Draws what the first mark with a buffer touched, and what the next one touched of the same.
// Returns false, and draws nothing, if no mark has a buffer.
bool draw_buffer(std::span<const Mark> marks, proto::evidence::Picture& out);

}  // namespace drypod::history
