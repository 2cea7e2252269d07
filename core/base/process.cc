#include "drypod/core/base/process.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <thread>

#include "drypod/core/base/error.h"
#include "drypod/core/base/log.h"

namespace drypod {
namespace {

std::vector<char*> to_argv(const std::vector<std::string>& command) {
  std::vector<char*> argv(command.size() + 1);
  std::ranges::transform(command, argv.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  return argv;
}

std::string cannot_start(const std::string& program, int error) {
  return fmt::format("cannot start {}: {}", program, std::generic_category().message(error));
}

}  // namespace

Process::Process(const std::vector<std::string>& command, const ProcessOptions& options) {
  // Unlike pipes, files in memory never make either side wait.
  std::optional<File> input;
  if (options.input) input.emplace(File::in_memory(*options.input));
  if (options.captures_output) output_.emplace(File::in_memory(""));
  const std::vector<char*> argv = to_argv(command);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (input) posix_spawn_file_actions_adddup2(&actions, input->descriptor(), STDIN_FILENO);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    if (output_) posix_spawn_file_actions_adddup2(&actions, output_->descriptor(), stream);
  }
  if (!options.working_folder.empty()) {
    posix_spawn_file_actions_addchdir_np(&actions, options.working_folder.c_str());
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (options.in_own_group) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawnp(&id_, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw ClusterError(cannot_start(command[0], error));
  log_debug("started process {}: {}", id_, fmt::join(command, " "));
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

std::string Process::output() {
  wait();
  std::string text(output_->size(), '\0');
  output_->read(0, std::as_writable_bytes(std::span(text)));
  return text;
}

void Process::reap(int flags) {
  if (status_) return;
  int status = 0;
  const pid_t ended = waitpid(id_, &status, flags);
  if (ended == id_ || (ended < 0 && errno == ECHILD)) {
    status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    log_debug("process {} ended with status {}", id_, *status_);
  }
}

void exec_command(const std::vector<std::string>& command) {
  log_debug("replacing this process with: {}", fmt::join(command, " "));
  execvp(command[0].c_str(), to_argv(command).data());
  throw InputError(cannot_start(command[0], errno));
}

}  // namespace drypod
