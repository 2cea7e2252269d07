#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "drypod/core/base/ids.h"
#include "drypod/transport/tcp/acceptor.h"

namespace drypod::transport::tcp {

// How a job forms. Every connection starts with the proof of the token and a greeting each way.
//   1. Each joiner opens a listener of its own, and greets host 0 with its port.
//   2. When all have come, host 0 answers each with its id, and the names and addresses of all.
//   3. Each joiner connects to the joiners below it, and accepts those above.
//   4. Each joiner sends host 0 one byte, and gets it back once all have.
// From there on, every connection carries frames, and one on loopback is no longer encrypted.

inline constexpr int kMaxHosts = 4096;

struct ConnectedJob {
  HostId self = 0;
  std::vector<Stream> streams;  // By host; empty at `self`.
  std::vector<std::string> machines;
  std::chrono::milliseconds silence_limit{};
};

// Host 0's side, and a joiner's. They block, and throw ClusterError, or SocketError if this process
// is out of sockets.
ConnectedJob gather_job(Acceptor& acceptor, int hosts, std::chrono::milliseconds silence_limit,
                        Timeout& timeout);
// Without `retries`, host 0 must be listening already.
ConnectedJob join_job(const Endpoint& endpoint, const Identity& identity, bool retries,
                      Timeout& timeout);

// Tells a joiner why it has no place in the job, if it is still there.
void refuse(Connection& joiner, std::string_view reason);

}  // namespace drypod::transport::tcp
