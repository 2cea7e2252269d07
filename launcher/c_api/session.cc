#include <cstdio>
#include <cstdlib>

#include "drypod.h"
#include "drypod/launcher/cli/command_line.h"
#include "drypod/launcher/cli/commands.h"
#include "handle.h"

namespace launcher = drypod::launcher;

namespace {

template <typename Body>
int print_errors(const Body& body) {
  char* message = nullptr;
  const int status = launcher::catch_errors(&message, body);
  if (message != nullptr) std::fprintf(stderr, "drypod: %s\n", message);
  std::free(message);
  return status;
}

}  // namespace

int drypod_main(int argc, const char* const* argv) {
  return print_errors([&] { return launcher::run_command({argv + 1, argv + argc}); });
}

int drypod_open(int count, const char* const* options, DrypodSession** session, char** text) {
  return launcher::return_text(text, [&] {
    const auto controller =
        launcher::open_controller(launcher::parse_options({options, options + count}));
    if (!controller) return std::string();
    *session = new DrypodSession{controller};
    return describe_devices(controller->calls().pod(), controller->hosts());
  });
}

void drypod_guard_exit(DrypodSession* session) { session->controller->hosts().watchdog().arm(); }

int drypod_take_findings(DrypodSession* session, char** text) {
  return launcher::return_text(text, [&] { return session->controller->take_findings(); });
}

int drypod_close(DrypodSession* session, int script_status) {
  const std::unique_ptr<DrypodSession> owned(session);
  const int status = print_errors([&] { return owned->controller->close(script_status); });
  owned->controller->hosts().watchdog().disarm();
  return status;
}

void drypod_free(char* text) { std::free(text); }
