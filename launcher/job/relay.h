#pragma once

#include <memory>

#include "drypod/transport/transport.h"

namespace drypod::launcher {

// Carries one byte stream between this host and each other, beside the scheduler's messages. JAX's
// processes coordinate through these, and so need no port of their own. Thread-safe.
class Relay {
 public:
  Relay();

  // Returns the transport to use in place of `job`. Call it once, before `attach`.
  std::unique_ptr<transport::Transport> share(std::unique_ptr<transport::Transport> job);

  // Takes over a connected socket. What is read from it goes to the one that `peer` attaches for
  // this host, and the reverse. It is never closed: gRPC would take that for a crash, and abort.
  void attach(HostId peer, int socket);

 private:
  struct State;
  class SharedTransport;

  std::shared_ptr<State> state_;
};

}  // namespace drypod::launcher
