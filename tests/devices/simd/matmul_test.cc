#include "drypod/devices/simd/matmul.h"

#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <random>
#include <thread>
#include <vector>

#include "harness.h"

namespace drypod::simd {
namespace {

// On both sides of every tile and panel size, and with no terms or no elements.
constexpr auto kShapes = std::to_array<MatmulShape>({
    {1, 1, 1},     {1, 131, 70}, {67, 1, 33},   {2, 3, 5},     {3, 17, 1},
    {4, 8, 16},    {5, 33, 9},   {6, 64, 128},  {7, 48, 129},  {8, 128, 128},
    {11, 65, 257}, {32, 32, 32}, {13, 97, 600}, {150, 70, 40}, {130, 135, 140},
    {530, 9, 130}, {5, 7, 0},    {0, 7, 5},     {5, 0, 7},
});

// A factor with `rows` and `cols` as the product sees them.
template <typename T>
class Matrix {
 public:
  Matrix(int64_t rows, int64_t cols, bool transposed, int64_t gap)
      : transposed_(transposed),
        block_(transposed ? Extent{cols, rows} : Extent{rows, cols}, sizeof(T), gap) {}

  Block& block() { return block_; }

  T get(int64_t row, int64_t col) const {
    const Factor<T> stored = factor();
    return stored.data[transposed_ ? col * stored.row_stride + row : row * stored.row_stride + col];
  }

  Factor<T> factor() const {
    const Source source = block_.source();
    return {.data = reinterpret_cast<const T*>(source.data),
            .row_stride = source.row_stride / int64_t{sizeof(T)},
            .transposed = transposed_};
  }

 private:
  bool transposed_;
  Block block_;
};

// Multiplies in every shape and orientation. `check` verifies an element, given its row and column
// and what it was added to.
template <typename T, typename Sum = T, typename Generator, typename Check>
void check_products(Generator next, Check check) {
  for (const MatmulShape shape : kShapes) {
    for (int variant = 0; variant < 8; ++variant) {
      const bool accumulate = (variant & 4) != 0;
      Matrix<T> lhs(shape.m, shape.k, (variant & 1) != 0, variant % 3);
      Matrix<T> rhs(shape.k, shape.n, (variant & 2) != 0, variant % 3);
      Block out({shape.m, shape.n}, sizeof(Sum));
      lhs.block().fill(next);
      rhs.block().fill(next);
      // As a float this is NaN, which would survive a multiplication by zero.
      out.fill([&] { return accumulate ? next() << 8 * (sizeof(Sum) - sizeof(T)) : UINT32_MAX; });
      const std::vector<uint32_t> before = out.elements();
      matmul(shape, lhs.factor(), rhs.factor(), reinterpret_cast<Sum*>(out.target().data),
             accumulate);
      std::vector<T> left(shape.k);
      std::vector<T> right(shape.k);
      for (int64_t row = 0; row < shape.m; ++row) {
        for (int64_t k = 0; k < shape.k; ++k) left[k] = lhs.get(row, k);
        for (int64_t col = 0; col < shape.n; ++col) {
          for (int64_t k = 0; k < shape.k; ++k) right[k] = rhs.get(k, col);
          const auto start = std::bit_cast<Sum>(accumulate ? before[row * shape.n + col] : 0U);
          ASSERT_TRUE(check(left, right, start, std::bit_cast<Sum>(out.get(row, col))))
              << shape.m << "x" << shape.n << "x" << shape.k << ", variant " << variant << ", at "
              << row << ", " << col;
        }
      }
      ASSERT_TRUE(out.surroundings_intact());
    }
  }
}

// Whether `got` is as near the dot product as a sum in floats must be, in any order.
bool near_dot(const std::vector<float>& left, const std::vector<float>& right, float start,
              float got) {
  double sum = start;
  double size = std::abs(start);
  for (size_t k = 0; k < left.size(); ++k) {
    const double term = static_cast<double>(left[k]) * right[k];
    sum += term;
    size += std::abs(term);
  }
  if (std::isnan(sum)) return std::isnan(got);
  if (std::isinf(sum)) return got == sum;
  return std::abs(got - sum) <= static_cast<double>(left.size() + 1) * 0x1p-24 * size;
}

class FloatMatmulTest : public TargetTest {
 protected:
  std::vector<float> random_floats(int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = normal_(random_);
    return values;
  }

  std::normal_distribution<float> normal_;
};
DRYPOD_ON_EVERY_TARGET(FloatMatmulTest);

using IntegerMatmulTest = TargetTest;
DRYPOD_ON_EVERY_TARGET(IntegerMatmulTest);

TEST_P(FloatMatmulTest, SumsAreWithinRounding) {
  check_products<float>([&] { return std::bit_cast<uint32_t>(normal_(random_)); }, near_dot);
}

TEST_P(FloatMatmulTest, InfinitiesAndNansReachOnlyTheirOwnElements) {
  const auto next = [&] {
    const auto draw = static_cast<int>(random_() % 400);
    if (draw < 2) return std::bit_cast<uint32_t>(draw == 0 ? INFINITY : NAN);
    return std::bit_cast<uint32_t>(static_cast<float>(draw % 7 - 3));
  };
  check_products<float>(next, near_dot);
}

TEST_P(FloatMatmulTest, Bf16SumsAreWithinRounding) {
  const auto next = [&] {
    return std::bit_cast<uint32_t>(random_() % 2000 == 0 ? INFINITY : normal_(random_)) >> 16;
  };
  const auto widen = [](const std::vector<Bf16>& values) {
    std::vector<float> wide(values.size());
    for (size_t i = 0; i < wide.size(); ++i)
      wide[i] = std::bit_cast<float>(uint32_t{values[i]} << 16);
    return wide;
  };
  check_products<Bf16, float>(next,
                              [&](const auto& left, const auto& right, float start, float got) {
                                return near_dot(widen(left), widen(right), start, got);
                              });
}

TEST_P(IntegerMatmulTest, SumsWrap) {
  const auto exact = [](const std::vector<int32_t>& left, const std::vector<int32_t>& right,
                        int32_t start, int32_t got) {
    auto sum = static_cast<uint32_t>(start);
    for (size_t k = 0; k < left.size(); ++k) sum += int64_t{left[k]} * right[k];
    return static_cast<uint32_t>(got) == sum;
  };
  check_products<int32_t>([&] { return static_cast<uint32_t>(random_()); }, exact);
}

TEST_P(FloatMatmulTest, ThreadsGetTheBitsOfALoneCall) {
  constexpr int kThreads = 4;
  constexpr int64_t kSide = 130;
  const std::vector<float> values = random_floats((kSide + kThreads) * kSide);
  const auto product = [&](int thread) {
    std::vector<float> out(kSide * kSide);
    const float* own = values.data() + thread * kSide;
    matmul({kSide, kSide, kSide}, {own, kSide, false}, {own, kSide, thread % 2 == 1}, out.data(),
           false);
    return out;
  };
  std::atomic<int> mismatches = 0;
  std::vector<std::jthread> threads(kThreads);
  std::vector<std::vector<float>> alone(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) alone[thread] = product(thread);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads[thread] = std::jthread([&, thread] {
      for (int round = 0; round < 40; ++round) mismatches += product(thread) != alone[thread];
    });
  }
  threads.clear();
  EXPECT_EQ(mismatches, 0);
}

TEST_P(FloatMatmulTest, BitsDoNotDependOnHowAProductIsCut) {
  constexpr int64_t kSide = 3 * kSumLength;
  constexpr int64_t kRows = 13;
  const std::vector<float> values = random_floats(kSide * kSide);
  const auto from = [&](int64_t row, int64_t col) {
    return Factor<float>{&values[row * kSide + col], kSide, false};
  };
  std::vector<float> whole(kRows * kSide);
  matmul({kRows, kSide, kSide}, from(0, 0), from(0, 0), whole.data(), false);
  for (int64_t i = 0; i < std::ssize(whole); i += 37) {
    float sum = 0;
    for (int64_t k = 0; k < kSide; k += kSumLength) {
      matmul({1, 1, kSumLength}, from(i / kSide, k), from(k, i % kSide), &sum, true);
    }
    ASSERT_EQ(sum, whole[i]);
  }
}

}  // namespace
}  // namespace drypod::simd
