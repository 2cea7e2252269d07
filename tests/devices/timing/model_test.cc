// Every expected value is worked out by hand, from the constants of round_chip.h.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "drypod/core/proto/timing.pb.h"
#include "drypod/devices/timing/prediction.h"
#include "round_chip.h"

namespace drypod::timing {
namespace {

using proto::timing::Prediction;

Prediction run(Simulator& simulator, const std::vector<Task>& tasks) {
  simulator.run(tasks);
  simulator.finish();
  Prediction prediction;
  predict(simulator, prediction);
  return prediction;
}

// The end of each chip's kernel, after sends of 10,000 bytes that all start at once.
std::map<ChipId, Time> time_sends(const std::string& size,
                                  const std::vector<std::pair<ChipId, ChipId>>& sends) {
  std::map<ChipId, Tracer> chips;
  const auto tracer = [&](ChipId chip) -> Tracer& {
    return chips.try_emplace(chip, ProcessorId{chip}).first->second;
  };
  for (const auto& [from, to] : sends) send(tracer(from), to, 10'000);
  for (const auto& [from, to] : sends) await(tracer(to));
  std::vector<Tracer> tracers;
  tracers.reserve(chips.size());
  for (auto& [chip, each] : chips) tracers.push_back(std::move(each));
  Simulator simulator(round_hardware(size));
  run(simulator, {task_of(std::move(tracers))});
  std::map<ChipId, Time> ends;
  for (const auto& [chip, use] : simulator.stats().kernels[0].chips) ends[chip] = use.time;
  return ends;
}

TEST(Links, OneDmaOverThreeHops) {
  // 1,000 ns of data, 500 of latency and 3,000 of hops.
  EXPECT_EQ(time_sends("4x1", {{0, 3}})[3], 4500 * kNanosecond);
  // Two hops along x, and one along y.
  EXPECT_EQ(time_sends("4x2", {{0, 6}})[6], 4500 * kNanosecond);
}

TEST(Links, AnAxisThatWrapsIsCrossedTheShorterWay) {
  EXPECT_EQ(time_sends("8x1", {{0, 7}})[7], 2500 * kNanosecond);
  EXPECT_EQ(time_sends("7x1", {{0, 6}})[6], 7500 * kNanosecond);
}

TEST(Links, TwoDmasShareALink) {
  // Both cross from chip 1 to chip 2, in turns of 100 ns. The first has its last turn by 1,900 ns
  // and the second by 2,000. Then each has 500 ns of latency and two hops.
  auto ends = time_sends("4x1", {{0, 2}, {1, 3}});
  EXPECT_EQ(ends[2], 4400 * kNanosecond);
  EXPECT_EQ(ends[3], 4500 * kNanosecond);
}

TEST(Links, TheTwoDirectionsDoNotContend) {
  EXPECT_THAT(time_sends("2x1", {{0, 1}, {1, 0}}),
              testing::Each(testing::Pair(testing::_, 2500 * kNanosecond)));
}

TEST(Memory, TwoCoresShareItsBandwidth) {
  std::vector<Tracer> cores{Tracer({0, 0}), Tracer({0, 1})};
  for (Tracer& core : cores) {
    core.transfer({.from = {0},
                   .to = {0, core.id().core},
                   .bytes = 100'000,
                   .landed = {0, core.id().core, 0},
                   .landed_amount = 1,
                   .name = core.name("block")});
    await(core);
  }
  Simulator simulator(round_hardware("1"));
  const Prediction prediction = run(simulator, {task_of(cores)});
  EXPECT_EQ(simulator.stats().device_time, 2500 * kNanosecond);
  EXPECT_DOUBLE_EQ(prediction.memory_utilization(), 2000.0 / 2500);
  EXPECT_EQ(prediction.kernels(0).bound_by(), "memory");
  // 50 W for 102.5 us, and 20 W while the data moves.
  EXPECT_NEAR(prediction.energy_joules(), 50 * 102.5e-6 + 20 * 2e-6, 1e-12);
}

TEST(Commands, ASendOverlapsWhatFollowsItAndTheReceiveWaits) {
  Simulator simulator(round_hardware("2x1"));
  run(simulator, {send_task("send", 0, 1, 100'000, 7), copy_task("copy", 1, 100'000),
                  receive_task("receive", 1, 7)});
  const Stats& stats = simulator.stats();
  // The link takes 10 us, in which the copy's 2 us of memory traffic fit.
  EXPECT_EQ(stats.device_time, 11'500 * kNanosecond);
  EXPECT_EQ(stats.forced_waits, 0);
}

TEST(CriticalPath, GoesThroughTheChipThatWasLate) {
  std::vector<Tracer> chips{Tracer({0}), Tracer({1}), Tracer({2})};
  chips[0].work(multiply(50'000));
  send(chips[0], 1, 10'000);
  await(chips[1], "from the slow chip");
  send(chips[1], 0, 10);
  await(chips[0], "the reply");
  send(chips[2], 2, 10);
  await(chips[2], "beside the path");
  Simulator simulator(round_hardware("3x1"));
  const Prediction prediction = run(simulator, {task_of(chips)});
  // Chip 1 waits for 52.5 us, but 50 of those are chip 0's work.
  ASSERT_EQ(prediction.critical_waits_size(), 2);
  EXPECT_EQ(prediction.critical_waits(0).awaited(), "from the slow chip");
  EXPECT_DOUBLE_EQ(prediction.critical_waits(0).seconds(), 2500e-9);
  EXPECT_DOUBLE_EQ(prediction.critical_waits(1).seconds(), 1501e-9);
}

TEST(Replay, AWaitThatNothingEndsIsLetGoAndNoted) {
  Tracer core({0});
  await(core);
  core.work(multiply(1000));
  Simulator simulator(round_hardware("1"));
  const Prediction prediction = run(simulator, {task_of({core})});
  EXPECT_DOUBLE_EQ(prediction.device_seconds(), 1e-6);
  EXPECT_THAT(prediction.notes(), testing::Contains(testing::HasSubstr("1 wait(s)")));
}

TEST(Replay, TheOrderOfHostsTracesChangesNothing) {
  std::mt19937 random(7);
  std::vector<Tracer> chips;
  chips.reserve(8);
  for (ChipId chip = 0; chip < 8; ++chip) chips.emplace_back(ProcessorId{chip});
  for (int round = 0; round < 30; ++round) {
    const auto shift = static_cast<int>(1 + random() % 7);
    for (Tracer& chip : chips) {
      chip.work(multiply(100 * (1 + static_cast<int64_t>(random() % 3))));
      send(chip, (chip.id().chip + shift) % 8, 5000);
      await(chip);
    }
  }
  Task task = task_of(chips);
  const auto outcome = [&] {
    Simulator simulator(round_hardware("4x2"));
    return run(simulator, {task}).SerializeAsString();
  };
  const std::string first = outcome();
  std::ranges::shuffle(task.traces, random);
  EXPECT_EQ(outcome(), first);
}

Prediction multiply_for(Simulator& simulator, Time time) {
  Tracer core({0});
  core.work(multiply(time / kNanosecond));
  return run(simulator, {task_of({core})});
}

double integral(const std::vector<Meter::Sample>& samples) {
  double sum = 0;
  for (size_t i = 1; i < samples.size(); ++i) {
    sum += samples[i - 1].value * to_seconds(samples[i].start - samples[i - 1].start);
  }
  return sum;
}

TEST(Power, EnergyIsTheIntegralOfEachPairOfTracks) {
  Simulator simulator(round_hardware("1"));
  // Long enough for the meters to merge their samples.
  const Prediction prediction = multiply_for(simulator, 50'003 * kMicrosecond);
  const double joules = 50 * 50'103e-6 + 100 * 50'003e-6;
  EXPECT_NEAR(prediction.energy_joules(), joules, 1e-9);
  EXPECT_NEAR(prediction.peak_watts(), 150, 1e-3);
  EXPECT_EQ(prediction.throttled_seconds(), 0);

  const Governor::Meters& meters = simulator.find_governor(0)->meters();
  const auto both = [&](const Meter& core, const Meter& memory, Time window) {
    return integral(core.samples(simulator.now(), window)) +
           integral(memory.samples(simulator.now(), window));
  };
  EXPECT_NEAR(both(meters.core_watts, meters.memory_watts, 0), joules, 1e-9);
  EXPECT_NEAR(both(meters.core_watts, meters.memory_watts, 1000 * kMicrosecond), joules, 1e-9);
  EXPECT_NEAR(both(meters.sampled_core_watts, meters.sampled_memory_watts, 0), joules, 1e-9);
}

TEST(Power, ALowerCapSlowsTheClockAndLengthensTheRun) {
  Simulator simulator(round_hardware("1", "cap_watts: 100  limit_celsius: 1000"));
  const Prediction prediction = multiply_for(simulator, 1000 * kMicrosecond);
  // After one period at the full clock, 50 W are left for the unit's 100: 990 us take twice as
  // long.
  EXPECT_NEAR(prediction.device_seconds(), 1990e-6, 1e-9);
  EXPECT_NEAR(prediction.throttled_seconds(), 1980e-6, 1e-9);
  EXPECT_EQ(prediction.kernels(0).bound_by(), "throttling");
}

TEST(Heat, FollowsPowerWithItsTimeConstant) {
  Simulator simulator(round_hardware("1"));
  // From 30 + 40 / 2 towards 30 + 140 / 2, for one time constant.
  EXPECT_NEAR(multiply_for(simulator, 1000 * kMicrosecond).peak_celsius(), 100 - 50 / M_E, 1e-4);
}

TEST(Heat, TheFirmwareHoldsTheLimit) {
  Simulator simulator(round_hardware("1", "cap_watts: 1000  limit_celsius: 75"));
  const Prediction prediction = multiply_for(simulator, 10'000 * kMicrosecond);
  // 75 is reached after ln 2 ms. From then on the die may draw 90 W, which is half the clock.
  EXPECT_NEAR(prediction.peak_celsius(), 75, 0.3);
  EXPECT_NEAR(prediction.device_seconds(), 1e-3 * (M_LN2 + 2 * (10 - M_LN2)), 20e-6);
  const auto& spans = simulator.timeline().lines().at({.kind = Track::kThrottle}).spans;
  EXPECT_EQ(simulator.timeline().label_of(spans.back().label).name, "50 (THERMAL_THROTTLE)");
}

}  // namespace
}  // namespace drypod::timing
