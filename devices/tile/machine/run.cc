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
      held_waits_(environment),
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
    if (program.is_launch()) continue;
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

const std::vector<CorePlan>* Run::plan_cores(const Geometry& geometry, const ChipMemory& memory,
                                             const devices::Launch::Local& local) {
  const Program& program = program_at(local.position);
  RuntimeArguments& arguments = arguments_.emplace_back();
  try {
    if (program.is_launch()) {
      const std::vector<Payload>& bindings = local.bindings;
      return &firmware_
                  .emplace_back(geometry, memory, program, bindings[0].bytes(),
                                bindings.size() > 1 ? bindings[1].bytes() : std::span<std::byte>())
                  .cores();
    }
    const ChipPlan& plan = *program.plan_for(launch_.first_position + local.position);
    std::optional<RuntimeArguments> given = plan.decode_arguments(local.runtime_arguments);
    if (!given) {
      throw Fault{FindingKind::kOutOfBounds, "the runtime arguments do not fit the program",
                  "cannot start"};
    }
    arguments = std::move(*given);
    return &plan.cores;
  } catch (const Fault& fault) {
    findings_.halt({{static_cast<uint32_t>(local.position)}}, fault);
    return nullptr;
  }
}

void Run::add_chip(const Geometry& geometry, ChipMemory memory, const devices::Launch::Local& local,
                   devices::RunOptions options) {
  const Program& program = program_at(local.position);
  const auto position = static_cast<uint32_t>(local.position);
  const std::vector<CorePlan>* planned = plan_cores(geometry, memory, local);
  // Other hosts cannot know that it has failed, so the chip still takes their packets.
  if (planned == nullptr) idle_cores_.resize(geometry.cores());
  const std::vector<CorePlan>& plans = planned != nullptr ? *planned : idle_cores_;
  std::vector<int> numbers;  // in the run, by core; negative if it does not run
  numbers.reserve(plans.size());
  int next = cores();
  for (const CorePlan& core : plans) numbers.push_back(core.is_idle ? -1 : next++);
  const auto wake = [this, numbers](uint32_t core) {
    if (numbers[core] >= 0) held_waits_.wake(numbers[core]);
  };
  Chip& chip = chips_.emplace_back(Chip::Setup{geometry, std::move(memory), program, plans,
                                               local.bindings, position, findings_, wake});
  fabric_.attach(position, chip);
  for (size_t core = 0; core < numbers.size(); ++core) {
    if (numbers[core] < 0) continue;
    cores_.emplace_back(
        ProcessorIndex{position, static_cast<uint16_t>(core)}, plans[core],
        CoreResources{chip, fabric_, findings_, environment_, held_waits_, arguments_.back(),
                      costs_.get(), options, numbers[core], CircularBuffers(plans[core])});
    held_waits_.add_core();
    chip_of_.push_back(launch_.mesh[position].chip);
  }
}

Run::Status Run::resume(int core) {
  held_waits_.begin_slice(core);
  const Status status = cores_[core].resume();
  held_waits_.end_slice(core, status);
  return status;
}

devices::Outcome Run::finish() {
  devices::Outcome outcome;
  for (Core& core : cores_) {
    if (core.finish(outcome, trace_) && !findings_.is_halted()) core.report_imbalance();
  }
  for (Chip& chip : chips_) chip.save_results();
  for (Firmware& firmware : firmware_) firmware.finish();
  findings_.collect(outcome);
  return outcome;
}

}  // namespace drypod::tile
