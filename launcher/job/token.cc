#include "drypod/launcher/job/token.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "drypod/core/base/error.h"
#include "drypod/core/base/files.h"
#include "drypod/core/base/text.h"

namespace drypod::launcher {
namespace {

constexpr size_t kLongestToken = 4096;
// A recorded handshake lets an attacker test guesses offline.
constexpr size_t kShortestSafeToken = 16;

// The file may be a pipe.
std::string read_start(const std::string& file) {
  std::FILE* const stream = file == "-" ? stdin : std::fopen(file.c_str(), "rbe");
  std::string text(kLongestToken + 1, '\0');
  if (stream != nullptr) text.resize(std::fread(text.data(), 1, text.size(), stream));
  const int error = stream == nullptr || std::ferror(stream) != 0 ? errno : 0;
  if (stream != nullptr && stream != stdin) std::fclose(stream);
  if (error != 0) {
    throw InputError(fmt::format("cannot read the token in {}: {}", file, std::strerror(error)));
  }
  return text;
}

}  // namespace

std::string read_token(const std::string& file) {
  if (file.empty()) return {};
  std::string token = read_start(file);
  if (token.size() > kLongestToken) {
    throw InputError(fmt::format("the token in {} is over {} bytes long", file, kLongestToken));
  }
  token = std::string(trimmed(without_byte_order_mark(token)));
  if (token.empty()) throw InputError(fmt::format("the token file {} is empty", file));
  if (token.size() < kShortestSafeToken) {
    fmt::print(stderr, "drypod: warning: the token in {} is short enough to guess\n", file);
  }
  return token;
}

}  // namespace drypod::launcher
