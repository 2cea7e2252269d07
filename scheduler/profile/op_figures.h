#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "drypod/devices/timing/simulator.h"

namespace drypod::scheduler {

// What XProf shows of an op or a kernel. It multiplies the amounts by the number of its events.
struct OpFigures {
  std::string text;
  std::string category;
  std::string scope;
  uint64_t program = 0;
  uint64_t symbol = 1;
  double flops = 0;
  double bf16_flops = 0;  // what the matrix units could have done at their peak in that time
  double bytes = 0;
};

// For each label on a track of ops, or of asynchronous ones.
std::map<timing::LabelId, OpFigures> figures_of_ops(const timing::Simulator& simulator);

// The number of the module, or else of the kernel that counts as one.
uint64_t program_of(const timing::Label& label);

}  // namespace drypod::scheduler
