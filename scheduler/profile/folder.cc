#include "drypod/scheduler/profile/folder.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <ctime>
#include <future>
#include <map>
#include <string>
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

// By the time a URL is an absolute path, all that is left of its scheme is a folder such as "gs:".
void refuse_url(const fs::path& directory) {
  const auto is_in_scheme = [](unsigned char c) { return std::isalnum(c) != 0; };
  fs::path folder;
  for (const fs::path& part : directory) {
    folder /= part;
    const std::string& name = part.native();
    std::error_code error;
    if (name.size() > 1 && name.back() == ':' &&
        std::all_of(name.begin(), name.end() - 1, is_in_scheme) && !fs::exists(folder, error)) {
      throw InputError(fmt::format(
          "cannot write a profile to a {}// URL: give the path of a local folder", name));
    }
  }
}

// The planes of one file, which XProf takes for a host.
struct Share {
  std::string name;
  std::vector<const Plane*> planes;
};

// A host with too many planes for one file has several. A chip's planes stay together.
std::vector<Share> share_out(const std::vector<Plane>& planes, const Placement& placement,
                             int hosts) {
  std::map<ChipId, std::vector<const Plane*>> by_chip;
  for (const Plane& plane : planes) by_chip[plane.chip].push_back(&plane);
  std::vector<Share> shares;
  for (HostId host = 0; host < hosts; ++host) {
    shares.push_back({fmt::format("host{}", host)});
    int parts = 1;
    for (const ChipId chip : placement.chips_of(host)) {
      const std::vector<const Plane*>& own = by_chip[chip];
      if (shares.back().planes.size() + own.size() > kMostDevicePlanes) {
        shares.push_back({fmt::format("host{}_part{}", host, ++parts)});
      }
      shares.back().planes.insert(shares.back().planes.end(), own.begin(), own.end());
    }
  }
  shares.front().planes.push_back(&planes.front());
  return shares;
}

}  // namespace

ProfileFolder::ProfileFolder(const fs::path& directory)
    : runs_(fs::absolute(directory) / "plugins" / "profile") {
  refuse_url(directory);
  make_folder(runs_);
  File::replacement_for(runs_ / kChromeTrace);
}

fs::path ProfileFolder::write(const timing::Simulator& simulator, const PowerTracks& tracks,
                              int hosts, const fs::path& host_file) const {
  const std::vector<Plane> planes = lay_out(simulator, tracks);
  fs::path run = host_file.empty() ? make_run() : host_file.parent_path();
  std::future<void> chrome_trace = std::async(std::launch::async, [&] {
    write_file(run / kChromeTrace, encode_chrome_trace(simulator, planes));
  });
  const std::vector<Share> shares =
      share_out(planes, Placement(simulator.hardware().pod(), hosts), hosts);
  for (const Share& share : shares) {
    if (&share == &shares.front() && !host_file.empty()) {
      write_file(host_file,
                 read_file(host_file, INT32_MAX) + encode_xplane(simulator, share.planes, ""));
    } else {
      write_file(run / (share.name + ".xplane.pb"),
                 encode_xplane(simulator, share.planes, share.name));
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
