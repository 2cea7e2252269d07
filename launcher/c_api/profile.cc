#include <string>

#include "drypod.h"
#include "drypod/scheduler/profile/profiler.h"
#include "handle.h"

int drypod_open_profile(DrypodSession* session, const char* directory, int level, int throttle,
                        int power_levels, int thermal, char** text) {
  return drypod::launcher::return_text(text, [&] {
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

int drypod_close_profile(DrypodSession* session, int number, const char* host_file, char** text) {
  return drypod::launcher::return_text(text, [&] {
    drypod::scheduler::Profiler* const profiler = session->controller->profiler();
    return profiler != nullptr ? profiler->close(number, host_file) : "{}";
  });
}
