#pragma once

#include <string>
#include <variant>
#include <vector>

namespace drypod::launcher {

// An option of the command line, and where its value goes.
struct Flag {
  std::string name;        // "--hosts"; others may follow after commas
  std::string value_name;  // "N"
  std::string help;
  std::variant<bool*, int*, double*, std::string*, std::vector<std::string>*> value;
  // Bounds on a number that is given.
  double least = 0;
  double most = 1e9;
};

}  // namespace drypod::launcher
