#include "drypod/scheduler/profile/profiler.h"

#include <fmt/format.h>

#include <cstdio>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/core/proto/report.pb.h"
#include "drypod/core/proto/text.h"
#include "drypod/devices/timing/prediction.h"
#include "drypod/scheduler/profile/collector.h"
#include "drypod/scheduler/profile/folder.h"
#include "drypod/scheduler/profile/summary.h"

namespace drypod::scheduler {

struct Profiler::Profile {
  Profile(const Pod& pod, const std::string& directory, const PowerTracks& tracks)
      : collector(timing::Hardware(pod)), tracks(tracks) {
    if (!directory.empty()) folder.emplace(directory);
  }

  ProfileCollector collector;
  PowerTracks tracks;
  std::optional<ProfileFolder> folder;
};

struct Profiler::State {
  std::mutex mutex;
  std::map<int, std::unique_ptr<Profile>> open;
  int opened = 0;
  std::optional<proto::timing::Prediction> last;
};

Profiler::Profiler(ProfileOptions options, Pod pod)
    : options_(std::move(options)), pod_(std::move(pod)), state_(std::make_shared<State>()) {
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

// The whole job's profile was opened first, so ending it last leaves it as the one to report.
void Profiler::finish(proto::Report& report) {
  while (!state_->open.empty()) conclude(state_->open.rbegin()->first, {});
  if (state_->last) *report.mutable_prediction() = *state_->last;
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

bool Profiler::is_open() const {
  const std::scoped_lock lock(state_->mutex);
  return !state_->open.empty();
}

void Profiler::launch(const std::shared_ptr<const timing::ModulePlan>& module) {
  const std::scoped_lock lock(state_->mutex);
  for (const auto& [number, profile] : state_->open) profile->collector.launch(module);
}

int Profiler::add_profile(const std::string& directory, const PowerTracks& tracks) {
  auto profile = std::make_unique<Profile>(pod_, directory, tracks);
  const std::scoped_lock lock(state_->mutex);
  state_->open[++state_->opened] = std::move(profile);
  return state_->opened;
}

void Profiler::observe_if_needed() {
  const std::scoped_lock lock(state_->mutex);
  if (state_->open.empty()) return cluster_->observe(nullptr);
  cluster_->observe([state = state_](Activity activity) {
    const std::scoped_lock held(state->mutex);
    if (state->open.empty()) return;
    for (auto other = std::next(state->open.begin()); other != state->open.end(); ++other) {
      other->second->collector.add(activity);
    }
    state->open.begin()->second->collector.add(std::move(activity));
  });
}

std::string Profiler::conclude(int number, const std::filesystem::path& host_file) {
  std::unique_lock lock(state_->mutex);
  const auto entry = state_->open.extract(number);
  lock.unlock();
  if (!entry) throw InputError("the profile is not open");
  Profile& profile = *entry.mapped();
  const timing::Simulator& simulator = profile.collector.finish();
  proto::timing::Prediction prediction;
  timing::predict(simulator, prediction);

  std::fputs(printable(summarise(prediction, pod_.name())).c_str(), stderr);
  if (profile.folder) {
    const std::string run = profile.folder->write(simulator, profile.tracks, hosts_, host_file);
    std::fputs(fmt::format("drypod: the profile is in {}\n", run).c_str(), stderr);
  }
  lock.lock();
  state_->last = std::move(prediction);
  return to_json(*state_->last);
}

}  // namespace drypod::scheduler
