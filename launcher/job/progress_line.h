#pragma once

#include <functional>
#include <thread>

#include "drypod/scheduler/statistics.h"

namespace drypod::launcher {

// Once work has gone on for two seconds, shows how far it has come on standard error, if that is a
// terminal. It keeps to the right margin and puts the cursor back, since scripts print there too.
class ProgressLine {
 public:
  // `read` is called on a thread of its own, until destruction.
  explicit ProgressLine(std::function<scheduler::Progress()> read);

 private:
  std::jthread thread_;
};

}  // namespace drypod::launcher
