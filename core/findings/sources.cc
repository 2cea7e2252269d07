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

std::vector<std::string> lines_of(std::istream& text, int first, int last) {
  std::vector<std::string> lines;
  std::string line;
  for (int number = 1; number <= last && std::getline(text, line); ++number) {
    if (line.ends_with('\r')) line.pop_back();
    if (number >= first) lines.emplace_back(without_byte_order_mark(line));
  }
  return lines;
}

}  // namespace

void add_source(const std::string& name, std::string text) {
  const std::scoped_lock lock(added_mutex);
  added[name] = std::move(text);
}

void add_source_if_unique(const std::string& name, const std::string& text) {
  const std::scoped_lock lock(added_mutex);
  if (std::string& known = added.try_emplace(name, text).first->second; known != text) known = "";
}

std::vector<std::string> source_lines(const std::string& file, int first, int last) {
  if (std::error_code error; std::filesystem::is_regular_file(file, error)) {
    std::ifstream text(file);
    return lines_of(text, first, last);
  }
  const std::scoped_lock lock(added_mutex);
  const auto source = added.find(file);
  if (source == added.end()) return {};
  std::istringstream text(source->second);
  return lines_of(text, first, last);
}

std::string source_line(const Frame& frame) {
  const std::vector<std::string> lines = source_lines(frame.file, frame.line, frame.line);
  return lines.empty() ? "" : std::string(trimmed(lines[0]));
}

std::string short_path(const std::string& file) {
  std::error_code error;
  const std::string prefix = std::filesystem::current_path(error).string() + "/";
  return !error && file.starts_with(prefix) ? file.substr(prefix.size()) : file;
}

}  // namespace drypod
