#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>

#include "drypod/core/base/files.h"
#include "drypod/core/program/contents.h"

// The three forms of a program's file. Everything here throws InputError. A reader fills in the
// contents from their `file`, and refuses a newer version before it complains of anything else.
namespace drypod::program {

inline constexpr int64_t kLargestText = int64_t{256} << 20;

// Throws if a repeated field has too many entries. Readers count before they parse, since a parsed
// message takes far more memory than its file.
void require_few(size_t entries, const std::filesystem::path& file);

void read_text(Program::Contents& contents);
void read_json(Program::Contents& contents);
void read_binary(Program::Contents& contents);

// Writes a .binpb file, streaming its blobs to disk. Nothing is at the path before `finish`. For
// one thread at a time.
class BinaryWriter {
 public:
  explicit BinaryWriter(const std::filesystem::path& path) : file_(File::replacement_for(path)) {}

  // Both return the blob's number. `intern` reuses an equal one, if that is among the recent.
  uint32_t add(std::span<const std::byte> blob);
  uint32_t intern(std::span<const std::byte> blob);
  // Writes a part of the program. A reader merges the parts in order. `finish` takes the last.
  void append(const schema::Program& part);
  void finish(const schema::Program& part);

 private:
  struct Written {
    uint32_t number;
    int64_t offset;
    size_t size;
  };

  bool holds(const Written& written, std::span<const std::byte> blob) const;

  File file_;
  int64_t end_ = 0;
  uint32_t blobs_ = 0;
  size_t ops_ = 0;
  size_t expectations_ = 0;
  size_t bytes_of_parts_ = 0;
  std::unordered_multimap<size_t, Written> by_hash_;
};

}  // namespace drypod::program
