// A wrong conversion and its inverse would cancel, so each layout is compared with a formula.

#include "drypod/devices/layouts/relayout.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <vector>

namespace drypod::devices {
namespace {

using testing::ElementsAre;
using enum ElementType;
using enum Layout;

template <typename To, typename From>
std::vector<To> converted(const ArraySpec& array, const std::vector<From>& source, Layout layout) {
  std::vector<To> target(bytes_in(layout, array.type, array.shape) / sizeof(To), To{99});
  relayout(array, reinterpret_cast<const std::byte*>(source.data()), layout,
           reinterpret_cast<std::byte*>(target.data()));
  return target;
}

// Two matrices of 40 by 130.
template <typename Place>
void expect_places(Layout layout, int64_t padded_words, const Place& place) {
  const Dims shape{2, 40, 130};
  std::vector<int32_t> plain(shape.product());
  std::iota(plain.begin(), plain.end(), 1);
  std::vector<int32_t> expected(2 * padded_words);
  for (int64_t i = 0; i < std::ssize(plain); ++i) {
    expected.at(i / 130 / 40 * padded_words + place(i / 130 % 40, i % 130)) = plain[i];
  }
  EXPECT_EQ(converted<int32_t>({kI32, shape}, plain, layout), expected);
  EXPECT_EQ(
      converted<int32_t>({.type = kI32, .shape = shape, .layout = layout}, expected, kRowMajor),
      plain);
}

TEST(RelayoutTest, TilesOf8x128AreRowMajorAndPaddedWithZeros) {
  expect_places(kTiled8x128, 40 * 256, [](int64_t row, int64_t col) {
    return (row / 8 * 2 + col / 128) * 1024 + row % 8 * 128 + col % 128;
  });
}

TEST(RelayoutTest, TilesOf32x32HaveFourFaces) {
  expect_places(kTiled32x32, 64 * 160, [](int64_t row, int64_t col) {
    const int64_t face = row % 32 / 16 * 2 + col % 32 / 16;
    return (row / 32 * 5 + col / 32) * 1024 + face * 256 + row % 16 * 16 + col % 16;
  });
}

TEST(RelayoutTest, AVectorIsOneRowAndGoesFromTilesToTiles) {
  std::vector<int32_t> tiled(1024);
  std::iota(tiled.begin(), tiled.begin() + 20, 1);
  const auto faces =
      converted<int32_t>({.type = kI32, .shape = {20}, .layout = kTiled8x128}, tiled, kTiled32x32);
  EXPECT_THAT((std::vector{faces[15], faces[16], faces[256], faces[259], faces[260]}),
              ElementsAre(16, 0, 17, 20, 0));
}

TEST(RelayoutTest, PackedElementsFillEachByteFromItsLowBits) {
  const std::vector<uint8_t> nibbles{1, 2, 15, 4, 5};
  const std::vector<uint8_t> packed{0x21, 0x4F, 0x05};
  EXPECT_EQ(converted<uint8_t>({kI4, {5}}, nibbles, kPacked), packed);
  EXPECT_EQ(converted<uint8_t>({.type = kI4, .shape = {5}, .layout = kPacked}, packed, kRowMajor),
            nibbles);
  EXPECT_THAT(converted<uint8_t>({kI1, {3, 3}}, std::vector{1, 0, 0, 1, 0, 0, 0, 1, 1}, kPacked),
              ElementsAre(0x89, 0x01));
}

// The largest value, 4, sets the exponent, and is 64 units of 1/16 or 4 units of 1.
TEST(RelayoutTest, BlockFloatsShareAnExponentAndRoundToEven) {
  const std::vector<float> row{4, -1, 1.5F / 16, 2.5F / 16, -0.01F, 2.5F};
  const ArraySpec array{kF32, {1, 6}};

  const auto wide = converted<uint8_t>(array, row, kBlockFloat8);
  ASSERT_EQ(wide.size(), 64 + 1024);
  EXPECT_EQ(wide[0], 127 + 2);
  EXPECT_THAT(std::vector(&wide[64], &wide[71]), ElementsAre(64, 0x80 | 16, 2, 2, 0, 40, 0));
  EXPECT_THAT(
      converted<float>({.type = kF32, .shape = {1, 6}, .layout = kBlockFloat8}, wide, kRowMajor),
      ElementsAre(4, -1, 0.125, 0.125, 0, 2.5));

  const auto narrow = converted<uint8_t>(array, row, kBlockFloat4);
  ASSERT_EQ(narrow.size(), 64 + 512);
  EXPECT_THAT(std::vector(&narrow[64], &narrow[67]), ElementsAre(0x94, 0x00, 0x20));
}

}  // namespace
}  // namespace drypod::devices
