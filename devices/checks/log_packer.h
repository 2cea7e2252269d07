#pragma once

#include "drypod/devices/checks/inputs.h"
#include "drypod/devices/checks/record_coder.h"

namespace drypod::checks {

// Keeps a long log small. It is needed again only if its chips are not all proved free of races.
// Not thread-safe.
class LogPacker {
 public:
  // Takes the log's events and accesses out of it.
  void pack(CoreLog& log);
  // Gives the log all that was taken, packed.
  void finish(CoreLog& log);

 private:
  RecordCoder events_;
  RecordCoder accesses_;
};

// Puts back what was packed. Returns false if that is malformed.
[[nodiscard]] bool unpack(CoreLog& log);

}  // namespace drypod::checks
