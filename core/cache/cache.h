#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace drypod {

// SHA-256, in hexadecimal.
std::string digest_of(std::string_view bytes);

// What has been compiled, kept on disk between runs. Any number of threads and processes may share
// one. A key must be a digest of all that its entry depends on, so an entry is never replaced by a
// different one of the same meaning. When it outgrows its bound, the entries that were used longest
// ago go. Files that it did not make are left alone.
class Cache {
 public:
  // The one that the environment names. Throws InputError if its bound is not a number.
  static Cache of_environment();

  // With an empty folder, it keeps nothing.
  Cache(std::filesystem::path folder, int64_t most_bytes)
      : folder_(std::move(folder)), most_bytes_(most_bytes) {}

  bool is_off() const { return folder_.empty(); }
  std::filesystem::path path_of(const std::string& key) const { return folder_ / key; }

  // Returns nothing for an entry that is missing or damaged.
  std::optional<std::string> find(const std::string& key) const;
  // Does nothing if the folder cannot be written.
  void store(const std::string& key, std::string_view contents) const;

  // An entry that is a folder, for another program to fill. It is not removed while this process
  // lives. Throws InputError.
  std::filesystem::path hold_folder(const std::string& key) const;

 private:
  void trim() const;

  std::filesystem::path folder_;
  int64_t most_bytes_;
};

}  // namespace drypod
