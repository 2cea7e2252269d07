#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace drypod::launcher {

// A child process. Its exit status is 128 plus the signal, if one ended it.
class Process {
 public:
  // In a group of its own, it does not see the terminal's Ctrl-C. If there is `input`, which must
  // fit in a pipe, it reads that instead of ours. Throws ClusterError.
  Process(const std::vector<std::string>& command, bool in_own_group, std::string_view input = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  // Kills it, if it is still running.
  ~Process();

  // Does not wait for it.
  void kill();
  int wait();
  std::optional<int> wait_for(std::chrono::milliseconds limit);

 private:
  void reap(int flags);

  pid_t id_ = 0;
  std::optional<int> status_;
};

// Replaces this process. Throws InputError if it cannot.
[[noreturn]] void become(const std::vector<std::string>& command);

// The `drypod` program that lies beside this library.
std::filesystem::path own_program();

// The first process of a container gets no signal that it does not handle. In such a process, this
// makes Ctrl-C and SIGTERM end it, as they would any other.
void end_on_signals();

}  // namespace drypod::launcher
