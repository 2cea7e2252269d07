#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "drypod/core/base/files.h"

// Child processes, started with posix_spawn. Boost.Process 1.81 is unsafe in a threaded process: it
// forks, and makes its pipes without close-on-exec, so another thread's child can hold them open.
namespace drypod {

struct ProcessOptions {
  std::optional<std::string_view> input;  // its standard input, in place of ours; copied
  std::filesystem::path working_folder;   // empty for ours
  bool captures_output = false;           // of both streams, for `Process::output`
  bool in_own_group = false;              // so that it does not get the terminal's Ctrl-C
};

// Owns a child process. Any thread may start one; one thread at a time may use it.
class Process {
 public:
  // Looks for `command[0]` on the PATH, and uses no shell. Throws ClusterError.
  explicit Process(const std::vector<std::string>& command, const ProcessOptions& options = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  // Kills the child if it is still running, and waits for it.
  ~Process();

  // Sends SIGKILL, and does not wait.
  void kill();
  // Both return the exit status: 128 plus the signal if one ended the child, and 0 if the host
  // program reaped it first.
  int wait();
  std::optional<int> wait_for(std::chrono::milliseconds limit);
  // Waits, and returns all that the child wrote. Needs `captures_output`.
  std::string output();

 private:
  void reap(int flags);

  pid_t id_ = 0;
  std::optional<int> status_;
  std::optional<File> output_;
};

// Replaces this process with the command. Throws InputError if it cannot.
[[noreturn]] void exec_command(const std::vector<std::string>& command);

}  // namespace drypod
