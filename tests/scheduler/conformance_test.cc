// What semaphores, queues, memory and command buffers promise, over every transport and every class
// of back end. Under mpirun, the first rank tests and the others serve.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <filesystem>
#include <numeric>
#include <thread>

#include "drypod/core/base/error.h"
#include "drypod/devices/factory.h"
#include "drypod/devices/megacore/library/writer.h"
#include "drypod/scheduler/command_buffer.h"
#include "drypod/scheduler/runtime/kernel_compiler.h"
#include "drypod/transport/mpi/factory.h"
#include "kernels.h"
#include "test_cluster.h"

namespace drypod::scheduler {
namespace {

using namespace std::chrono_literals;
using megacore::MosaicWriter;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing_kernels::Words;
using Commands = std::shared_ptr<const Recording>;
using enum ElementType;

constexpr int64_t kChipBytes = 64 << 20;
constexpr auto kPatience = 30s;
constexpr auto kMoment = 20ms;

// The first transport of the process starts and ends MPI, so that each test can have its own.
class Ranks final : public testing::Environment {
  void SetUp() override {
    if (transport::launched_mpi_size() > 1) first_ = transport::make_mpi({10min});
  }
  void TearDown() override {
    if (first_) first_->close();
  }

  std::unique_ptr<transport::Transport> first_;
};
auto* const ranks = testing::AddGlobalTestEnvironment(new Ranks);

Ends connect_over_mpi(int /*hosts*/) {
  Ends ends;
  ends.push_back(transport::make_mpi());
  return ends;
}

struct Backend {
  std::string name;
  Ends (*connect)(int hosts);
  ChipId device;  // that is tested
  std::vector<ChipId> inline_devices;

  friend std::ostream& operator<<(std::ostream& out, const Backend& backend) {
    return out << backend.name;
  }
};

// Chip 3 is on the second host.
std::vector<Backend> every_backend() {
  std::vector<std::pair<std::string, Ends (*)(int)>> transports{{"local", connect_locally},
                                                                {"tcp", connect_over_tcp}};
  if (transport::launched_mpi_size() > 1) transports = {{"mpi", connect_over_mpi}};
  std::vector<Backend> backends;
  for (const auto& [name, connect] : transports) {
    backends.push_back({name + "_queued", connect, 3});
    backends.push_back({name + "_synchronous", connect, kHostDevice});
    backends.push_back({name + "_inline", connect, 3, {1, 3}});
  }
  return backends;
}

template <typename Record>
Commands recorded(const Record& record) {
  CommandBuffer commands;
  record(commands);
  return std::move(commands).finish();
}

Commands nothing() { return CommandBuffer().finish(); }

std::span<const std::byte> bytes_of(const Words& words) { return std::as_bytes(std::span(words)); }

Commands filling(const Range& target, int32_t word) {
  return recorded([&](CommandBuffer& commands) { commands.fill(bytes_of({word}), target); });
}

Commands copying(const Range& source, const Range& target) {
  return recorded([&](CommandBuffer& commands) { commands.copy(source, target); });
}

Fence fresh() { return {{Semaphore(), 1}}; }

bool is_reached(const Fence& fence) { return wait_all(fence, kPatience).is_reached(); }

bool stays_pending(const Fence& fence) { return wait_all(fence, kMoment).has_timed_out; }

std::string failure_of(const Fence& fence) {
  return wait_all(fence, kPatience).failure.value_or(Failure::of_cluster("no failure")).report();
}

class Conformance : public testing::TestWithParam<Backend> {
 protected:
  static constexpr ChipId kOther = 0;

  void SetUp() override {
    Ends ends = GetParam().connect(2);
    if (ends[0]->self() != 0) {
      serve(std::move(ends[0]), 1);
      GTEST_SKIP();
    }
    owner_ = std::make_unique<TestCluster>(
        small_pod(4, kChipBytes), std::move(ends),
        Cluster::Options{.inline_devices = GetParam().inline_devices});
  }

  Cluster& cluster() { return **owner_; }
  static ChipId device() { return GetParam().device; }

  Fence submit(const Commands& commands, const Fence& waits = {},
               const std::vector<Buffer>& table = {}) {
    Fence done = fresh();
    cluster().submit(commands, table, waits, done);
    return done;
  }
  void run(const Commands& commands, const std::vector<Buffer>& table = {}) {
    ASSERT_TRUE(is_reached(submit(commands, {}, table)));
  }

  Buffer allocate(int64_t bytes, ChipId on = device()) {
    const Fence done = fresh();
    Buffer buffer = cluster().allocate(on, bytes, {}, done);
    EXPECT_TRUE(is_reached(done));
    return buffer;
  }
  Buffer holding(const Words& words, ChipId on = device()) {
    Buffer buffer = allocate(4 * std::ssize(words), on);
    run(recorded([&](CommandBuffer& commands) { commands.update(bytes_of(words), buffer); }));
    return buffer;
  }
  Words read(const Buffer& buffer) {
    Words words(buffer.size() / 4);
    run(copying(buffer, Buffer::of_host(testing_kernels::bytes_of(words))));
    return words;
  }
  // Two do not fit at once.
  int64_t most_of_memory() { return capacity_of(cluster().pod(), device()) / 5 * 3; }

  // Takes a step count, a number and 4 words. Step i sets word i to that number plus i.
  std::shared_ptr<const Kernel> counter() {
    MosaicWriter writer({INT64_MIN});
    const MosaicWriter::Value first = writer.load_scalar(writer.prefetched(1), 0);
    writer.in_hbm(kI32, {4});
    const MosaicWriter::Value out = writer.window(kI32, {1}, {0});
    writer.store(
        writer.broadcast(writer.op("arith.addi", {first, writer.grid_index(0)}, first), {1}), out);
    std::string text = writer.finish();
    testing_kernels::replace_all(text, "window_params = [", "window_params = [{}, ");
    return cluster().compile({.name = "counter",
                              .module = text,
                              .operands = {{kI32}, {kI32, {1}}, {kI32, {4}}},
                              .results = {{kI32, {4}}},
                              .aliases = {{2, 0}}});
  }
  std::shared_ptr<const Kernel> builtin(devices::Builtin::Op op, int results) {
    const ArraySpec word{kI32, {1}};
    return cluster().compile(devices::make_target(cluster().pod().spec())
                                 ->builtin({op, {word, word}, std::vector(results, word)})
                                 .value());
  }

 private:
  std::unique_ptr<TestCluster> owner_;
};

INSTANTIATE_TEST_SUITE_P(Every, Conformance, testing::ValuesIn(every_backend()),
                         testing::PrintToStringParamName());

// Semaphores.

TEST_P(Conformance, AQueryGivesTheInitialValueAndThenTheLatest) {
  const Semaphore semaphore(3);
  EXPECT_EQ(semaphore.value(), 3);
  cluster().submit(filling(allocate(4), 1), {}, {}, {{semaphore, 7}});
  ASSERT_TRUE(is_reached({{semaphore, 7}}));
  semaphore.signal(5);
  EXPECT_EQ(semaphore.value(), 7);
}

TEST_P(Conformance, EmptyAndSatisfiedWaitsSucceedAndOthersTimeOut) {
  const Semaphore semaphore(2);
  EXPECT_TRUE(wait_all({}, 0s).is_reached());
  EXPECT_TRUE(wait_any({}, 0s).is_reached());
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(wait_all({{semaphore, 2}}, 0s).is_reached());
  EXPECT_TRUE(wait_all({{semaphore, 3}}, 0s).has_timed_out);
}

TEST_P(Conformance, WaitAllNeedsEverySemaphoreAndWaitAnyOne) {
  const Fence both{{Semaphore(), 1}, {Semaphore(), 1}};
  EXPECT_TRUE(wait_any(both, 0s).has_timed_out);
  cluster().submit(filling(allocate(4), 1), {}, {}, {{both[1].semaphore, 9}});
  EXPECT_TRUE(wait_any(both, kPatience).is_reached());
  EXPECT_TRUE(stays_pending(both));
  both[0].semaphore.signal(1);
  EXPECT_TRUE(is_reached(both));
}

TEST_P(Conformance, TwoThreadsPingPongThroughTheDevice) {
  constexpr uint64_t kRounds = 20;
  const Semaphore ping;
  const Semaphore pong;
  const Commands work = filling(allocate(4), 1);
  const std::jthread other([&] {
    for (uint64_t i = 1; i <= kRounds && is_reached({{ping, i}}); ++i) pong.signal(i);
  });
  for (uint64_t i = 1; i <= kRounds; ++i) {
    cluster().submit(work, {}, {}, {{ping, i}});
    ASSERT_TRUE(is_reached({{pong, i}}));
  }
}

TEST_P(Conformance, TheFirstFailureReachesPresentAndFutureWaiters) {
  const Fence gate = fresh();
  auto present = std::async(std::launch::async, failure_of, gate);
  gate[0].semaphore.fail(Failure::of_input("first"));
  gate[0].semaphore.fail(Failure::of_cluster("second"));
  gate[0].semaphore.signal(1);
  EXPECT_EQ(present.get(), "first");
  EXPECT_EQ(wait_any(gate).failure.value().kind, Failure::Kind::kInput);
}

// Submission.

TEST_P(Conformance, AnEmptySubmissionStillWaitsAndSignals) {
  const Fence gate = fresh();
  const Fence done = submit(nothing(), gate);
  EXPECT_TRUE(stays_pending(done));
  settle(gate, std::nullopt);
  EXPECT_TRUE(is_reached(done));
}

TEST_P(Conformance, AConsumerMayComeBeforeItsProducerOnAnyQueue) {
  for (const ChipId producer : {kOther, device()}) {
    const Buffer source = allocate(8, producer);
    const Buffer target = allocate(8);
    const Fence produced = fresh();
    const Fence consumed = submit(copying(source, target), produced);
    cluster().submit(filling(source, 6), {}, {}, produced);
    ASSERT_TRUE(is_reached(consumed));
    EXPECT_THAT(read(target), ElementsAre(6, 6));
  }
}

TEST_P(Conformance, WaitersOnDifferentValuesAreReleasedApart) {
  const Semaphore gate;
  const Commands work = filling(allocate(4), 1);
  const Fence late = submit(work, {{gate, 5}});
  const Fence early = submit(work, {{gate, 3}});
  gate.signal(4);
  EXPECT_TRUE(is_reached(early));
  EXPECT_TRUE(stays_pending(late));
  gate.signal(6);
  EXPECT_TRUE(is_reached(late));
}

TEST_P(Conformance, HostAndDeviceSignalsGateWorkTogether) {
  const Commands work = filling(allocate(4), 1);
  const Fence by_host = fresh();
  const Fence by_device = submit(filling(allocate(4, kOther), 1));
  const Fence done = submit(work, {by_host[0], by_device[0]});
  ASSERT_TRUE(is_reached(by_device));
  EXPECT_TRUE(stays_pending(done));
  settle(by_host, std::nullopt);
  EXPECT_TRUE(is_reached(done));
}

TEST_P(Conformance, AFailedWaitFailsAllThatFollowsAndRunsNothing) {
  const Buffer buffer = holding({1});
  const Fence gate = fresh();
  const Fence last = submit(filling(buffer, 3), submit(filling(buffer, 2), gate));
  settle(gate, Failure::of_input("upstream"));
  EXPECT_EQ(failure_of(last), "upstream");
  EXPECT_THAT(read(buffer), ElementsAre(1));
}

TEST_P(Conformance, ADevicesCommandsRunInOrder) {
  const Buffer buffer = allocate(12);
  const Buffer away = allocate(4, kOther);
  run(recorded([&](CommandBuffer& commands) {
    commands.fill(bytes_of({5}), {buffer, 0, 4});
    commands.copy({buffer, 0, 4}, {buffer, 4, 4});
    commands.copy({buffer, 4, 4}, away);
    commands.fill(bytes_of({6}), {buffer, 4, 4});
    commands.copy(away, {buffer, 8, 4});
  }));
  EXPECT_THAT(read(buffer), ElementsAre(5, 6, 5));
}

TEST_P(Conformance, AnUpdateKeepsTheBytesThatItWasGiven) {
  const Buffer buffer = allocate(8);
  Words words{1, 2};
  const Fence gate = fresh();
  const Fence done = submit(
      recorded([&](CommandBuffer& commands) { commands.update(bytes_of(words), buffer); }), gate);
  words = {8, 9};
  settle(gate, std::nullopt);
  ASSERT_TRUE(is_reached(done));
  EXPECT_THAT(read(buffer), ElementsAre(1, 2));
}

TEST_P(Conformance, AHostCallsErrorFailsAllItsSignalsAndWhatNeedsItsData) {
  const Buffer source = holding({7}, kHostDevice);
  const Buffer target = holding({1});
  const Fence signals{{Semaphore(), 1}, {Semaphore(), 4}};
  cluster().submit(recorded([&](CommandBuffer& commands) {
                     commands.call("throw", {}, [](auto) { throw std::runtime_error("no luck"); });
                     commands.copy(source, target);
                   }),
                   {}, {}, signals);
  EXPECT_EQ(failure_of({signals[0]}), "no luck");
  EXPECT_EQ(failure_of({signals[1]}), "no luck");
  EXPECT_THAT(read(target), ElementsAre(1));
}

TEST_P(Conformance, ABlockedHostDeviceHoldsUpNeitherItsCallerNorAChip) {
  const Buffer buffer = allocate(4, 3);
  const Fence release = fresh();
  const Fence blocked = submit(recorded([&](CommandBuffer& commands) {
    commands.call("block", {}, [=](auto) { is_reached(release); });
  }));
  run(filling(buffer, 1));
  EXPECT_TRUE(stays_pending(blocked));
  settle(release, std::nullopt);
  EXPECT_TRUE(is_reached(blocked));
}

TEST_P(Conformance, AKernelsFaultFailsItsSignalsButNotLaterWork) {
  const Buffer words = holding({1, 2});
  const Buffer away = holding({9}, kOther);
  const Fence failed = submit(recorded([&](CommandBuffer& commands) {
    commands.label({"model.txtpb", 12});
    commands.dispatch({{device(),
                        builtin(devices::Builtin::Op::kExpectEqual, 0),
                        {{words, 0, 4}, {words, 4, 4}}}});
    commands.copy({words, 0, 4}, away);
  }));
  EXPECT_THAT(failure_of(submit(nothing(), failed)), HasSubstr("model.txtpb:12"));
  EXPECT_THAT(read(away), ElementsAre(9));
  EXPECT_THAT(read(words), ElementsAre(1, 2));
}

TEST_P(Conformance, ClosingFailsWorkThatStillWaits) {
  const Fence pending = submit(filling(allocate(4), 1), fresh());
  cluster().close();
  EXPECT_THAT(failure_of(pending), HasSubstr("shut down"));
  EXPECT_THAT(failure_of(submit(nothing())), HasSubstr("shut down"));
}

// Memory.

TEST_P(Conformance, ACompletionThatClosingFailsMayCallTheClusterAgain) {
  const auto kernel = builtin(devices::Builtin::Op::kExpectEqual, 0);
  const Payload word = Payload::zeroed(4);
  const Fence waiting = submit(nothing(), fresh());
  const Fence refused = fresh();
  Fence also_refused;
  when_reached(waiting, [&](const std::optional<Failure>& /*failure*/) {
    cluster().submit({.parts = {{device(), kernel, {word, word}}}},
                     [&](const std::optional<Failure>& failure) { settle(refused, failure); });
    also_refused = submit(nothing());
    cluster().observe(nullptr);
    EXPECT_EQ(cluster().statistics().dispatches, 0);
  });
  cluster().close();
  EXPECT_THAT(failure_of(refused), HasSubstr("shut down"));
  EXPECT_THAT(failure_of(also_refused), HasSubstr("shut down"));
}

TEST_P(Conformance, AHostCallMayUseTheClusterWhileItCloses) {
  const Fence begun = fresh();
  submit(recorded([&](CommandBuffer& commands) {
    commands.call("poll", {}, [&](std::span<const Payload> /*memory*/) {
      settle(begun, std::nullopt);
      // A checkpoint is refused inside the call only once closing has begun.
      for (const auto refused = std::make_shared<std::atomic<bool>>(); !*refused;) {
        cluster().statistics();
        cluster().call({.completion = [refused](const auto& failure) {
          if (failure) *refused = true;
        }});
      }
    });
  }));
  ASSERT_TRUE(is_reached(begun));
  EXPECT_FALSE(cluster().close().failure);
}

TEST_P(Conformance, WaitingForTheClusterOnItsOwnThreadsIsRefused) {
  const auto try_to_wait = [&](const auto& /*ignored*/) {
    EXPECT_THROW(cluster().close(), InputError);
    EXPECT_THROW(cluster().settle(), InputError);
    EXPECT_THROW(cluster().await_clients(1), InputError);
  };
  const Fence gate = fresh();
  const Fence done = submit(
      recorded([&](CommandBuffer& commands) { commands.call("wait", {}, try_to_wait); }), gate);
  when_reached(done, try_to_wait);
  settle(gate, std::nullopt);
  EXPECT_TRUE(is_reached(done));
  EXPECT_FALSE(cluster().close().failure);
}

TEST_P(Conformance, AnAllocationMayBeEmptyAndHonoursItsWaits) {
  run(filling(allocate(0), 1));
  const Fence gate = fresh();
  const Fence allocated = fresh();
  const Buffer buffer = cluster().allocate(device(), 8, gate, allocated);
  const Commands fill = filling({buffer, 4, 4}, 3);
  const Fence filled = submit(fill, allocated);
  EXPECT_THAT(failure_of(submit(fill)), HasSubstr("before it has memory"));
  EXPECT_TRUE(stays_pending(allocated));
  settle(gate, std::nullopt);
  ASSERT_TRUE(is_reached(filled));
  EXPECT_THAT(read(buffer), ElementsAre(0, 3));
}

TEST_P(Conformance, AccessAfterADeallocationFails) {
  const Buffer buffer = allocate(4);
  const Fence freed = fresh();
  cluster().deallocate(buffer, {}, freed);
  EXPECT_THAT(failure_of(submit(filling(buffer, 1), freed)), HasSubstr("or after"));
}

TEST_P(Conformance, WorkThatHasStartedKeepsTheMemoryOfAFreedBuffer) {
  const Buffer buffer = allocate(4);
  const Buffer result = allocate(4);
  const Semaphore go;
  const Fence done = submit(recorded([&](CommandBuffer& commands) {
                              for (int32_t word = 1; word <= 100; ++word)
                                commands.fill(bytes_of({word}), buffer);
                              commands.copy(buffer, result);
                            }),
                            {{go, 1}});
  const Fence freed = fresh();
  cluster().deallocate(buffer, {{go, 2}}, freed);
  go.signal(2);
  EXPECT_TRUE(is_reached(freed));
  EXPECT_TRUE(is_reached(done));
  EXPECT_THAT(read(result), ElementsAre(100));
}

TEST_P(Conformance, ADeallocationWhoseWaitFailedFreesNothing) {
  const Buffer buffer = holding({4});
  const Fence gate = fresh();
  const Fence freed = fresh();
  settle(gate, Failure::of_input("upstream"));
  cluster().deallocate(buffer, gate, freed);
  EXPECT_EQ(failure_of(freed), "upstream");
  EXPECT_THAT(read(buffer), ElementsAre(4));
}

TEST_P(Conformance, AFullDeviceParksAnAllocationUntilTheOwnerIsDone) {
#ifdef _GLIBCXX_TSAN
  if (device() == kHostDevice) GTEST_SKIP() << "TSan's calloc would touch most of the machine";
#endif
  const Buffer first = allocate(most_of_memory());
  const Buffer away = allocate(4, kOther);
  run(filling({first, 0, 4}, 8));
  const Fence gate = fresh();
  cluster().deallocate(first, submit(copying({first, 0, 4}, away), gate), {});
  const Fence allocated = fresh();
  std::optional second = cluster().allocate(device(), most_of_memory(), {}, allocated);
  const Fence reused = submit(filling({*second, 0, 4}, 9), allocated);
  EXPECT_TRUE(stays_pending(allocated));
  settle(gate, std::nullopt);
  ASSERT_TRUE(is_reached(reused));
  EXPECT_THAT(read(away), ElementsAre(8));

  second.reset();
  allocate(most_of_memory());
  EXPECT_THROW(allocate(2 * most_of_memory()), InputError);
}

TEST_P(Conformance, FileTransfersKeepToTheirRanges) {
  const auto path = std::filesystem::path(testing::TempDir()) / "never-committed";
  const auto file = std::make_shared<File>(File::replacement_for(path));
  file->write(0, bytes_of({1, 2, 3, 4}));
  const Buffer staging = holding({0, 0, 0}, kHostDevice);
  const Buffer buffer = holding({9, 9, 9, 9});
  run(recorded([&](CommandBuffer& commands) {
    commands.read(file, 4, {staging, 4, 8});
    commands.copy({staging, 4, 8}, {buffer, 8, 8});
    commands.copy({buffer, 4, 8}, {staging, 0, 8});
    commands.write({staging, 0, 8}, file, 8);
  }));
  EXPECT_THAT(read(buffer), ElementsAre(9, 9, 2, 3));
  Words stored(4);
  file->read(0, std::as_writable_bytes(std::span(stored)));
  EXPECT_THAT(stored, ElementsAre(1, 2, 9, 2));
  EXPECT_THAT(failure_of(submit(
                  recorded([&](CommandBuffer& commands) { commands.read(file, 12, staging); }))),
              HasSubstr("cut short"));
}

// Commands.

TEST_P(Conformance, FillsCopiesAndUpdatesTakeAnySizeAndAlignment) {
  constexpr int64_t kBytes = 1 << 20;
  const Buffer buffer = allocate(kBytes);
  Words expected(kBytes / 4);
  const std::span model = std::as_writable_bytes(std::span(expected));
  CommandBuffer commands;
  int32_t word = 0x01020304;
  for (const int64_t count : {70'001, 257, 3, 1, 0}) {
    for (const int64_t width : {4, 2, 1}) {
      const Words pattern{word += 0x05050505};
      const int64_t offset = count % 7 + width;
      const int64_t size = count * width;
      commands.fill(bytes_of(pattern).first(width), {buffer, offset, size});
      for (int64_t i = 0; i < size; ++i) model[offset + i] = bytes_of(pattern)[i % width];
      commands.copy({buffer, 1, size}, {buffer, kBytes / 3, size});
      std::ranges::copy(model.subspan(1, size), model.begin() + kBytes / 3);
      commands.update(model.subspan(2, size), {buffer, kBytes - size - 1, size});
      std::ranges::copy(model.subspan(2, size), model.end() - size - 1);
    }
  }
  run(std::move(commands).finish());
  EXPECT_TRUE(read(buffer) == expected);
}

TEST_P(Conformance, ACopyMayBeStridedAtBothEnds) {
  const Buffer source = holding({0, 1, 2, 3, 4, 5, 6, 7, 8});
  for (const ChipId on : {device(), kOther}) {
    const Buffer target = allocate(32, on);
    run(copying({source, Region{4, 8, {3}, {12}}}, {target, Region{0, 12, {2}, {20}}}));
    EXPECT_THAT(read(target), ElementsAre(1, 2, 4, 0, 0, 5, 7, 8));
  }
}

TEST_P(Conformance, ATransferBeyondALinksBacklogArrives) {
  Words words(transport::kCongestionBytes / 4 + 1);
  std::iota(words.begin(), words.end(), 0);
  const Buffer buffer = allocate(4 * std::ssize(words));
  run(recorded([&](CommandBuffer& commands) {
    for (int i = 0; i < 3; ++i)
      commands.copy(Buffer::of_host(testing_kernels::bytes_of(words)), buffer);
  }));
  EXPECT_TRUE(read(buffer) == words);
}

TEST_P(Conformance, SlotsMixWithBuffersAndAreBoundAnewEachTime) {
  const Buffer addend = holding({100});
  const Range in(Slot{0, device()}, 0, 4);
  const Range out(Slot{1, device()}, 4, 4);
  const Commands add = recorded([&](CommandBuffer& commands) {
    commands.dispatch({{device(), builtin(devices::Builtin::Op::kAdd, 1), {in, addend, out}}});
  });
  for (const int32_t word : {1, 2}) {
    const Buffer sum = allocate(8);
    run(add, {holding({word}), sum});
    EXPECT_THAT(read(sum), ElementsAre(0, 100 + word));
  }
  EXPECT_THROW(submit(add, {}, {addend}), InputError);
  EXPECT_THROW(submit(add, {}, {addend, addend}), InputError);
  EXPECT_THROW(submit(add, {}, {addend, allocate(8, kOther)}), InputError);
}

TEST_P(Conformance, BoundBuffersOutliveTheCallersHandles) {
  const Buffer target = allocate(4);
  const Fence gate = fresh();
  const Fence done = submit(copying({Slot{0, device()}, 0, 4}, target), gate, {holding({5})});
  run(nothing());
  settle(gate, std::nullopt);
  ASSERT_TRUE(is_reached(done));
  EXPECT_THAT(read(target), ElementsAre(5));
}

TEST_P(Conformance, ADispatchGetsItsConstantsAndMayComputeAnothersStepCount) {
  const Buffer numbers = holding({1, 2, 50, 0});
  const Buffer out = holding({-1, -1, -1, -1});
  const auto word = [&](int64_t index) { return Range(numbers, 4 * index, 4); };
  const auto count = [&](CommandBuffer& commands) {
    commands.dispatch({{device(), counter(), {word(3), word(2), out, out}}});
  };
  run(recorded(count));
  EXPECT_THAT(read(out), Each(-1));
  run(recorded([&](CommandBuffer& commands) {
    commands.dispatch(
        {{device(), builtin(devices::Builtin::Op::kAdd, 1), {word(0), word(1), word(3)}}});
    count(commands);
  }));
  EXPECT_THAT(read(out), ElementsAre(50, 51, 52, -1));
}

TEST_P(Conformance, WhatCannotRunIsRefusedAtOnce) {
  EXPECT_THROW(cluster().compile({.module = "\x7F"
                                            "ELF"}),
               InputError);
  EXPECT_THROW(cluster().compile({.family = Family::kTile}), InputError);
  const Buffer buffer = allocate(8);
  CommandBuffer commands;
  EXPECT_THROW(commands.dispatch({{device(), counter(), {buffer}}}), InputError);
  EXPECT_THROW(commands.fill(bytes_of({1}), {buffer, 8, 4}), InputError);
  EXPECT_THROW(commands.fill(bytes_of({1}), {buffer, 0, 6}), InputError);
  EXPECT_THROW(commands.copy({buffer, 0, 4}, {buffer, 2, 4}), InputError);
  EXPECT_THROW(commands.copy({buffer, 0, 4}, {buffer, 4, 2}), InputError);
  commands.send(buffer, kOther);
  EXPECT_THROW(std::move(commands).finish(), InputError);
  EXPECT_THROW(allocate(4, 4), InputError);
}

// Gangs, which mix the classes when chips 1 and 3 are inline.

class Ring {
 public:
  static constexpr int kTileWords = 8 * 128;

  // Each chip's buffer holds its tile, and then room for another.
  Ring(Cluster& cluster, std::vector<Buffer> buffers)
      : kernel_(cluster.compile(testing_kernels::ppermute(15))), buffers_(std::move(buffers)) {}

  void pass_on(CommandBuffer& commands, const std::vector<ChipId>& order) const {
    std::vector<CommandBuffer::Member> members;
    members.reserve(order.size());
    for (const ChipId chip : order)
      members.push_back({chip, kernel_, {half(chip, 0), half(chip, 1)}});
    commands.dispatch(members);
    for (const ChipId chip : order) commands.copy(half(chip, 1), half(chip, 0));
  }

 private:
  Range half(ChipId chip, int64_t which) const {
    return {buffers_[chip], which * 4 * kTileWords, int64_t{4} * kTileWords};
  }

  std::shared_ptr<const Kernel> kernel_;
  std::vector<Buffer> buffers_;
};

class Gangs : public Conformance {
 protected:
  Ring ring() {
    for (ChipId chip = 0; chip < 4; ++chip)
      tiles_.push_back(holding(Words(size_t{2} * Ring::kTileWords, chip), chip));
    return {cluster(), tiles_};
  }
  Words firsts() {
    Words words;
    for (const Buffer& tile : tiles_) words.push_back(read(tile)[0]);
    return words;
  }

  std::vector<Buffer> tiles_;
};

INSTANTIATE_TEST_SUITE_P(Every, Gangs, testing::ValuesIn(every_backend()),
                         testing::PrintToStringParamName());

TEST_P(Gangs, OneThatWaitsDoesNotStandInTheWayOfTheOneThatItWaitsFor) {
  const Ring chips = ring();
  const Fence first = fresh();
  const Fence second = submit(
      recorded([&](CommandBuffer& commands) { chips.pass_on(commands, {0, 2, 1, 3}); }), first);
  cluster().submit(
      recorded([&](CommandBuffer& commands) { chips.pass_on(commands, {0, 1, 2, 3}); }), {}, {},
      first);
  ASSERT_TRUE(is_reached(second));
  EXPECT_THAT(firsts(), ElementsAre(2, 1, 3, 0));
}

TEST_P(Gangs, OnlyInlineDevicesAreWaitedForAndOnceAGang) {
  const Ring chips = ring();
  const uint64_t before = cluster().statistics().inline_waits;
  run(recorded([&](CommandBuffer& commands) {
    for (int i = 0; i < 5; ++i) chips.pass_on(commands, {0, 1, 2, 3});
  }));
  // A round is a gang, and a copy on each of the two inline chips.
  EXPECT_EQ(cluster().statistics().inline_waits - before,
            GetParam().inline_devices.empty() ? 0 : 5 * 3);
  EXPECT_THAT(firsts(), ElementsAre(3, 0, 1, 2));
}

TEST_P(Gangs, AMemberThatHasFailedReleasesTheOthersAndDrawsNoDeadlock) {
  const Ring chips = ring();
  const Buffer word = holding({0}, kHostDevice);
  const Fence done = submit(recorded([&](CommandBuffer& commands) {
    commands.call("throw", {}, [](auto) { throw std::runtime_error("no luck"); });
    commands.copy(word, {tiles_[3], 0, 4});
    for (int i = 0; i < 2; ++i) chips.pass_on(commands, {0, 1, 2, 3});
  }));
  EXPECT_EQ(failure_of(done), "no luck");
  EXPECT_THAT(cluster().journal().take(), testing::IsEmpty());
  EXPECT_THAT(firsts(), ElementsAre(0, 1, 2, 3));
}

}  // namespace
}  // namespace drypod::scheduler
