#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "drypod/scheduler/cluster.h"
#include "drypod/scheduler/profile/options.h"

namespace drypod::proto {
class Report;
}

namespace drypod::timing {
class ModulePlan;
}

namespace drypod::scheduler {

// Predicts the time and power of a cluster's work, which is traced only while a profile is open.
// Several profiles may be open at once. It takes over `Cluster::observe`, so a cluster has one.
//
// Any thread may call `open` and `close`, but they wait for the cluster, so a completion may not.
// Methods throw InputError if a folder or file cannot be written.
class Profiler {
 public:
  // The cluster must outlive the last call of `open` or `close`.
  explicit Profiler(Cluster& cluster) : Profiler({}, cluster.pod()) { attach(cluster); }
  ~Profiler();

  // Waits for earlier work, and returns the new profile's number. With no directory, it will write
  // no files.
  int open(const std::string& directory = "", const PowerTracks& tracks = {});
  // Waits for the profile's work, writes its files, prints its summary on stderr, and returns its
  // prediction as JSON. If `host_file` names a profile that JAX has written, the devices join it.
  std::string close(int number, const std::filesystem::path& host_file = {});

  bool is_open() const;
  // Tells the open profiles that a run of an XLA module begins.
  void launch(const std::shared_ptr<const timing::ModulePlan>& module);

  // The rest is for a profile of a whole job. This opens one if the options ask for it, so that a
  // bad folder is refused before any host starts.
  Profiler(ProfileOptions options, Pod pod);
  void attach(Cluster& cluster);
  // After the cluster has closed. Ends the profiles that are open, and reports the whole job's, or
  // else the last.
  void finish(proto::Report& report);
  const PowerTracks& default_tracks() const { return options_.tracks; }

 private:
  struct Profile;
  struct State;

  int add_profile(const std::string& directory, const PowerTracks& tracks);
  void observe_if_needed();
  std::string conclude(int number, const std::filesystem::path& host_file);

  ProfileOptions options_;
  Pod pod_;
  Cluster* cluster_ = nullptr;
  int hosts_ = 1;
  std::shared_ptr<State> state_;  // shared with the observer, which the cluster may keep for longer
};

}  // namespace drypod::scheduler
