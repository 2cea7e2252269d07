#pragma once

#include <cstddef>
#include <deque>
#include <optional>

#include "transport/tcp/greeting.h"
#include "transport/tcp/socket.h"

namespace drypod::transport::tcp {

struct Guest {
  Socket socket;
  Greeting greeting;
};

// Accepts connections and hears all their greetings at once, so that one which is silent, slow or
// speaks another protocol holds nobody up.
class Lobby {
 public:
  // There is room for the `expected` guests and some strangers. Beyond that, the connection that
  // has been silent longest is dropped, so strangers cannot use up the process's descriptors.
  Lobby(const Socket& listener, int expected);

  // Returns the next connection that greets in this wire version, or nothing once patience runs
  // out or `alarm` has something to read. One of another version is told ours and dropped.
  std::optional<Guest> next(Patience& patience, const Socket& alarm = Socket());

 private:
  struct Arrival {
    Socket socket;
    Greeting::Bytes bytes{};
    size_t heard = 0;
  };

  // Empties the arrival's socket once it is a guest's, or is dropped.
  static std::optional<Guest> hear(Arrival& arrival);

  const Socket& listener_;
  size_t room_;
  std::deque<Arrival> arrivals_;
};

}  // namespace drypod::transport::tcp
