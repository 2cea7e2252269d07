#include "drypod/launcher/job/process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <thread>

#include "drypod/core/base/error.h"

namespace drypod::launcher {
namespace {

std::vector<char*> to_argv(const std::vector<std::string>& command) {
  std::vector<char*> argv(command.size() + 1);
  std::ranges::transform(command, argv.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  return argv;
}

// Returns the reading end of a pipe that holds `text` and then ends.
int pipe_of(std::string_view text) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw ClusterError(fmt::format("cannot make a pipe: {}", std::strerror(errno)));
  }
  const bool is_whole = write(ends[1], text.data(), text.size()) == std::ssize(text);
  close(ends[1]);
  if (is_whole) return ends[0];
  close(ends[0]);
  throw ClusterError("cannot fill a pipe");
}

}  // namespace

Process::Process(const std::vector<std::string>& command, bool in_own_group,
                 std::string_view input) {
  const int source = input.empty() ? -1 : pipe_of(input);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (source >= 0) posix_spawn_file_actions_adddup2(&actions, source, STDIN_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (in_own_group) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawnp(&id_, command[0].c_str(), &actions, &attributes,
                                 to_argv(command).data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (source >= 0) close(source);
  if (error != 0) {
    throw ClusterError(fmt::format("cannot start {}: {}", command[0], std::strerror(error)));
  }
}

Process::~Process() {
  kill();
  wait();
}

void Process::kill() {
  if (!wait_for({})) ::kill(id_, SIGKILL);
}

int Process::wait() {
  while (!status_) reap(0);
  return *status_;
}

std::optional<int> Process::wait_for(std::chrono::milliseconds limit) {
  const auto end = std::chrono::steady_clock::now() + limit;
  for (reap(WNOHANG); !status_ && std::chrono::steady_clock::now() < end; reap(WNOHANG)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return status_;
}

void Process::reap(int flags) {
  if (status_) return;
  int status = 0;
  const pid_t ended = waitpid(id_, &status, flags);
  // A script that waits for any child may have reaped it.
  if (ended == id_ || (ended < 0 && errno == ECHILD)) {
    status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }
}

void become(const std::vector<std::string>& command) {
  execvp(command[0].c_str(), to_argv(command).data());
  throw InputError(fmt::format("cannot start {}: {}", command[0], std::strerror(errno)));
}

std::filesystem::path own_program() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&own_program), &library);
  return std::filesystem::absolute(library.dli_fname).replace_filename("drypod");
}

void end_on_signals() {
  if (getpid() != 1) return;
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, [](int number) { _exit(128 + number); });
  }
}

}  // namespace drypod::launcher
