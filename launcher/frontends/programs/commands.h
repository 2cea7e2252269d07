#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "drypod/launcher/job/options.h"

// The commands that take a program. They throw InputError or ClusterError.
namespace drypod::launcher {

struct ProgramCommand {
  Options options;
  uint32_t explore = 0;
  std::string path;
  std::vector<std::string> inputs;  // "NAME=FILE"
  std::vector<std::string> outputs;
  bool verify = false;
  double tolerance = 0;
};
struct PlanCommand {
  Options options;  // only the pod and the chip files
  std::string path;
  std::vector<std::string> inputs;
  std::string phase = "tensor";
  bool as_dot = false;
};
struct UpgradeCommand {
  std::string path;
  std::string target;
};

// Returns the exit status.
int run_program(const ProgramCommand& command);
void print_plan(const PlanCommand& command);
void upgrade_program(const UpgradeCommand& command);

}  // namespace drypod::launcher
