#include "drypod/devices/megacore/chip/run.h"

#include <algorithm>
#include <utility>

#include "drypod/devices/megacore/chip/boundary_checks.h"

namespace drypod::megacore {

using Reason = memory::Origin::Reason;

Run::Run(const ChipSpec& chip, const timing::Spec* timing, devices::RunOptions options,
         devices::Launch launch, std::span<ChipState* const> states, memory::Pool& pool,
         devices::Environment& environment)
    : launch_(std::move(launch)),
      fabric_(chip, timing, launch_, options, environment),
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
  for (size_t i = 0; i < launch_.chips.size(); ++i) add_chip(launch_.chips[i], *states[i]);
}

devices::Run::Standstill Run::standstill() const {
  Standstill standstill;
  for (const Chip& chip : chips_) {
    standstill.has_finished_chip |= std::ranges::all_of(chip.cores, &Core::has_finished);
    for (Core* const core : chip.cores) {
      standstill.can_borrow |= core->is_blocked() && core->sync().can_borrow();
    }
  }
  return standstill;
}

void Run::lend() {
  // A core that is woken may change what the others hold, so all are chosen first.
  std::vector<int> borrowers;
  for (const std::unique_ptr<Core>& core : cores_) {
    if (!core->is_blocked() || !core->sync().can_borrow()) continue;
    core->sync().borrow();
    borrowers.push_back(core->port().number());
  }
  for (const int core : borrowers) fabric_.environment().wake(core);
}

devices::Outcome Run::finish() {
  devices::Outcome outcome{.findings = over_budget_, .halted = !over_budget_.empty()};
  for (const std::unique_ptr<Core>& core : cores_) {
    core->collect(outcome, trace_);
    check_leaks(fabric_, core->port(), outcome);
    std::ranges::move(core->sync().loans(), std::back_inserter(outcome.loans));
  }
  for (const Chip& chip : chips_) {
    seal_results(fabric_, chip.cores.front()->port(), outcome);
    chip.state.save(chip.local, chip.cores, chip.persistent);
  }
  return outcome;
}

void Run::add_chip(const devices::Launch::Local& local, ChipState& state) {
  const ChipId chip = launch_.mesh[local.position].chip;
  const Executable& executable = fabric_.executable(chip);
  chips_.push_back({local, state, state.begin(launch_.execution, executable, local.bindings)});
  const Buffers shared = make_chip_buffers(executable, local);
  for (const std::unique_ptr<const CoreProgram>& program : executable.programs) {
    const auto [cores, subcores] = fabric_.count(program->kind);
    for (int i = 0; i < cores * subcores; ++i) {
      add_core(*program, {chip, i / subcores, program->kind, static_cast<uint8_t>(i % subcores)},
               local, shared);
      chips_.back().cores.push_back(cores_.back().get());
    }
  }
  state.restore(local, chips_.back().cores, chips_.back().persistent);
  for (Core* const core : chips_.back().cores) core->enter();
}

// The first core that shares a buffer creates it, and the others take it from there.
void Run::add_core(const CoreProgram& program, CoreId id, const devices::Launch::Local& local,
                   Buffers buffers) {
  const Executable& executable = fabric_.executable(id.chip);
  std::byte* const memory = allocate(program.core_bytes + program.arena_bytes);
  for (size_t i = 0; i < buffers.size(); ++i) {
    const devices::BufferInfo& info = executable.debug.buffers[i];
    const bool is_bound = executable.placements[i].binding.has_value();
    if (!info.is_on_core() || (is_bound && chips_.back().cores.empty())) continue;
    if (info.owner_for(id) == id) {
      std::byte* const data =
          is_bound ? allocate(info.bytes()) : memory + executable.placements[i].offset;
      buffers[i] = std::make_shared<memory::Buffer>(data, info.type, info.bytes(),
                                                    is_bound ? Reason::kOutput : Reason::kScratch);
    } else if (const Port* const owner = fabric_.find(info.owner_for(id))) {
      buffers[i] = owner->buffers()[i];
    }
  }
  cores_.push_back(program.make_core(fabric_, {.id = id,
                                               .number = cores(),
                                               .position = launch_.first_position + local.position,
                                               .bindings = local.bindings,
                                               .buffers = std::move(buffers),
                                               .arena = memory + program.core_bytes}));
  fabric_.attach(cores_.back()->port());
}

// These are the buffers in HBM, and the first core's copies of the other bindings.
Buffers Run::make_chip_buffers(const Executable& executable, const devices::Launch::Local& local) {
  std::byte* const scratch = allocate(executable.chip_bytes);
  Buffers buffers(executable.placements.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    const devices::BufferInfo& info = executable.debug.buffers[i];
    const std::optional<int> binding = executable.placements[i].binding;
    if (info.is_on_core() && !binding) continue;
    const bool is_operand = binding && executable.kernel.is_operand(*binding);
    std::byte* data =
        binding ? local.bindings[*binding].data() : scratch + executable.placements[i].offset;
    // The caller may still need an operand that it did not give up.
    if (executable.is_lent(static_cast<int32_t>(i)) &&
        (info.written || fabric_.has_several_kernels())) {
      std::byte* const own = allocate(info.bytes());
      std::copy_n(data, info.bytes(), own);
      data = own;
    }
    if (!is_operand && executable.placements[i].is_wanted)
      memory::expect_to_fill(local.bindings[*binding].bytes());
    const Reason blank = binding ? Reason::kOutput : Reason::kScratch;
    buffers[i] = std::make_shared<memory::Buffer>(data, info.type, info.bytes(),
                                                  is_operand ? std::nullopt : std::optional(blank));
    if (is_operand && fabric_.is_checked() && !executable.kernel.is_xla_collective)
      buffers[i]->find_poison();
  }
  return buffers;
}

std::byte* Run::allocate(int64_t bytes) { return memory_.emplace_back(pool_.take(bytes)).data(); }

}  // namespace drypod::megacore
