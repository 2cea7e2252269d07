#pragma once

#include "drypod/scheduler/wire/messages.h"

namespace drypod::scheduler {

// Writes only the chosen commands, none of which may be a call.
void to_proto(const HostCommands& commands, wire::HostCommands& out);
// Throws InputError at a bad value.
HostCommands from_proto(const wire::HostCommands& in);

}  // namespace drypod::scheduler
