#pragma once

#include <cstddef>

#include "drypod/core/kernel/kernel_spec.h"

namespace drypod::devices {

// Rewrites an array, which `source` holds in its own layout, in the layout `to`. Padding becomes
// zero. Block floats are rounded as Tenstorrent's host library does: to nearest, ties to even.
void relayout(const ArraySpec& array, const std::byte* source, Layout to, std::byte* target);

}  // namespace drypod::devices
