#include "drypod/core/base/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/nowide/utf/utf.hpp>
#include <cctype>
#include <charconv>
#include <numeric>
#include <utility>

namespace drypod {
namespace {

namespace utf = boost::nowide::utf;

constexpr size_t kLongestName = 80;

// Levenshtein distance, in which swapping two adjacent letters also counts as one edit.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above = row;
  for (size_t i = 1; i <= a.size(); ++i) {
    const std::vector<size_t> two_above = std::exchange(above, row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] =
          std::min({above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1), above[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], two_above[j - 2] + 1);
      }
    }
  }
  return row.back();
}

template <typename IsBarred>
std::string escaped(std::string_view text, const IsBarred& is_barred) {
  std::string safe;
  for (const char* next = text.begin(); next != text.end();) {
    const char* const start = next;
    const utf::code_point letter = utf::utf_traits<char>::decode(next, text.end());
    const bool is_valid = letter != utf::illegal && letter != utf::incomplete;
    if (!is_valid) next = start + 1;
    if (is_valid && !is_barred(letter)) {
      safe.append(start, next);
    } else {
      safe += fmt::format("\\x{:02x}", is_valid ? letter : static_cast<unsigned char>(*start));
    }
  }
  return safe;
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  if (trimmed(text).empty()) return parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(trimmed(text.substr(start, end - start)));
    start = end + 1;
  }
  return parts;
}

std::optional<int64_t> parse_count(std::string_view text) {
  int64_t count = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || stop != text.end() || count < 0) return std::nullopt;
  return count;
}

size_t find_invalid_utf8(std::string_view text) {
  for (const char* next = text.begin(); next != text.end();) {
    const size_t offset = next - text.begin();
    const utf::code_point letter = utf::utf_traits<char>::decode(next, text.end());
    if (letter == utf::illegal || letter == utf::incomplete) return offset;
  }
  return std::string_view::npos;
}

std::string valid_utf8(std::string_view text) {
  return escaped(text, [](char32_t /*letter*/) { return false; });
}

std::string printable(std::string_view text, std::string_view kept) {
  return escaped(text, [&](char32_t letter) {
    const bool is_control = letter < 0x20 || (letter >= 0x7F && letter < 0xA0);
    return is_control && kept.find(static_cast<char>(letter)) == std::string_view::npos;
  });
}

std::string in_quotes(std::string_view name) {
  return fmt::format("'{}{}'", printable(name.substr(0, kLongestName), ""),
                     name.size() > kLongestName ? "..." : "");
}

std::string suggestion(std::string_view wrong, const std::vector<std::string_view>& names) {
  if (wrong.size() > kLongestName) return "";
  std::string text;
  size_t nearest = std::min<size_t>(wrong.size() / 3 + 2, 4);
  for (const std::string_view name : names) {
    const size_t distance =
        edit_distance(lower_case(wrong), lower_case(name.substr(0, kLongestName)));
    if (distance >= nearest || distance >= wrong.size()) continue;
    nearest = distance;
    text = fmt::format("; did you mean {}?", in_quotes(name));
  }
  return text;
}

std::string describe_numbered(std::string_view noun, std::vector<int> numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
  std::vector<std::string> ranges;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    ranges.push_back(first == last ? fmt::to_string(numbers[first])
                                   : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return fmt::format("{}{} {}", noun, numbers.size() == 1 ? "" : "s", fmt::join(ranges, ", "));
}

std::string describe_chips(std::vector<ChipId> chips) {
  return describe_numbered("chip", std::move(chips));
}

std::string describe_bytes(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} byte{}", bytes, bytes == 1 ? "" : "s");
  auto value = static_cast<double>(bytes) / 1024;
  for (const char* unit : {"KiB", "MiB", "GiB", "TiB", "PiB"}) {
    if (value < 1024) return fmt::format("{:.4g} {}", value, unit);
    value /= 1024;
  }
  return fmt::format("{:.4g} EiB", value);
}

std::string describe_device(ChipId device) {
  return device == kHostDevice ? "the host" : fmt::format("chip {}", device);
}

}  // namespace drypod
