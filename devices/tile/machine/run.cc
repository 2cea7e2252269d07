#include "drypod/devices/tile/machine/run.h"

#include <fmt/format.h>

#include <utility>

namespace drypod::tile {

Run::Run(const Geometry& geometry, std::vector<ChipMemory> memories, devices::RunOptions options,
         devices::Launch launch, std::shared_ptr<const timing::Spec> costs,
         devices::Environment& environment)
    : launch_(std::move(launch)),
      costs_(std::move(costs)),
      environment_(environment),
      findings_(launch_, options.checks),
      fabric_(launch_, environment, findings_) {
  if (!fits_mesh()) return;
  for (size_t i = 0; i < memories.size(); ++i) {
    add_chip(geometry, std::move(memories[i]), launch_.chips[i], options);
  }
}

const Program& Run::program_at(size_t position) const {
  return static_cast<const Program&>(*launch_.mesh[position].executable);
}

// Every host checks the whole mesh, so that they agree on whether to run.
bool Run::fits_mesh() {
  for (uint32_t position = 0; position < launch_.mesh.size(); ++position) {
    const Program& program = program_at(position);
    if (!program.shortage().empty()) {
      findings_.halt({{position}},
                     {FindingKind::kMemoryExhausted, program.shortage(), "cannot start"});
      return false;
    }
    const std::optional<int> chips = program.chips();
    if (program.plan_for(launch_.first_position + position) != nullptr &&
        (!chips || !program.spec().has_communication || chips == std::ssize(launch_.mesh))) {
      continue;
    }
    findings_.halt({{position}}, {FindingKind::kBadDevice,
                                  fmt::format("the program is written for {} chips", *chips),
                                  "is part of a dispatch on another number",
                                  "make the program's `chips` and the dispatch agree"});
    return false;
  }
  return true;
}

void Run::add_chip(const Geometry& geometry, ChipMemory memory, const devices::Launch::Local& local,
                   devices::RunOptions options) {
  const Program& program = program_at(local.position);
  const ChipPlan& plan = *program.plan_for(launch_.first_position + local.position);
  const auto position = static_cast<uint32_t>(local.position);
  // Other hosts cannot know that the arguments are bad, so the chip still takes their packets.
  std::optional<RuntimeArguments> arguments = plan.decode_arguments(local.runtime_arguments);
  if (arguments) {
    arguments_.push_back(std::move(*arguments));
  } else {
    findings_.halt({{position}}, {FindingKind::kOutOfBounds,
                                  "the runtime arguments do not fit the program", "cannot start"});
  }
  std::vector<int> numbers;  // in the run, by core; negative if it does not run
  numbers.reserve(plan.cores.size());
  int next = cores();
  for (const CorePlan& core : plan.cores)
    numbers.push_back(core.is_idle || !arguments ? -1 : next++);
  const auto wake = [this, numbers](uint32_t core) {
    if (numbers[core] >= 0) environment_.wake(numbers[core]);
  };
  Chip& chip = chips_.emplace_back(Chip::Setup{geometry, std::move(memory), program, plan.cores,
                                               local.bindings, position, findings_, wake});
  fabric_.attach(position, chip);
  for (size_t core = 0; core < numbers.size(); ++core) {
    if (numbers[core] < 0) continue;
    cores_.emplace_back(
        ProcessorIndex{position, static_cast<uint16_t>(core)}, plan.cores[core],
        CoreResources{chip, fabric_, findings_, environment_, arguments_.back(), costs_.get(),
                      options, numbers[core], CircularBuffers(plan.cores[core])});
    chip_of_.push_back(launch_.mesh[position].chip);
  }
}

devices::Outcome Run::finish() {
  devices::Outcome outcome;
  for (Core& core : cores_) {
    if (core.finish(outcome, trace_) && !findings_.is_halted()) core.report_imbalance();
  }
  for (Chip& chip : chips_) chip.save_results();
  findings_.collect(outcome);
  return outcome;
}

}  // namespace drypod::tile
