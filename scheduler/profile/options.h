#pragma once

#include <string>

namespace drypod::scheduler {

// The optional tracks of a profile. They change no figure.
struct PowerTracks {
  static constexpr int kHighestLevel = 2;

  int level = 0;  // 1 adds the firmware's power meters, and 2 the sampler as well
  bool throttle = false;
  bool power_levels = false;
  bool thermal = false;
};

// What to predict, and where to write it.
struct ProfileOptions {
  std::string directory;  // if empty, no files are written
  bool predicts = false;  // even so
  PowerTracks tracks;
};

}  // namespace drypod::scheduler
