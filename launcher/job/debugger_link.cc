#include "drypod/launcher/job/debugger_link.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "drypod/core/base/error.h"
#include "drypod/core/proto/debug.pb.h"
#include "drypod/core/proto/text.h"
#include "drypod/launcher/job/options.h"

namespace drypod::launcher {
namespace {

// The job still cleans up and writes its files. What it would say of the interruption is no news.
void end_quietly(scheduler::Cluster& cluster) {
  if (const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC); nowhere >= 0) {
    dup2(nowhere, STDERR_FILENO);
    close(nowhere);
  }
  // A script must not go on to its next line. A program file has no handler, and fails by itself.
  struct sigaction handling{};
  if (sigaction(SIGINT, nullptr, &handling) == 0 && handling.sa_handler != SIG_DFL)
    kill(getpid(), SIGINT);
  cluster.interrupt();
}

// Returns when the socket is closed. Throws InputError at a malformed request.
void pass_requests(int socket, scheduler::Cluster& cluster) {
  std::string pending;
  std::array<char, 4096> block{};
  while (true) {
    const ssize_t count = recv(socket, block.data(), block.size(), 0);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return;
    pending.append(block.data(), count);
    for (size_t end = 0; (end = pending.find('\0')) != std::string::npos;
         pending.erase(0, end + 1)) {
      proto::debug::Request request;
      parse_json(pending.substr(0, end), "a request of the debugger", request);
      if (request.quit()) end_quietly(cluster);
      cluster.debug(request);
    }
  }
}

}  // namespace

DebuggerLink::DebuggerLink(int socket) : socket_(socket) {
  if (fcntl(socket, F_SETFD, FD_CLOEXEC) != 0)
    throw InputError("the debugger's socket is not open");
}

DebuggerLink::~DebuggerLink() {
  stop();
  close(socket_);
}

void DebuggerLink::show(const proto::debug::Report& report) {
  const std::string text = to_json(report) + '\0';
  const std::scoped_lock lock(sending_);
  for (std::string_view rest = text; !rest.empty();) {
    const ssize_t count = send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;
    if (count > 0) rest.remove_prefix(count);
  }
}

void DebuggerLink::serve(scheduler::Cluster& cluster) {
  proto::debug::Report greeting;
  greeting.set_hosts(cluster.transport().hosts());
  show(greeting);
  reader_ = std::jthread([this, &cluster](const std::stop_token& stop) {
    try {
      pass_requests(socket_, cluster);
    } catch (const InputError& error) {
      fmt::print(stderr, "drypod: {}\n", error.what());
    }
    if (!stop.stop_requested()) _exit(kClusterFailed);
  });
}

void DebuggerLink::stop() {
  reader_.request_stop();
  shutdown(socket_, SHUT_RDWR);
  if (reader_.joinable()) reader_.join();
}

}  // namespace drypod::launcher
