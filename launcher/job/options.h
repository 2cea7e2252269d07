#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "drypod/core/findings/finding.h"
#include "drypod/core/pod/pod.h"
#include "drypod/launcher/job/cluster_options.h"
#include "drypod/scheduler/profile/options.h"

namespace drypod::launcher {

enum ExitStatus : int { kFine = 0, kErrorFound = 1, kBadInput = 2, kClusterFailed = 3 };

// The options that `drypod run` and `drypod.install` share. launcher/cli parses them.
struct Options {
  std::string pod;
  std::vector<std::string> chip_files;
  std::string checks = "on";
  int threads = 0;
  std::optional<uint32_t> seed;
  std::string report;
  std::vector<std::string> ignore;
  std::string baseline;
  bool updates_baseline = false;
  double gang_timeout = 0;  // seconds, if given
  std::string record;
  std::string legacy_sync;   // a list of devices
  int debugger_socket = -1;  // connected to the front end of `drypod debug`
  ClusterOptions cluster;
  scheduler::ProfileOptions profile;

  // Throws InputError.
  Pod parse_pod() const;
  CheckMode check_mode() const;
  bool has_html_report() const;
};

}  // namespace drypod::launcher
