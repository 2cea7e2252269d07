#pragma once

#include <cstddef>
#include <deque>
#include <optional>

#include "drypod/transport/tcp/greeting.h"
#include "drypod/transport/tcp/stream.h"

namespace drypod::transport::tcp {

// What a host shows at every connection.
struct Identity {
  Credentials credentials;
  bool encrypts_loopback = false;

  // Fills in what a greeting says of this end of the stream.
  Greeting sign(Greeting greeting, const Stream& stream) const;
};

// A connection whose ends have proved the token and greeted each other.
struct Contact {
  Stream stream;
  Greeting greeting;  // The other end's.
  bool needs_encryption = true;
};

// Accepts connections and hears them all at once, so that one which is silent, slow or lacks the
// token holds nobody up.
class Lobby {
 public:
  // There is room for the `expected` guests and some strangers. Beyond that, the connection that
  // has waited longest is dropped, so strangers cannot use up the process's descriptors.
  Lobby(const Socket& listener, Identity identity, int expected);

  // Returns the next connection that proves the token and greets in this version, or nothing
  // once patience runs out or `alarm` has something to read. One of another version is told ours.
  std::optional<Contact> next(Patience& patience, const Socket& alarm = Socket());

  // How many connections have failed to prove the token.
  int refusals() const { return refusals_; }

 private:
  struct Arrival {
    Stream stream;
    short awaited = POLLIN;
    Greeting greeting;
    size_t heard = 0;
  };

  // Empties the arrival's stream once it is a contact's, or is dropped.
  std::optional<Contact> hear(Arrival& arrival);

  const Socket& listener_;
  Identity identity_;
  size_t room_;
  std::deque<Arrival> arrivals_;
  int refusals_ = 0;
};

}  // namespace drypod::transport::tcp
