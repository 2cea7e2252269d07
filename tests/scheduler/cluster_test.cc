// Whole clusters in one process, over the in-process transport and over TCP.

#include "drypod/scheduler/cluster.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <numeric>
#include <thread>
#include <vector>

#include "drypod/core/base/error.h"
#include "drypod/devices/factory.h"
#include "drypod/scheduler/profile/profiler.h"
#include "kernels.h"
#include "test_cluster.h"

namespace drypod::scheduler {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::IsEmpty;
using testing_kernels::bytes_of;
using testing_kernels::from_text;
using testing_kernels::Words;
using Result = std::future<std::optional<Failure>>;

constexpr int kChips = 4;
constexpr int kTileWords = 8 * 128;

// Each chip sends its array `sends` times to the chip whose id differs in the second bit, and only
// then waits, `waits` times.
KernelSpec exchange(int64_t length, int sends, int waits) {
  std::string body = R"(
    %me = "@tpu.device_id"() : () -> i32
    %two = "@arith.constant"() {value = 2 : i32} : () -> i32
    %peer = "@arith.xori"(%me, %two) : (i32, i32) -> i32)";
  for (int i = 0; i < sends; ++i) {
    body += R"(
      "@tpu.enqueue_dma"(%in, %sent, %out, %landed, %peer)
          {operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 0, 0>} : (ARRAY, SEM, ARRAY, SEM, i32) -> ())";
  }
  for (int i = 0; i < waits; ++i) {
    body += R"(
      "@tpu.wait_dma2"(%sent, %out, %in) : (SEM, ARRAY, ARRAY) -> () loc("pair.py":7:0)
      "@tpu.wait_dma2"(%landed, %in, %out) : (SEM, ARRAY, ARRAY) -> ())";
  }
  KernelSpec kernel = from_text(body, length);
  kernel.has_communication = true;
  return kernel;
}

// A dispatch's memory: each chip's input counts up from a number of its own.
struct Arrays {
  explicit Arrays(int64_t length = kTileWords, int32_t first = 0)
      : inputs(kChips, Words(length)), outputs(inputs) {
    for (int chip = 0; chip < kChips; ++chip) {
      std::iota(inputs[chip].begin(), inputs[chip].end(), first + 1000 * chip);
    }
  }

  Part part(int position, ChipId chip, const std::shared_ptr<const Kernel>& kernel) {
    return {chip, kernel, {bytes_of(inputs[position]), bytes_of(outputs[position])}};
  }
  bool is_shifted_by(int hops) const {
    std::vector<Words> shifted = inputs;
    std::ranges::rotate(shifted, shifted.end() - hops);
    return outputs == shifted;
  }

  std::vector<Words> inputs;
  std::vector<Words> outputs;
};

std::pair<Completion, Result> promised() {
  const auto promise = std::make_shared<std::promise<std::optional<Failure>>>();
  return {[promise](const std::optional<Failure>& failure) { promise->set_value(failure); },
          promise->get_future()};
}

struct Shape {
  Ends (*connect)(int hosts);
  int hosts;
  std::optional<uint64_t> seed;
};

class ClusterTest : public testing::TestWithParam<Shape> {
 protected:
  // The last `idle_hosts` ends are kept in `ends_`, with no worker.
  void start(std::chrono::milliseconds gang_timeout = 60s, int idle_hosts = 0) {
    ends_ = GetParam().connect(GetParam().hosts);
    for (int host = 1; host < GetParam().hosts - idle_hosts; ++host) {
      workers_.push_back(std::async(std::launch::async, serve, std::move(ends_[host]), 2));
    }
    cluster_.emplace(
        Pod::parse("v5p:4"),
        Cluster::Options{
            .run = {.seed = GetParam().seed}, .default_threads = 2, .gang_timeout = gang_timeout},
        std::move(ends_[0]), journal_);
  }

  Result submit(const std::shared_ptr<const Kernel>& kernel, Arrays& arrays,
                const std::vector<ChipId>& chips = {0, 1, 2, 3}) {
    Dispatch dispatch{.execution = next_execution_++};
    for (int i = 0; i < std::ssize(chips); ++i)
      dispatch.parts.push_back(arrays.part(i, chips[i], kernel));
    auto [completion, result] = promised();
    cluster_->submit(std::move(dispatch), completion);
    return std::move(result);
  }

  Result call(Call call) {
    Result result;
    std::tie(call.completion, result) = promised();
    call.position = call.part.chip;
    call.mesh_size = kChips;
    cluster_->call(std::move(call));
    return result;
  }

  std::shared_ptr<const Kernel> ring() { return cluster_->compile(testing_kernels::ppermute(15)); }

  Journal journal_{{}};
  Ends ends_;
  std::vector<std::future<void>> workers_;
  std::optional<Cluster> cluster_;
  std::atomic<int64_t> next_execution_ = 1000;
};

INSTANTIATE_TEST_SUITE_P(Every, ClusterTest,
                         testing::Values(Shape{transport::make_local, 1},
                                         Shape{transport::make_local, 2},
                                         Shape{transport::make_local, 3, 7},
                                         Shape{connect_over_tcp, 2}, Shape{connect_over_tcp, 4}));

TEST_P(ClusterTest, ClientsMaySubmitOverlappingGangsWithoutWaiting) {
  start();
  const auto kernel = ring();
  const auto client = [&](std::vector<ChipId> chips) {
    std::vector<Arrays> arrays;
    std::vector<Result> results;
    arrays.reserve(40);
    for (int i = 0; i < 40; ++i) {
      std::ranges::next_permutation(chips);
      results.push_back(submit(kernel, arrays.emplace_back(kTileWords, i), chips));
    }
    for (size_t i = 0; i < results.size(); ++i) {
      EXPECT_FALSE(results[i].get());
      EXPECT_TRUE(arrays[i].is_shifted_by(1));
    }
  };
  const std::jthread other(client, std::vector<ChipId>{3, 1, 0, 2});
  client({0, 1, 2, 3});
}

TEST_P(ClusterTest, DmasBeyondALinksBacklogAreHeldBackAndArrive) {
  start();
  constexpr int64_t kLength = transport::kCongestionBytes / 8;
  Arrays arrays(kLength);
  EXPECT_FALSE(submit(cluster_->compile(exchange(kLength, 6, 6)), arrays).get());
  EXPECT_TRUE(arrays.is_shifted_by(2));
  const uint64_t between_hosts = GetParam().hosts > 1 ? kChips * 6 * kLength * sizeof(int32_t) : 0;
  const Cluster::Summary summary = cluster_->close();
  EXPECT_EQ(summary.statistics.dma_bytes_between_hosts, between_hosts);
  EXPECT_GE(summary.traffic.bytes_sent, between_hosts / kChips);
  for (std::future<void>& worker : workers_) EXPECT_NO_THROW(worker.get());
}

TEST_P(ClusterTest, ADeadlockOrLeakIsFoundAndWhatIsQueuedBehindItRuns) {
  start();
  Arrays hanging;
  Arrays leaking;
  Arrays sound;
  Result hung = submit(cluster_->compile(exchange(kTileWords, 1, 2)), hanging);
  Result leaked = submit(cluster_->compile(exchange(kTileWords, 1, 0)), leaking);
  Result ran = submit(ring(), sound);
  EXPECT_THAT(hung.get().value().report(),
              HasSubstr("pair.py:7: chips 0-3 core 0: waits for 4096 bytes"));
  EXPECT_THAT(leaked.get().value().report(), HasSubstr("semaphore-leak"));
  EXPECT_FALSE(ran.get());
  EXPECT_TRUE(sound.is_shifted_by(1));
}

TEST_P(ClusterTest, WorkIsCompletedAfterTheChecksOfWorkBeforeIt) {
  start();
  Arrays leaking;
  const auto leaky = cluster_->compile(exchange(kTileWords, 200, 199));
  const auto quick =
      cluster_->compile(devices::make_target(cluster_->pod().spec())->builtin({}).value());
  Result leaked = submit(leaky, leaking);
  Dispatch after;
  for (ChipId chip = 0; chip < kChips; ++chip) after.parts.push_back({chip, quick});
  auto [completion, ran] = promised();
  cluster_->submit(std::move(after), [&, completion](const std::optional<Failure>& failure) {
    EXPECT_EQ(leaked.wait_for(0s), std::future_status::ready);
    completion(failure);
  });
  EXPECT_FALSE(ran.get());
  EXPECT_THAT(leaked.get().value().report(), HasSubstr("semaphore-leak"));
}

TEST_P(ClusterTest, AProfilerPredictsOnlyTheWorkOfItsProfile) {
  start();
  Arrays arrays;
  std::optional<Profiler> profiler(*cluster_);
  submit(ring(), arrays);
  const int profile = profiler->open();
  submit(ring(), arrays);
  EXPECT_THAT(profiler->close(profile), HasSubstr("\"executions\": 1,"));
  EXPECT_THROW(profiler->close(profile), InputError);

  profiler->open();
  profiler.reset();
  EXPECT_FALSE(submit(ring(), arrays).get());
}

TEST_P(ClusterTest, SettlingWaitsForFindingsThatNobodyAwaits) {
  start(20ms);
  Arrays leaking;
  Arrays lonely;
  submit(cluster_->compile(exchange(kTileWords, 1, 0)), leaking);
  call({.part = lonely.part(0, 0, ring())});
  cluster_->settle();
  const std::vector<Finding> findings = journal_.take();
  EXPECT_EQ(findings.front().kind, FindingKind::kSemaphoreLeak);
  EXPECT_EQ(findings.back().kind, FindingKind::kDeadlock);
}

TEST_P(ClusterTest, CallsPairUpByKeyInWhateverOrderChipsMakeThem) {
  start();
  const std::array kernels{ring(), cluster_->compile(exchange(kTileWords, 1, 1))};
  std::array<Arrays, 2> arrays;
  std::vector<Result> results;
  for (ChipId chip = 0; chip < kChips; ++chip) {
    for (const int key : {chip % 2, 1 - chip % 2}) {
      results.push_back(call({.key = key, .part = arrays[key].part(chip, chip, kernels[key])}));
    }
  }
  for (Result& result : results) EXPECT_FALSE(result.get());
  EXPECT_TRUE(arrays[0].is_shifted_by(1));
  EXPECT_TRUE(arrays[1].is_shifted_by(2));
  EXPECT_THAT(journal_.take(), IsEmpty());
}

TEST_P(ClusterTest, AnAbsentChipFailsEveryChipAtTheCheckpoint) {
  start(20ms);
  Arrays arrays;
  const auto kernel = ring();
  EXPECT_FALSE(call({.defers_failure = true, .part = arrays.part(1, 1, kernel)}).get());
  std::vector<Result> checkpoints(kChips);
  for (ChipId chip = 0; chip < kChips; ++chip) checkpoints[chip] = call({.part = {chip}});
  for (Result& result : checkpoints) {
    EXPECT_THAT(result.get().value().report(), HasSubstr("chips 0, 2-3 of the mesh did not enter"));
  }
}

TEST_P(ClusterTest, ALostHostFailsCallsAndIsNoFinding) {
  if (GetParam().hosts == 1) GTEST_SKIP() << "there is no other host";
  start(60s, /*idle_hosts=*/1);
  Arrays arrays;
  Result pending = submit(ring(), arrays);
  ends_.back().reset();
  EXPECT_TRUE(pending.get().value().is_of_cluster());
  EXPECT_TRUE(submit(ring(), arrays).get().value().is_of_cluster());
  EXPECT_THAT(cluster_->close().failure, testing::Optional(HasSubstr("was lost")));
  EXPECT_THAT(journal_.take(), IsEmpty());
}

TEST_P(ClusterTest, BadDispatchesAreRefusedAndClosingReleasesCallers) {
  start();
  Arrays arrays;
  Arrays short_arrays(3);
  EXPECT_THROW(submit(ring(), short_arrays), InputError);
  EXPECT_THROW(submit(ring(), arrays, {0, 1, 1, 2}), InputError);
  EXPECT_THROW(submit(ring(), arrays, {0, 1, 2, 4}), InputError);
  Result waiting = call({.part = arrays.part(0, 0, ring())});
  EXPECT_FALSE(cluster_->close().failure);
  EXPECT_THAT(waiting.get().value().report(), HasSubstr("shut down"));
  EXPECT_THAT(submit(ring(), arrays).get().value().report(), HasSubstr("shut down"));
}

}  // namespace
}  // namespace drypod::scheduler
