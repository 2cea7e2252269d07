#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "drypod/core/base/ids.h"
#include "drypod/devices/interface/executable.h"

namespace drypod::scheduler {

// A command that has run. Each chip runs its activities one at a time, in order of `sequence`.
struct Activity {
  enum class Kind : uint8_t {
    kDispatch,
    kFill,     // `chip` writes `bytes` of its memory
    kCopy,     // `chip` reads `bytes` and writes them elsewhere in its memory
    kSend,     // `chip` starts sending `bytes` to `peer`, and goes on
    kReceive,  // `chip` waits for the `bytes` that `peer` sent in activity `send`
  };

  Kind kind = Kind::kDispatch;
  uint64_t sequence = 0;
  int64_t execution = 0;
  std::string name;  // of the program's operation; empty for a JAX call

  std::vector<devices::MeshMember> mesh;
  std::vector<std::string> traces;  // what `Run::take_trace` gave on each of its hosts

  ChipId chip = 0;  // here and in `mesh`, it may be kHostDevice
  ChipId peer = 0;
  int64_t bytes = 0;
  uint64_t send = 0;

  // If so, its whole execution has. A dispatch whose chips never all arrived has an empty mesh.
  bool has_failed = false;
};

// Called on the control loop, before the work's caller is released, and not always in order.
using Observer = std::function<void(Activity)>;

}  // namespace drypod::scheduler
