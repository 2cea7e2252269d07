// What the planner's passes decide. random_programs_test.cc checks what their plans compute.

#include "drypod/scheduler/plan/plan.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <set>

#include "drypod/core/program/builder.h"
#include "drypod/scheduler/plan/passes.h"
#include "drypod/scheduler/plan/verify.h"
#include "drypod/scheduler/runtime/kernel_compiler.h"
#include "test_cluster.h"

namespace drypod::scheduler::plan {
namespace {

using program::Builder;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

constexpr int64_t kMiB = 1 << 20;
constexpr const char* kMatrix = "f32[512,512]";  // of 1 MiB

// Every phase of a plan.
struct Phases {
  explicit Phases(Builder builder, Pod given = Pod::parse("v5p:4"))
      : pod(std::move(given)),
        program(std::move(builder).build()),
        compiler(pod, {}),
        graph(resolve(program, pod, {})),
        executables(pod, {}, [this](KernelSpec spec, ChipId like) {
          return compiler.compile(std::move(spec), like);
        }) {
    place(graph);
    specialize(graph, executables);
    async = lower(graph, executables);
    schedule = pack(graph, async, overlap(async));
  }

  const Tensor& tensor(const std::string& name) const {
    return *std::ranges::find(graph.tensors, name, &Tensor::name);
  }
  ChipId chip_of(const std::string& name) const {
    return graph.mesh_of(tensor(name)).chips.front();
  }

  // "KERNEL RESULT" for each of a device's dispatches and conversions, in the order that they run.
  std::vector<std::string> work_of(ChipId device) const {
    std::vector<std::string> work;
    for (const StepId id : schedule.order) {
      const Step& step = async.steps[id];
      const auto* const dispatch = std::get_if<step::Dispatch>(&step.action);
      if (step.device != device ||
          (dispatch == nullptr && !std::holds_alternative<step::Convert>(step.action)))
        continue;
      work.push_back((dispatch != nullptr
                          ? executables[dispatch->members[0].executable]->spec().name
                          : "convert_layout") +
                     " " + graph.tensors[async.values[step.results[0]].tensor].name);
    }
    return work;
  }

  Pod pod;
  program::Program program;
  KernelCompiler compiler;
  Graph graph;
  Executables executables;
  Async async;
  Schedule schedule;
};

// `length` kernels, each on the result of the last.
Builder::Value chain(Builder& builder, Builder::Value tensor, int length,
                     const std::string& on = "") {
  for (int i = 0; i < length; ++i) tensor = builder.dispatch("tanh", {tensor}, {.on = on});
  return tensor;
}

Builder one_chain(int length) {
  Builder builder;
  builder.output(chain(
      builder, builder.fill(1, {.type = kMatrix, .on = "0", .encoding = "elementwise"}), length));
  return builder;
}

TEST(PlaceTest, ChainsSpreadOverTheChipsAndEachStaysOnItsOwn) {
  Builder builder;
  std::vector<std::pair<std::string, std::string>> ends;
  for (int i = 0; i < 4; ++i) {
    const Builder::Value first = chain(builder, builder.input({.type = kMatrix}), 1);
    ends.emplace_back(first, chain(builder, first, 3));
  }
  const Phases phases(std::move(builder));
  std::set<ChipId> chips;
  for (const auto& [first, last] : ends) {
    EXPECT_EQ(phases.chip_of(first), phases.chip_of(last));
    chips.insert(phases.chip_of(last));
  }
  EXPECT_THAT(chips, ElementsAre(0, 1, 2, 3));
}

TEST(PlaceTest, TheUsersChoiceStandsAndAnOperandIsSentThereOnce) {
  Builder builder;
  builder.input({.name = "x", .type = kMatrix, .on = "1"});
  builder.dispatch("exp", {"x"}, {.name = "y", .on = "3"});
  builder.dispatch("relu", {"x"}, {.on = "3"});
  const Phases phases(std::move(builder));
  EXPECT_EQ(phases.chip_of("y"), 3);
  EXPECT_EQ(std::ranges::count_if(
                phases.graph.ops,
                [](const Op& op) { return std::holds_alternative<op::Transfer>(op.action); }),
            1);
}

TEST(SpecializeTest, EachDeviceResolvesARoleToALayoutOfItsOwn) {
  Builder builder;
  builder.input({.name = "chip", .type = "f32[10,130]", .on = "0", .encoding = "matmul_lhs"});
  builder.input({.name = "host", .type = "f32[10,130]", .on = "host", .encoding = "matmul_lhs"});
  builder.input({.name = "narrow", .type = "i4[10,130]", .on = "0", .encoding = "compact"});
  const Phases phases(std::move(builder));
  EXPECT_EQ(phases.tensor("chip").layout, Layout::kTiled8x128);
  EXPECT_EQ(phases.tensor("host").layout, Layout::kRowMajor);
  EXPECT_EQ(phases.tensor("narrow").layout, Layout::kPacked);
  std::vector<int64_t> bytes;
  for (const Value& value : phases.async.values) {
    if (value.device == 0) bytes.push_back(value.bytes);
  }
  EXPECT_THAT(bytes, ElementsAre(16 * 256 * 4, 10 * 130 / 2));
}

TEST(SpecializeTest, AKernelHasOneExecutableForEachCombinationOfLayouts) {
  Builder builder;
  builder.kernel("own", R"(mosaic { text: '"builtin.module"() ({ "stable_mosaic.func.func"() ({'
      '^bb0(%in: memref<${0.0}x128xf32, #tpu.memory_space<any>>):'
      '"stable_mosaic.func.return"() : () -> () }) {dimension_semantics = []} : () -> ()'
      '}) {stable_mosaic.version = 15} : () -> ()' })");
  for (const char* on : {"0", "1", "all"}) {
    for (const char* encoding : {"plain", "row_major", "matmul_lhs", "matmul_rhs"}) {
      builder.dispatch_on(on, "own",
                          {builder.input({.type = "f32[16,128]", .on = on, .encoding = encoding})});
    }
  }
  const Phases phases(std::move(builder));
  ASSERT_EQ(phases.executables.size(), 2);
  EXPECT_EQ(phases.executables[0]->spec().operands[0].layout, Layout::kRowMajor);
  EXPECT_EQ(phases.executables[1]->spec().operands[0].layout, Layout::kTiled8x128);
}

TEST(LowerTest, ALayoutIsConvertedOnceAndOnlyWhereItDiffers) {
  Builder builder;
  builder.fill(1, {.name = "plain", .type = kMatrix, .on = "0"});
  builder.dispatch("exp", {"plain"}, {.name = "a", .on = "0"});
  builder.dispatch("add", {"a", "plain"}, {.name = "b", .on = "0"});
  builder.dispatch("matmul", {"b", "a"}, {.name = "c", .on = "0", .encoding = "plain"});
  EXPECT_THAT(
      Phases(std::move(builder)).work_of(0),
      ElementsAre("convert_layout plain", "exp a", "add b", "matmul c", "convert_layout c"));
}

TEST(OverlapTest, AChipThatWouldWaitDoesLaterWorkFirst) {
  Builder builder;
  const auto source = [&](const char* on) {
    return builder.fill(1, {.type = kMatrix, .on = on, .encoding = "elementwise"});
  };
  builder.dispatch("exp", {chain(builder, source("1"), 5, "1")}, {.name = "late", .on = "0"});
  builder.dispatch("exp", {source("0")}, {.name = "early", .on = "0"});
  EXPECT_THAT(Phases(std::move(builder)).work_of(0), ElementsAre("exp early", "exp late"));
}

TEST(PackTest, TemporariesWhoseLivesDoNotMeetShareMemory) {
  EXPECT_EQ(Phases(one_chain(20)).schedule.slabs.at(0), 2 * kMiB);
}

TEST(PackTest, WhatDoesNotFitIsRefusedWithTheTensorsThatFillTheChip) {
  const auto plan = [](int64_t capacity) {
    Builder builder;
    builder.fill(1, {.name = "gone", .type = kMatrix, .on = "1"});
    for (const char* name : {"a", "b"})
      builder.fill(1, {.name = name, .type = kMatrix, .on = "1", .encoding = "elementwise"});
    builder.dispatch("add", {"a", "b"}, {.name = "sum", .on = "1"});
    return Phases(std::move(builder), small_pod(2, capacity)).schedule.slabs.at(1);
  };
  EXPECT_EQ(plan(3 * kMiB), 3 * kMiB);
  EXPECT_THAT([&] { plan(3 * kMiB - 1); },
              ThrowsMessage<InputError>(AllOf(
                  HasSubstr("dispatch add 'sum': it needs 3"), HasSubstr("on chip 1"),
                  HasSubstr("of 'a', f32[512,512]"), HasSubstr("of 'b'"), Not(HasSubstr("gone")))));
}

auto breaks(const char* fault) { return ThrowsMessage<std::logic_error>(HasSubstr(fault)); }

TEST(VerifyTest, RefusesATensorOnOtherChipsOrBeforeItsDefinition) {
  Phases phases(one_chain(2));
  const auto verify = [&] { verify_tensors(phases.graph); };
  verify();
  phases.graph.tensors[0].sharding.mesh = kHostMesh;
  EXPECT_THAT(verify, breaks("different chips"));
  std::swap(phases.graph.ops[0], phases.graph.ops[1]);
  EXPECT_THAT(verify, breaks("before its definition"));
}

TEST(VerifyTest, RefusesAValueOfTheWrongSize) {
  Phases phases(one_chain(2));
  const auto verify = [&] { verify_async(phases.async, phases.executables); };
  verify();
  --phases.async.values[1].bytes;
  EXPECT_THAT(verify, breaks("does not fit its executable"));
}

TEST(VerifyTest, RefusesLiveValuesThatShareBytes) {
  Phases phases(one_chain(2));
  const auto verify = [&] { verify_schedule(phases.async, phases.schedule); };
  verify();
  phases.schedule.offsets[1] = phases.schedule.offsets[0] + kMiB - 1;
  EXPECT_THAT(verify, breaks("overwritten while it is needed"));
}

// Two runs do not fit at once, and none can start before the last has been submitted.
TEST(PlanTest, RunsAreSubmittedAheadWithTheirOwnBuffersAndTakeTurnsForMemory) {
  constexpr int kRuns = 5;
  constexpr int64_t kWords = kMiB / 4;
  Builder builder;
  builder.input({.name = "x", .type = "i32[n]", .on = "all", .split = {"chips"}});
  builder.output(builder.shift(builder.dispatch("add", {"x", "x"}), "chips", 1));
  TestCluster cluster(small_pod(2, 3 * kMiB / 2), connect_locally(2));
  const Plan plan(*cluster, std::move(builder).build(),
                  {.inputs = {{"x", {{ElementType::kI32}, {kWords}}}}});
  ASSERT_GT(plan.memory().at(0), 3 * kMiB / 4);

  std::vector<std::vector<int32_t>> inputs(kRuns, std::vector<int32_t>(kWords));
  std::vector<std::vector<int32_t>> outputs = inputs;
  const auto buffer_of = [](std::vector<int32_t>& words) {
    return Buffer::of_host(Payload::borrow(std::as_writable_bytes(std::span(words))));
  };
  const Semaphore start;
  Fence ends;
  for (int run = 0; run < kRuns; ++run) {
    ends.push_back({Semaphore(), 1});
    plan.submit({buffer_of(inputs[run])}, {buffer_of(outputs[run])}, {{start, 1}}, {ends.back()});
    std::iota(inputs[run].begin(), inputs[run].end(), run);
  }
  start.signal(1);
  ASSERT_TRUE(wait_all(ends).is_reached());
  for (int run = 0; run < kRuns; ++run) {
    EXPECT_EQ(outputs[run][0], 2 * (run + kWords / 2));
    EXPECT_EQ(outputs[run][kWords / 2], 2 * run);
  }
  EXPECT_EQ(cluster->statistics().inline_waits, 0);
}

}  // namespace
}  // namespace drypod::scheduler::plan
