#include "drypod/core/findings/html/markup.h"

#include <fmt/format.h>

#include "drypod/core/base/text.h"
#include "drypod/core/findings/sources.h"

namespace drypod::html {

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char byte : printable(text)) {
    const bool is_markup = std::string_view("&<>\"'").find(byte) != std::string_view::npos;
    escaped += is_markup ? fmt::format("&#{};", int{byte}) : std::string(1, byte);
  }
  return escaped;
}

std::string place_of(const std::string& file, int line) {
  return fmt::format("{}:{}", escape(short_path(file)), line);
}

std::string badge(int number) {
  return fmt::format(R"(<b class="badge{}">{}</b>)", number % 2 == 0 ? " even" : "", number);
}

}  // namespace drypod::html
