#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace drypod::checks {

// Compresses a sequence of records, each a key and some numbers, so that a loop takes no room for
// each turn. One object either writes or reads one sequence. Not thread-safe.
//
// Writer and reader predict each record in the same way. Its key is the one that last followed the
// previous key. Each number changes as it last did for that key, unless a small table knows better:
// after a wrong guess, it notes the change that followed this value, and this change. That covers
// counters and cycles. A run of right guesses is written as its length, and any other record as its
// key, a mask of the wrong numbers, and their errors.
class RecordCoder {
 public:
  static constexpr size_t kMostNumbers = 32;
  using Visit = std::function<bool(uint64_t key, std::span<const uint64_t> numbers)>;

  // Records with one key have equally many numbers.
  void write(uint64_t key, std::span<const uint64_t> numbers);
  std::string finish();

  // `width_of` gives a key's count of numbers. Returns false if the bytes are malformed, or if
  // `visit` does.
  bool read(std::string_view bytes, const std::function<size_t(uint64_t key)>& width_of,
            const Visit& visit);

 private:
  struct Number {
    uint64_t value = 0;
    uint64_t change = 0;
    int misses = 0;
  };

  struct Kind {
    uint64_t key = 0;
    std::vector<Number> numbers;
    Kind* next = nullptr;
  };

  struct Hint {
    uint64_t context = 0;
    uint64_t change = 0;
  };

  Kind* expected() const { return last_ != nullptr ? last_->next : nullptr; }
  Kind& advance_to(uint64_t key, size_t width);
  static std::array<uint64_t, 2> contexts_of(const Kind& kind, size_t index);
  uint64_t predict(const Kind& kind, size_t index) const;
  void update(Kind& kind, size_t index, uint64_t error, uint64_t value);

  std::unordered_map<uint64_t, Kind> kinds_;
  Kind* last_ = nullptr;
  std::vector<Hint> hints_;
  uint64_t run_ = 0;
  std::string bytes_;
};

}  // namespace drypod::checks
