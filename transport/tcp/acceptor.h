#pragma once

#include <cstddef>
#include <deque>
#include <optional>

#include "drypod/transport/tcp/greeting.h"
#include "drypod/transport/tcp/stream.h"

namespace drypod::transport::tcp {

// This host's settings for every connection.
struct Identity {
  Credentials credentials;
  bool encrypts_loopback = false;

  // Fills in the greeting's fields that describe this end of the stream.
  Greeting sign(Greeting greeting, const Stream& stream) const;
};

// A connection whose ends have proved the token and greeted each other.
struct Connection {
  Stream stream;
  Greeting greeting;  // The other end's.
  bool needs_encryption = true;
};

// Accepts connections and runs their handshakes concurrently, so that one which is silent, slow or
// lacks the token delays no other. For one thread.
class Acceptor {
 public:
  // Holds the `expected` connections and some more. Beyond that, the oldest unfinished one is
  // dropped, so strangers cannot use up the process's descriptors.
  Acceptor(const Socket& listener, Identity identity, int expected);

  // Blocks for the next connection that proves the token and greets in this version. Returns
  // nothing at the timeout, or once `cancel` is readable. A peer of another version is told ours,
  // and dropped.
  std::optional<Connection> next(Timeout& timeout, const Socket& cancel = Socket());

  // How many connections have failed to prove the token.
  int refusals() const { return refusals_; }

 private:
  struct Pending {
    Stream stream;
    short awaited = POLLIN;
    Greeting greeting;
    size_t received = 0;
  };

  // Advances one handshake without blocking. Empties its stream once it has succeeded or failed.
  std::optional<Connection> advance(Pending& pending);

  const Socket& listener_;
  Identity identity_;
  size_t room_;
  std::deque<Pending> pending_;
  int refusals_ = 0;
};

}  // namespace drypod::transport::tcp
