#include "drypod/core/findings/sources.h"

#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <sstream>

#include "drypod/core/base/files.h"
#include "drypod/core/base/text.h"

namespace drypod {
namespace {

std::mutex added_mutex;
std::map<std::string, std::string> added;

std::string line_of(std::istream& text, int number) {
  std::string line;
  for (int i = 0; i < number; ++i) {
    if (!std::getline(text, line)) return "";
  }
  return std::string(trimmed(without_byte_order_mark(line)));
}

}  // namespace

void add_source(const std::string& name, std::string text) {
  const std::scoped_lock lock(added_mutex);
  added[name] = std::move(text);
}

std::string source_line(const Frame& frame) {
  if (std::error_code error; std::filesystem::is_regular_file(frame.file, error)) {
    std::ifstream file(frame.file);
    return line_of(file, frame.line);
  }
  const std::scoped_lock lock(added_mutex);
  const auto source = added.find(frame.file);
  if (source == added.end()) return "";
  std::istringstream text(source->second);
  return line_of(text, frame.line);
}

std::string short_path(const std::string& file) {
  std::error_code error;
  const std::string prefix = std::filesystem::current_path(error).string() + "/";
  return !error && file.starts_with(prefix) ? file.substr(prefix.size()) : file;
}

}  // namespace drypod
