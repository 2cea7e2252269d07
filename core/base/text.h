#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "drypod/core/base/ids.h"

// Small things that readers of text share.
namespace drypod {

std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);
// Each is trimmed. Blank text has none.
std::vector<std::string_view> split(std::string_view text, char separator);
// Nothing unless all of the text is a number from 0.
std::optional<int64_t> parse_count(std::string_view text);

// Fit for JSON and protobuf's strings: bytes that are not UTF-8 are written as \xNN.
std::string valid_utf8(std::string_view text);
// Also safe for a terminal: so are control characters, but for those in `kept`.
std::string printable(std::string_view text, std::string_view kept = "\n\t");
// Printable, on one line, and cut short if it is long.
std::string in_quotes(std::string_view name);
// "; did you mean 'x'?", if one of the names is near.
std::string suggestion(std::string_view wrong, const std::vector<std::string_view>& names);

// "chip 3", or "chips 0-255, 300".
std::string describe_chips(std::vector<ChipId> chips);

// "1.5 MiB".
std::string describe_bytes(int64_t bytes);
// "chip 3", or "the host".
std::string describe_device(ChipId device);

}  // namespace drypod
