// The device by itself, on modules that today's JAX cannot produce. The Python tests cover the
// rest.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include "drypod/core/base/error.h"
#include "drypod/core/pod/pod.h"
#include "drypod/devices/checks/checker.h"
#include "drypod/devices/megacore/compiler/range_allocator.h"
#include "drypod/devices/megacore/factory.h"
#include "drypod/devices/megacore/mosaic/upgrade.h"
#include "kernels.h"

namespace drypod::megacore {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;
using testing_kernels::bytes_of;
using testing_kernels::from_text;
using testing_kernels::ppermute;
using testing_kernels::Words;

// Resumes every core in turn, for as long as any is woken.
class Bench : public testing::Test, public devices::Environment {
 protected:
  void wake(int /*core*/) override { is_moving_ = true; }
  void send(devices::Packet /*packet*/) override { FAIL() << "every chip is on this host"; }
  bool must_hold_back(ChipId /*chip*/, int /*core*/) override { return false; }
  void print(std::string /*text*/) override {}

  // Runs on one chip for each input, and expects no finding.
  std::vector<Words> run(const KernelSpec& kernel, std::vector<Words> inputs) {
    const std::shared_ptr<const devices::Executable> executable = device_->compile(kernel);
    std::vector<Words> outputs(inputs.size(), Words(inputs[0].size()));
    devices::Launch launch;
    for (ChipId chip = 0; chip < std::ssize(inputs); ++chip) {
      launch.mesh.push_back({chip, executable});
      launch.chips.push_back({chip, {bytes_of(inputs[chip]), bytes_of(outputs[chip])}});
    }
    const std::unique_ptr<devices::Run> started = device_->start(launch, *this);
    do {
      is_moving_ = false;
      for (int core = 0; core < started->cores(); ++core) {
        if (started->resume(core) == devices::Run::Status::kRunnable) is_moving_ = true;
      }
    } while (is_moving_);
    devices::Outcome outcome = started->finish();
    EXPECT_THAT(outcome.barrier_leaks, IsEmpty());
    checks::DispatchLog log{.symbols = [&](ChipId) -> auto& { return executable->debug_info(); }};
    EXPECT_THAT(checks::check_alone(log, outcome), IsEmpty());
    return outputs;
  }

  void expect_refusal(const KernelSpec& kernel, const std::string& reason) {
    EXPECT_THAT([&] { device_->compile(kernel); }, ThrowsMessage<InputError>(HasSubstr(reason)));
  }

  std::unique_ptr<devices::Device> device_ = make_device(Pod::parse("v5p:4").spec(), {});
  bool is_moving_ = false;
};

class VersionTest : public Bench, public testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(Every, VersionTest, testing::Range(1, mosaic::newest_version() + 1));

TEST_P(VersionTest, RingShiftsByOne) {
  std::vector<Words> tiles(4, Words(1024));
  for (int chip = 0; chip < 4; ++chip)
    std::iota(tiles[chip].begin(), tiles[chip].end(), 5000 * chip);
  EXPECT_THAT(run(ppermute(GetParam()), tiles),
              ElementsAre(tiles[3], tiles[0], tiles[1], tiles[2]));
}

TEST_F(Bench, ANewerVersionIsRefusedByNumber) {
  const int newer = mosaic::newest_version() + 1;
  expect_refusal(from_text("", 4, "any", newer), fmt::format("Mosaic version {},", newer));
}

TEST_F(Bench, OldSpellingsOfComputeOpsAreUpgraded) {
  const KernelSpec kernel = from_text(R"(
    %0 = "@arith.constant"() {value = 0 : index} : () -> index
    %x = "@vector.load"(%in, %0) : (ARRAY, index) -> vector<4xi32>
    %rows = "@vector.broadcast"(%x) : (vector<4xi32>) -> vector<4x4xi32>
    %row = "@tpu.iota"() {dimension = 0 : i32} : () -> vector<4x4xi32>
    %picked = "@tpu.dynamic_gather"(%rows, %row) {dimension = 1 : i32}
        : (vector<4x4xi32>, vector<4x4xi32>) -> vector<4x4xi32>
    %start = "@arith.constant"() {value = dense<[0, 0, 0, 100]> : vector<4xi32>} : () -> vector<4xi32>
    %sums = "@vector.multi_reduction"(%picked, %start) {kind = #vector.kind<add>, reduction_dims = [1]}
        : (vector<4x4xi32>, vector<4xi32>) -> vector<4xi32>
    %mask = "@arith.constant"() {value = dense<[true, false, true, true]> : vector<4xi1>}
        : () -> vector<4xi1>
    %y = "@arith.select"(%mask, %sums, %x) : (vector<4xi1>, vector<4xi32>, vector<4xi32>) -> vector<4xi32>
    "@vector.store"(%y, %out, %0) : (vector<4xi32>, ARRAY, index) -> ())",
                                      4, "vmem", 2);
  EXPECT_THAT(run(kernel, {{1, 2, 3, 4}}), ElementsAre(Words{4, 2, 12, 116}));
}

TEST_F(Bench, AnUnknownOpIsRefusedByNameAndLineEvenIfUnused) {
  expect_refusal(from_text(R"(%x = "@tpu.teleport"() : () -> i32 loc("ring.py":12:4))", 4),
                 "ring.py:12: drypod cannot run the op tpu.teleport");
}

TEST_F(Bench, AnUnknownAttributeIsRefusedByNameAndLine) {
  const KernelSpec kernel = from_text(
      R"("@tpu.wait_dma2"(%sent, %in, %out) {patience = 3} : (SEM, ARRAY, ARRAY) -> () loc("a.py":5:0))",
      4);
  expect_refusal(kernel, "a.py:5");
  expect_refusal(kernel, "patience");
}

TEST_F(Bench, ARefMayBeChosenAtRunTime) {
  const KernelSpec kernel = from_text(R"(
    %zero = "@arith.constant"() {value = 0 : index} : () -> index
    %one = "@arith.constant"() {value = 1 : index} : () -> index
    %seven = "@arith.constant"() {value = 7 : i32} : () -> i32
    "@memref.store"(%seven, %out, %zero) : (i32, ARRAY, index) -> ()
    "@memref.store"(%seven, %out, %one) : (i32, ARRAY, index) -> ()
    %first = "@memref.load"(%in, %zero) : (ARRAY, index) -> i32
    %is_less = "@arith.cmpi"(%first, %seven) {predicate = 2 : i64} : (i32, i32) -> i1
    %selected = "@arith.select"(%is_less, %in, %out) : (i1, ARRAY, ARRAY) -> ARRAY
    %yielded = "@scf.if"(%is_less) ({ "@scf.yield"(%out) : (ARRAY) -> () },
                                    { "@scf.yield"(%in) : (ARRAY) -> () }) : (i1) -> ARRAY
    %x = "@memref.load"(%selected, %zero) : (ARRAY, index) -> i32
    %y = "@memref.load"(%yielded, %one) : (ARRAY, index) -> i32
    "@memref.store"(%x, %out, %zero) : (i32, ARRAY, index) -> ()
    "@memref.store"(%y, %out, %one) : (i32, ARRAY, index) -> ())",
                                      2, "smem");
  EXPECT_THAT(run(kernel, {{1, 2}, {8, 9}}), ElementsAre(Words{1, 7}, Words{7, 9}));
}

TEST_F(Bench, MalformedModulesAreRefused) {
  expect_refusal({.name = "test", .module = "not MLIR"}, "cannot read");
  expect_refusal({.name = "test", .module = R"("builtin.module"() ({}) : () -> ())"}, "version");
  expect_refusal(from_text(R"("tpu.trace_stop"() : () -> ())", 4), "lacks the prefix");
  expect_refusal(from_text(R"("@tpu.sem_wait"(%sent) : (SEM) -> ())", 4), "lacks an operand");
  expect_refusal(from_text(R"("@tpu.wait_dma2"(%in, %in, %out) : (ARRAY, ARRAY, ARRAY) -> ())", 4),
                 "data as a semaphore");
  expect_refusal(from_text(R"(%x = "@arith.constant"() {value = 1 : i64} : () -> i64
                              "@tpu.sem_wait"(%sent, %x) : (SEM, i64) -> ())",
                           4),
                 "i64 is not supported");

  KernelSpec mismatched = from_text("", 4);
  mismatched.results[0].shape = {3};
  expect_refusal(mismatched, "does not match");
  mismatched.results.clear();
  expect_refusal(mismatched, "do not match");
}

TEST_F(Bench, AModuleThatParsesButIsIllTypedIsRefused) {
  const auto refuse = [&](const std::string& op, const std::string& type,
                          const std::string& reason) {
    const std::string use = type.starts_with("memref") ? "log_buffer" : "log";
    expect_refusal(from_text(fmt::format(R"(
      %0 = "@arith.constant"() {{value = 0 : index}} : () -> index
      %square = "@arith.constant"() {{value = dense<1> : vector<4x4xi32>}} : () -> vector<4x4xi32>
      %y = {0} -> {1}
      "@tpu.{2}"(%y) {{tag = ""}} : ({1}) -> ())",
                                         op, type, use),
                             4, "vmem"),
                   reason);
  };
  refuse(R"("@tpu.memref_slice"(%in, %0) : (ARRAY, index))", "memref<4xi8>",
         "type of the elements");
  refuse(R"("@tpu.memref_reshape"(%in) : (ARRAY))", "memref<4x4xi32>", "number of elements");
  refuse(R"("@tpu.memref_bitcast"(%in) : (ARRAY))", "memref<4x2xi16>", "changes the rank");
  refuse(R"("@tpu.transpose"(%square) {permutation = array<i64: 0, 0>} : (vector<4x4xi32>))",
         "vector<4x4xi32>", "a dimension twice");
  refuse(R"("@vector.broadcast"(%square) : (vector<4x4xi32>))",
         "vector<4294967296x4294967296x4x4xi32>", "is not supported");
  refuse(
      R"("@tpu.dynamic_gather"(%square, %in) {dimensions = array<i32: 0>} : (vector<4x4xi32>, ARRAY))",
      "vector<4x4xi32>", "not a vector of integers");
  refuse(R"("@drypod.choose_block"() {window = 9} : ())", "i32", "there is no op");
}

TEST_F(Bench, DeepNestingIsRefused) {
  expect_refusal({.name = "test", .module = "#a = " + std::string(1'000'000, '[')}, "nests more");
}

TEST_F(Bench, AnArrayOfIndicesIsRefused) {
  for (const char* const text :
       {"#a = array<index: 1>", "#a = array // b\n < index>", "!i = index #a = array<!i: 1>"}) {
    expect_refusal({.name = "test", .module = text}, "neither integers nor floats");
  }
}

TEST_F(Bench, TruncatedBytecodeIsRefused) {
  KernelSpec kernel = ppermute(mosaic::newest_version());
  while (!kernel.module.empty()) {
    kernel.module.resize(kernel.module.size() * 7 / 8);
    EXPECT_THROW(device_->compile(kernel), InputError) << kernel.module.size();
  }
}

TEST(PlannerTest, LiveRangesNeverOverlapAndDeadOnesAreReused) {
  constexpr int kLongestLife = 8;
  constexpr int kLargest = 16;
  std::mt19937 random(1);
  RangeAllocator planner;
  std::vector<int32_t> busy_until(4096, -1);
  for (int32_t now = 0; now < 2000; ++now) {
    const auto size = static_cast<int64_t>(1 + random() % kLargest);
    const auto until = static_cast<int32_t>(now + random() % kLongestLife);
    const int64_t offset = planner.take(size, now, until);
    for (int64_t unit = offset; unit < offset + size; ++unit) {
      ASSERT_LT(std::exchange(busy_until.at(unit), until), now);
    }
  }
  EXPECT_LE(planner.extent(), 2 * kLongestLife * kLargest);
}

}  // namespace
}  // namespace drypod::megacore
