#include "program.h"

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <stdexcept>
#include <utility>

#include "drypod/core/findings/report.h"
#include "drypod/devices/checks/access_logger.h"

namespace drypod::checks::test {
namespace {

DebugInfo describe(const Program& program) {
  DebugInfo kernel;
  uint32_t lines = 0;
  for (const auto& [core, ops] : program.cores) {
    for (const Op& op : ops) lines = std::max(lines, op.line);
  }
  for (int line = 0; std::cmp_less_equal(line, lines); ++line) {
    kernel.sites.push_back({{.file = "kernel.py", .line = line}});
  }
  kernel.buffers = {
      {"scratch", ElementType::kF32, program.shape, devices::MemoryScope::kCore, true, true, true},
      {"output", ElementType::kF32, program.shape, devices::MemoryScope::kChip, true, true, true}};
  kernel.semaphores = {{"barrier", {}, kBarrier, false, Lifetime::kExecution, true},
                       {"ready", {}, kReady, false, Lifetime::kKernel, true},
                       {"handle", {}, kHandle, false, Lifetime::kHandle, true},
                       {"local", {2}, kLocal, true, Lifetime::kKernel, false},
                       {"sent", {}, kSent, true, Lifetime::kKernel, true},
                       {"landed", {program.landed}, kLanded, true, Lifetime::kKernel, true}};
  return kernel;
}

class Machine {
 public:
  Machine(const Program& program, const DebugInfo& kernel) : program_(program), kernel_(kernel) {
    for (const auto& [id, ops] : program.cores) chips_.try_emplace(id.chip, kernel);
    for (const auto& [id, ops] : program.cores) {
      const AccessLogger::Sharing sharing{.other_cores = program.cores.contains({id.chip, 1})};
      cores_.push_back(
          {id, &ops, AccessLogger(kernel, id, sharing, &provers_.emplace_back(id, chips_))});
      for (const auto& [semaphore, count] : program.carried) {
        if (semaphore.owner == id) cores_.back().logger.carry(semaphore.index, 0, count);
      }
    }
  }

  Outcome run() {
    for (bool moved = true; std::exchange(moved, false);) {
      for (Core& core : cores_) {
        for (; core.next < core.ops->size() && step(core); ++core.next) {
          moved = true;
          if (!program_.takes_turns) continue;
          ++core.next;
          break;
        }
      }
    }
    Outcome outcome;
    std::string trace;
    for (Core& core : cores_) {
      if (core.next < core.ops->size()) outcome.blocked.push_back(describe_blocked(core));
      core.logger.finish(outcome, trace);
    }
    // These programs have no values, so every read counts as used.
    for (const Finding& race : outcome.racy_reads)
      outcome.used_racy_reads.push_back(race.sites.back());
    return outcome;
  }

 private:
  struct Core {
    CoreId id;
    const std::vector<Op>* ops;
    AccessLogger logger;
    size_t next = 0;
  };

  Access access(CoreId owner, const Slice& slice, bool writes, Actor actor, uint32_t line) const {
    const Dims dense = dense_strides(program_.shape, 4);
    const Region region = Region::of(
        dot({slice.rows.start, slice.columns.start}, dense), {slice.rows.size, slice.columns.size},
        {slice.rows.step * dense[0], slice.columns.step * dense[1]}, 4);
    return {buffer_of(owner, slice), region, writes, actor, line};
  }

  bool step(Core& core) {
    const Op& op = (*core.ops)[core.next];
    const Address own{core.id, op.semaphore};
    // No prover answers for a chip that has no program.
    if ((op.kind == Op::Kind::kSignal || op.kind == Op::Kind::kRemoteDma) &&
        !chips_.contains(op.target.chip)) {
      chips_.at(core.id.chip).give_up();
    }
    switch (op.kind) {
      case Op::Kind::kLoad:
        core.logger.add_access(access(core.id, op.source, false, Actor::kCore, op.line));
        break;
      case Op::Kind::kStore:
        core.logger.add_access(access(core.id, op.destination, true, Actor::kCore, op.line));
        break;
      case Op::Kind::kSignal:
        core.logger.signal({op.target, op.semaphore}, op.amount, op.line);
        counts_[{op.target, op.semaphore}] += op.amount;
        break;
      case Op::Kind::kWait:
        if (counts_[own] < op.amount) return false;
        counts_[own] -= op.amount;
        core.logger.wait({op.semaphore, op.amount, op.amount, op.line});
        break;
      case Op::Kind::kPoll:
        if (counts_[own] < op.amount) return false;
        core.logger.wait({op.semaphore, op.amount, std::nullopt, op.line});
        break;
      case Op::Kind::kLocalDma:
        transfer(core, op, core.id, Actor::kLocalDma, std::nullopt);
        break;
      case Op::Kind::kRemoteDma:
        transfer(core, op, op.target, Actor::kRemoteDma, {{{core.id, op.sent}, op.amount}});
        counts_[{core.id, op.sent}] += op.amount;
        break;
    }
    return true;
  }

  void transfer(Core& core, const Op& op, CoreId target, Actor actor,
                std::optional<Completion> departure) {
    const std::array accesses{access(core.id, op.source, false, actor, op.line),
                              access(target, op.destination, true, actor, op.line)};
    core.logger.add_transfer(accesses, op.line, {{target, op.semaphore}, op.amount}, departure);
    counts_[{target, op.semaphore}] += op.amount;
  }

  BlockedCore describe_blocked(const Core& core) const {
    const Op& op = (*core.ops)[core.next];
    BlockedCore blocked{
        {core.id.chip, core.id.core, "waits for " + kernel_.semaphore_name(op.semaphore),
         kernel_.sites[op.line]},
        {core.id, op.semaphore}};
    for (size_t i = core.next; i < core.ops->size(); ++i) {
      const Op& later = (*core.ops)[i];
      if (later.kind == Op::Kind::kSignal || later.kind == Op::Kind::kRemoteDma) {
        blocked.would_signal.push_back({later.target, later.semaphore});
      }
    }
    return blocked;
  }

  const Program& program_;
  const DebugInfo& kernel_;
  ChipProvers chips_;
  std::deque<CoreProver> provers_;
  std::vector<Core> cores_;
  std::map<Address, int64_t> counts_ = program_.carried;
};

}  // namespace

Recording record(const Program& program) {
  const auto kernel = std::make_shared<const DebugInfo>(describe(program));
  const Symbols symbols = [kernel](ChipId) -> const DebugInfo& { return *kernel; };
  return {{.symbols = symbols,
           .collective_id = program.collective_id,
           .starts_with_barrier = program.starts_with_barrier},
          Machine(program, *kernel).run()};
}

bool is_proved(const Recording& recording) {
  const Proof needed =
      recording.dispatch.starts_with_barrier ? Proof::kIfAllEntered : Proof::kWhole;
  return recording.outcome.blocked.empty() &&
         std::ranges::all_of(recording.outcome.logs,
                             [&](const CoreLog& log) { return log.proof >= needed; });
}

std::vector<Finding> check(const Program& program) {
  Recording recording = record(program);
  Recording with_proofs = recording;
  for (CoreLog& log : recording.outcome.logs) log.proof = Proof::kNone;
  std::vector<Finding> findings = check_alone(recording.dispatch, recording.outcome);
  if (render(findings, false) !=
      render(check_alone(with_proofs.dispatch, with_proofs.outcome), false)) {
    throw std::logic_error("a proof hides this:\n" + render(findings, false));
  }
  return findings;
}

}  // namespace drypod::checks::test
