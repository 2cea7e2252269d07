#pragma once

#include <string>

#include "drypod/transport/transport.h"

namespace drypod::transport {

// A notice that a host is lost. Each host sends one to all others for the first peer that it loses.
// Otherwise they would blame the sender, which is about to leave too.
struct Loss {
  // Decodes the notice that `sender` sent to `end`. If it names `end` itself, returns `sender` as
  // the lost host. Throws FrameError.
  static Loss decode(const Message& notice, HostId sender, const Transport& end);
  Message encode() const;

  HostId host = 0;
  std::string reason;
};

}  // namespace drypod::transport
