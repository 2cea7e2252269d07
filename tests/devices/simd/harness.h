#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>
#include <random>
#include <string>
#include <vector>

#include "drypod/devices/simd/kernels.h"

namespace drypod::simd {

inline std::mt19937 seeded_random() { return std::mt19937(1); }

// Runs a test once for each Highway target that was compiled and that this processor has.
class TargetTest : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  std::mt19937 random_ = seeded_random();
};

#define DRYPOD_ON_EVERY_TARGET(Suite)                                  \
  INSTANTIATE_TEST_SUITE_P(                                            \
      , Suite, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()), \
      [](const auto& info) { return std::string(hwy::TargetName(info.param)); })

// Widths on both sides of every vector length.
inline constexpr auto kWidths =
    std::to_array<int64_t>({1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 67, 131});

enum class Flush : uint8_t { kStart, kEnd };

// A block with one end against an inaccessible page, so that a stray read faults. The bytes around
// it and between its rows hold a pattern, which shows a stray write.
class Block {
 public:
  Block(Extent extent, int element_bytes, int64_t gap_elements = 0, Flush flush = Flush::kEnd)
      : extent_(extent),
        element_bytes_(element_bytes),
        stride_((extent.cols + gap_elements) * element_bytes) {
    const int64_t bytes =
        std::max<int64_t>(extent.rows * stride_ - gap_elements * element_bytes, 0);
    open_bytes_ = (bytes / page_ + 1) * page_;
    void* mapping =
        mmap(nullptr, open_bytes_ + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) throw std::bad_alloc();
    open_ = static_cast<std::byte*>(mapping) + page_;
    mprotect(open_, open_bytes_, PROT_READ | PROT_WRITE);
    std::fill_n(open_, open_bytes_, kPattern);
    data_ = flush == Flush::kStart ? open_ : open_ + open_bytes_ - bytes;
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() { munmap(open_ - page_, open_bytes_ + 2 * page_); }

  uint32_t get(int64_t row, int64_t col) const {
    uint32_t bits = 0;
    std::memcpy(&bits, at(row, col), element_bytes_);
    return bits;
  }

  void set(int64_t row, int64_t col, uint32_t bits) {
    std::memcpy(at(row, col), &bits, element_bytes_);
  }

  template <typename Generator>
  void fill(Generator&& next) {
    for (int64_t row = 0; row < extent_.rows; ++row) {
      for (int64_t col = 0; col < extent_.cols; ++col) set(row, col, next());
    }
  }

  std::vector<uint32_t> elements() const {
    std::vector<uint32_t> all;
    all.reserve(extent_.rows * extent_.cols);
    for (int64_t row = 0; row < extent_.rows; ++row) {
      for (int64_t col = 0; col < extent_.cols; ++col) all.push_back(get(row, col));
    }
    return all;
  }

  bool surroundings_intact() const {
    const auto intact = [](const std::byte* from, const std::byte* to) {
      return std::count(from, to, kPattern) == to - from;
    };
    const std::byte* from = open_;
    for (int64_t row = 0; row < extent_.rows; ++row) {
      if (!intact(from, at(row, 0))) return false;
      from = at(row, extent_.cols);
    }
    return intact(from, open_ + open_bytes_);
  }

  Source source() const { return {.data = data_, .row_stride = stride_, .splat = false}; }
  Target target() { return {.data = data_, .row_stride = stride_}; }

 private:
  static constexpr std::byte kPattern{0xA5};

  std::byte* at(int64_t row, int64_t col) const {
    return data_ + row * stride_ + col * element_bytes_;
  }

  int64_t page_ = sysconf(_SC_PAGESIZE);
  Extent extent_;
  int element_bytes_;
  int64_t stride_;
  int64_t open_bytes_;
  std::byte* open_;
  std::byte* data_;
};

// The ways in which a source can cover a block.
enum class Form : uint8_t { kDense, kPadded, kOneRow, kOneColumn, kOneElement };
inline constexpr std::array kForms = {Form::kDense, Form::kPadded, Form::kOneRow, Form::kOneColumn,
                                      Form::kOneElement};

// A source that stores no more than its form needs.
class Operand {
 public:
  Operand(Form form, Extent extent, int element_bytes, Flush flush)
      : same_rows_(form == Form::kOneRow || form == Form::kOneElement),
        splat_(form == Form::kOneColumn || form == Form::kOneElement),
        block_({.rows = same_rows_ ? 1 : extent.rows, .cols = splat_ ? 1 : extent.cols},
               element_bytes, form == Form::kPadded ? 3 : 0, flush) {}

  Block& block() { return block_; }

  uint32_t get(int64_t row, int64_t col) const {
    return block_.get(same_rows_ ? 0 : row, splat_ ? 0 : col);
  }

  Source source() const {
    const Source stored = block_.source();
    return {.data = stored.data, .row_stride = same_rows_ ? 0 : stored.row_stride, .splat = splat_};
  }

 private:
  bool same_rows_;
  bool splat_;
  Block block_;
};

// What `kernel` gives for single elements, each held in the low bits of a word.
inline uint32_t apply_once(Kernel kernel, std::array<uint32_t, 3> operands) {
  std::array<Source, 3> sources{};
  for (size_t i = 0; i < sources.size(); ++i) {
    sources[i].data = reinterpret_cast<const std::byte*>(&operands[i]);
  }
  uint32_t result = 0;
  kernel({.rows = 1, .cols = 1}, {.data = reinterpret_cast<std::byte*>(&result)}, sources.data());
  return result;
}

}  // namespace drypod::simd
