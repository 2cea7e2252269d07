#include "drypod/core/findings/baseline.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <span>

#include "drypod/core/base/error.h"
#include "drypod/core/base/files.h"
#include "drypod/core/base/text.h"
#include "drypod/core/findings/sources.h"
#include "drypod/core/proto/report.pb.h"
#include "drypod/core/proto/text.h"

namespace drypod {
namespace {

constexpr uint32_t kVersion = 1;
constexpr int64_t kLargestFile = 64 << 20;

// The callers of a kernel are left out: JAX traces it once, under whichever calls it first.
std::span<const Frame> frames_in_kernel(const Site& site) {
  const std::span<const Frame> stack = site.stack;
  return stack.first(std::min<size_t>(std::max(site.kernel_frames, 1), stack.size()));
}

std::set<std::vector<int>> line_numbers(const Finding& finding) {
  std::set<std::vector<int>> sites;
  for (const Site& site : finding.sites) {
    std::vector<int> lines;
    for (const Frame& frame : frames_in_kernel(site)) lines.push_back(frame.line);
    sites.insert(std::move(lines));
  }
  return sites;
}

// Drops slices, and writes N for each number that is no part of a name.
std::string without_numbers(std::string_view message) {
  std::string text;
  bool is_in_slice = false;
  char previous = ' ';
  for (const char letter : message) {
    const bool is_digit = std::isdigit(static_cast<uint8_t>(letter)) != 0;
    if (letter == '[' || letter == ']') {
      is_in_slice = letter == '[';
    } else if (!is_in_slice && is_digit && previous == ' ') {
      if (!text.ends_with('N')) text += 'N';
    } else if (!is_in_slice) {
      text += previous = letter;
    }
  }
  return valid_utf8(text);
}

}  // namespace

Baseline::Baseline(const std::filesystem::path& file, bool is_updated)
    : file_(std::filesystem::absolute(file).lexically_normal()), is_updated_(is_updated) {
  if (is_updated) File::replacement_for(file_);  // only to find out now whether it can be written
  if (std::error_code ignored; std::filesystem::exists(file_, ignored)) {
    read();
  } else if (!is_updated) {
    throw InputError(
        fmt::format("there is no baseline {}; --update-baseline writes one", file.string()));
  }
}

bool Baseline::accept(const Finding& finding) {
  Key key = key_of(finding);
  const auto [first, end] = entries_.equal_range(key);
  const std::set<std::vector<int>> lines = line_numbers(finding);
  const auto has_these_lines = [&](const auto& entry) {
    return entry.second.finding && line_numbers(*entry.second.finding) == lines;
  };
  if (std::any_of(first, end, has_these_lines)) return true;

  auto entry = std::find_if(first, end, [](const auto& each) { return !each.second.finding; });
  if (entry == end && !is_updated_) return false;
  if (entry == end) entry = entries_.emplace(std::move(key), Entry());
  entry->second.finding = finding;
  return true;
}

std::vector<Finding> Baseline::accepted() const {
  std::vector<Finding> findings;
  for (const auto& [key, entry] : entries_) {
    if (entry.finding) findings.push_back(*entry.finding);
  }
  return findings;
}

std::vector<std::string> Baseline::describe_stale() const {
  std::vector<std::string> lines;
  for (const auto& [key, entry] : entries_) {
    if (entry.finding) continue;
    std::string line = fmt::format("{}: {}", key.kind, key.message);
    if (!key.sites.empty() && !key.sites.begin()->empty()) {
      const Line& first = key.sites.begin()->front();
      line += fmt::format(", at `{}` in {}", first.source, first.file);
    }
    lines.push_back(printable(line, ""));
  }
  return lines;
}

size_t Baseline::write(bool keeps_stale) const {
  proto::Baseline baseline;
  baseline.set_version(kVersion);
  for (const auto& [key, entry] : entries_) {
    if (!entry.finding && !keeps_stale) continue;
    proto::Baseline::Entry& out = *baseline.add_accepted();
    out.set_kind(key.kind);
    out.set_message(key.message);
    out.set_reason(entry.reason);
    for (const std::vector<Line>& stack : key.sites) {
      proto::Baseline::Site& site = *out.add_sites();
      for (const Line& line : stack) {
        proto::Baseline::Line& added = *site.add_stack();
        added.set_file(line.file);
        added.set_function(line.function);
        added.set_source(line.source);
      }
    }
  }
  write_file(file_, to_json(baseline));
  return baseline.accepted_size();
}

void Baseline::read() {
  const std::string text = read_text_file(file_, kLargestFile);
  if (trimmed(text).empty()) return;
  proto::Baseline baseline;
  parse_json(text, file_.string() + " is not a baseline", baseline);
  if (baseline.version() > kVersion) {
    throw InputError(fmt::format("{} is of version {}, and this drypod reads up to version {}",
                                 file_.string(), baseline.version(), kVersion));
  }
  for (const proto::Baseline::Entry& entry : baseline.accepted()) {
    Key key{.kind = entry.kind(), .message = entry.message()};
    for (const proto::Baseline::Site& site : entry.sites()) {
      std::vector<Line> stack;
      for (const proto::Baseline::Line& line : site.stack()) {
        stack.push_back({line.file(), line.function(), line.source()});
      }
      key.sites.insert(std::move(stack));
    }
    entries_.emplace(std::move(key), Entry{.reason = entry.reason()});
  }
}

Baseline::Key Baseline::key_of(const Finding& finding) const {
  Key key{.kind = std::string(name_of(finding.kind)), .message = without_numbers(finding.message)};
  for (const Site& site : finding.sites) {
    std::vector<Line> stack;
    for (const Frame& frame : frames_in_kernel(site)) {
      const std::string source = source_line(frame);
      stack.push_back({valid_utf8(portable_path(frame.file)), valid_utf8(frame.function),
                       source.empty() ? fmt::format("line {}", frame.line) : valid_utf8(source)});
    }
    key.sites.insert(std::move(stack));
  }
  return key;
}

// The same in every checkout and every Python environment.
std::string Baseline::portable_path(const std::string& file) const {
  constexpr std::string_view kInstalled = "-packages/";
  if (const size_t at = file.rfind(kInstalled); at != std::string::npos) {
    return file.substr(at + kInstalled.size());
  }
  std::error_code error;
  const std::filesystem::path relative =
      std::filesystem::relative(file, file_.parent_path(), error);
  return error || !file.starts_with('/') ? file : relative.string();
}

}  // namespace drypod
