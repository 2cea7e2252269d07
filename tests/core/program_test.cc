#include "drypod/core/program/program.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "drypod/core/base/versions.h"
#include "drypod/core/program/builder.h"
#include "drypod/core/program/upgrade.h"

namespace drypod::program {
namespace {

namespace fs = std::filesystem;

TEST(UpgradeTest, AppliesEachNewerRuleOnceAndInOrder) {
  static constexpr auto kRules = std::to_array<UpgradeRule>({
      {1, [](schema::Program& program) { program.add_outputs("one"); }},
      {2, [](schema::Program& program) { program.add_outputs("two"); }},
      {3, [](schema::Program& program) { program.add_outputs("three"); }},
  });
  schema::Program program;
  program.set_version(1);
  for (int time = 0; time < 2; ++time) {
    upgrade(program, kRules);
    EXPECT_THAT(program.outputs(), testing::ElementsAre("two", "three"));
    EXPECT_EQ(program.version(), 3);
  }
}

class ProgramFileTest : public testing::TestWithParam<std::string> {
 protected:
  void TearDown() override { fs::remove(path_); }

  const fs::path path_ = fs::temp_directory_path() / (std::to_string(getpid()) + GetParam());
};

INSTANTIATE_TEST_SUITE_P(Forms, ProgramFileTest, testing::Values(".txtpb", ".json", ".binpb"));

TEST_P(ProgramFileTest, WhatIsBuiltComesBackWhole) {
  const std::array<uint8_t, 4> bytes{0, 255, '"', '\n'};
  Builder builder("v5p:2");
  builder.mesh("pair", "0-1", {{"x", 2}});
  const Builder::Value data = builder.constant(
      {{DataType::parse("u8"), {4}}, Payload::copy_of(std::as_bytes(std::span(bytes)))},
      {.name = "d\xC3\xA9j\xC3\xA0 \"vu\"", .on = "pair", .split = {"x"}});
  builder.output(builder.all_gather(data, "x"));
  const Program built = std::move(builder).build();
  built.save(path_);

  const Program loaded = Program::load(path_);
  EXPECT_EQ(loaded.contents().message.DebugString(), built.contents().message.DebugString());
  EXPECT_EQ(loaded.contents().message.version(), kProgramVersion);
  ASSERT_EQ(loaded.contents().blobs.size(), 1);
  EXPECT_TRUE(
      std::ranges::equal(loaded.contents().blobs[0].bytes(), std::as_bytes(std::span(bytes))));
}

}  // namespace
}  // namespace drypod::program
