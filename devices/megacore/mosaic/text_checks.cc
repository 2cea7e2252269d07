#include "drypod/devices/megacore/mosaic/text_checks.h"

#include <algorithm>
#include <string>

#include "drypod/core/base/error.h"

namespace drypod::megacore::mosaic {
namespace {

// The parser recurses for each bracket, with no limit.
constexpr int kMostNesting = 200;
constexpr std::string_view kArray = "array";

bool is_one_of(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

size_t end_of_line(std::string_view text, size_t from) {
  return std::min(text.find_first_of("\n\r", from), text.size());
}

// Skips white space and comments.
std::string_view skip_blanks(std::string_view text) {
  using namespace std::string_view_literals;
  while (!text.empty() && (is_one_of(text[0], " \t\n\r\0"sv) || text.starts_with("//"))) {
    text.remove_prefix(text[0] == '/' ? end_of_line(text, 0) : 1);
  }
  return text;
}

// For `array<TYPE: ...>`, the parser asks TYPE for its width, and crashes on `index`, which has
// none. A type alias could hide `index`.
void require_sized_elements(std::string_view after_keyword) {
  const std::string_view brackets = skip_blanks(after_keyword);
  if (!brackets.starts_with('<')) return;
  const std::string_view type = skip_blanks(brackets.substr(1));
  if (type.starts_with("index") || type.starts_with('!')) {
    throw InputError("the Mosaic module has an array of neither integers nor floats");
  }
}

}  // namespace

void require_parsable_text(std::string_view text) {
  int depth = 0;
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view rest = text.substr(i);
    if (text[i] == '"') is_quoted = !is_quoted;
    if (is_quoted) {
      i += text[i] == '\\' ? 1 : 0;
    } else if (rest.starts_with("//")) {
      i = end_of_line(text, i);
    } else if (rest.starts_with("->")) {
      ++i;
    } else if (rest.starts_with(kArray)) {
      require_sized_elements(rest.substr(kArray.size()));
    } else if (is_one_of(text[i], ")]}>")) {
      depth = std::max(depth - 1, 0);
    } else if (is_one_of(text[i], "([{<") && ++depth > kMostNesting) {
      throw InputError("the Mosaic module nests more than " + std::to_string(kMostNesting) +
                       " brackets");
    }
  }
}

}  // namespace drypod::megacore::mosaic
