#include "drypod/devices/tile/machine/run.h"

#include <fmt/format.h>

#include <utility>

namespace drypod::tile {

Run::Run(const Geometry& geometry, MemoryPool& pool, devices::RunOptions options,
         devices::Launch launch, std::optional<timing::TensixCosts> costs,
         devices::Environment& environment)
    : launch_(std::move(launch)),
      costs_(costs),
      environment_(environment),
      witness_(launch_, options.checks),
      fabric_(launch_, environment, witness_) {
  if (!fits_mesh()) return;
  for (const devices::Launch::Local& local : launch_.chips)
    add_chip(geometry, pool, local, options);
}

const Program& Run::program_at(size_t position) const {
  return static_cast<const Program&>(*launch_.mesh[position].executable);
}

// Every host checks the whole mesh, so that they agree on whether to run.
bool Run::fits_mesh() {
  for (uint32_t position = 0; position < launch_.mesh.size(); ++position) {
    const Program& program = program_at(position);
    if (!program.shortage().empty()) {
      witness_.halt({{position}},
                    {FindingKind::kMemoryExhausted, program.shortage(), "cannot start"});
      return false;
    }
    const std::optional<int> chips = program.chips();
    if (program.plan_for(launch_.first_position + position) != nullptr &&
        (!chips || !program.spec().has_communication || chips == std::ssize(launch_.mesh))) {
      continue;
    }
    witness_.halt({{position}}, {FindingKind::kBadDevice,
                                 fmt::format("the program is written for {} chips", *chips),
                                 "is part of a dispatch on another number",
                                 "make the program's `chips` and the dispatch agree"});
    return false;
  }
  return true;
}

void Run::add_chip(const Geometry& geometry, MemoryPool& pool, const devices::Launch::Local& local,
                   devices::RunOptions options) {
  const Program& program = program_at(local.position);
  const std::vector<CorePlan>& plans = *program.plan_for(launch_.first_position + local.position);
  std::vector<int> numbers;
  numbers.reserve(plans.size());
  int next = cores();
  for (const CorePlan& plan : plans) numbers.push_back(plan.is_idle ? -1 : next++);

  const auto position = static_cast<uint32_t>(local.position);
  Chip& chip = chips_.emplace_back(Chip::Setup{geometry, pool, program, plans, local.bindings,
                                               position, witness_, [this, numbers](uint32_t core) {
                                                 if (numbers[core] >= 0)
                                                   environment_.wake(numbers[core]);
                                               }});
  fabric_.attach(position, chip);
  for (size_t core = 0; core < plans.size(); ++core) {
    if (plans[core].is_idle) continue;
    cores_.emplace_back(Core::Setup{{position, static_cast<uint16_t>(core)},
                                    plans[core],
                                    chip,
                                    fabric_,
                                    witness_,
                                    environment_,
                                    costs_ ? &*costs_ : nullptr,
                                    options,
                                    numbers[core]});
    chip_of_.push_back(launch_.mesh[position].chip);
  }
}

devices::Outcome Run::finish() {
  devices::Outcome outcome;
  for (Core& core : cores_) {
    if (core.finish(outcome, trace_) && !witness_.is_halted()) core.report_imbalance();
  }
  for (Chip& chip : chips_) chip.save_results();
  witness_.testify(outcome);
  return outcome;
}

}  // namespace drypod::tile
