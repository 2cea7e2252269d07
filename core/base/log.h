#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

// A debug log on standard error, which DRYPOD_LOG=debug turns on. Thread-safe.
namespace drypod {

// Reads the environment on the first call only.
bool is_logging();

// Writes one line, after the process id and the time. Control characters are escaped.
void write_log_line(std::string_view text);

// Formats nothing unless the log is on.
template <typename... A>
void log_debug(fmt::format_string<A...> format, A&&... arguments) {
  if (is_logging()) write_log_line(fmt::format(format, std::forward<A>(arguments)...));
}

}  // namespace drypod
