#include "drypod/devices/megacore/mosaic/isolation.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string_view>
#include <system_error>

#include "drypod/core/base/error.h"

namespace drypod::megacore::mosaic {
namespace {

// Precedes the answer. The exit status cannot serve, since a host program may reap all children.
struct Heading {
  uint64_t bytes = 0;
  uint64_t is_refusal = 0;
};

size_t mapped_bytes() {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * getpagesize();
}

void lower_limit(int resource, rlim_t value) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_cur, value);
  setrlimit(resource, &limit);
}

// Its end is no fault of this program's, so it leaves no message, report or core.
void confine(Allowance allowance) {
  for (const int fatal : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV}) std::signal(fatal, SIG_DFL);
  std::atexit([] { _exit(1); });  // before the parent's own handlers
  dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
  lower_limit(RLIMIT_CORE, 0);
  lower_limit(RLIMIT_CPU, allowance.cpu_seconds);
  if (const size_t mapped = mapped_bytes()) lower_limit(RLIMIT_AS, mapped + allowance.bytes);
}

void write_all(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(file, bytes.data(), bytes.size()));
    if (count < 0) return;
    bytes.remove_prefix(count);
  }
}

std::string read_all(int file) {
  std::string bytes;
  std::array<char, 1 << 14> buffer{};
  for (ssize_t count = 0;
       (count = TEMP_FAILURE_RETRY(read(file, buffer.data(), buffer.size()))) > 0;) {
    bytes.append(buffer.data(), count);
  }
  return bytes;
}

[[noreturn]] void answer(const std::function<std::string()>& work, int file) {
  const auto send = [&](std::string_view text, bool is_refusal) {
    const Heading heading{text.size(), is_refusal ? 1U : 0U};
    write_all(file, {reinterpret_cast<const char*>(&heading), sizeof heading});
    write_all(file, text);
  };
  try {
    send(work(), false);
  } catch (const InputError& refusal) {
    send(refusal.what(), true);
  } catch (...) {
    _exit(1);
  }
  _exit(0);
}

[[noreturn]] void fail(int error) {
  throw ClusterError("cannot start a process: " + std::generic_category().message(error));
}

}  // namespace

std::optional<std::string> run_isolated(const std::function<std::string()>& work,
                                        Allowance allowance) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail(errno);
  const pid_t child = fork();
  const int error = errno;
  if (child == 0) {
    close(ends[0]);
    confine(allowance);
    answer(work, ends[1]);
  }
  close(ends[1]);
  std::string text = read_all(ends[0]);
  close(ends[0]);
  if (child < 0) fail(error);
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));

  Heading heading;
  if (text.size() < sizeof heading) return std::nullopt;
  std::memcpy(&heading, text.data(), sizeof heading);
  text.erase(0, sizeof heading);
  if (text.size() != heading.bytes) return std::nullopt;
  if (heading.is_refusal != 0) throw InputError(text);
  return text;
}

}  // namespace drypod::megacore::mosaic
