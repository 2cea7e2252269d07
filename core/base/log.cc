#include "drypod/core/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cstdlib>
#include <memory>

#include "drypod/core/base/text.h"

namespace drypod {

bool is_logging() {
  static const bool is_on = [] {
    const char* const level = std::getenv("DRYPOD_LOG");
    return level != nullptr && lower_case(level) == "debug";
  }();
  return is_on;
}

void write_log_line(std::string_view text) {
  // Kept out of spdlog's registry, which belongs to the host program. Never destroyed, since
  // threads may log while the process exits.
  static spdlog::logger* const logger = [] {
    auto* made = new spdlog::logger("drypod", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern("%n[%P] %T.%e %v");
    made->set_level(spdlog::level::debug);
    return made;
  }();
  logger->debug(printable(text, ""));
}

}  // namespace drypod
