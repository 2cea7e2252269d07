#pragma once

#include <string>

namespace drypod::proto {
class Module;
}

namespace drypod::scheduler {

// The module's buffers and their lifetimes, as the xla.HloProto that XProf's memory viewer reads.
std::string encode_hlo_program(const proto::Module& module);

}  // namespace drypod::scheduler
