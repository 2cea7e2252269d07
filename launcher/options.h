#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/finding.h"

namespace drypod::launcher {

enum ExitStatus : int { kFine = 0, kErrorFound = 1, kBadInput = 2, kClusterFailed = 3 };

// What `drypod run` and `drypod.install` share.
struct Options {
  std::string pod;
  int hosts = 1;
  std::string checks = "on";
  int threads = 0;
  std::optional<uint32_t> seed;
  std::string report;
  std::vector<std::string> ignore;
  double gang_timeout = 30;  // seconds

  CheckMode check_mode() const;
  // What `parse_options` turns back into these.
  std::vector<std::string> to_arguments() const;
};

struct RunCommand {
  Options options;
  uint32_t explore = 0;
  std::vector<std::string> script;  // "SCRIPT.py" or "-m", "MODULE"; then its arguments
};
struct WorkerCommand {
  std::string address;
  int hosts_on_machine = 1;
};
struct PrintCommand {
  std::string text;
};
using Command = std::variant<RunCommand, WorkerCommand, PrintCommand>;

// These throw InputError. The arguments leave out the program's name.
Command parse_command(std::vector<std::string> arguments);
Options parse_options(std::vector<std::string> arguments);

}  // namespace drypod::launcher
