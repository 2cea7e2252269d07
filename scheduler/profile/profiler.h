#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "drypod/scheduler/cluster.h"
#include "drypod/scheduler/profile/options.h"

namespace drypod::proto {
class Report;
namespace timing {
class Prediction;
}
}  // namespace drypod::proto

namespace drypod::scheduler {

// Predicts the time and power of a job's work. The job is traced only while a profile is open.
// Several may be open at once. Thread-safe.
class Profiler {
 public:
  // Before any host starts. Opens a profile of the whole job if the options ask for one. Throws
  // InputError.
  Profiler(ProfileOptions options, Pod pod);
  ~Profiler();

  // The cluster outlives its last use here.
  void attach(Cluster& cluster);
  // After the cluster has closed. Ends the profiles that are open, and reports the whole job's, or
  // else the last. Throws InputError if a file cannot be written.
  void finish(proto::Report& report);

  const PowerTracks& default_tracks() const { return options_.tracks; }
  // Waits for earlier work, and returns the new profile's number. With no directory, it will write
  // no files. Throws InputError.
  int open(const std::string& directory, const PowerTracks& tracks);
  // Waits for the profile's work, writes its files, prints its summary, and returns its prediction
  // as JSON. See ProfileFolder for `host_file`. Throws InputError.
  std::string close(int number, const std::filesystem::path& host_file);

 private:
  struct Profile;

  int add_profile(const std::string& directory, const PowerTracks& tracks);
  void observe_if_needed();
  std::string conclude(int number, const std::filesystem::path& host_file);

  ProfileOptions options_;
  Pod pod_;
  Cluster* cluster_ = nullptr;
  int hosts_ = 1;

  std::mutex mutex_;
  std::map<int, std::unique_ptr<Profile>> open_;
  int opened_ = 0;
  std::unique_ptr<proto::timing::Prediction> last_;
};

}  // namespace drypod::scheduler
