#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "drypod/launcher/frontends/programs/commands.h"
#include "drypod/launcher/job/options.h"

namespace drypod::launcher {

struct RunCommand {
  Options options;
  uint32_t explore = 0;
  std::vector<std::string> forwarded;  // the options as given, but for --seed and --explore
  std::vector<std::string> script;     // "SCRIPT.py" or "-m", "MODULE"; then its arguments
};
struct CheckCommand {
  std::vector<std::string> pods;       // each with its size
  std::vector<std::string> forwarded;  // the options for each pod's job
  std::string report;
  bool prints_json = false;
  std::vector<std::string> script;
};
struct PredictCommand {
  std::vector<std::string> forwarded;  // its options, with each pod by itself
  std::vector<std::string> script;     // or a StableHLO file
};
struct DebugCommand {
  std::string adapter;           // where to serve editors, if anywhere
  std::vector<std::string> run;  // the arguments of `drypod run`
  std::string main_file;         // empty for a module
};

struct PrintCommand {
  std::string text;
};
using Command = std::variant<RunCommand, CheckCommand, PredictCommand, DebugCommand, ProgramCommand,
                             PlanCommand, UpgradeCommand, WorkerOptions, PrintCommand>;

// These throw InputError. The arguments leave out the program's name.
Command parse_command(std::vector<std::string> arguments);
Options parse_options(std::vector<std::string> arguments);

}  // namespace drypod::launcher
