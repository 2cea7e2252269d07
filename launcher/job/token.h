#pragma once

#include <string>

namespace drypod::launcher {

// Returns what the file holds, without the white space round it: nothing if no file is named, and
// standard input for "-". Throws InputError if it cannot be read, or holds no token.
std::string read_token(const std::string& file);

}  // namespace drypod::launcher
