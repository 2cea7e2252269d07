#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <functional>
#include <random>
#include <utility>

#include "drypod/devices/checks/races.h"
#include "drypod/devices/checks/region_index.h"
#include "patterns.h"

namespace drypod::checks::test {
namespace {

struct Cost {
  int64_t work = 0;
  int64_t logged = 0;
  std::vector<Finding> races;
};

Cost cost_of(const Program& program) {
  Recording recording = record(program);
  EXPECT_TRUE(recording.outcome.blocked.empty());
  recording.dispatch.cores = std::move(recording.outcome.logs);
  unpack_logs(recording.dispatch);
  Cost cost;
  for (const CoreLog& log : recording.dispatch.cores) {
    cost.logged += std::ssize(log.events) + std::ssize(log.accesses);
  }
  cost.races = find_races(std::array{&std::as_const(recording.dispatch)}, &cost.work);
  return cost;
}

void expect_linear(const std::function<Program(int)>& with_steps, bool is_racy = false) {
  const Cost small = cost_of(with_steps(100));
  const Cost large = cost_of(with_steps(1000));
  EXPECT_EQ(!large.races.empty(), is_racy);
  EXPECT_GT(small.work, 0);
  EXPECT_LE(large.work, 12 * small.work);
  EXPECT_LE(large.logged, 12 * small.logged);
}

TEST(Scaling, PingPongIsLinear) { expect_linear(ping_pong); }

TEST(Scaling, CreditRingIsLinear) {
  expect_linear([](int steps) { return credit_ring(8, steps); });
}

TEST(Scaling, RacyRingIsLinear) {
  expect_linear([](int steps) { return without_line(credit_ring(8, steps), kCreditWait); }, true);
}

TEST(Scaling, UnfinishedReadsOfOneSourceAreLinear) {
  expect_linear([](int steps) {
    Program program{.shape = {steps, 4}};
    for (int step = 0; step < steps; ++step) program.add({0}, {send(1, row(0), {1}, row(step))});
    program.add({0}, {wait(2, kSent, steps), store(3, row(0))});
    program.add({1}, {wait(4, kLanded, steps)});
    return program;
  });
}

TEST(Scaling, ColumnBlocksAreLinear) {
  expect_linear([](int steps) {
    Program program{.shape = {4, steps}};
    for (int step = 0; step < steps; ++step) {
      const Slice column{kOutput, {0, 4}, {step}};
      program.add({0}, {send(1, column, {1}, column), wait(2, kSent)});
    }
    program.add({1}, {wait(3, kLanded, steps), load(4, {kOutput, {0, 4}, {0, steps}})});
    return program;
  });
}

TEST(Scaling, LargeRingsCostAFewStepsAnEntry) {
  for (const Program& program : {all_gather(256), credit_ring(256, 20)}) {
    const Cost cost = cost_of(program);
    EXPECT_TRUE(cost.races.empty());
    EXPECT_LE(cost.work, 6 * cost.logged);
  }
}

TEST(Scaling, LargeRingWithAWarningCostsAFewStepsAnEntry) {
  const Cost cost = cost_of(all_gather(256, true));
  ASSERT_FALSE(cost.races.empty());
  EXPECT_FALSE(has_error(cost.races));
  EXPECT_LE(cost.work, 8 * cost.logged);
}

TEST(Scaling, PrivateWorkLeavesALogOfConstantSize) {
  Program program{.shape = {1000, 4}};
  for (int step = 0; step < 1000; ++step) {
    program.add({0}, {copy(1, row(step, kOutput), row(step % 2), kLocal), wait(2, kLocal),
                      load(3, row(step % 2)), store(4, row(step, kOutput))});
  }
  EXPECT_EQ(cost_of(program).logged, 4);
}

TEST(RegionIndex, FindsEveryOverlap) {
  std::mt19937 random(1);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  std::vector<Region> regions;
  RegionIndex<size_t> index;
  for (size_t i = 0; i < 1000; ++i) {
    const int64_t stride = 16 << below(3);
    const Region region = Region::of(below(2000), {1 + below(3), 1 + below(4), 1 + below(15)},
                                     {stride * (4 + below(2)), stride, 1}, 1);
    std::vector<bool> found(i);
    index.visit_near(region, [&](size_t item) {
      found[item] = true;
      return VisitResult::kKeep;
    });
    for (size_t j = 0; j < i; ++j) ASSERT_TRUE(found[j] || !overlaps(regions[j], region));
    regions.push_back(region);
    index.insert(region, i);
  }
}

TEST(RegionIndex, VisitsOnlyTheNeighboursOfATile) {
  const auto tile = [](int64_t i) {
    return Region::of(i / 64 * 8 * 8192 + i % 64 * 128, {8, 128}, {8192, 1}, 1);
  };
  RegionIndex<int> index;
  for (int i = 0; i < 64 * 64; ++i) index.insert(tile(i), i);
  int visits = 0;
  index.visit_near(tile(1000), [&](int) {
    ++visits;
    return VisitResult::kKeep;
  });
  EXPECT_GE(visits, 1);
  EXPECT_LE(visits, 4);
}

}  // namespace
}  // namespace drypod::checks::test
