#pragma once

#include <cstddef>
#include <cstdint>

namespace drypod::tile {

// Which lines of a memory something has written. A line is 16 bytes, the unit in which transfers
// are aligned, and it counts as written if any of it is. It is a view of one mark for each line.
// Any thread may call it; as for the memory itself, only the kernels' synchronisation orders the
// calls.
class WrittenLines {
 public:
  static constexpr uint64_t kLineBytes = 16;

  // Everything is written, and stays so.
  WrittenLines() = default;
  // Marks are zero at first, and `starts_written` says what that means.
  WrittenLines(std::byte* marks, bool starts_written)
      : marks_(reinterpret_cast<uint8_t*>(marks)), written_(starts_written ? 0 : 1) {}

  // Whether there are bytes, and none of their lines is written.
  bool has_none(uint64_t address, uint64_t bytes) const;

  void add(uint64_t address, uint64_t bytes) const;
  // Lines that reach outside the bytes stay as they are.
  void remove(uint64_t address, uint64_t bytes) const;
  // Call after `add`, for bytes that were copied: those that were not written at their source.
  void inherit(uint64_t address, uint64_t bytes, const WrittenLines& from, uint64_t source) const;

 private:
  uint8_t* marks_ = nullptr;
  uint8_t written_ = 0;
};

}  // namespace drypod::tile
