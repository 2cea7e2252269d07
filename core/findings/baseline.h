#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "drypod/core/findings/finding.h"

namespace drypod {

// The known findings of a project, from its `--baseline` file. Not thread-safe.
//
// An entry names a finding by its kind, its message without numbers, and the file, function and
// text of its lines inside the kernel. So it survives moved lines and other shapes. In one run it
// stands for one set of line numbers, so a copy of an accepted fault is still new.
class Baseline {
 public:
  // With `is_updated`, it accepts every finding, and the file need not exist. Throws InputError.
  Baseline(const std::filesystem::path& file, bool is_updated);

  bool accept(const Finding& finding);
  // One for each entry that has been used.
  std::vector<Finding> accepted() const;
  // A line about each entry that no finding has used.
  std::vector<std::string> describe_stale() const;

  // Writes the entries that were used, and with `keeps_stale` the others too. Returns how many.
  // Throws InputError.
  size_t write(bool keeps_stale) const;

 private:
  struct Line {
    std::string file;
    std::string function;
    std::string source;

    friend auto operator<=>(const Line&, const Line&) = default;
  };
  struct Key {
    std::set<std::vector<Line>> sites;
    std::string kind;
    std::string message;

    friend auto operator<=>(const Key&, const Key&) = default;
  };
  struct Entry {
    std::string reason;
    std::optional<Finding> finding;
  };

  void read();
  Key key_of(const Finding& finding) const;
  std::string portable_path(const std::string& file) const;

  std::filesystem::path file_;
  bool is_updated_;
  std::multimap<Key, Entry> entries_;
};

}  // namespace drypod
