#include "drypod/core/base/process.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "drypod/core/base/error.h"

namespace drypod {
namespace {

TEST(Process, TakesInputAndAFolderAndGivesBothStreams) {
  const std::string larger_than_a_pipe(1 << 20, 'x');
  Process shell({"sh", "-c", "pwd >&2; cat; exit 7"},
                {.input = larger_than_a_pipe, .working_folder = "/", .captures_output = true});
  EXPECT_TRUE(shell.output() == "/\n" + larger_than_a_pipe);
  EXPECT_EQ(shell.wait(), 7);
}

TEST(Process, IsWaitedForWithALimitAndKilled) {
  Process sleeper({"sleep", "1000"}, {.in_own_group = true});
  EXPECT_EQ(sleeper.wait_for(std::chrono::milliseconds(5)), std::nullopt);
  sleeper.kill();
  EXPECT_EQ(sleeper.wait(), 128 + SIGKILL);
}

TEST(Process, AMissingProgramIsNamed) {
  EXPECT_THAT([] { Process({"/absent/program"}).wait(); },
              testing::ThrowsMessage<ClusterError>(testing::HasSubstr("start /absent/program")));
}

}  // namespace
}  // namespace drypod
