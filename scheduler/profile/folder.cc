#include "drypod/scheduler/profile/folder.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <ctime>
#include <future>
#include <system_error>
#include <vector>

#include "drypod/core/base/error.h"
#include "drypod/core/base/files.h"
#include "drypod/core/pod/placement.h"
#include "drypod/scheduler/profile/chrome_trace.h"
#include "drypod/scheduler/profile/xplane.h"

namespace drypod::scheduler {
namespace {

namespace fs = std::filesystem;

constexpr const char* kChromeTrace = "drypod.trace.json";

// Returns whether it is new.
bool make_folder(const fs::path& folder) {
  std::error_code error;
  const bool is_new = fs::create_directories(folder, error);
  if (error) {
    throw InputError(
        fmt::format("cannot write a profile to {}: {}", folder.string(), error.message()));
  }
  return is_new;
}

}  // namespace

ProfileFolder::ProfileFolder(const fs::path& directory)
    : runs_(fs::absolute(directory) / "plugins" / "profile") {
  make_folder(runs_);
  File::replacement_for(runs_ / kChromeTrace);
}

fs::path ProfileFolder::write(const timing::Simulator& simulator, const PowerTracks& tracks,
                              int hosts, const fs::path& host_file) const {
  const std::vector<Plane> planes = lay_out(simulator, tracks);
  const Placement placement(simulator.hardware().pod(), hosts);
  // The host's own plane goes last, so that the devices' ids start at zero.
  std::vector<std::vector<const Plane*>> shares(hosts);
  for (const Plane& plane : planes) {
    if (plane.chip != kHostDevice) shares[placement.host_of(plane.chip)].push_back(&plane);
  }
  shares[0].push_back(&planes.front());

  fs::path run = host_file.empty() ? make_run() : host_file.parent_path();
  std::future<void> chrome_trace = std::async(std::launch::async, [&] {
    write_file(run / kChromeTrace, encode_chrome_trace(simulator, planes));
  });
  for (HostId host = 0; host < hosts; ++host) {
    if (host == 0 && !host_file.empty()) {
      write_file(host_file,
                 read_file(host_file, INT32_MAX) + encode_xplane(simulator, shares[0], ""));
    } else {
      const std::string name = fmt::format("host{}", host);
      write_file(run / (name + ".xplane.pb"), encode_xplane(simulator, shares[host], name));
    }
  }
  chrome_trace.get();
  return run;
}

// XProf keeps caches in a run's folder, so none is used twice.
fs::path ProfileFolder::make_run() const {
  const std::string now = fmt::format("{:%Y_%m_%d_%H_%M_%S}", fmt::localtime(std::time(nullptr)));
  fs::path run = runs_ / now;
  for (int again = 2; !make_folder(run); ++again) run = runs_ / fmt::format("{}_{}", now, again);
  return run;
}

}  // namespace drypod::scheduler
