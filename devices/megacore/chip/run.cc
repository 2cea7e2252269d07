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
  if (launch_.mesh.size() == 1 && chips_.size() == 1 && !cores_.empty() &&
      !states[0]->has_open_transfers()) {
    split_ = SplitGrid::of(chips_[0].cores, pool_);
  }
}

devices::Run::Status Run::resume(int core) {
  if (core >= real_cores()) return split_->resume(core - real_cores());
  const SplitGrid::State state = split_ ? split_->state() : SplitGrid::State::kGivenUp;
  if (state == SplitGrid::State::kGivenUp) return cores_[core]->resume();
  return state == SplitGrid::State::kDone ? Status::kFinished : Status::kBlocked;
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
  const bool was_split =
      split_ && (split_->state() == SplitGrid::State::kDone || split_->collect(outcome));
  for (const std::unique_ptr<Core>& core : cores_) {
    if (!was_split) core->collect(outcome, trace_);
    check_leaks(fabric_, core->port(), outcome);
    std::ranges::move(core->sync().loans(), std::back_inserter(outcome.loans));
  }
  for (const Chip& chip : chips_) {
    seal_results(fabric_, chip.cores.front()->port(), outcome);
    chip.state.save(chip.local, chip.cores, chip.persistent);
  }
  return outcome;
}

bool Run::rewind() {
  for (size_t i = 0; i < first_states_.size(); ++i) chips_[i].state = first_states_[i];
  return fabric_.options().is_debugged;
}

void Run::add_chip(const devices::Launch::Local& local, ChipState& state) {
  const ChipId chip = launch_.mesh[local.position].chip;
  const Executable& executable = fabric_.executable(chip);
  if (fabric_.options().is_debugged) first_states_.push_back(state);
  chips_.push_back({local, state, state.begin(launch_.execution, executable, local.bindings)});
  for (const Payload& binding : local.bindings) fabric_.add_memory(binding);
  Memories memories;
  for (const std::unique_ptr<const CoreProgram>& program : executable.programs) {
    const auto [cores, subcores] = fabric_.count(program->kind);
    for (int i = 0; i < cores * subcores; ++i) {
      add_core(*program, {chip, i / subcores, program->kind, static_cast<uint8_t>(i % subcores)},
               local, memories);
      chips_.back().cores.push_back(cores_.back().get());
    }
  }
  state.restore(local, chips_.back().cores, chips_.back().persistent);
  for (Core* const core : chips_.back().cores) core->enter();
}

void Run::add_core(const CoreProgram& program, CoreId id, const devices::Launch::Local& local,
                   Memories& memories) {
  const std::vector<devices::BufferInfo>& infos = fabric_.executable(id.chip).debug.buffers;
  Buffers buffers(infos.size());
  for (int32_t i = 0; i < std::ssize(infos); ++i) {
    const CoreId owner = infos[i].owner_for(id);
    Memory& memory = memories[{owner, infos[i].scope}];
    memory.buffers.resize(infos.size());
    if (!memory.buffers[i]) memory.buffers[i] = make_buffer(i, owner, local, memory);
    buffers[i] = memory.buffers[i];
  }
  cores_.push_back(program.make_core(fabric_, {.id = id,
                                               .number = real_cores(),
                                               .position = launch_.first_position + local.position,
                                               .bindings = local.bindings,
                                               .buffers = std::move(buffers),
                                               .arena = allocate(program.arena_bytes)}));
  fabric_.attach(cores_.back()->port());
}

// Of an array that each core has a copy of, the first core's is the binding itself.
std::shared_ptr<memory::Buffer> Run::make_buffer(int32_t index, CoreId owner,
                                                 const devices::Launch::Local& local,
                                                 Memory& memory) {
  const Executable& executable = fabric_.executable(owner.chip);
  const devices::BufferInfo& info = executable.debug.buffers[index];
  const Executable::Placement& placement = executable.placements[index];
  const auto make = [&](std::byte* data, memory::Buffer::Blank blank) {
    return std::make_shared<memory::Buffer>(data, info.type, info.bytes(), blank);
  };
  if (!placement.binding) {
    if (memory.scratch == nullptr)
      memory.scratch = allocate(executable.scratch_bytes.at({info.scope, info.kind}));
    return make(memory.scratch + placement.offset, Reason::kScratch);
  }
  if (owner != info.owner_for({owner.chip})) return make(allocate(info.bytes()), Reason::kOutput);

  const Payload& array = local.bindings[*placement.binding];
  if (!executable.kernel.is_operand(*placement.binding)) {
    if (placement.is_wanted) memory::expect_to_fill(array.bytes());
    return make(array.data(), Reason::kOutput);
  }
  std::byte* data = array.data();
  // The caller may still need an operand that it did not give up.
  if (executable.is_lent(index) && executable.holds_data(index) &&
      (info.written || fabric_.has_several_kernels())) {
    data = allocate(info.bytes());
    std::copy_n(array.data(), info.bytes(), data);
  }
  // A copy that was deferred to borrowed memory could not be sent in place.
  if (!info.written && !fabric_.has_several_kernels() &&
      info.bytes() >= Port::kLeastDeferredBytes &&
      !(fabric_.spans_hosts() && array.is_borrowed())) {
    fabric_.constants().add(array.bytes());
  }
  std::shared_ptr<memory::Buffer> operand = make(data, std::nullopt);
  if (fabric_.is_checked() && !executable.kernel.is_xla_collective) operand->find_poison();
  return operand;
}

std::byte* Run::allocate(int64_t bytes) {
  fabric_.add_memory(memory_.emplace_back(pool_.take(bytes)));
  return memory_.back().data();
}

}  // namespace drypod::megacore
