// Profiles, in the C interface that launcher/c_api/drypod.h describes.

#include <cstring>
#include <string>

#include "drypod.h"
#include "drypod/launcher/job/options.h"
#include "drypod/scheduler/profile/profiler.h"
#include "handle.h"

namespace {

template <typename Body>
int answer(char** text, const Body& body) {
  try {
    *text = strdup(body().c_str());
    return drypod::launcher::kFine;
  } catch (const std::exception& error) {
    *text = strdup(error.what());
    return drypod::launcher::kBadInput;
  }
}

}  // namespace

// A negative setting leaves the job's own. Gives the profile's number.
DRYPOD_API int drypod_open_profile(DrypodSession* session, const char* directory, int level,
                                   int throttle, int power_levels, int thermal, char** text) {
  return answer(text, [&] {
    drypod::scheduler::Profiler* const profiler = session->controller->profiler();
    if (profiler == nullptr) return std::string("0");
    drypod::scheduler::PowerTracks tracks = profiler->default_tracks();
    if (level >= 0) tracks.level = level;
    if (throttle >= 0) tracks.throttle = throttle != 0;
    if (power_levels >= 0) tracks.power_levels = power_levels != 0;
    if (thermal >= 0) tracks.thermal = thermal != 0;
    return std::to_string(profiler->open(directory, tracks));
  });
}

// Gives the prediction, as JSON.
DRYPOD_API int drypod_close_profile(DrypodSession* session, int number, const char* host_file,
                                    char** text) {
  return answer(text, [&] {
    drypod::scheduler::Profiler* const profiler = session->controller->profiler();
    return profiler != nullptr ? profiler->close(number, host_file) : "{}";
  });
}
