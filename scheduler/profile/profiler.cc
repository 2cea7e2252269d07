#include "drypod/scheduler/profile/profiler.h"

#include <fmt/format.h>

#include <cstdio>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/core/kernel/messages.h"
#include "drypod/core/proto/report.pb.h"
#include "drypod/devices/timing/prediction.h"
#include "drypod/scheduler/profile/collector.h"
#include "drypod/scheduler/profile/folder.h"
#include "drypod/scheduler/profile/summary.h"

namespace drypod::scheduler {

struct Profiler::Profile {
  Profile(const Pod& pod, const std::string& directory, const PowerTracks& tracks)
      : recording(timing::Hardware(pod)), tracks(tracks) {
    if (!directory.empty()) folder.emplace(directory);
  }

  ProfileCollector recording;
  PowerTracks tracks;
  std::optional<ProfileFolder> folder;
};

Profiler::Profiler(ProfileOptions options, Pod pod)
    : options_(std::move(options)), pod_(std::move(pod)) {
  if (options_.predicts || !options_.directory.empty()) {
    add_profile(options_.directory, options_.tracks);
  }
}

Profiler::~Profiler() = default;

void Profiler::attach(Cluster& cluster) {
  cluster_ = &cluster;
  hosts_ = cluster.transport().hosts();
  observe_if_needed();
}

// The first to be opened ends last.
void Profiler::finish(proto::Report& report) {
  while (!open_.empty()) conclude(open_.rbegin()->first, {});
  if (last_) *report.mutable_prediction() = *last_;
}

int Profiler::open(const std::string& directory, const PowerTracks& tracks) {
  cluster_->settle();
  const int number = add_profile(directory, tracks);
  observe_if_needed();
  return number;
}

std::string Profiler::close(int number, const std::filesystem::path& host_file) {
  cluster_->settle();
  std::string prediction = conclude(number, host_file);
  observe_if_needed();
  return prediction;
}

int Profiler::add_profile(const std::string& directory, const PowerTracks& tracks) {
  auto profile = std::make_unique<Profile>(pod_, directory, tracks);
  const std::scoped_lock lock(mutex_);
  open_[++opened_] = std::move(profile);
  return opened_;
}

void Profiler::observe_if_needed() {
  const std::scoped_lock lock(mutex_);
  if (open_.empty()) return cluster_->observe(nullptr);
  cluster_->observe([this](Activity activity) {
    const std::scoped_lock held(mutex_);
    if (open_.empty()) return;
    for (auto other = std::next(open_.begin()); other != open_.end(); ++other) {
      other->second->recording.add(activity);
    }
    open_.begin()->second->recording.add(std::move(activity));
  });
}

std::string Profiler::conclude(int number, const std::filesystem::path& host_file) {
  std::unique_lock lock(mutex_);
  const auto entry = open_.extract(number);
  lock.unlock();
  if (!entry) throw InputError("the profile is not open");
  Profile& profile = *entry.mapped();
  const timing::Simulator& simulator = profile.recording.finish();
  proto::timing::Prediction prediction;
  timing::predict(simulator, prediction);

  std::fputs(printable(summarise(prediction, pod_.name())).c_str(), stderr);
  if (profile.folder) {
    const std::string run = profile.folder->write(simulator, profile.tracks, hosts_, host_file);
    std::fputs(fmt::format("drypod: the profile is in {}\n", run).c_str(), stderr);
  }
  lock.lock();
  last_ = std::make_unique<proto::timing::Prediction>(std::move(prediction));
  return to_json(*last_);
}

}  // namespace drypod::scheduler
