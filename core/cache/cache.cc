#include "drypod/core/cache/cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/sha.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "drypod/core/base/error.h"
#include "drypod/core/base/files.h"
#include "drypod/core/base/log.h"
#include "drypod/core/base/text.h"

namespace drypod {
namespace {

namespace fs = std::filesystem;

constexpr size_t kDigestLetters = size_t{2} * SHA256_DIGEST_LENGTH;
constexpr std::string_view kFolderPrefix = "ttnn-";
constexpr size_t kFolderLetters = 16;
constexpr int64_t kDefaultMebibytes = 2048;
constexpr int64_t kMostMebibytes = int64_t{1} << 30;
// The folder is measured about once for each such part of its bound that is stored.
constexpr int64_t kTrimsPerBound = 32;

struct Entry {
  fs::file_time_type used;
  fs::path path;
  int64_t bytes = 0;
};

fs::path default_folder() {
  const char* const shared = std::getenv("XDG_CACHE_HOME");
  if (shared != nullptr && *shared == '/') return fs::path(shared) / "drypod";
  const char* const home = std::getenv("HOME");
  return home != nullptr && *home == '/' ? fs::path(home) / ".cache/drypod" : fs::path();
}

bool is_entry_name(std::string_view name) {
  const bool is_folder = name.starts_with(kFolderPrefix);
  if (is_folder) name.remove_prefix(kFolderPrefix.size());
  return name.size() == (is_folder ? kFolderLetters : kDigestLetters) &&
         name.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

// Links are not followed. Another process may be removing files meanwhile.
int64_t bytes_in(const fs::path& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return 0;
  int64_t bytes = status.st_size;
  if (!S_ISDIR(status.st_mode)) return bytes;
  std::error_code error;
  for (fs::directory_iterator item(path, error), end; !error && item != end;
       item.increment(error)) {
    bytes += bytes_in(item->path());
  }
  return bytes;
}

// Entries hold the user's code and constants. A folder that exists is left as it is.
void make_private(const fs::path& folder) {
  std::error_code ignored;
  if (fs::create_directories(folder, ignored))
    fs::permissions(folder, fs::perms::owner_all, ignored);
}

void note_use(const fs::path& path) { utimensat(AT_FDCWD, path.c_str(), nullptr, 0); }

// An entry's file starts with the digest of the rest. Returns nothing for any other file.
std::optional<std::string> read_entry(const fs::path& path, int64_t most_bytes) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return std::nullopt;
  try {
    std::string bytes = read_file(path, most_bytes);
    const std::string digest = bytes.substr(0, kDigestLetters);
    bytes.erase(0, kDigestLetters);
    if (digest != digest_of(bytes)) return std::nullopt;
    return bytes;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

// Other programs name files by their digests too.
bool is_ours(const fs::path& path, int64_t bytes) {
  return path.filename().native().starts_with(kFolderPrefix) || read_entry(path, bytes).has_value();
}

bool remove_unless_held(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (descriptor < 0) return errno == ENOENT;
  const bool is_free = flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
  std::error_code error;
  if (is_free) fs::remove_all(path, error);
  close(descriptor);
  return is_free && !error;
}

}  // namespace

std::string digest_of(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

Cache Cache::of_environment() {
  const char* const folder = std::getenv("DRYPOD_CACHE_DIR");
  const char* const bound = std::getenv("DRYPOD_CACHE_MIB");
  const std::optional<int64_t> mebibytes =
      bound != nullptr ? parse_count(trimmed(bound)) : kDefaultMebibytes;
  if (!mebibytes || *mebibytes == 0 || *mebibytes > kMostMebibytes) {
    throw InputError("DRYPOD_CACHE_MIB must be a positive number of MiB, and is " +
                     in_quotes(bound != nullptr ? bound : ""));
  }
  return {folder != nullptr ? fs::path(folder) : default_folder(), *mebibytes << 20};
}

std::optional<std::string> Cache::find(const std::string& key) const {
  if (is_off()) return std::nullopt;
  std::optional<std::string> contents = read_entry(path_of(key), most_bytes_);
  if (contents) note_use(path_of(key));
  return contents;
}

// Measuring the folder at every store would be slow, and a count would need a lock between
// processes. So the contents' digest draws the stores that do it, in proportion to their sizes.
void Cache::store(const std::string& key, std::string_view contents) const {
  if (is_off() || std::ssize(contents) > most_bytes_ / 2) return;
  const std::string digest = digest_of(contents);
  try {
    make_private(folder_);
    write_file(path_of(key), digest + std::string(contents));
  } catch (const InputError& error) {
    log_debug("an entry is not cached: {}", error.what());
    return;
  }
  const auto draw = static_cast<int64_t>(std::stoull(digest.substr(0, 15), nullptr, 16));
  if (draw % (most_bytes_ / kTrimsPerBound + 1) <= std::ssize(contents)) trim();
}

fs::path Cache::hold_folder(const std::string& key) const {
  const fs::path path =
      fs::absolute(folder_) / (std::string(kFolderPrefix) + key.substr(0, kFolderLetters));
  make_private(folder_);
  note_use(path);
  trim();
  // The lock is on a folder that has been removed if another process trimmed in between.
  while (true) {
    std::error_code error;
    fs::create_directories(path, error);
    const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_DIRECTORY);
    if (descriptor < 0 && errno == ENOENT && !error) continue;
    if (descriptor < 0) {
      throw InputError(fmt::format("cannot write {}: {}", path.string(),
                                   error ? error.message() : std::strerror(errno)));
    }
    flock(descriptor, LOCK_SH);
    if (struct stat status{}; fstat(descriptor, &status) != 0 || status.st_nlink > 0) return path;
    close(descriptor);
  }
}

// It leaves room for what will be stored before the next time.
void Cache::trim() const {
  std::vector<Entry> entries;
  int64_t bytes = 0;
  std::error_code error;
  for (fs::directory_iterator item(folder_, error), end; !error && item != end;
       item.increment(error)) {
    if (!is_entry_name(item->path().filename().native())) continue;
    std::error_code ignored;
    entries.push_back({item->last_write_time(ignored), item->path(), bytes_in(item->path())});
    bytes += entries.back().bytes;
  }
  std::ranges::sort(entries, {}, &Entry::used);
  for (const Entry& entry : entries) {
    if (bytes <= most_bytes_ - most_bytes_ / 4) break;
    if (!is_ours(entry.path, entry.bytes) || remove_unless_held(entry.path)) bytes -= entry.bytes;
  }
}

}  // namespace drypod
