#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

#include "drypod.h"
#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/launcher/cli/command_line.h"
#include "drypod/launcher/cli/commands.h"
#include "drypod/launcher/job/process.h"
#include "drypod/launcher/job/rank.h"
#include "drypod/launcher/job/session.h"
#include "handle.h"

namespace drypod::launcher {
namespace {

// No exception may cross into C.
template <typename Body>
int guarded(char** text, const Body& body) {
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

template <typename Body>
int guarded_aloud(const Body& body) {
  char* complaint = nullptr;
  const int status = guarded(&complaint, body);
  if (complaint != nullptr) std::fprintf(stderr, "drypod: %s\n", complaint);
  std::free(complaint);
  return status;
}

// Null on a rank that has only hosted chips.
std::shared_ptr<Controller> open(Options options) {
  if (!is_worker_rank()) return std::make_shared<Session>(std::move(options));
  if (options.cluster.multi_controller) return std::make_shared<Rank>(options);
  serve_as_rank();
  return nullptr;
}

}  // namespace
}  // namespace drypod::launcher

namespace launcher = drypod::launcher;

int drypod_main(int argc, const char* const* argv) {
  launcher::end_on_signals();
  return launcher::guarded_aloud([&] { return launcher::run_command({argv + 1, argv + argc}); });
}

int drypod_open(int count, const char* const* options, DrypodSession** session, char** text) {
  return launcher::guarded(text, [&] {
    if (const auto controller =
            launcher::open(launcher::parse_options({options, options + count}))) {
      *text = strdup(describe_devices(controller->calls().pod(), controller->hosts()).c_str());
      *session = new DrypodSession{controller};
    }
    return launcher::kFine;
  });
}

void drypod_guard_exit(DrypodSession* session) { session->controller->hosts().watchdog().arm(); }

int drypod_take_findings(DrypodSession* session, char** text) {
  return launcher::guarded(text, [&] {
    *text = strdup(session->controller->take_findings().c_str());
    return launcher::kFine;
  });
}

int drypod_close(DrypodSession* session, int script_status) {
  const std::unique_ptr<DrypodSession> owned(session);
  const int status =
      launcher::guarded_aloud([&] { return owned->controller->close(script_status); });
  owned->controller->hosts().watchdog().stand_down();
  return status;
}

void drypod_free(char* text) { std::free(text); }
