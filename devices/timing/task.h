#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "drypod/devices/interface/executable.h"

namespace drypod::timing {

// One command, as the simulator takes it: the chips that run it, and their encoded traces.
struct Task {
  std::string name;  // if empty, each chip's kernel gives it
  std::vector<devices::MeshMember> mesh;
  std::vector<std::shared_ptr<const std::string>> traces;
};

// Commands that move data with no kernel. A receive names the same `message` as its send.
Task fill_task(std::string name, ChipId chip, int64_t bytes);
Task copy_task(std::string name, ChipId chip, int64_t bytes);
Task send_task(std::string name, ChipId chip, ChipId peer, int64_t bytes, uint64_t message);
Task receive_task(std::string name, ChipId chip, uint64_t message);

}  // namespace drypod::timing
