#pragma once

#include "drypod/devices/interface/debug_info.h"
#include "drypod/devices/interface/event_log.h"
#include "drypod/devices/interface/outcome.h"
#include "drypod/devices/interface/probe.h"

// What the checks read: a device's logs and outcome, and the debug information of its kernels.
namespace drypod::checks {

using devices::Access;
using devices::Actor;
using devices::Address;
using devices::BlockedCore;
using devices::BufferInfo;
using devices::Completion;
using devices::CoreLog;
using devices::DebugInfo;
using devices::Event;
using devices::kNoEpoch;
using devices::Lifetime;
using devices::Outcome;
using devices::Proof;
using devices::SemaphoreInfo;
using devices::Stamp;
using devices::Symbols;

}  // namespace drypod::checks
