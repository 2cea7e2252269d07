#include <gtest/gtest.h>

#include <algorithm>

#include "drypod/devices/memory/buffer.h"
#include "drypod/devices/memory/byte_set.h"
#include "model_ref.h"

namespace drypod::memory::test {
namespace {

Region random_region(Dice& dice, int64_t size) {
  const int64_t unit = 1 << dice.below(5);
  const int64_t start = dice.below(size / unit);
  const int64_t run = 1 + dice.below(size / unit - start);
  const int64_t stride = run + dice.below(4);
  const int64_t count = 1 + dice.below((size / unit - start - run) / stride + 1);
  return Region::of(start * unit, {count, run}, {stride * unit, unit}, unit);
}

TEST(ByteSet, AgreesWithAFlagForEachByte) {
  for (uint32_t seed = 0; seed < 500; ++seed) {
    Dice dice(seed);
    const int64_t size = 16 * (1 + dice.below(20)) + (seed % 4 == 0 ? 3 : 0);
    ByteSet set(size);
    std::vector<bool> model(size);
    for (int step = 0; step < 30; ++step) {
      const bool member = dice.below(2) == 0;
      const Region region = random_region(dice, size);
      const bool had = set.has_any(region, !member);
      set.assign(region, member);
      bool changed = false;
      region.for_each_run([&](int64_t offset) {
        for (int64_t i = offset; i < offset + region.run; ++i) {
          changed |= model[i] != member;
          model[i] = member;
        }
      });
      ASSERT_EQ(had, changed) << seed;
      ASSERT_EQ(set.empty(), std::count(model.begin(), model.end(), true) == 0) << seed;
      ASSERT_EQ(set.full(), std::count(model.begin(), model.end(), false) == 0) << seed;

      const int64_t from = dice.below(size);
      std::vector<bool> seen = model;
      std::fill(seen.begin() + from, seen.end(), !member);
      set.for_each_range(from, size, member, [&](int64_t first, int64_t end) {
        EXPECT_TRUE(first == from || (first > from && model[first - 1] != member)) << seed;
        std::fill(seen.begin() + first, seen.begin() + end, member);
      });
      ASSERT_EQ(seen, model) << seed;
    }
  }
}

// Writes through one random reference and reads through it again, in a buffer of which a random
// part is defined.
TEST(Buffer, MasksFollowTheBytesOfEachElement) {
  for (uint32_t seed = 0; seed < 5000; ++seed) {
    Dice dice(seed);
    const ModelRef model(dice);
    const int64_t size = model.buffer_bytes;
    std::vector<std::byte> memory(size);
    Buffer buffer(memory.data(), model.ref.stored, size, Origin::Reason::kScratch);
    std::vector<bool> defined(size);
    const auto expect_mask = [&](const Ref& ref, const std::vector<ModelRef::Element>& elements) {
      std::vector<uint8_t> mask;
      mask.reserve(elements.size());
      for (const ModelRef::Element& element : elements) {
        mask.push_back(
            std::ranges::all_of(element, [&](int64_t bit) -> bool { return defined[bit / 8]; })
                ? 0
                : 1);
      }
      if (std::ranges::count(mask, 1) == 0) mask.clear();
      Taint taint;
      buffer.prepare_read(ref, {}, &taint);
      EXPECT_EQ(taint.mask, mask) << seed;
    };

    const Ref bytes = Ref::whole(0, ElementType::kI8, {size});
    Ref part = bytes;
    const int start = dice.below(size);
    part.slice(0, start, dice.below(size - start + 1));
    buffer.prepare_write(part, nullptr);
    std::fill_n(defined.begin() + start, part.shape[0], true);
    if (dice.below(2) == 0) expect_mask(model.ref, model.elements);

    Taint taint{.origins = {Origin()}};
    for (const ModelRef::Element& element : model.elements) {
      taint.mask.push_back(dice.below(4) == 0 ? 1 : 0);
      for (const int64_t bit : element) defined[bit / 8] = true;
    }
    for (size_t i = 0; i < model.elements.size(); ++i) {
      if (taint.mask[i] == 0) continue;
      for (const int64_t bit : model.elements[i]) defined[bit / 8] = false;
    }
    buffer.prepare_write(model.ref, &taint);
    expect_mask(model.ref, model.elements);

    std::vector<ModelRef::Element> each_byte(size);
    for (int64_t i = 0; i < size; ++i) each_byte[i] = {8 * i};
    expect_mask(bytes, each_byte);
    ASSERT_FALSE(HasFailure());
  }
}

class SmallBuffer : public testing::Test {
 protected:
  static constexpr std::byte kStale{0x55};

  static Ref rows(int64_t start, int64_t count) {
    Ref ref = Ref::whole(0, ElementType::kI8, {4, 2});
    ref.slice(0, start, count);
    return ref;
  }
  Taint read_at(uint32_t site, const Ref& ref) {
    Taint taint;
    buffer_.prepare_read(ref, {.site = site}, &taint);
    return taint;
  }

  std::vector<std::byte> memory_ = std::vector(8, kStale);
  Buffer buffer_{memory_.data(), ElementType::kI8, 8, Origin::Reason::kScratch};
};

TEST_F(SmallBuffer, UnwrittenBytesReadAsPoisonAndBlameTheFirstReader) {
  buffer_.prepare_write(rows(0, 1), nullptr);
  EXPECT_EQ(read_at(7, rows(0, 2)).mask, (std::vector<uint8_t>{0, 0, 1, 1}));
  EXPECT_EQ(memory_[1], kStale);
  EXPECT_EQ(memory_[2], std::byte{0xFF});
  EXPECT_EQ(read_at(8, rows(1, 1)).origins.at(0).site, 7);
  EXPECT_EQ(read_at(9, rows(3, 1)).origins.at(0).site, 9);
}

TEST_F(SmallBuffer, WritingEverythingDefinesItUntilItIsRebound) {
  read_at(1, rows(0, 4));
  buffer_.prepare_write(rows(0, 3), nullptr);
  EXPECT_FALSE(buffer_.is_all_defined());
  buffer_.prepare_write(rows(3, 1), nullptr);
  EXPECT_TRUE(buffer_.is_all_defined());
  EXPECT_TRUE(buffer_.seal().empty());
  buffer_.rebind(memory_.data(), Origin::Reason::kScratch);
  EXPECT_TRUE(read_at(2, rows(0, 1)).any());
}

TEST_F(SmallBuffer, SealCoversWhatIsUnwrittenAndWhatIsUndefined) {
  const Taint taint{{0, 1, 0, 0}, {{.site = 5}}};
  buffer_.prepare_write(rows(0, 2), &taint);
  const Buffer::Undefined found = buffer_.seal().at(0);
  EXPECT_EQ(found.bytes.first, 1);
  EXPECT_EQ(found.bytes.end, 8);
  EXPECT_EQ(found.origin.value().site, 5);
  EXPECT_EQ(memory_[7], std::byte{0x7F});
}

TEST_F(SmallBuffer, SealGivesNoOriginForWhatNothingRead) {
  buffer_.prepare_write(rows(1, 3), nullptr);
  const Buffer::Undefined found = buffer_.seal().at(0);
  EXPECT_EQ(found.bytes.end, 2);
  EXPECT_FALSE(found.origin);
}

TEST_F(SmallBuffer, WritingHalfABytePoisonsTheOtherHalf) {
  Ref low = rows(0, 1);
  ASSERT_TRUE(low.bitcast(ElementType::kI4));
  low.slice(0, 0, 1);
  std::byte three{3};
  buffer_.prepare_write(low, nullptr);
  write(memory_.data(), low, {&three, {0, 0}});
  EXPECT_EQ(memory_[0], std::byte{0xF3});
}

TEST_F(SmallBuffer, EachCauseKeepsItsOwnElementsAndOrigin) {
  const Taint taint{{kRace, kOutOfBounds, kRace | kOutOfBounds, 0, 0, 0, 0, 0},
                    {{.site = 1, .reason = Origin::Reason::kRace},
                     {.site = 2, .reason = Origin::Reason::kPastTheEnd}}};
  buffer_.prepare_write(rows(0, 4), &taint);
  EXPECT_EQ(read_at(3, rows(0, 4)).mask, taint.mask);

  Ref second = rows(0, 1);
  second.slice(1, 1, 1);
  const Taint alone = read_at(3, second);
  ASSERT_EQ(alone.origins.size(), 1);
  EXPECT_EQ(alone.origins[0].site, 2);
  EXPECT_EQ(buffer_.seal().size(), 2);
}

TEST_F(SmallBuffer, AnotherIterationsDataBreaksAPromiseUnlessItIsOnlyPadding) {
  buffer_.prepare_write(rows(0, 4), nullptr);
  buffer_.begin_iteration();
  buffer_.prepare_write(rows(0, 1), nullptr);
  EXPECT_FALSE(read_at(1, rows(0, 1)).any());
  EXPECT_EQ(read_at(1, rows(0, 2)).mask, (std::vector<uint8_t>{0, 0, kUnwritten, kUnwritten}));
  EXPECT_EQ(read_at(1, rows(1, 1)).causes(), kBrokenPromise);
  EXPECT_EQ(memory_[2], kStale);
}

TEST_F(SmallBuffer, PaddingIsUndefined) {
  buffer_.rebind(memory_.data(), std::nullopt);
  Ref padded = rows(0, 1);
  padded.slice_tiles(0, 0, 2);
  const Taint taint = read_at(3, padded);
  EXPECT_EQ(taint.mask, (std::vector<uint8_t>{0, 0, 1, 1}));
  EXPECT_EQ(taint.origins.at(0).site, 3);
}

}  // namespace
}  // namespace drypod::memory::test
