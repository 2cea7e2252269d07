#pragma once

#include <vector>

#include "core/ids.h"
#include "transport/tcp/socket.h"

namespace drypod::transport::tcp {

// How a job forms:
//   1. Each joiner opens a listener of its own, and greets host 0 with its port.
//   2. When all have come, host 0 answers each with its id and the addresses of all joiners.
//   3. Each joiner connects to the joiners below it and greets them, and accepts those above.
//   4. Each joiner sends host 0 one byte. From there on, every connection carries frames.

inline constexpr int kMaxHosts = 4096;

struct Mesh {
  HostId self = 0;
  std::vector<Socket> sockets;  // By host; empty at `self`.
};

// The two sides. They throw ClusterError, or SocketError if this process is out of sockets.
Mesh gather_mesh(const Socket& listener, int hosts, Patience& patience);
Mesh join_mesh(const Address& address, Patience& patience);

}  // namespace drypod::transport::tcp
