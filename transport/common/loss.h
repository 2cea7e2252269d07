#pragma once

#include <string>

#include "drypod/transport/transport.h"

namespace drypod::transport {

// A host that was given up. Each host tells all others of the first that it loses. Otherwise they
// would blame the teller, which is about to leave too.
struct Loss {
  // Reads the notice that `teller` sent to `end`. If that is about `end` itself, what is lost to
  // `end` is the teller. Throws FrameError.
  static Loss decode(const Message& notice, HostId teller, const Transport& end);
  Message encode() const;

  HostId host = 0;
  std::string reason;
};

}  // namespace drypod::transport
