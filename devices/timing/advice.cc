#include "drypod/devices/timing/advice.h"

#include <fmt/format.h>

#include <algorithm>

#include "drypod/devices/timing/prediction_fields.h"

namespace drypod::timing {
namespace {

using Prediction = proto::timing::Prediction;

// Of the time. What costs less is not worth a change.
constexpr double kLeastShare = 0.1;
constexpr double kGibibyte = 1 << 30;

void advise_on_kernel(const Prediction::Kernel& kernel, Prediction& prediction) {
  const std::string name = kernel.name() + place_of(kernel.source());
  const std::string& bound = kernel.bound_by();
  if (kernel.has_idle_core() && (bound == "matrix" || bound == "vector" || bound == "overhead")) {
    prediction.add_advice(fmt::format(
        "{} leaves the second TensorCore idle. Mark an axis of its grid \"parallel\" in "
        "dimension_semantics.",
        name));
  }
  if (bound == "overhead") {
    prediction.add_advice(
        fmt::format("{} spends most of its time between its blocks. Make them larger.", name));
  }
}

void advise_on_memory(const Prediction::Step& step, Prediction& prediction) {
  const Prediction::Memory& memory = step.memory();
  const double peak = peak_bytes(memory);
  if (peak <= memory.limit_bytes()) return;
  const char* const remedy =
      memory.result_bytes() > peak - memory.limit_bytes()
          ? "Donate the arguments that its results replace"
          : "Use more chips or a smaller batch, or rematerialise or offload activations";
  prediction.add_advice(
      fmt::format("{} may not fit: it needs about {:.3g} GiB of a chip's {:.3g}. {}.", step.name(),
                  peak / kGibibyte, memory.limit_bytes() / kGibibyte, remedy));
}

void advise_on_communication(const Prediction::Step& step, Prediction& prediction) {
  const auto longest = std::ranges::find_if(step.ops(), &Prediction::Step::Op::is_communication);
  const double exposed = step.exposed_communication_seconds();
  if (longest == step.ops().end() || exposed < kLeastShare * step.seconds()) return;
  prediction.add_advice(fmt::format(
      "{} waits for communication {:.0f}% of the time, longest for the {}{}. Give each chip more "
      "work, or shard so that less moves.",
      step.name(), 100 * exposed / step.seconds(), longest->kind(), place_of(longest->source())));
}

}  // namespace

void advise(Prediction& prediction) {
  advise_on_memory(prediction.step(), prediction);
  advise_on_communication(prediction.step(), prediction);
  for (const Prediction::Kernel& kernel : prediction.kernels()) {
    if (kernel.seconds() >= kLeastShare * prediction.device_seconds()) {
      advise_on_kernel(kernel, prediction);
    }
  }
}

}  // namespace drypod::timing
