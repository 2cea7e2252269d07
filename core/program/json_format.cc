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
struct Piece {
  std::string_view field;
  std::string_view text;
  int line = 0;
};

// Of the kinds that editors allow in JSON, and the text form's. Lines keep their numbers.
void blank_comments(std::string& text) {
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') is_quoted = !is_quoted;
    if (is_quoted) {
      i += text[i] == '\\' ? 1 : 0;
      continue;
    }
    size_t end = i;
    if (text[i] == '#' || text.compare(i, 2, "//") == 0) {
      end = std::min(text.find('\n', i), text.size());
    } else if (text.compare(i, 2, "/*") == 0) {
      end = text.find("*/", i + 2);
      if (end == std::string::npos) return;
      end += 2;
    }
    std::replace_if(&text[i], &text[end], [](char letter) { return letter != '\n'; }, ' ');
  }
}

// Protobuf's parser gives no places, so this finds them. It takes any text.
std::vector<Piece> pieces_of(std::string_view text, const std::filesystem::path& file) {
  size_t in_field = 0;
  std::vector<Piece> pieces;
  std::string_view field;
  std::optional<size_t> start;  // of the last piece, while it is open
  bool is_in_value = false;
  int depth = 0;
  int piece_depth = 1;
  int line = 1;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    line += letter == '\n' ? 1 : 0;
    if (trimmed(text.substr(i, 1)).empty()) continue;
    const bool closes = letter == '}' || letter == ']';
    if (depth == piece_depth && (closes || letter == ',')) {
      if (start) pieces.back().text = text.substr(*start, i - *start);
      start.reset();
      is_in_value &= piece_depth == 2 && !closes;
      if (closes) piece_depth = 1;
    } else if (depth == 1 && !start && (letter == ':' || letter == '[')) {
      is_in_value = true;
      piece_depth = letter == '[' ? 2 : 1;
    } else if (is_in_value && !start) {
      start = i;
      in_field = !pieces.empty() && pieces.back().field == field ? in_field + 1 : 1;
      require_few(in_field, file);
      pieces.push_back({field, text.substr(i), line});
    }
    depth += (letter == '{' || letter == '[' ? 1 : 0) - (closes ? 1 : 0);
    if (letter != '"') continue;
    const size_t first = i + 1;
    for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\' ? 1 : 0;
    if (!is_in_value) field = text.substr(first, i - first);
  }
  return pieces;
}

std::optional<std::string> complaint_about(std::string_view json, schema::Program& message) {
  const auto status =
      google::protobuf::util::JsonStringToMessage({json.data(), json.size()}, &message);
  if (status.ok()) return std::nullopt;
  const std::string complaint(status.message());
  return complaint.substr(0, complaint.find('\n'));
}

// Blames the first piece that is wrong by itself; or else the last, if the text stops in it.
[[noreturn]] void refuse(const std::vector<Piece>& pieces, std::string complaint, Frame place) {
  for (const Piece& piece : pieces) {
    schema::Program alone;
    const auto* const field =
        schema::Program::descriptor()->FindFieldByName(std::string(piece.field));
    const bool is_list = field != nullptr && field->is_repeated() && !field->is_map();
    const std::string json = is_list ? fmt::format("{{\"{}\": [{}]}}", piece.field, piece.text)
                                     : fmt::format("{{\"{}\": {}}}", piece.field, piece.text);
    place.line = piece.line;
    if (const std::optional<std::string> own = complaint_about(json, alone)) {
      complaint = *own;
      if (const size_t index = complaint.find("[0]"); index == piece.field.size())
        complaint.erase(index, 3);
      break;
    }
  }
  throw InputError(prefix_for(place) + std::string(trimmed(complaint)));
}

}  // namespace

void read_json(Program::Contents& contents) {
  std::string text = read_text_file(contents.file, kLargestText);
  blank_comments(text);
  const std::vector<Piece> pieces = pieces_of(text, contents.file);
  for (const Piece& piece : pieces) {
    contents.lines[std::string(piece.field)].push_back(piece.line);
    if (piece.field != "version") continue;
    const int64_t version = parse_count(trimmed(piece.text)).value_or(0);
    require_known_version(std::min<int64_t>(version, UINT32_MAX), contents.file);
  }
  if (std::optional<std::string> complaint = complaint_about(text, contents.message)) {
    refuse(pieces, std::move(*complaint), {contents.file.string(), 1});
  }
}

}  // namespace drypod::program
