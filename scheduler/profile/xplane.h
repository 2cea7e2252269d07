#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "drypod/scheduler/profile/planes.h"

namespace drypod::scheduler {

// XProf draws a file's further devices on top of its first.
constexpr size_t kMostDevicePlanes = 500;

// The bytes of one XProf file. With no host name, they can be appended to another's.
std::string encode_xplane(const timing::Simulator& simulator, std::span<const Plane* const> planes,
                          const std::string& host);

}  // namespace drypod::scheduler
