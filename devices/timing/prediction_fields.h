#pragma once

#include <filesystem>
#include <string>

#include "drypod/core/proto/timing.pb.h"

// What follows from a prediction's fields, for all who report them.
namespace drypod::timing {

inline double peak_bytes(const proto::timing::Prediction::Memory& memory) {
  return memory.argument_bytes() + memory.result_bytes() + memory.temporary_bytes();
}

// As in " at model.py:12", or else empty.
inline std::string place_of(const std::string& source) {
  return source.empty() ? "" : " at " + std::filesystem::path(source).filename().string();
}

}  // namespace drypod::timing
