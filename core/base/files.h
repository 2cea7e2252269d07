#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "drypod/core/base/payload.h"

// Everything here throws InputError, naming the file and the system's reason.
namespace drypod {

// Returns the whole file, which may be a pipe. Refuses one of more than `most_bytes`.
std::string read_file(const std::filesystem::path& path, int64_t most_bytes);

// As `read_file`, for UTF-8 only. Drops a byte-order mark, and turns a lone CR into LF.
std::string read_text_file(const std::filesystem::path& path, int64_t most_bytes);

std::string_view without_byte_order_mark(std::string_view text);

// An open file that is read and written by offset. Its const methods are thread-safe.
class File {
 public:
  static File open_to_read(const std::filesystem::path& path);
  // Makes a temporary file that `commit` renames to `path`. If `path` is a device or a pipe,
  // `commit` copies the contents to it instead.
  static File replacement_for(const std::filesystem::path& path);
  // A file with no name, which starts with `contents` and may be executed.
  static File in_memory(std::string_view contents);

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  // Removes a replacement that was not committed.
  ~File();

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  // A path that opens this file, even while it has no name of its own.
  std::filesystem::path open_path() const;
  int64_t size() const;
  // Maps the file read-only. It must not shrink while the payload lives.
  Payload map() const;
  void read(int64_t offset, std::span<std::byte> bytes) const;
  void write(int64_t offset, std::span<const std::byte> bytes) const;
  void write(int64_t offset, std::string_view text) const {
    write(offset, std::as_bytes(std::span(text)));
  }
  // Moves a replacement to its path, atomically.
  void commit();

 private:
  File(std::filesystem::path path, int descriptor);
  void stream_to_target() const;

  std::filesystem::path path_;
  int descriptor_;
  std::filesystem::path target_;  // `path_`, with links followed
  std::filesystem::path temporary_;
  bool has_name_ = false;  // whether the file is linked at `temporary_`
  bool is_stream_ = false;
};

// Replaces the file atomically: after an error, the old one is unchanged.
void write_file(const std::filesystem::path& path, std::string_view contents);

}  // namespace drypod
