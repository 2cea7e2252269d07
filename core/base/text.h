#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "drypod/core/base/ids.h"

// Helpers to parse text, and to word messages.
namespace drypod {

std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);
// Trims each part. Returns no parts for blank text.
std::vector<std::string_view> split(std::string_view text, char separator);
// Returns nothing unless the whole text is a non-negative decimal integer.
std::optional<int64_t> parse_count(std::string_view text);

// The offset of the first byte that is not part of a UTF-8 character, or npos.
size_t find_invalid_utf8(std::string_view text);
// Writes such bytes as \xNN, so that the text can go in JSON or a protobuf string.
std::string valid_utf8(std::string_view text);
// As `valid_utf8`, and also escapes the control characters not in `kept`, for a terminal.
std::string printable(std::string_view text, std::string_view kept = "\n\t");
// Quotes a name for a message: printable, on one line, and cut short if it is long.
std::string in_quotes(std::string_view name);
// "; did you mean 'x'?" if one of the names is a few edits away from `wrong`, or else "".
std::string suggestion(std::string_view wrong, const std::vector<std::string_view>& names);

// "chip 3", or "chips 0-255, 300".
std::string describe_numbered(std::string_view noun, std::vector<int> numbers);
std::string describe_chips(std::vector<ChipId> chips);

// "1.5 MiB".
std::string describe_bytes(int64_t bytes);
// "chip 3", or "the host".
std::string describe_device(ChipId device);

}  // namespace drypod
