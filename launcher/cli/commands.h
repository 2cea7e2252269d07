#pragma once

#include <string>
#include <vector>

namespace drypod::launcher {

// Carries out a command line of `drypod`, and returns the exit status. To run a script, it
// replaces this process with Python. Throws InputError or ClusterError.
int run_command(std::vector<std::string> arguments);

}  // namespace drypod::launcher
