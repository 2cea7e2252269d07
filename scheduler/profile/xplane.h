#pragma once

#include <span>
#include <string>

#include "drypod/scheduler/profile/planes.h"

namespace drypod::scheduler {

// The bytes of one host's XProf file. With no host name, they can be appended to another's.
std::string encode_xplane(const timing::Simulator& simulator, std::span<const Plane* const> planes,
                          const std::string& host);

}  // namespace drypod::scheduler
