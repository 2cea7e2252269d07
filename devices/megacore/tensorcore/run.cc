#include "drypod/devices/megacore/tensorcore/run.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "drypod/devices/megacore/chip/audit.h"

namespace drypod::megacore {
namespace {

// The dynamic bounds are the first operands.
Dims grid_bounds(const Program& program, const std::vector<Payload>& bindings) {
  Dims bounds;
  size_t next = 0;
  for (const int64_t bound : program.grid.bounds) {
    int32_t given = 0;
    if (bound == mosaic::kDynamic) std::memcpy(&given, bindings[next++].data(), sizeof given);
    bounds.push_back(std::max<int64_t>({bound, given, 0}));
  }
  return bounds;
}

}  // namespace

Run::Run(const ChipSpec& chip, const timing::Spec* timing, devices::RunOptions options,
         devices::Launch launch, std::vector<Carryover*> carryovers, memory::Pool& pool,
         devices::Environment& environment)
    : launch_(std::move(launch)),
      fabric_(chip, timing, launch_, options, environment),
      carryovers_(std::move(carryovers)),
      pool_(pool) {
  // Every host checks the whole mesh, so that they agree on whether to run.
  const devices::Executable* checked = nullptr;
  for (const devices::Launch::Member& member : launch_.mesh) {
    if (std::exchange(checked, member.executable.get()) == member.executable.get()) continue;
    if (std::optional<Finding> finding = check_budgets(fabric_, member.chip)) {
      merge_into(over_budget_, std::move(*finding));
    }
  }
  if (!over_budget_.empty()) return;
  for (size_t i = 0; i < launch_.chips.size(); ++i) add_chip(launch_.chips[i], *carryovers_[i]);
}

Run::~Run() {
  for (Payload& block : memory_) pool_.give_back(std::move(block));
}

devices::Outcome Run::finish() {
  devices::Outcome outcome{.findings = over_budget_, .halted = !over_budget_.empty()};
  for (size_t i = 0; i < cores_.size(); ++i) {
    const size_t chip = i / fabric_.cores_per_chip();
    cores_[i]->testify(outcome, trace_);
    check_leaks(fabric_, cores_[i]->port(), outcome);
    carryovers_[chip]->save(*cores_[i], launch_.chips[chip].bindings);
  }
  for (const std::unique_ptr<Core>& core : cores_) {
    if (core->port().id().core == 0) seal_results(fabric_, core->port(), outcome);
  }
  return outcome;
}

void Run::add_chip(const devices::Launch::Local& local, Carryover& carryover) {
  const ChipId chip = launch_.mesh[local.position].chip;
  const Program& program = fabric_.program(chip);
  carryover.begin(launch_.execution, program, local.bindings);
  Buffers buffers = make_shared_buffers(program, local);
  // A remote DMA must not land before the fetch that it is ordered after.
  const bool fills_windows_first =
      fabric_.has_several_kernels() || std::ranges::any_of(program.windows, [&](const Window& w) {
        return !w.is_output && program.debug.buffers[w.buffer].exposed;
      });

  for (int32_t index = 0; index < fabric_.cores_per_chip(); ++index) {
    std::byte* const memory = allocate(program.core_bytes + program.arena_bytes);
    for (size_t i = 0; i < buffers.size(); ++i) {
      const devices::BufferInfo& info = program.debug.buffers[i];
      if (!info.per_core) continue;
      buffers[i] = std::make_shared<memory::Buffer>(memory + program.placements[i].offset,
                                                    info.bytes(), false);
    }
    Core& core = *cores_.emplace_back(std::make_unique<Core>(
        fabric_, Core::Setup{.id = {chip, index},
                             .number = cores(),
                             .position = launch_.first_position + local.position,
                             .grid_bounds = grid_bounds(program, local.bindings),
                             .buffers = buffers,
                             .arena = memory + program.core_bytes}));
    fabric_.attach(core.port());
    carryover.restore(core, local.bindings);
    if (fills_windows_first) core.enter();
  }
}

Buffers Run::make_shared_buffers(const Program& program, const devices::Launch::Local& local) {
  std::byte* const scratch = allocate(program.chip_bytes);
  Buffers buffers(program.placements.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    const devices::BufferInfo& info = program.debug.buffers[i];
    if (info.per_core) continue;
    const std::optional<int> binding = program.placements[i].binding;
    const bool is_operand = binding && program.kernel.is_operand(*binding);
    std::byte* data =
        binding ? local.bindings[*binding].data() : scratch + program.placements[i].offset;
    // The caller may still need an operand that it did not give up.
    if (is_operand && !program.kernel.aliases.contains(*binding) &&
        (info.written || fabric_.has_several_kernels())) {
      std::byte* const own = allocate(info.bytes());
      std::copy_n(data, info.bytes(), own);
      data = own;
    }
    if (!is_operand && program.placements[i].is_wanted)
      memory::expect_to_fill(local.bindings[*binding].bytes());
    buffers[i] = std::make_shared<memory::Buffer>(data, info.bytes(), is_operand);
  }
  return buffers;
}

std::byte* Run::allocate(int64_t bytes) { return memory_.emplace_back(pool_.take(bytes)).data(); }

}  // namespace drypod::megacore
