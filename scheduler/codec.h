#pragma once

#include "scheduler/messages.h"
#include "transport/transport.h"

namespace drypod::scheduler {

// Array data is shared with the result, not copied.
transport::Message encode(const Message& message);

// Throws ClusterError if the header is malformed.
Message decode(const transport::Message& message);

}  // namespace drypod::scheduler
