#pragma once

#include "drypod/core/base/error.h"
#include "drypod/core/proto/fields.h"
#include "drypod/core/proto/wire.pb.h"
#include "drypod/devices/interface/messages.h"
#include "drypod/scheduler/wire/messages.h"

// The larger fields of messages, to and from the wire. Each `get` throws InputError at a bad value.
namespace drypod::scheduler {

namespace wire = proto::wire;

void put(const Script& script, wire::Script& out);
Script get(const wire::Script& in);

}  // namespace drypod::scheduler
