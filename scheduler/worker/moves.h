#pragma once

#include <string_view>

#include "drypod/core/base/payload.h"
#include "drypod/core/tensor/region.h"

// What the commands that only move bytes do. A null pattern stands for all of its memory.
namespace drypod::scheduler {

void fill_bytes(const Payload& target, std::string_view pattern);

// The two patterns hold equally many bytes, which are paired in order.
void copy_bytes(const Payload& source, const Region* source_pattern, const Payload& target,
                const Region* target_pattern);

}  // namespace drypod::scheduler
