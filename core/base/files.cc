#include "drypod/core/base/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <random>
#include <system_error>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"

namespace drypod {
namespace {

namespace fs = std::filesystem;

constexpr size_t kChunkBytes = 1 << 16;
constexpr const char* kOwnFiles = "/proc/self/fd";

[[noreturn]] void fail(std::string_view action, const fs::path& path, int error = errno) {
  throw InputError(fmt::format("cannot {} {}: {}", action, path.string(),
                               std::generic_category().message(error)));
}

}  // namespace

std::string read_file(const fs::path& path, int64_t most_bytes) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) fail("read", path, EISDIR);
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("read", path);
  const auto known_size = static_cast<int64_t>(fs::file_size(path, ignored));
  std::string text;
  std::array<char, kChunkBytes> chunk{};
  while (file) {
    file.read(chunk.data(), chunk.size());
    text.append(chunk.data(), file.gcount());
    if (std::max(known_size, std::ssize(text)) > most_bytes) {
      throw InputError(
          fmt::format("{} is over the limit of {}", path.string(), describe_bytes(most_bytes)));
    }
  }
  if (file.bad()) fail("read", path);
  return text;
}

std::string read_text_file(const fs::path& path, int64_t most_bytes) {
  std::string text = read_file(path, most_bytes);
  text.erase(0, text.size() - without_byte_order_mark(text).size());
  for (size_t at = text.find('\r'); at != std::string::npos; at = text.find('\r', at + 1)) {
    if (text[at + 1] != '\n') text[at] = '\n';
  }
  if (const size_t bad = find_invalid_utf8(text); bad != std::string::npos) {
    throw InputError(fmt::format("{}:{}: the text is not UTF-8; save the file as UTF-8",
                                 path.string(),
                                 1 + std::count(text.data(), text.data() + bad, '\n')));
  }
  return text;
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

File::File(fs::path path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

File::File(File&& other) noexcept
    : path_(std::move(other.path_)),
      descriptor_(std::exchange(other.descriptor_, -1)),
      target_(std::move(other.target_)),
      temporary_(std::move(other.temporary_)),
      has_name_(std::exchange(other.has_name_, false)),
      is_stream_(other.is_stream_) {}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (has_name_) ::unlink(temporary_.c_str());
}

File File::open_to_read(const fs::path& path) {
  if (std::error_code ignored; fs::is_directory(path, ignored)) fail("read", path, EISDIR);
  if (std::error_code ignored; fs::is_other(path, ignored)) fail("read", path, ESPIPE);
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail("read", path);
  return {path, descriptor};
}

File File::replacement_for(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::is_directory(status)) fail("write", path, EISDIR);
  if (fs::exists(status) && ::access(path.c_str(), W_OK) != 0) fail("write", path);
  File file(path, -1);
  file.is_stream_ = fs::is_other(status);
  file.target_ = file.is_stream_ ? path : fs::weakly_canonical(fs::absolute(path), error);
  if (file.target_.empty()) fail("write", path, error.value());
  const fs::path folder = file.is_stream_ ? fs::temp_directory_path() : file.target_.parent_path();
  file.temporary_ = folder / fmt::format(".drypod-{}-{:08x}", ::getpid(), std::random_device()());
  // A file with no name leaves nothing behind if the process is killed. Not every system has them.
  if (fs::exists(kOwnFiles, error))
    file.descriptor_ = ::open(folder.c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, 0666);
  if (file.descriptor_ < 0) {
    file.descriptor_ = ::open(file.temporary_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file.descriptor_ < 0) fail("write", path);
    file.has_name_ = true;
  }
  if (fs::is_regular_file(status))
    ::fchmod(file.descriptor_, static_cast<mode_t>(status.permissions()));
  return file;
}

File File::in_memory(std::string_view contents) {
  constexpr unsigned kExecutable =
      0x10;  // MFD_EXEC: Linux 6.3 may need it, and older ones refuse it
  int first = ::memfd_create("drypod", MFD_CLOEXEC | kExecutable);
  if (first < 0) first = ::memfd_create("drypod", MFD_CLOEXEC);
  const File unmoved("a file in memory", first);
  // If a standard stream is closed, its number must not be taken: a child's would replace it.
  File file(unmoved.path_, first < 0 ? -1 : ::fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  if (file.descriptor_ < 0) fail("make", file.path_);
  file.write(0, contents);
  return file;
}

int64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) fail("read", path_);
  return status.st_size;
}

Payload File::map() const {
  const auto length = static_cast<size_t>(size());
  if (length == 0) return {};
  void* const start = ::mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (start == MAP_FAILED) fail("read", path_);
  return Payload::adopt({start, [length](void* mapped) { ::munmap(mapped, length); }},
                        {static_cast<std::byte*>(start), length});
}

void File::read(int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pread(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("read", path_);
    if (count == 0) throw InputError(fmt::format("{} is cut short", path_.string()));
    bytes = bytes.subspan(count);
    offset += count;
  }
}

void File::write(int64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("write", path_);
    bytes = bytes.subspan(count);
    offset += count;
  }
}

void File::commit() {
  if (is_stream_) return stream_to_target();
  if (!has_name_ && ::linkat(AT_FDCWD, open_path().c_str(), AT_FDCWD, temporary_.c_str(),
                             AT_SYMLINK_FOLLOW) != 0) {
    fail("write", path_);
  }
  has_name_ = true;
  if (::rename(temporary_.c_str(), target_.c_str()) != 0) fail("write", path_);
  has_name_ = false;
}

fs::path File::open_path() const {
  return has_name_ ? temporary_ : fs::path(kOwnFiles) / std::to_string(descriptor_);
}

void File::stream_to_target() const {
  std::ofstream target(target_, std::ios::binary);
  if (size() > 0) target << std::ifstream(open_path(), std::ios::binary).rdbuf();
  if (!target.flush()) fail("write", path_);
}

void write_file(const fs::path& path, std::string_view contents) {
  File file = File::replacement_for(path);
  file.write(0, contents);
  file.commit();
}

}  // namespace drypod
