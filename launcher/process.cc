#include "launcher/process.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sched.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <thread>

#include "core/error.h"

namespace drypod::launcher {
namespace {

std::vector<char*> to_argv(const std::vector<std::string>& command) {
  std::vector<char*> argv(command.size() + 1);
  std::ranges::transform(command, argv.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  return argv;
}

}  // namespace

Process::Process(const std::vector<std::string>& command, bool in_own_group) {
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (in_own_group) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawnp(&id_, command[0].c_str(), nullptr, &attributes,
                                 to_argv(command).data(), environ);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) {
    throw ClusterError(fmt::format("cannot start {}: {}", command[0], std::strerror(error)));
  }
}

Process::~Process() {
  if (wait_for({})) return;
  kill(id_, SIGKILL);
  wait();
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

int share_of_cores(int processes) {
  int share = static_cast<int>(std::thread::hardware_concurrency());
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) share = CPU_COUNT(&allowed);
  return std::max(1, share / processes);
}

}  // namespace drypod::launcher
