#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bitset>
#include <filesystem>
#include <fstream>
#include <random>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/core/findings/finding.h"
#include "drypod/core/findings/report.h"
#include "drypod/core/pod/pod.h"
#include "drypod/core/tensor/element_type.h"
#include "drypod/core/tensor/region.h"

namespace drypod {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

using Bytes = std::bitset<1024>;

Bytes bytes_of(const Region& region) {
  Bytes bytes;
  region.for_each_run([&](int64_t offset) {
    for (int64_t i = 0; i < region.run; ++i) bytes.set(offset + i);
  });
  return bytes;
}

// A random strided slice of a small array, and its bytes worked out one by one.
std::pair<Region, Bytes> random_slice(std::mt19937& random, const Dims& array, int element) {
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  Dims strides = dense_strides(array, element);
  Dims shape = array;
  int64_t offset = 0;
  for (int d = 0; d < array.size(); ++d) {
    if (below(3) == 0) continue;
    const int64_t start = below(array[d]);
    const int64_t step = 1 + below(3);
    shape[d] = 1 + below((array[d] - 1 - start) / step + 1);
    offset += start * strides[d];
    strides[d] *= step;
  }
  Bytes bytes;
  for_each_index(shape, [&](const Dims& index) {
    for (int i = 0; i < element; ++i) bytes.set(offset + dot(index, strides) + i);
  });
  return {Region::of(offset, shape, strides, element), bytes};
}

TEST(Region, AgreesWithSetsOfBytes) {
  const std::vector<Dims> arrays = {{3, 4, 6}, {12, 6}, {8, 9}, {72}, {2, 3, 2, 6}};
  int covered = 0;
  int grown = 0;
  for (uint32_t seed = 0; seed < 1000; ++seed) {
    std::mt19937 random(seed);
    const Dims& array = arrays[seed % arrays.size()];
    const auto [a, a_bytes] = random_slice(random, array, 2);
    ASSERT_EQ(bytes_of(a), a_bytes) << seed;
    ASSERT_TRUE(a_bytes[a.end() - 1] && (a_bytes >> a.end()).none()) << seed;
    ASSERT_TRUE(covers(a, a)) << seed;
    for (int i = 0; i < 200; ++i) {
      const Dims& other = i % 2 == 0 ? array : arrays[random() % arrays.size()];
      const auto [b, b_bytes] = random_slice(random, other, i % 4 == 1 ? 1 : 2);
      ASSERT_EQ(overlaps(a, b), (a_bytes & b_bytes).any()) << seed;
      ASSERT_TRUE(!covers(a, b) || (b_bytes & ~a_bytes).none()) << seed;
      Region both = a;
      const bool absorbed = absorb(both, b);
      ASSERT_EQ(bytes_of(both), absorbed ? a_bytes | b_bytes : a_bytes) << seed;
      covered += covers(a, b) ? 1 : 0;
      grown += both != a ? 1 : 0;
    }
  }
  EXPECT_GT(covered, 1000);
  EXPECT_GT(grown, 100);
}

TEST(Region, AdjacentBlocksGrowIntoOneRun) {
  const auto block = [](int64_t column) { return Region::of(column, {4, 8}, {16, 1}, 1); };
  Region region = block(0);
  ASSERT_TRUE(absorb(region, block(8)));
  EXPECT_EQ(region, (Region{.offset = 0, .run = 64}));
}

TEST(Region, EmptyAndRepeatedDimensions) {
  const Region row{.offset = 0, .run = 16};
  EXPECT_FALSE(overlaps(row, Region::of(0, {0, 4}, {16, 4}, 4)));
  EXPECT_EQ(Region::of(0, {8, 4}, {0, 4}, 4), row);
}

TEST(Pod, TakesEveryKindOfName) {
  const std::vector<std::pair<const char*, const char*>> names = {
      {"v5p:2x2x2", "v5p:2x2x2"}, {"V5P:8", "v5p:2x2x2"},        {"v5p-16", "v5p:2x2x2"},
      {"v5p:1", "v5p:1x1x1"},     {"v5p:4", "v5p:2x2x1"},        {"v5p:7", "v5p:7x1x1"},
      {"v4:128", "v4:4x4x8"},     {"v5p-17920", "v5p:16x20x28"}, {"v4:2x4", "v4:2x4x1"},
      {"v5litepod-8", "v5e:2x4"}, {"v6e:72", "v6e:8x9"},         {"v6e:2x2x1", "v6e:2x2"},
      {"tpu7x-8", "7x:2x2x1"}};
  for (const auto& [given, canonical] : names) EXPECT_EQ(Pod::parse(given).name(), canonical);
}

TEST(Pod, RefusesBadNamesWithAReasonAndTheChoices) {
  const std::vector<std::pair<const char*, const char*>> names = {
      {"", "no chip named"},          {"v9:8", "no chip named 'v9'"},
      {"v5p", "give a size"},         {"v5p:", "must be a number"},
      {"v5p:0", "must be a number"},  {"v5p:-1", "must be a number"},
      {"v5p:2x", "must be a number"}, {"v5p:2x2x2x2", "must be a number"},
      {"v5p-7", "a multiple of 2"},   {"v5p-2x2", "ends in one number"},
      {"v5e:2x2x2", "has 2 axes"},    {"v5e:257", "at most 256"},
      {"v5p:100000", "at most 8960"}, {"v5p:4294967296x4294967296x1", "at most 8960"}};
  for (const auto& [name, reason] : names) {
    const auto parse = [given = name] { Pod::parse(given); };
    EXPECT_THAT(parse, ThrowsMessage<InputError>(AllOf(HasSubstr(reason), HasSubstr("v6e:2x4"))))
        << name;
  }
}

TEST(Pod, PlacesDevices) {
  const Pod pod = Pod::parse("7x:2x3x4");
  EXPECT_EQ(pod.devices(), 48);
  EXPECT_THAT(pod.coords(3), ElementsAre(1, 0, 0));
  EXPECT_THAT(pod.coords(46), ElementsAre(1, 2, 3));
  EXPECT_EQ(pod.core_on_chip(3), 1);
}

TEST(ElementType, NamesAndWidthsAgree) {
  for (int i = 0; i <= static_cast<int>(ElementType::kF32); ++i) {
    const auto type = static_cast<ElementType>(i);
    const std::string name(name_of(type));
    EXPECT_EQ(element_type_named(name), type);
    EXPECT_EQ(bit_width(type), std::stoi(name.substr(name.find_first_of("12348")))) << name;
    EXPECT_EQ(is_float(type), name[0] != 'i') << name;
    EXPECT_GE(8 * storage_bytes(type), bit_width(type)) << name;
  }
  EXPECT_EQ(element_type_named("f64"), std::nullopt);
}

Finding race_at(ChipId chip, int line) {
  return {.message = "they collide",
          .sites = {{chip, 0, "reads x", {{"/src/ring.py", line}, {"/src/main.py", 40}}}}};
}

TEST(Finding, RepeatsAreCountedAndShownOnTheLowestChip) {
  std::vector<Finding> findings;
  EXPECT_TRUE(merge_into(findings, race_at(5, 12)));
  EXPECT_FALSE(merge_into(findings, race_at(2, 12)));
  EXPECT_FALSE(merge_into(findings, race_at(3, 12)));
  EXPECT_EQ(findings.at(0).count, 3);
  EXPECT_EQ(findings[0].sites[0].chip, 2);

  EXPECT_TRUE(merge_into(findings, race_at(2, 13)));
  Finding warning = race_at(2, 12);
  warning.severity = Severity::kWarning;
  EXPECT_TRUE(merge_into(findings, warning));
  EXPECT_TRUE(has_error(findings));
  EXPECT_FALSE(has_error({warning}));
}

TEST(Suppression, MatchesByKindFileAndLine) {
  for (const char* text : {"race@ring.py:12", "race@ring.py", "race@src/ring.py:12",
                           "race@/src/ring.py", "race@./ring.py", "race@main.py:40"}) {
    EXPECT_TRUE(Suppression::parse(text).matches(race_at(0, 12))) << text;
  }
  for (const char* text :
       {"deadlock@ring.py:12", "race@ring.py:13", "race@ing.py", "race@main.py:12"}) {
    EXPECT_FALSE(Suppression::parse(text).matches(race_at(0, 12))) << text;
  }
}

TEST(Suppression, RefusesWhatCouldNeverMatch) {
  for (const char* text : {"", "race", "race@", "races@a.py", "race@a.py:", "race@a.py:1x",
                           "race@a.py:-1", "race@:12", "race@./"}) {
    EXPECT_THROW(Suppression::parse(text), InputError) << text;
  }
}

TEST(Report, QuotesTheSource) {
  const std::string file = "report_test_kernel.py";
  std::ofstream(file) << "def kernel(x):\n    x[0] = 1  \r\n";
  const std::string path = std::filesystem::absolute(file);
  const Finding finding{.message = "they {collide}",
                        .hint = "wait first",
                        .sites = {{1, 0, "writes x[0:1]", {{path, 2}, {"main.py", 7}}},
                                  {2, 1, "reads x", {{path, 99}}},
                                  {3, 0, "enters", {}}},
                        .count = 2};
  EXPECT_EQ(render(finding, false),
            "error[race]: they {collide} (2 times)\n"
            "  report_test_kernel.py:2: chip 1 core 0: writes x[0:1]\n"
            "       2 | x[0] = 1\n"
            "         called from main.py:7\n"
            "  report_test_kernel.py:99: chip 2 core 1: reads x\n"
            "  chip 3 core 0: enters\n"
            "  hint: wait first\n");
  EXPECT_THAT(render(finding, true), HasSubstr("\x1b[31merror[race]\x1b[0m"));
  std::filesystem::remove(file);
}

TEST(Report, CutsALongListOfSites) {
  Finding finding;
  for (int line = 1; line <= 20; ++line) finding.sites.push_back(race_at(0, line).sites[0]);
  EXPECT_THAT(render(finding, false),
              AllOf(HasSubstr("ring.py:12:"), Not(HasSubstr("ring.py:13:")), HasSubstr("8 more")));
}

TEST(Report, DescribesChipsAndSizes) {
  EXPECT_EQ(describe_chips({3, 3}), "chip 3");
  EXPECT_EQ(describe_chips({9, 2, 0, 1, 5, 8}), "chips 0-2, 5, 8-9");
  EXPECT_EQ(describe_bytes(1), "1 byte");
  EXPECT_EQ(describe_bytes(1023), "1023 bytes");
  EXPECT_EQ(describe_bytes(3 << 19), "1.5 MiB");
  EXPECT_EQ(describe_bytes(int64_t{16} << 40), "16 TiB");
}

}  // namespace
}  // namespace drypod
