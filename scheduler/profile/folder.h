#pragma once

#include <filesystem>

#include "drypod/devices/timing/simulator.h"
#include "drypod/scheduler/profile/options.h"

namespace drypod::scheduler {

// The folder where XProf looks for runs. Everything here throws InputError.
class ProfileFolder {
 public:
  // Makes it, and checks that it can be written. Refuses a URL.
  explicit ProfileFolder(const std::filesystem::path& directory);

  // Writes each host's files and the Chrome trace, and returns their run's folder. That is new,
  // unless `host_file` is a profile that JAX has written: then the first file's planes join it.
  std::filesystem::path write(const timing::Simulator& simulator, const PowerTracks& tracks,
                              int hosts, const std::filesystem::path& host_file) const;

 private:
  std::filesystem::path make_run() const;

  std::filesystem::path runs_;
};

}  // namespace drypod::scheduler
