#include "drypod/scheduler/profile/op_figures.h"

#include <fmt/format.h>

#include <vector>

#include "drypod/devices/timing/module_plan.h"

namespace drypod::scheduler {
namespace {

// Beyond the numbers of kernels, and of the modules that XLA:CPU puts in the same file.
constexpr uint64_t kFirstModule = 1'000'001;

std::string describe_arrays(const std::vector<ArraySpec>& arrays) {
  std::vector<std::string> shapes;
  shapes.reserve(arrays.size());
  for (const ArraySpec& array : arrays) {
    shapes.push_back(fmt::format("{}[{}]", name_of(array.type), fmt::join(array.shape, ",")));
  }
  return fmt::format("({})", fmt::join(shapes, ", "));
}

void scale(OpFigures& figures, double factor) {
  figures.flops *= factor;
  figures.bf16_flops *= factor;
  figures.bytes *= factor;
}

// The mean of its spans.
OpFigures figures_of(const timing::Stats::Kernel& kernel, const timing::Hardware& hardware) {
  OpFigures figures{.text = kernel.name, .category = "custom-call"};
  if (kernel.executable) {
    const KernelSpec& spec = kernel.executable->spec();
    figures.text = fmt::format("%{} = {} custom-call{}", kernel.name, describe_arrays(spec.results),
                               describe_arrays(spec.operands));
  }
  for (const auto& [chip, use] : kernel.chips) {
    const timing::Spec& spec = hardware.spec(chip);
    for (const auto& [id, processor] : use.processors) {
      figures.flops += static_cast<double>(processor.work.flops);
      figures.bf16_flops += static_cast<double>(processor.work.matrix_cycles) *
                            spec.peak_flops_per_core / spec.clock_hz;
    }
  }
  for (const auto& [channel, carried] : kernel.bytes) {
    if (channel->kind == timing::Channel::Kind::kMemory)
      figures.bytes += static_cast<double>(carried);
  }
  scale(figures, 1 / static_cast<double>(kernel.spans));
  return figures;
}

// One core's share of one run.
OpFigures figures_of(const timing::PricedOp& op, const timing::Spec& spec) {
  OpFigures figures{
      .text = op.message->text(),
      .category = op.message->category(),
      .flops = op.price.flops,
      .bf16_flops = op.price.load.matrix_cycles * spec.peak_flops_per_core / spec.clock_hz,
      .bytes = op.is_async() ? 0 : op.price.load.memory_bytes};
  scale(figures, 1.0 / spec.cores);
  return figures;
}

OpFigures figures_of(const timing::Label& label, const timing::Simulator& simulator) {
  const timing::Stats& stats = simulator.stats();
  OpFigures figures;
  if (label.kernel >= 0) figures = figures_of(stats.kernels[label.kernel], simulator.hardware());
  if (label.module >= 0) {
    const timing::ModulePlan& plan = *stats.modules[label.module].plan;
    const timing::PricedOp& op = plan.ops()[label.op];
    if (label.kernel < 0)
      figures = figures_of(op, simulator.hardware().spec(plan.simulated_chips()[0]));
    figures.scope = op.message->scope();
    figures.symbol = label.op + 1;
  }
  figures.program = program_of(label);
  return figures;
}

}  // namespace

std::map<timing::LabelId, OpFigures> figures_of_ops(const timing::Simulator& simulator) {
  struct Count {
    double runs = 0;
    double events = 0;
  };
  std::map<timing::LabelId, Count> counts;
  for (const auto& [track, line] : simulator.timeline().lines()) {
    if (track.kind != timing::Track::kKernels && track.kind != timing::Track::kAsynchronous)
      continue;
    for (const timing::Span& span : line.spans) {
      counts[span.label].runs += span.count;
      ++counts[span.label].events;
    }
  }
  std::map<timing::LabelId, OpFigures> all;
  for (const auto& [label, count] : counts) {
    scale(all[label] = figures_of(simulator.timeline().label_of(label), simulator),
          count.runs / count.events);
  }
  return all;
}

uint64_t program_of(const timing::Label& label) {
  return label.module >= 0 ? kFirstModule + label.module : label.kernel + 1;
}

}  // namespace drypod::scheduler
