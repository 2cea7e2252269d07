// A program in any of its three forms. It is planned, and run if it is small and sure to end.

#include <google/protobuf/text_format.h>

#include <algorithm>

#include "drypod/core/base/error.h"
#include "drypod/core/program/contents.h"
#include "drypod/core/proto/compatibility.h"
#include "drypod/scheduler/plan/plan.h"
#include "drypod/transport/local/factory.h"
#include "messages.h"

namespace drypod::fuzz {
namespace {

constexpr int kMostDevices = 16;
constexpr int64_t kMostBytes = 1 << 20;

program::Program load(std::string_view input) {
  const char* form = "txtpb";
  if (input.starts_with('{')) form = "json";
  if (input.starts_with('\x08')) form = "binpb";  // the tag of the version
  return program::Program::load(scratch_file(std::string("program.") + form, input));
}

void execute(const program::Program& program, const Pod& pod) {
  scheduler::Journal journal({});
  scheduler::Cluster cluster(pod, {}, std::move(transport::make_local(1).front()), journal);
  const scheduler::Plan plan(cluster, program);
  const auto is_large = [](const auto& port) { return port.type.bytes() > kMostBytes; };
  if (std::ranges::any_of(plan.inputs(), is_large) ||
      std::ranges::any_of(plan.outputs(), is_large) ||
      std::ranges::any_of(plan.memory(), [](const auto& use) { return use.second > kMostBytes; })) {
    return;
  }
  std::map<std::string, Tensor> inputs;
  for (const auto& [name, type] : plan.inputs())
    inputs[name] = {type, Payload::zeroed(type.bytes())};
  const std::optional<scheduler::Failure> failure = plan.run(inputs).failure;
  if (failure && failure->is_of_cluster()) throw ClusterError(failure->reason);
}

std::string text_of(const program::schema::Program& message) {
  std::string text;
  return google::protobuf::TextFormat::PrintToString(message, &text) ? text : "";
}

}  // namespace

void run(std::string_view input) {
  try {
    const program::Program program = load(input);
    const program::schema::Program& message = program.contents().message;
    // It may name no file outside its own folder, and start no compiler.
    const std::string spelt = text_of(message);
    if (spelt.find('/') != std::string::npos || !message.folder().empty() ||
        std::ranges::any_of(message.kernels(),
                            [](const auto& kernel) { return kernel.has_tile(); })) {
      return;
    }
    const Pod pod = Pod::parse(program.pod());
    if (pod.devices() > kMostDevices) return;
    for (const auto phase : {scheduler::Phase::kTensor, scheduler::Phase::kCommands}) {
      describe_plan(program, pod, {}, phase, input.size() % 2 == 0);
    }
    if (message.kernels().empty()) execute(program, pod);
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
}

std::string mutate(std::string input, Random& random) {
  if (pick(random, 4) == 0) return mutate_bytes(std::move(input));
  try {
    program::schema::Program message = load(input).contents().message;
    const QuietProtobuf quiet;
    mutate_message(message, random);
    return pick(random, 2) == 0 ? message.SerializeAsString() : text_of(message);
  } catch (const InputError&) {
    return mutate_number_in(std::move(input), random);
  }
}

}  // namespace drypod::fuzz
