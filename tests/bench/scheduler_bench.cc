// The scheduler's own costs, each beside a peer from the same run. Takes the folder of the example
// programs.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <functional>
#include <random>
#include <stdexcept>

#include "drypod/core/program/builder.h"
#include "drypod/devices/factory.h"
#include "drypod/scheduler/command_buffer.h"
#include "drypod/scheduler/plan/plan.h"
#include "test_cluster.h"

namespace drypod::scheduler {
namespace {

using Task = std::function<void()>;
using program::Builder;

// The two take turns, after a turn to warm up.
std::pair<double, double> median_seconds(int turns, const Task& first, const Task& second) {
  std::array<std::vector<double>, 2> times;
  for (int turn = 0; turn <= turns; ++turn) {
    for (const int which : {0, 1}) {
      const auto start = std::chrono::steady_clock::now();
      (which == 0 ? first : second)();
      const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
      if (turn > 0) times.at(which).push_back(time.count());
    }
  }
  for (std::vector<double>& each : times) std::ranges::sort(each);
  return {times[0][turns / 2], times[1][turns / 2]};
}

void require_success(const std::optional<Failure>& failure) {
  if (failure) throw std::runtime_error(failure->report());
}

Ends connect(int hosts) { return hosts == 1 ? connect_locally(1) : connect_over_tcp(hosts); }

// On chip 1, which is the second host's if there is one.
Task empty_dispatches(Cluster& cluster, int submissions, int dispatches_each) {
  const auto kernel = cluster.compile(*devices::make_target(cluster.pod().spec())->builtin({}));
  CommandBuffer commands;
  for (int i = 0; i < dispatches_each; ++i) commands.dispatch({{1, kernel}});
  return [&cluster, submissions, recording = std::move(commands).finish()] {
    const Fence done{{Semaphore(), 1}};
    for (int i = 1; i <= submissions; ++i)
      cluster.submit(recording, {}, {}, i == submissions ? done : Fence());
    require_success(wait_all(done).failure);
  };
}

void time_dispatches() {
  constexpr int kCount = 20'000;
  fmt::print("{:<44}{:>12}{:>14}{:>8}\n", "empty dispatches a second", "async", "legacy sync",
             "ratio");
  for (const int hosts : {1, 2}) {
    for (const int each : {kCount, 1}) {
      TestCluster queued(Pod::parse("v5p:2"), connect(hosts));
      TestCluster waited_for(Pod::parse("v5p:2"), connect(hosts), {.inline_devices = {1}});
      const auto [fast, slow] = median_seconds(5, empty_dispatches(*queued, kCount / each, each),
                                               empty_dispatches(*waited_for, kCount / each, each));
      fmt::print("  {:<10}{:<32}{:>12.0f}{:>14.0f}{:>8.1f}\n", hosts == 1 ? "one host" : "over TCP",
                 each == 1 ? "a submission each" : "in one command buffer", kCount / fast,
                 kCount / slow, slow / fast);
    }
  }
}

// Each op takes two of the last hundred tensors, and the planner chooses its chip.
program::Program tangle(int ops) {
  constexpr int kReach = 100;
  std::minstd_rand random;
  Builder builder;
  std::vector<Builder::Value> tensors;
  tensors.reserve(ops);
  for (int i = 0; i < ops; ++i) {
    const auto recent = [&] { return tensors[i - 1 - random() % kReach]; };
    tensors.push_back(i < kReach
                          ? builder.input({.type = "f32[128,128]"})
                          : builder.dispatch(i % 4 == 0 ? "matmul" : "add", {recent(), recent()}));
  }
  builder.output(tensors.back());
  return std::move(builder).build();
}

void time_planning() {
  TestCluster cluster(Pod::parse("v5p:8"));
  const auto planning = [&](int ops) {
    return [&cluster, program = tangle(ops)] { Plan(*cluster, program); };
  };
  const auto [small, large] = median_seconds(9, planning(10'000), planning(100'000));
  fmt::print("\nplanning: {:.1f} ms for 10,000 ops, {:.1f} ms for 100,000; ratio {:.1f}\n",
             1e3 * small, 1e3 * large, large / small);
}

Task running(Cluster& cluster, const program::Program& program) {
  const auto plan = std::make_shared<Plan>(cluster, program);
  std::map<std::string, Tensor> inputs;
  for (const auto& [name, type] : plan->inputs())
    inputs[name] = {type, Payload::zeroed(type.bytes())};
  return [plan, inputs] { require_success(plan->run(inputs).failure); };
}

void time_pipeline(const std::filesystem::path& examples) {
  const auto program = program::Program::load(examples / "pipeline_parallel_mlp.txtpb");
  const Pod pod = Pod::parse(program.pod());
  fmt::print("\n{:<44}{:>12}{:>14}{:>8}\n", "the pipeline example, in ms", "async", "legacy sync",
             "ratio");
  for (const int hosts : {1, 2}) {
    TestCluster queued(pod, connect(hosts));
    TestCluster waited_for(pod, connect(hosts), {.inline_devices = {kHostDevice, 0, 1, 2, 3}});
    const auto [fast, slow] =
        median_seconds(101, running(*queued, program), running(*waited_for, program));
    fmt::print("  {:<42}{:>12.2f}{:>14.2f}{:>8.1f}\n",
               hosts == 1 ? "one host" : "two hosts, over TCP", 1e3 * fast, 1e3 * slow,
               slow / fast);
  }
}

}  // namespace
}  // namespace drypod::scheduler

int main(int argc, char** argv) {
  drypod::scheduler::time_dispatches();
  drypod::scheduler::time_planning();
  drypod::scheduler::time_pipeline(argc > 1 ? argv[1] : "examples/programs");
}
