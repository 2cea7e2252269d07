#include "drypod/launcher/frontends/programs/commands.h"

#include <fmt/format.h>

#include <cstdio>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/launcher/frontends/programs/files.h"
#include "drypod/launcher/job/session.h"

namespace drypod::launcher {
namespace {

Options with_pod(Options options, const program::Program& program, const std::string& path) {
  if (!options.pod.empty()) return options;
  if (program.pod().empty()) throw InputError(path + " names no pod; give one with --pod");
  options.pod = program.pod();
  try {
    options.parse_pod();
  } catch (const InputError& error) {
    throw InputError(prefix_for(program.place_of_pod()) + error.what());
  }
  return options;
}

// Reads the inputs, runs the plan and writes the outputs, in that order. Blocks until all are done.
std::optional<scheduler::Failure> execute(scheduler::Cluster& cluster, const scheduler::Plan& plan,
                                          const InputFiles& inputs, const OutputFiles& outputs) {
  const scheduler::Semaphore timeline;
  const scheduler::Fence read{{timeline, 1}};
  const scheduler::Fence computed{{timeline, 2}};
  const scheduler::Fence written{{timeline, 3}};
  std::vector<scheduler::Buffer> results;
  for (const scheduler::Plan::Port& output : plan.outputs()) {
    results.push_back(scheduler::Buffer::of_host(Payload::zeroed(output.type.bytes())));
  }
  plan.submit(inputs.read(cluster, plan, read), results, read, computed);
  outputs.write(cluster, plan, results, computed, written);
  return wait_all(written).failure;
}

}  // namespace

int run_program(const ProgramCommand& command) {
  const auto program = program::Program::load(command.path);
  if (command.verify && program.expectations() == 0) {
    throw InputError(command.path + " has no results to verify; --record saves them");
  }
  Options options = with_pod(command.options, program, command.path);
  const InputFiles inputs(program, command.inputs, /*needs_all=*/true);
  const OutputFiles outputs(program, command.outputs);

  Session session(std::move(options));
  scheduler::Cluster& cluster = session.cluster();
  scheduler::PlanOptions planning{.inputs = inputs.types(), .tolerance = command.tolerance};
  if (command.verify)
    planning.on_mismatch = [&](Finding finding) { cluster.journal().record({std::move(finding)}); };
  std::optional<scheduler::Failure> failure;
  try {
    failure = execute(cluster, scheduler::Plan(cluster, program, planning), inputs, outputs);
  } catch (const InputError& error) {
    failure = scheduler::Failure::of_input(error.what());
  }
  const bool is_refused = failure && failure->kind == scheduler::Failure::Kind::kInput;
  if (is_refused) fmt::print(stderr, "drypod: {}\n", printable(failure->reason));
  if (const int status = session.close(is_refused ? kBadInput : kFine); status != kFine)
    return status;
  if (failure) throw ClusterError(failure->report());

  outputs.commit();
  for (const std::string& output : program.outputs()) {
    if (!outputs.has(output))
      fmt::print(stderr, "drypod: the output {0} was not saved; --output {0}=FILE.npy does that\n",
                 output);
  }
  if (command.verify) fmt::print("{} result(s) are as recorded\n", program.expectations());
  return kFine;
}

void print_plan(const PlanCommand& command) {
  const auto program = program::Program::load(command.path);
  const Pod pod = with_pod(command.options, program, command.path).parse_pod();
  const InputFiles inputs(program, command.inputs, /*needs_all=*/false);
  scheduler::Phase phase = scheduler::Phase::kTensor;
  if (command.phase == "async") phase = scheduler::Phase::kAsync;
  if (command.phase == "commands") phase = scheduler::Phase::kCommands;
  fmt::print("{}", describe_plan(program, pod, {.inputs = inputs.types()}, phase, command.as_dot));
}

void upgrade_program(const UpgradeCommand& command) {
  program::Program::load(command.path).save(command.target);
}

}  // namespace drypod::launcher
