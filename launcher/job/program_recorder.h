#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "drypod/scheduler/dispatch.h"

namespace drypod::launcher {

// Saves a script's dispatches as a program, with their operands as constants and their results as
// expectations. Not thread-safe: the cluster must not overlap calls of `add` and its completions.
class ProgramRecorder {
 public:
  // Throws InputError if the file cannot be written. An old one stays until `finish`.
  ProgramRecorder(const std::filesystem::path& path, const std::string& pod);
  ~ProgramRecorder();

  // For `Cluster::Options::on_dispatch`. Saves the operands now; the completion saves the results.
  scheduler::Completion add(const scheduler::Dispatch& dispatch);
  // After the cluster has closed. Throws InputError if any of it could not be written.
  void finish();

 private:
  class Writer;

  std::unique_ptr<Writer> writer_;
  std::string error_;
};

}  // namespace drypod::launcher
