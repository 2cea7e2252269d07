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

// Refuses a file of more than `most_bytes`.
std::string read_file(const std::filesystem::path& path, int64_t most_bytes);

// The same, with no byte-order mark, and with a lone CR taken for the end of a line.
std::string read_text_file(const std::filesystem::path& path, int64_t most_bytes);

std::string_view without_byte_order_mark(std::string_view text);

// An open file that is read and written by offset. Thread-safe.
class File {
 public:
  static File open_to_read(const std::filesystem::path& path);
  // Makes a new file beside `path`, which is untouched until `commit`. A device or pipe at `path`
  // is not replaced: it is written to then.
  static File replacement_for(const std::filesystem::path& path);

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  // Removes a replacement that was not committed.
  ~File();

  const std::filesystem::path& path() const { return path_; }
  int64_t size() const;
  // To read from. The file must not shrink while the bytes live.
  Payload map() const;
  void read(int64_t offset, std::span<std::byte> bytes) const;
  void write(int64_t offset, std::span<const std::byte> bytes) const;
  void write(int64_t offset, std::string_view text) const {
    write(offset, std::as_bytes(std::span(text)));
  }
  // Puts a replacement in its place, in one step.
  void commit();

 private:
  File(std::filesystem::path path, int descriptor);
  // The name that it has for now, or a link to it.
  std::filesystem::path draft() const;
  void stream_to_target() const;

  std::filesystem::path path_;
  int descriptor_;
  std::filesystem::path target_;  // `path_`, with links followed
  std::filesystem::path temporary_;
  bool has_name_ = false;  // `temporary_`
  bool is_stream_ = false;
};

// All of it or, on an error, none.
void write_file(const std::filesystem::path& path, std::string_view contents);

}  // namespace drypod
