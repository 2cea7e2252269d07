// Operations on 32-bit lanes, one by one and folded along rows.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <ios>
#include <numbers>
#include <random>
#include <stdexcept>
#include <vector>

#include "drypod/devices/simd/kernels.h"
#include "harness.h"
#include "lane_reference.h"

namespace drypod::simd {
namespace {

constexpr int kOpCount = static_cast<int>(LaneOp::kSelect) + 1;

bool is_nan(uint32_t bits) { return std::isnan(float_of(bits)); }

// Where some op changes its behaviour, with both signs and both neighbours.
std::vector<uint32_t> edge_values() {
  std::vector<uint32_t> centres = {0, 32, 0xFFFF, 0x00FFFFFF, 0x3F808000, 0x3F818000, 0x7F7F8000};
  for (const float x :
       {FLT_MIN,    0x1p-25F, 0.34657359F, 0.5F,    0.70710678F, 1.0F,       1.5F,
        2.0F,       2.5F,     10.0F,       20.0F,   87.336548F,  88.722839F, 89.0F,
        103.97208F, 104.0F,   126.0F,      128.0F,  149.0F,      150.0F,     0x1p22F,
        0x1p23F,    0x1p24F,  0x1p31F,     0x1p32F, INFINITY,    NAN}) {
    centres.push_back(bits_of(x));
  }
  std::vector<uint32_t> values;
  for (const uint32_t centre : centres) {
    for (const uint32_t bits : {centre - 1, centre, centre + 1}) {
      values.insert(values.end(), {bits, bits ^ 0x80000000});
    }
  }
  return values;
}

class LanesTest : public TargetTest {
 protected:
  using Inputs = std::array<std::vector<uint32_t>, 3>;

  // Any bits, an integer of any length, an edge, or a float of everyday size.
  uint32_t any_value() {
    const auto bits = static_cast<uint32_t>(random_());
    switch (random_() % 6) {
      case 0:
        return bits;
      case 1:
        return bits >> random_() % 32;
      case 2:
        return edges_[bits % edges_.size()];
      default:
        return bits_of(std::ldexp(static_cast<float>(static_cast<int32_t>(bits)),
                                  -23 - static_cast<int>(random_() % 12)));
    }
  }

  // Every pair of edges, then random values.
  Inputs many_inputs() {
    Inputs inputs;
    for (const uint32_t a : edges_) {
      inputs[0].insert(inputs[0].end(), edges_.size(), a);
      inputs[1].insert(inputs[1].end(), edges_.begin(), edges_.end());
    }
    for (std::vector<uint32_t>& input : inputs) {
      while (input.size() < 150'001) input.push_back(any_value());
    }
    return inputs;
  }

  static std::vector<uint32_t> run(LaneOp op, const Inputs& inputs) {
    std::array<Source, 3> sources{};
    for (size_t i = 0; i < sources.size(); ++i) {
      sources[i].data = reinterpret_cast<const std::byte*>(inputs[i].data());
    }
    std::vector<uint32_t> results(inputs[0].size());
    lane_kernel(op)({.rows = 1, .cols = std::ssize(results)},
                    {.data = reinterpret_cast<std::byte*>(results.data())}, sources.data());
    return results;
  }

  // Compares a whole block, bit for bit, with the same kernel on single elements.
  void check_block(LaneOp op, Extent extent, std::array<Form, 3> forms, int64_t target_gap) {
    const Flush flush = random_() % 4 == 0 ? Flush::kStart : Flush::kEnd;
    std::array<Operand, 3> in = {Operand(forms[0], extent, 4, flush),
                                 Operand(forms[1], extent, 4, flush),
                                 Operand(forms[2], extent, 4, flush)};
    for (Operand& operand : in) operand.block().fill([&] { return any_value(); });
    Block out(extent, 4, target_gap, flush);
    const Kernel kernel = lane_kernel(op);
    const bool gives_float = std::ranges::count(kFloatOps, op, &FloatOp::op) != 0;
    kernel(extent, out.target(), std::array{in[0].source(), in[1].source(), in[2].source()}.data());
    for (int64_t row = 0; row < extent.rows; ++row) {
      for (int64_t col = 0; col < extent.cols; ++col) {
        const std::array lanes = {in[0].get(row, col), in[1].get(row, col), in[2].get(row, col)};
        if (gives_float && is_nan(lanes[0]) && is_nan(lanes[1]) && is_nan(out.get(row, col)))
          continue;
        ASSERT_EQ(out.get(row, col), apply_once(kernel, lanes))
            << "op " << static_cast<int>(op) << " at " << row << ", " << col << " of "
            << extent.cols << " for " << std::hex << lanes[0] << ", " << lanes[1];
      }
    }
    ASSERT_TRUE(out.surroundings_intact()) << "op " << static_cast<int>(op);
  }

  Form any_form() { return kForms[random_() % kForms.size()]; }

  std::vector<uint32_t> edges_ = edge_values();
};
DRYPOD_ON_EVERY_TARGET(LanesTest);

TEST(LaneReferenceTest, CoversEveryOpOnce) {
  std::vector<int> counts(kOpCount);
  for (const ExactOp& entry : kExactOps) ++counts[static_cast<int>(entry.op)];
  for (const FloatOp& entry : kFloatOps) ++counts[static_cast<int>(entry.op)];
  EXPECT_EQ(counts, std::vector<int>(kOpCount, 1));
}

TEST_P(LanesTest, ExactOpsMatchBitForBit) {
  const Inputs in = many_inputs();
  for (const ExactOp& entry : kExactOps) {
    const std::vector<uint32_t> got = run(entry.op, in);
    for (size_t i = 0; i < got.size(); ++i) {
      const auto want =
          static_cast<uint32_t>(entry.reference(Lane(in[0][i]), Lane(in[1][i]), Lane(in[2][i])));
      if (got[i] == want) continue;
      ADD_FAILURE() << entry.name << std::hex << " of " << in[0][i] << ", " << in[1][i] << " gave "
                    << got[i] << ", not " << want;
      break;
    }
  }
}

TEST_P(LanesTest, FloatOpsKeepTheirBounds) {
  const Inputs in = many_inputs();
  for (const FloatOp& entry : kFloatOps) {
    const std::vector<uint32_t> got = run(entry.op, in);
    for (size_t i = 0; i < got.size(); ++i) {
      const double want = entry.reference(Lane(in[0][i]), Lane(in[1][i]));
      const double ulps = ulps_between(float_of(got[i]), want);
      if (ulps <= entry.max_ulps) continue;
      ADD_FAILURE() << entry.name << std::hex << " of " << in[0][i] << ", " << in[1][i] << " gave "
                    << float_of(got[i]) << ", " << ulps << " ULP from " << want;
      break;
    }
  }
}

TEST_P(LanesTest, SinesKeepTheirBoundsNearMultiplesOfHalfPi) {
  std::uniform_real_distribution<double> exponents(-14, 0);
  for (int quarter = -5300; quarter <= 5300; ++quarter) {
    const auto x =
        static_cast<float>(quarter * std::numbers::pi / 2 + std::exp2(exponents(random_)));
    const auto error = [&](LaneOp op, double want) {
      return ulps_between(float_of(apply_once(lane_kernel(op), {bits_of(x)})), want);
    };
    ASSERT_LE(error(LaneOp::kSin, std::sin(double{x})), 3) << x;
    ASSERT_LE(error(LaneOp::kCos, std::cos(double{x})), 3) << x;
  }
}

TEST_P(LanesTest, PowersOfTwoAreExact) {
  for (int exponent = -149; exponent <= 127; ++exponent) {
    const uint32_t power = bits_of(std::ldexp(1.0F, exponent));
    const uint32_t logarithm = bits_of(static_cast<float>(exponent));
    EXPECT_EQ(apply_once(lane_kernel(LaneOp::kExp2), {logarithm}), power);
    EXPECT_EQ(apply_once(lane_kernel(LaneOp::kLog2), {power}), logarithm);
  }
}

TEST_P(LanesTest, ResultsDoNotDependOnShapeOrPosition) {
  for (int op = 0; op < kOpCount; ++op) {
    for (const int64_t cols : kWidths) {
      check_block(static_cast<LaneOp>(op), {.rows = 3, .cols = cols},
                  {any_form(), any_form(), any_form()}, cols % 2);
      if (HasFatalFailure()) return;
    }
  }
}

TEST_P(LanesTest, SourcesTakeEveryMixOfForms) {
  for (const Extent extent : {Extent{1, 1}, {1, 21}, {21, 1}, {3, 16}, {5, 19}}) {
    for (const Form first : kForms) {
      for (const Form second : kForms) {
        for (const int64_t gap : {0, 3}) {
          check_block(LaneOp::kSubI, extent, {first, second, Form::kDense}, gap);
          check_block(LaneOp::kDivU, extent, {first, second, Form::kDense}, gap);
          check_block(LaneOp::kSelect, extent, {any_form(), first, second}, gap);
          if (HasFatalFailure()) return;
        }
      }
    }
  }
}

TEST_P(LanesTest, EmptyBlocksAreNotTouched) {
  for (int op = 0; op < kOpCount; ++op) {
    for (const Extent extent : {Extent{0, 5}, {5, 0}, {0, 0}}) {
      Block none({.rows = 0, .cols = 0}, 4);
      Source splat = none.source();
      splat.splat = true;
      lane_kernel(static_cast<LaneOp>(op))(extent, none.target(),
                                           std::array{splat, splat, splat}.data());
      ASSERT_TRUE(none.surroundings_intact());
    }
  }
}

TEST_P(LanesTest, EveryOpWorksInPlace) {
  for (int op = 0; op < kOpCount; ++op) {
    const Kernel kernel = lane_kernel(static_cast<LaneOp>(op));
    for (const int64_t cols : {1, 7, 16, 37}) {
      for (const bool splat : {false, true}) {
        const Extent extent = {.rows = 3, .cols = cols};
        Block block(extent, 4, op % 2);
        block.fill([&] { return any_value(); });
        Source second = block.source();
        second.splat = splat;
        const std::array sources = {block.source(), second, block.source()};
        Block apart(extent, 4);
        kernel(extent, apart.target(), sources.data());
        kernel(extent, block.target(), sources.data());
        ASSERT_EQ(block.elements(), apart.elements()) << "op " << op << ", width " << cols;
        ASSERT_TRUE(block.surroundings_intact());
      }
    }
  }
}

// Float sums show the order of the rows, and so does a remainder, which runs lane by lane.
TEST_P(LanesTest, StrideZeroAccumulatesRowsInOrder) {
  std::uniform_real_distribution<float> values(1, 1000);
  for (const LaneOp op : {LaneOp::kAddF, LaneOp::kRemF}) {
    for (const int64_t cols : kWidths) {
      for (const Form form : kForms) {
        const Extent extent = {.rows = 19, .cols = cols};
        Operand rows(form, extent, 4, Flush::kEnd);
        rows.block().fill([&] { return bits_of(values(random_)); });
        Block total({.rows = 1, .cols = cols}, 4);
        total.fill([] { return bits_of(12345.678F); });
        const Target target = {.data = total.target().data, .row_stride = 0};
        lane_kernel(op)(extent, target,
                        std::array{Source{.data = target.data}, rows.source()}.data());
        for (int64_t col = 0; col < cols; ++col) {
          float want = 12345.678F;
          for (int64_t row = 0; row < extent.rows; ++row) {
            const float x = float_of(rows.get(row, col));
            want = op == LaneOp::kAddF ? want + x : std::fmod(want, x);
          }
          ASSERT_EQ(float_of(total.get(0, col)), want) << "column " << col << " of " << cols;
        }
        ASSERT_TRUE(total.surroundings_intact());
      }
    }
  }
}

// Folds rows of every width and form, and gives `check` each row with its result.
template <typename Generator, typename Check>
void fold_rows(LaneOp op, Generator next, Check check) {
  for (const int64_t cols : kWidths) {
    for (const Form form : kForms) {
      const Extent extent = {.rows = 37, .cols = cols};
      Operand in(form, extent, 4, form == Form::kPadded ? Flush::kStart : Flush::kEnd);
      in.block().fill(next);
      Block out({.rows = extent.rows, .cols = 1}, 4, form == Form::kPadded ? 2 : 0);
      const Source source = in.source();
      row_reduce_kernel(op)(extent, out.target(), &source);
      std::vector<uint32_t> values(cols);
      for (int64_t row = 0; row < extent.rows; ++row) {
        for (int64_t col = 0; col < cols; ++col) values[col] = in.get(row, col);
        ASSERT_TRUE(check(values, out.get(row, 0)))
            << "op " << static_cast<int>(op) << ", row " << row << ", width " << cols;
      }
      ASSERT_TRUE(out.surroundings_intact());
    }
  }
}

TEST_P(LanesTest, IntegerRowsFold) {
  for (const LaneOp op : {LaneOp::kAddI, LaneOp::kMulI, LaneOp::kAnd, LaneOp::kOr, LaneOp::kXor,
                          LaneOp::kMinS, LaneOp::kMinU, LaneOp::kMaxS, LaneOp::kMaxU}) {
    const auto reference = std::ranges::find(kExactOps, op, &ExactOp::op)->reference;
    // Values that keep a long row from collapsing to all zeros or all ones.
    const auto next = [&]() -> uint32_t {
      if (op != LaneOp::kAnd && op != LaneOp::kOr) return random_() | (op == LaneOp::kMulI ? 1 : 0);
      const uint32_t bit = random_() % 4 == 0 ? 1U << random_() % 32 : 0;
      return op == LaneOp::kAnd ? ~bit : bit;
    };
    fold_rows(op, next, [&](const std::vector<uint32_t>& row, uint32_t got) {
      uint32_t want = row[0];
      for (size_t i = 1; i < row.size(); ++i) want = reference(Lane(want), Lane(row[i]), Lane(0));
      return got == want;
    });
  }
}

TEST_P(LanesTest, FloatRowsGiveTheirExtremes) {
  std::normal_distribution<float> normal;
  const std::vector<std::vector<float>> pools = {{},    {0.0F, -0.0F}, {-INFINITY}, {INFINITY},
                                                 {NAN}, {-NAN},        {-1, -0.0F}, {1, 0.0F}};
  for (const LaneOp op : {LaneOp::kMinF, LaneOp::kMaxF, LaneOp::kMinNumF, LaneOp::kMaxNumF}) {
    const auto reference = std::ranges::find(kFloatOps, op, &FloatOp::op)->reference;
    for (const std::vector<float>& pool : pools) {
      const auto next = [&] {
        if (random_() % 100 == 0) return edges_[random_() % edges_.size()];
        if (random_() % 300 == 0) return bits_of(random_() % 2 == 0 ? NAN : -NAN);
        return bits_of(pool.empty() ? normal(random_) : pool[random_() % pool.size()]);
      };
      fold_rows(op, next, [&](const std::vector<uint32_t>& row, uint32_t got) {
        float want = float_of(row[0]);
        for (const uint32_t x : row) want = reference(Lane(bits_of(want)), Lane(x));
        return ulps_between(float_of(got), want) == 0;
      });
    }
  }
}

// Sixteen running results, then halves folded together. Every target must keep to this order.
TEST_P(LanesTest, SumsAndProductsFoldInOneOrder) {
  std::uniform_real_distribution<float> values(0.5F, 1.7F);
  for (const bool sum : {true, false}) {
    const auto combine = [&](float a, float b) { return sum ? a + b : a * b; };
    const auto next = [&] {
      return bits_of(values(random_) * (random_() % 2 == 0 ? 1.0F : -1.0F));
    };
    const auto check = [&](const std::vector<uint32_t>& row, uint32_t got) {
      std::vector<float> parts(16, sum ? 0 : 1);
      for (size_t i = 0; i < row.size(); ++i) {
        parts[i % 16] = combine(parts[i % 16], float_of(row[i]));
      }
      for (size_t half = 8; half > 0; half /= 2) {
        for (size_t i = 0; i < half; ++i) parts[i] = combine(parts[i], parts[i + half]);
      }
      return float_of(got) == parts[0];
    };
    fold_rows(sum ? LaneOp::kAddF : LaneOp::kMulF, next, check);
  }
}

TEST_P(LanesTest, NegativeZerosSumToNegativeZero) {
  fold_rows(
      LaneOp::kAddF, [] { return bits_of(-0.0F); },
      [](const std::vector<uint32_t>& /*row*/, uint32_t got) { return got == bits_of(-0.0F); });
}

TEST_P(LanesTest, OtherOpsCannotFold) {
  EXPECT_THROW(row_reduce_kernel(LaneOp::kSubF), std::invalid_argument);
}

}  // namespace
}  // namespace drypod::simd
