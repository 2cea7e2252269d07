#pragma once

#include <memory>

#include "transport/tcp/handshake.h"
#include "transport/transport.h"

namespace drypod::transport::tcp {

// Runs a transport over sockets that have finished the handshake. Throws ClusterError.
std::unique_ptr<Transport> make_transport(Mesh mesh);

}  // namespace drypod::transport::tcp
