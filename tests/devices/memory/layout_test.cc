#include <gtest/gtest.h>

#include <cstring>
#include <numeric>
#include <set>

#include "drypod/devices/memory/pool.h"
#include "drypod/devices/memory/ref.h"
#include "drypod/devices/memory/view.h"
#include "model_ref.h"

namespace drypod::memory::test {
namespace {

// Random contents in which the bits above a narrow element are zero.
std::vector<std::byte> random_elements(Dice& dice, int64_t bytes, ElementType type) {
  std::vector<std::byte> data = dice.bytes(bytes);
  if (bit_width(type) >= 8) return data;
  for (std::byte& byte : data) byte &= static_cast<std::byte>((1 << bit_width(type)) - 1);
  return data;
}

TEST(Ref, ReadsAndWritesTheBitsOfTheModel) {
  int repacked = 0;
  for (uint32_t seed = 0; seed < 10000; ++seed) {
    Dice dice(seed);
    const ModelRef model(dice);
    const Ref& ref = model.ref;
    ASSERT_TRUE(ref.in_bounds() && ref.shape == model.shape) << seed;
    repacked += ref.is_plain() ? 0 : 1;
    const int size = storage_bytes(ref.type);
    const int64_t count = model.shape.product();
    std::vector<std::byte> memory = random_elements(dice, model.buffer_bytes, ref.stored);
    std::vector<std::byte> value = random_elements(dice, count * size, ref.type);

    std::vector<std::byte> spare = dice.bytes(count * size);
    const View seen = read(memory.data(), ref, spare.data());
    std::vector<std::byte> expected = memory;
    std::set<int64_t> touched;
    for (int64_t i = 0; i < count; ++i) {
      const std::byte* element = seen.data + dot(unravel(i, model.shape), seen.strides);
      for (int bit = 0; bit < 8 * size; ++bit) {
        if (bit >= bit_width(ref.type)) {
          ASSERT_FALSE(bit_at(element, bit)) << seed;
          continue;
        }
        const int64_t place = model.elements[i][bit];
        ASSERT_EQ(bit_at(element, bit), bit_at(memory.data(), place)) << seed;
        if (bit_at(&value[i * size], bit) != bit_at(memory.data(), place)) {
          expected[place / 8] ^= std::byte{1} << (place % 8);
        }
        touched.insert(place / 8);
      }
    }
    write(memory.data(), ref, View::dense(value.data(), model.shape, size));
    ASSERT_EQ(memory, expected) << seed;

    std::set<int64_t> in_planes;
    for (int i = 0; i < plane_count(ref); ++i) {
      const Region region = plane_of(ref, i).region();
      region.for_each_run([&](int64_t offset) {
        for (int64_t byte = 0; byte < region.run; ++byte) in_planes.insert(offset + byte);
      });
    }
    ASSERT_EQ(in_planes, touched) << seed;
    ASSERT_TRUE(fits(ref, *touched.rbegin() + 1)) << seed;
    ASSERT_FALSE(fits(ref, *touched.rbegin())) << seed;
  }
  EXPECT_GT(repacked, 3000);
}

Ref sliced(int64_t start, int64_t size, int64_t step = 1) {
  Ref ref = Ref::whole(0, ElementType::kF32, {10, 4});
  ref.slice(0, start, size, step);
  return ref;
}

TEST(Ref, RemembersTheFirstSliceOutOfBounds) {
  EXPECT_TRUE(sliced(1, 5, 2).in_bounds());
  EXPECT_TRUE(sliced(99, 0).in_bounds());
  for (const Ref& ref :
       {sliced(-1, 2), sliced(9, 2), sliced(2, 5, 2), sliced(0, -1), sliced(1, 3, -1)}) {
    EXPECT_FALSE(ref.in_bounds());
    const std::optional<Ref> part = ref.existing_part();
    EXPECT_TRUE(!part || fits(*part, 160));
  }
  Ref ref = sliced(8, 4);
  ref.slice(1, 7, 1);
  EXPECT_EQ(ref.overrun.violation.dim, 0);
  EXPECT_EQ(ref.overrun.violation.stop, 12);
  EXPECT_EQ(ref.overrun.violation.extent, 10);
}

// The model lists the row of the array that each index names, or -1.
TEST(Ref, SlicesPastEitherEndKeepTheRowsThatExist) {
  for (uint32_t seed = 0; seed < 5000; ++seed) {
    Dice dice(seed);
    Ref ref = Ref::whole(0, ElementType::kF32, {10, 4});
    std::vector<int64_t> rows{0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
    for (int depth = 0; depth < 3; ++depth) {
      const int64_t start = dice.below(std::ssize(rows) + 6) - 4;
      const int64_t size = 1 + dice.below(8);
      const int64_t step = 1 + dice.below(3);
      ref.slice(0, start, size, step);
      std::vector<int64_t> sliced;
      for (int64_t i = start; std::ssize(sliced) < size; i += step) {
        sliced.push_back(i >= 0 && i < std::ssize(rows) ? rows[i] : -1);
      }
      rows = sliced;

      std::vector<int64_t> found(size, -1);
      const std::optional<Ref> part = ref.existing_part();
      for (int64_t i = 0; part && i < part->shape[0]; ++i) {
        found.at(ref.existing_start()[0] + i) = (part->offset + i * part->strides[0]) / 16;
      }
      ASSERT_EQ(found, rows) << seed;
      ASSERT_EQ(ref.in_bounds(), std::ranges::count(rows, -1) == 0) << seed;
    }
  }
}

TEST(Ref, AnEmptySliceHasNoBoundsToBreak) {
  for (const bool is_empty_first : {false, true}) {
    Ref ref = Ref::whole(0, ElementType::kF32, {10, 4});
    if (is_empty_first) ref.slice(1, 0, 0);
    ref.slice(0, 12, 1);
    if (!is_empty_first) ref.slice(1, 0, 0);
    ref.squeeze(0);
    EXPECT_TRUE(ref.in_bounds());
    EXPECT_EQ(ref.bytes(), 0);
  }
}

TEST(Ref, StepOfZeroRepeatsARow) {
  const Ref ref = sliced(3, 8, 0);
  EXPECT_TRUE(ref.in_bounds() && ref.is_plain());
  EXPECT_EQ(plane_of(ref, 0).region(), (Region{.offset = 48, .run = 16}));
}

TEST(Ref, MayEndInThePaddingOfTheLastTile) {
  const auto tiles = [](int64_t start, int64_t size) {
    Ref ref = Ref::whole(0, ElementType::kF32, {10, 4});
    ref.slice_tiles(0, start, size);
    return ref;
  };
  const Ref padded = tiles(8, 8);
  EXPECT_TRUE(padded.in_bounds());
  EXPECT_EQ(padded.valid, (Dims{2, 4}));
  EXPECT_EQ(plane_of(padded, 0).region(), (Region{.offset = 128, .run = 32}));
  EXPECT_FALSE(tiles(8, 16).in_bounds());
  EXPECT_FALSE(tiles(9, 7).in_bounds());
  EXPECT_FALSE(tiles(16, 8).in_bounds());
}

TEST(Ref, RefusesOnlyWhatItCannotExpress) {
  Ref ref = Ref::whole(0, ElementType::kBF16, {3, 4, 8});
  EXPECT_FALSE(ref.reshape({5, 8}));
  ref.slice(2, 0, 4);
  EXPECT_FALSE(ref.reshape({48}));
  ASSERT_TRUE(ref.reshape({4, 3, 2, 2}));
  ASSERT_TRUE(ref.reshape({4, 3, 4}));
  EXPECT_FALSE(ref.bitcast(ElementType::kI32));
  EXPECT_EQ(ref.shape, (Dims{4, 3, 4}));
  ASSERT_TRUE(ref.bitcast(ElementType::kI8));
  EXPECT_TRUE(ref.reshape({24, 4}));
}

TEST(Ref, MalformedOnesDoNotFit) {
  const auto fits_after = [](const auto& damage) {
    Ref ref = sliced(0, 10);
    damage(ref);
    return fits(ref, 160);
  };
  EXPECT_TRUE(fits_after([](Ref&) {}));
  EXPECT_FALSE(fits_after([](Ref& ref) { ref.offset = -4; }));
  EXPECT_FALSE(fits_after([](Ref& ref) { ref.strides[0] = -16; }));
  EXPECT_FALSE(fits_after([](Ref& ref) { ref.strides[0] = int64_t{1} << 62; }));
  EXPECT_FALSE(fits_after([](Ref& ref) { ref.valid.pop_back(); }));
  EXPECT_FALSE(fits_after([](Ref& ref) { ref.phase = 1; }));
}

// An array with random contents, order of dimensions and gaps.
struct Strided {
  std::vector<std::byte> data;
  View view;

  Strided(Dice& dice, const Dims& shape, int element_bytes, bool may_broadcast) {
    std::vector<int> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (order.size() > 1 && dice.below(2) == 0)
      std::swap(order[0], order[dice.below(shape.size())]);
    view.strides = shape;
    int64_t stride = element_bytes;
    for (const int d : order) {
      if (dice.below(5) == 0) stride *= 2;
      view.strides[d] = may_broadcast && dice.below(5) == 0 ? 0 : stride;
      if (view.strides[d] != 0) stride *= shape[d];
    }
    data = dice.bytes(stride);
    view.data = data.data();
  }
};

Dims random_shape(Dice& dice) {
  Dims shape;
  for (int rank = dice.below(5); rank > 0; --rank) shape.push_back(1 + dice.below(6));
  return shape;
}

TEST(View, CopiesBetweenAnyStrides) {
  for (uint32_t seed = 0; seed < 5000; ++seed) {
    Dice dice(seed);
    const Dims shape = random_shape(dice);
    const int size = 1 << dice.below(3);
    const Strided source(dice, shape, size, true);
    const Strided target(dice, shape, size, false);
    std::vector<std::byte> expected = target.data;
    for_each_index(shape, [&](const Dims& index) {
      std::memcpy(&expected[dot(index, target.view.strides)],
                  &source.data[dot(index, source.view.strides)], size);
    });
    copy(shape, size, target.view, source.view);
    ASSERT_EQ(target.data, expected) << seed;
  }
}

// A byte, exclusive-or the low byte of a word.
void xor_kernel(simd::Extent extent, simd::Target target, const simd::Source* in) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    for (int64_t col = 0; col < extent.cols; ++col) {
      target.data[row * target.row_stride + col] =
          in[0].data[row * in[0].row_stride + (in[0].splat ? 0 : col)] ^
          in[1].data[row * in[1].row_stride + (in[1].splat ? 0 : 4 * col)];
    }
  }
}

TEST(View, MapsOverAnyStrides) {
  for (uint32_t seed = 0; seed < 5000; ++seed) {
    Dice dice(seed);
    const Dims shape = random_shape(dice);
    const Strided a(dice, shape, 1, true);
    const Strided b(dice, shape, 4, true);
    const Strided target(dice, shape, 1, false);
    std::vector<std::byte> expected = target.data;
    for_each_index(shape, [&](const Dims& index) {
      expected[dot(index, target.view.strides)] =
          a.data[dot(index, a.view.strides)] ^ b.data[dot(index, b.view.strides)];
    });
    map(xor_kernel, shape, {&target.view, 1}, std::array{Operand{&a.view, 1}, Operand{&b.view, 4}});
    ASSERT_EQ(target.data, expected) << seed;
  }
}

TEST(View, KnowsDensityAndOverlap) {
  std::array<std::byte, 64> data{};
  const View whole = View::dense(data.data(), {4, 4}, 4);
  const View second = whole.from(0, 1);
  const View third = whole.from(0, 2);
  EXPECT_TRUE(is_dense({2, 4}, 4, whole));
  EXPECT_FALSE(is_dense({4, 2}, 4, whole));
  EXPECT_TRUE(may_overlap({2, 4}, {&whole, 4}, {&second, 4}));
  EXPECT_FALSE(may_overlap({2, 4}, {&whole, 4}, {&third, 4}));
}

TEST(Pool, LendsALargeBlockAgainButNotTwice) {
  constexpr size_t kSize = size_t{1} << 20;
  Pool pool;
  const std::byte* const first = pool.take(kSize).data();
  EXPECT_EQ(pool.take(2 * kSize).size(), 2 * kSize);
  const Payload copy = pool.take(kSize).slice(0, 1);
  EXPECT_EQ(copy.data(), first);
  EXPECT_NE(pool.take(kSize).data(), first);
}

}  // namespace
}  // namespace drypod::memory::test
