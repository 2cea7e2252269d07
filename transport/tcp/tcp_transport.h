#pragma once

#include <chrono>
#include <memory>

#include "drypod/transport/tcp/handshake.h"
#include "drypod/transport/transport.h"

namespace drypod::transport::tcp {

// Runs a transport over streams that have finished the handshake. Its `close` gives up once the
// peers have taken nothing for `close_stall_limit`. Throws ClusterError.
std::unique_ptr<Transport> make_transport(
    ConnectedJob formed, std::chrono::milliseconds close_stall_limit = std::chrono::seconds(10));

}  // namespace drypod::transport::tcp
