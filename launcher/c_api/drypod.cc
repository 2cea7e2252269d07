#include "drypod.h"

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

#include "drypod/core/base/error.h"
#include "drypod/core/base/files.h"
#include "drypod/core/base/text.h"
#include "drypod/core/cache/cache.h"
#include "drypod/core/findings/messages.h"
#include "drypod/core/findings/report.h"
#include "drypod/core/findings/sources.h"
#include "drypod/core/proto/report.pb.h"
#include "drypod/core/proto/text.h"
#include "drypod/devices/tile/compiler/stand_in.h"
#include "drypod/launcher/cli/command_line.h"
#include "drypod/launcher/cli/commands.h"
#include "drypod/launcher/frontends/ttnn/simulator.h"
#include "drypod/launcher/job/controller.h"
#include "drypod/launcher/job/modules.h"
#include "drypod/launcher/job/verdicts.h"
#ifdef DRYPOD_WITH_XLA
#include "drypod/launcher/frontends/xla/dot.h"
#include "drypod/launcher/frontends/xla/handler.h"
#endif

using namespace drypod;
using namespace drypod::launcher;

struct DrypodSession {
  std::shared_ptr<Controller> controller;
};

struct DrypodModule {
  std::shared_ptr<const timing::ModulePlan> plan;
};

namespace {

// Returns the status that `body` returns. An exception, which must not cross into C, becomes an
// exit status and a message in `*text`.
template <typename Body>
int catch_errors(char** text, const Body& body) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    *text = strdup("this machine is out of memory");
    return kClusterFailed;
  } catch (const std::exception& error) {
    *text = strdup(printable(error.what()).c_str());
    return dynamic_cast<const InputError*>(&error) != nullptr ? kBadInput : kClusterFailed;
  }
}

// As `catch_errors`, for a `body` that returns the string to put in `*text`.
template <typename Body>
int return_text(char** text, const Body& body) {
  return catch_errors(text, [&] {
    *text = strdup(body().c_str());
    return kFine;
  });
}

template <typename Body>
int print_errors(const Body& body) {
  char* message = nullptr;
  const int status = catch_errors(&message, body);
  if (message != nullptr) std::fprintf(stderr, "drypod: %s\n", message);
  std::free(message);
  return status;
}

}  // namespace

int drypod_main(int argc, const char* const* argv) {
  const char* const folder = std::getenv(tile::kStandInVariable);
  if (folder == nullptr || !std::string_view(argv[0]).ends_with(tile::kStandInName)) {
    return print_errors([&] { return run_command({argv + 1, argv + argc}); });
  }
  return print_errors([&] {
    std::fputs(tile::run_stand_in(folder, {argv + 1, argv + argc}).c_str(), stdout);
    return kFine;
  });
}

int drypod_open(int count, const char* const* options, DrypodSession** session, char** text) {
  return return_text(text, [&] {
    const auto controller = open_controller(parse_options({options, options + count}));
    if (!controller) return std::string();
    *session = new DrypodSession{controller};
    return describe_devices(controller->calls().pod(), &controller->hosts());
  });
}

int drypod_describe(int count, const char* const* options, char** text) {
  return return_text(text, [&] {
    return describe_devices(parse_options({options, options + count}).parse_pod(), nullptr);
  });
}

void drypod_relay(DrypodSession* session, int peer, int socket) {
  session->controller->hosts().relay().attach(peer, socket);
}

void drypod_guard_exit(DrypodSession* session) { session->controller->hosts().watchdog().arm(); }

int drypod_take_findings(DrypodSession* session, char** text) {
  return return_text(text, [&] { return session->controller->take_findings(); });
}

int drypod_hand_over(DrypodSession* session, char** text) {
  return return_text(text, [&] { return session->controller->hand_over(); });
}

int drypod_take_over(DrypodSession* session, const char* handover, char** text) {
  return return_text(text, [&] {
    session->controller->take_over(handover);
    return std::string();
  });
}

void drypod_interrupt(DrypodSession* session) { session->controller->interrupt(); }

int drypod_verify(const char* compilation, char** text) {
  return return_text(text, [&] { return verify(compilation); });
}

int drypod_admit(DrypodSession* session, const char* report, char** text) {
  return return_text(text, [&] { return session->controller->admit(report); });
}

int drypod_write_file(const char* path, const char* contents, char** text) {
  return return_text(text, [&] {
    write_file(path, contents);
    return std::string();
  });
}

int drypod_has_cache(char** text) {
  return return_text(text, [] { return std::string(Cache::of_environment().is_off() ? "" : "1"); });
}

int drypod_find_in_cache(const char* key, char** entry, size_t* size, char** text) {
  return return_text(text, [&] {
    if (const std::optional<std::string> found = Cache::of_environment().find(key)) {
      *entry = static_cast<char*>(std::malloc(found->size() + 1));
      if (*entry == nullptr) throw std::bad_alloc();
      *size = found->copy(*entry, found->size());
    }
    return std::string();
  });
}

int drypod_store_in_cache(const char* key, const char* entry, size_t size, char** text) {
  return return_text(text, [&] {
    Cache::of_environment().store(key, {entry, size});
    return std::string();
  });
}

void drypod_add_source(const char* name, const char* source) { add_source(name, source); }

int drypod_render(const char* report, char** text) {
  return return_text(text, [&] {
    proto::Report given;
    parse_json(report, "a report", given);
    return render(findings_from_proto(given.findings()), /*colour=*/false);
  });
}

int drypod_close(DrypodSession* session, int script_status) {
  const std::unique_ptr<DrypodSession> owned(session);
  if (const auto* cluster = dynamic_cast<scheduler::Cluster*>(&owned->controller->calls())) {
    ttnn::disconnect(*cluster);
  }
  const int status = print_errors([&] { return owned->controller->close(script_status); });
  owned->controller->hosts().watchdog().disarm();
  return status;
}

void drypod_free(char* text) { std::free(text); }

int drypod_open_profile(DrypodSession* session, const char* directory, int level, int throttle,
                        int power_levels, int thermal, char** text) {
  return return_text(text, [&] {
    scheduler::Profiler* const profiler = session->controller->profiler();
    if (profiler == nullptr) return std::string("0");
    scheduler::PowerTracks tracks = profiler->default_tracks();
    if (level >= 0) tracks.level = level;
    if (throttle >= 0) tracks.throttle = throttle != 0;
    if (power_levels >= 0) tracks.power_levels = power_levels != 0;
    if (thermal >= 0) tracks.thermal = thermal != 0;
    return std::to_string(profiler->open(directory, tracks));
  });
}

int drypod_close_profile(DrypodSession* session, int number, const char* host_file, char** text) {
  return return_text(text, [&] {
    scheduler::Profiler* const profiler = session->controller->profiler();
    return profiler != nullptr ? profiler->close(number, host_file) : "{}";
  });
}

int drypod_is_profiling(DrypodSession* session) {
  const scheduler::Profiler* const profiler = session->controller->profiler();
  return profiler != nullptr && profiler->is_open() ? 1 : 0;
}

int drypod_plan_module(DrypodSession* session, const char* message, DrypodModule** module,
                       char** text) {
  return return_text(text, [&] {
    *module = new DrypodModule{plan_module(session->controller->calls().pod(), message)};
    return std::string();
  });
}

void drypod_launch_module(DrypodSession* session, DrypodModule* module) {
  if (scheduler::Profiler* profiler = session->controller->profiler())
    profiler->launch(module->plan);
}

int drypod_predict_module(DrypodSession* session, DrypodModule* module, char** text) {
  return return_text(
      text, [&] { return predict_module(session->controller->calls().pod(), module->plan); });
}

void drypod_free_module(DrypodModule* module) { delete module; }

int drypod_connect_ttnn(DrypodSession* session, char** text) {
  return return_text(text, [&] {
    auto* const cluster = dynamic_cast<scheduler::Cluster*>(&session->controller->calls());
    if (cluster == nullptr || session->controller->hosts().controllers()) {
      throw InputError("one process drives all of ttnn's chips; leave out --multi-controller");
    }
    return ttnn::connect(*cluster);
  });
}

int drypod_begin_ttnn_operation(const char* name, const char* callers, char** text) {
  return return_text(text, [&] {
    proto::Site site;
    parse_json(callers, "a stack", site);
    ttnn::begin_operation(name, stack_from_proto(site.stack()));
    return std::string();
  });
}

int drypod_use_ttnn_trace(const char* action, int number, char** text) {
  return return_text(text, [&] {
    ttnn::use_trace(action, number);
    return std::string();
  });
}

int drypod_finish_ttnn_operation(char** text) {
  return catch_errors(text, [&] {
    using Kind = scheduler::Failure::Kind;
    const std::optional<scheduler::Failure> failure = ttnn::finish_operation();
    if (!failure) return kFine;
    if (failure->kind == Kind::kInput) throw InputError(failure->reason);
    if (failure->kind == Kind::kCluster) throw ClusterError(failure->reason);
    *text = strdup(fmt::format("{} {}", kFaultCode, failure->report()).c_str());
    return kErrorFound;
  });
}

#ifdef DRYPOD_WITH_XLA
DrypodXlaTarget drypod_connect_xla(DrypodSession* session) {
  const XlaTarget target = connect_xla(session->controller);
  return {target.instantiate, target.execute,    dot_handler(),
          target.state_id,    target.state_info, target.job};
}

void drypod_begin_executable(int32_t device_set) { begin_xla_executable(device_set); }
#endif
