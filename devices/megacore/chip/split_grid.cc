#include "drypod/devices/megacore/chip/split_grid.h"

#include <algorithm>
#include <utility>

namespace drypod::megacore {
namespace {

using Reason = memory::Origin::Reason;
using Status = devices::Run::Status;

// Steps may differ much in length, as under a causal mask, and short ranges even that out.
constexpr int64_t kRangesOfThread = 8;

bool ends_with_finding(Core& core) {
  devices::Outcome outcome;
  std::string trace;
  core.collect(outcome, trace);
  return outcome.halted || !outcome.findings.empty() || !outcome.racy_reads.empty() ||
         !outcome.used_racy_reads.empty();
}

}  // namespace

std::unique_ptr<SplitGrid> SplitGrid::of(std::span<Core* const> cores, memory::Pool& pool) {
  const Fabric& fabric = cores.front()->fabric();
  const devices::Launch& launch = fabric.launch();
  const Executable& executable = cores.front()->port().executable();
  const CoreProgram& program = *executable.programs.front();
  // A trace, or a tool's probe, follows each core through its steps in order.
  if (launch.threads <= std::ssize(cores) || launch.is_traced || launch.has_probes() ||
      executable.programs.size() > 1 || executable.kernel.has_communication ||
      program.resists_split) {
    return nullptr;
  }
  std::vector<StepRange> ranges =
      program.cut_grid(launch.chips.front().bindings, static_cast<int>(cores.size()),
                       kRangesOfThread * launch.threads);
  if (ranges.size() <= cores.size()) return nullptr;
  return std::make_unique<SplitGrid>(cores, pool, std::move(ranges));
}

SplitGrid::SplitGrid(std::span<Core* const> cores, memory::Pool& pool,
                     std::vector<StepRange> ranges)
    : cores_(cores),
      fabric_(cores.front()->fabric()),
      executable_(cores.front()->port().executable()),
      program_(*executable_.programs.front()),
      pool_(pool),
      ranges_(std::move(ranges)),
      workers_(std::min<size_t>(ranges_.size(), fabric_.launch().threads)),
      unfinished_(workers()) {}

Status SplitGrid::resume(int worker) {
  Worker& own = workers_[worker];
  if (!own.core && !has_failed_) {
    if (const size_t range = next_range_++; range < ranges_.size()) begin(own, ranges_[range]);
  }
  if (own.core && !has_failed_) {
    const bool has_ended = own.core->resume() != Status::kRunnable;
    if (may_have_needed_others(*own.core) || (has_ended && ends_with_finding(*own.core))) {
      has_failed_ = true;
    }
    if (has_ended) own.core.reset();
    return Status::kRunnable;
  }
  own = {};
  if (--unfinished_ == 0) conclude();
  return Status::kFinished;
}

bool SplitGrid::collect(devices::Outcome& outcome) {
  std::string trace;
  for (const Worker& worker : workers_) {
    if (worker.core && outcome.blocked.empty()) worker.core->collect(outcome, trace);
  }
  return !outcome.blocked.empty();
}

void SplitGrid::begin(Worker& worker, StepRange steps) {
  Port& port = cores_.front()->port();
  if (worker.scratch.empty()) {
    worker.scratch =
        pool_.take(executable_.scratch_bytes.at({devices::MemoryScope::kCore, CoreKind::kMain}));
    worker.arena = pool_.take(program_.arena_bytes);
  }
  Buffers buffers = port.buffers();
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Executable::Placement& placement = executable_.placements[i];
    const devices::BufferInfo& info = executable_.debug.buffers[i];
    if (placement.binding) continue;
    buffers[i] = std::make_shared<memory::Buffer>(worker.scratch.data() + placement.offset,
                                                  info.type, info.bytes(), Reason::kScratch);
  }
  worker.core = program_.make_core(fabric_, {.id = port.id(),
                                             .number = port.number(),
                                             .position = cores_.front()->position(),
                                             .bindings = fabric_.launch().chips.front().bindings,
                                             .buffers = std::move(buffers),
                                             .arena = worker.arena.data(),
                                             .steps = steps});
}

bool SplitGrid::may_have_needed_others(Core& core) const {
  return std::ranges::any_of(program_.carried, [&](int32_t buffer) {
    return core.port().buffer(buffer).was_read_blank();
  });
}

void SplitGrid::conclude() {
  std::vector<memory::Buffer*> results;
  for (int32_t i = 0; i < std::ssize(executable_.placements); ++i) {
    const std::optional<int> binding = executable_.placements[i].binding;
    if (binding && !executable_.kernel.is_operand(*binding))
      results.push_back(&cores_.front()->port().buffer(i));
  }
  if (has_failed_ || std::ranges::any_of(results, &memory::Buffer::holds_undefined_values)) {
    for (memory::Buffer* const result : results) result->rebind(result->data(), Reason::kOutput);
    program_.resists_split = true;
    state_ = State::kGivenUp;
  } else {
    state_ = State::kDone;
  }
  for (Core* const core : cores_) fabric_.environment().wake(core->port().number());
}

}  // namespace drypod::megacore
