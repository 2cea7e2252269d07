#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "drypod/scheduler/dispatch.h"

namespace drypod::launcher {

// Saves a script's dispatches as a program. Each takes its operands as constants, and is expected
// to give the results that it gave.
class ProgramRecorder {
 public:
  // Throws InputError if the file cannot be written. An old one stays until `finish`.
  ProgramRecorder(const std::filesystem::path& path, const std::string& pod);
  ~ProgramRecorder();

  // For `Cluster::Options::on_dispatch`.
  scheduler::Completion add(const scheduler::Dispatch& dispatch);
  // After the cluster has closed. Throws InputError if any of it could not be written.
  void finish();

 private:
  class Draft;

  std::unique_ptr<Draft> draft_;
  std::string error_;
};

}  // namespace drypod::launcher
