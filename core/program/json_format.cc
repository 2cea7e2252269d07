#include <fmt/format.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <optional>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/core/program/formats.h"
#include "drypod/core/program/upgrade.h"

namespace drypod::program {
namespace {

// A top-level value, or an element of a top-level list.
struct TopValue {
  std::string_view field;
  std::string_view text;
  int line = 0;
};

// The length of the Infinity, -Infinity or NaN that `text` starts with, or 0.
size_t non_finite_length(std::string_view text) {
  for (const std::string_view word : {"Infinity", "-Infinity", "NaN"}) {
    if (text.starts_with(word)) return word.size();
  }
  return 0;
}

// Rewrites two extensions of JSON for protobuf's parser. Comments (#, // and /* */) become blanks.
// The non-finite numbers, which Python writes bare, get quotes. Lines keep their numbers.
std::string to_strict_json(std::string_view text) {
  std::string json;
  json.reserve(text.size());
  while (!text.empty()) {
    size_t length = 1;
    if (text[0] == '"') {
      while (length < text.size() && text[length] != '"') length += text[length] == '\\' ? 2 : 1;
      json += text.substr(0, ++length);
    } else if (text[0] == '#' || text.starts_with("//")) {
      length = text.find('\n');
    } else if (text.starts_with("/*")) {
      const size_t end = text.find("*/", 2);
      if (end == std::string_view::npos) return json.append(text);
      length = end + 2;
      json.append(" ").append(std::ranges::count(text.substr(0, length), '\n'), '\n');
    } else if (const size_t word = non_finite_length(text); word > 0) {
      length = word;
      json += fmt::format("\"{}\"", text.substr(0, length));
    } else {
      json += text[0];
    }
    text.remove_prefix(std::min(length, text.size()));
  }
  return json;
}

// Finds each top-level value and its line, since protobuf's parser reports no places. It tracks
// only quotes and bracket depth, so it accepts malformed text. A value starts after a colon at
// depth 1, or inside a list there, and ends at the next comma or closing bracket of the same depth.
std::vector<TopValue> top_values_of(std::string_view text, const std::filesystem::path& file) {
  size_t in_field = 0;
  std::vector<TopValue> values;
  std::string_view field;
  size_t start = 0;  // of the last value while it is open, or else 0
  bool is_in_value = false;
  int depth = 0;
  int value_depth = 1;
  int line = 1;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    line += letter == '\n' ? 1 : 0;
    if (trimmed(text.substr(i, 1)).empty()) continue;
    const bool closes = letter == '}' || letter == ']';
    if (depth == value_depth && (closes || letter == ',')) {
      if (start != 0) values.back().text = text.substr(start, i - start);
      start = 0;
      is_in_value &= value_depth == 2 && !closes;
      if (closes) value_depth = 1;
    } else if (depth == 1 && start == 0 && (letter == ':' || letter == '[')) {
      is_in_value = true;
      value_depth = letter == '[' ? 2 : 1;
    } else if (is_in_value && start == 0) {
      start = i;
      in_field = !values.empty() && values.back().field == field ? in_field + 1 : 1;
      require_few(in_field, file);
      values.push_back({field, text.substr(i), line});
    }
    depth += (letter == '{' || letter == '[' ? 1 : 0) - (closes ? 1 : 0);
    if (letter != '"') continue;
    const size_t first = i + 1;
    for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\' ? 1 : 0;
    if (!is_in_value) field = text.substr(first, i - first);
  }
  return values;
}

std::optional<std::string> parse_error_in(std::string_view json, schema::Program& message) {
  const auto status =
      google::protobuf::util::JsonStringToMessage({json.data(), json.size()}, &message);
  if (status.ok()) return std::nullopt;
  const std::string error(status.message());
  return error.substr(0, error.find('\n'));
}

// Finds the line of an error by parsing each value alone. It reports the first that fails, or else
// the last, where the text was probably cut short.
[[noreturn]] void refuse(const std::vector<TopValue>& values, std::string error, Frame place) {
  for (const TopValue& value : values) {
    schema::Program alone;
    const auto* const field =
        schema::Program::descriptor()->FindFieldByName(std::string(value.field));
    const bool is_list = field != nullptr && field->is_repeated() && !field->is_map();
    const std::string json = is_list ? fmt::format("{{\"{}\": [{}]}}", value.field, value.text)
                                     : fmt::format("{{\"{}\": {}}}", value.field, value.text);
    place.line = value.line;
    if (const std::optional<std::string> own = parse_error_in(json, alone)) {
      error = *own;
      if (const size_t index = error.find("[0]"); index == value.field.size())
        error.erase(index, 3);
      break;
    }
  }
  throw InputError(prefix_for(place) + std::string(trimmed(error)));
}

}  // namespace

void read_json(Program::Contents& contents) {
  const std::string text = to_strict_json(read_text_file(contents.file, kLargestText));
  const std::vector<TopValue> values = top_values_of(text, contents.file);
  for (const TopValue& value : values) {
    contents.lines[std::string(value.field)].push_back(value.line);
    if (value.field != "version") continue;
    const int64_t version = parse_count(trimmed(value.text)).value_or(0);
    require_known_version(std::min<int64_t>(version, UINT32_MAX), contents.file);
  }
  if (std::optional<std::string> error = parse_error_in(text, contents.message)) {
    refuse(values, std::move(*error), {contents.file.string(), 1});
  }
}

}  // namespace drypod::program
