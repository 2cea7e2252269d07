#include "drypod/devices/checks/checker.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "drypod/devices/checks/deadlock.h"
#include "drypod/devices/checks/race_list.h"
#include "drypod/devices/checks/races.h"
#include "drypod/devices/history/evidence.h"

namespace drypod::checks {
namespace {

// How many communicating kernels apart two users of one barrier semaphore are still compared.
constexpr size_t kMostRecent = 8;

void merge_all(std::vector<Finding>& to, std::vector<Finding> from) {
  for (Finding& finding : from) merge_into(to, std::move(finding));
}

// Lowers a race to a warning, since XLA may synchronise between kernels without our seeing it.
void attribute_to_other_kernel(Finding& race) {
  race.severity = Severity::kWarning;
  race.hint =
      "a signal from another kernel can satisfy a wait of this one; use another collective_id, or "
      "follow the barrier with a second one on a scratch semaphore";
}

bool carries(const DispatchLog& dispatch, Lifetime lifetime) {
  return std::ranges::any_of(dispatch.cores, [&](const CoreLog& log) {
    return std::ranges::any_of(log.carried, [&](const CoreLog::Carried& carried) {
      return carried.count != 0 &&
             dispatch.symbols(log.core.chip).semaphore_array(carried.semaphore).lifetime ==
                 lifetime;
    });
  });
}

// Drops each uninitialized read at a line that races. Whether such a read finds its data depends on
// the schedule, and the race is the cause.
void drop_effects_of_races(std::vector<Finding>& findings) {
  std::set<Stack> racing;
  for (const Finding& finding : findings) {
    if (finding.kind != FindingKind::kRace || finding.severity != Severity::kError) continue;
    for (const Site& site : finding.sites) racing.insert(site.stack);
  }
  std::erase_if(findings, [&](const Finding& finding) {
    return finding.kind == FindingKind::kUninitializedRead && !finding.sites.empty() &&
           racing.contains(finding.sites.front().stack);
  });
}

bool ran_to_end(const Outcome& outcome) { return !outcome.halted && outcome.blocked.empty(); }

bool is_proved(const DispatchLog& dispatch) {
  return std::ranges::all_of(dispatch.cores, [&](const CoreLog& log) {
    return log.proof >= (dispatch.starts_with_barrier ? Proof::kIfAllEntered : Proof::kWhole);
  });
}

// Whether a kernel's proof also holds against the next one with its barrier semaphore. It does if
// each core that signals one there ends this kernel knowing that the target has done its waits.
bool is_proved_against(const DispatchLog& earlier, const DispatchLog& later) {
  if (!is_proved(earlier) || !is_proved(later)) return false;
  const auto log_of = [&](CoreId core) -> const CoreLog* {
    const auto log = std::ranges::lower_bound(earlier.cores, core, {}, &CoreLog::core);
    return log != earlier.cores.end() && log->core == core ? &*log : nullptr;
  };
  const auto known = [](const CoreLog* sender, CoreId target) -> uint32_t {
    if (sender == nullptr) return 0;
    const auto& peers = sender->barrier_peers;
    const auto peer = std::ranges::lower_bound(peers, target, {}, &CoreLog::BarrierPeer::core);
    return peer != peers.end() && peer->core == target ? peer->known : 0;
  };
  const auto has_handles = [](const CoreLog& log) {
    return std::ranges::any_of(log.carried, [](const auto& carried) { return carried.key > 0; });
  };
  return std::ranges::none_of(earlier.cores, has_handles) &&
         std::ranges::all_of(later.cores, [&](const CoreLog& log) {
           const CoreLog* const sender = log_of(log.core);
           return std::ranges::all_of(log.barrier_peers, [&](const CoreLog::BarrierPeer& peer) {
             const CoreLog* const target = log_of(peer.core);
             return target == nullptr || known(sender, peer.core) >= target->barrier_epoch;
           });
         });
}

// A kernel that stopped early might yet have used any of them. So might one in which the write has
// another race, which may have overwritten what was followed.
void judge_racy_reads(Outcome& outcome) {
  for (Finding& race : outcome.racy_reads) {
    const bool is_used =
        race.sites.empty() ||
        std::ranges::count(outcome.used_racy_reads, race.sites.back().stack, &Site::stack) > 0;
    const auto shares_write = [&](const Finding& other) {
      return other.kind == FindingKind::kRace && other.severity == Severity::kError &&
             std::ranges::count(other.sites, race.sites.front().stack, &Site::stack) > 0;
    };
    if (!is_used && ran_to_end(outcome) && std::ranges::none_of(outcome.findings, shares_write))
      mark_masked_away(race);
  }
}

}  // namespace

std::vector<Finding> check_alone(DispatchLog& dispatch, Outcome& outcome) {
  std::vector<Finding> findings;
  judge_racy_reads(outcome);
  merge_all(findings, std::move(outcome.findings));
  merge_all(findings, std::move(outcome.racy_reads));
  if (ran_to_end(outcome)) {
    merge_all(findings, std::move(outcome.findings_at_exit));
  } else if (!outcome.halted) {
    findings.push_back(describe_deadlock(outcome.blocked, !outcome.histories.empty()));
  }

  dispatch.cores = std::move(outcome.logs);
  std::ranges::sort(dispatch.cores, {}, &CoreLog::core);
  const auto is_silent = [](const CoreLog& log) {
    return log.events.empty() && log.accesses.empty() && !log.is_packed();
  };
  std::vector<Finding> races;
  if (!std::ranges::all_of(dispatch.cores, is_silent) &&
      !(ran_to_end(outcome) && is_proved(dispatch))) {
    unpack_logs(dispatch);
    races = find_races(std::array{&std::as_const(dispatch)});
  }
  if (carries(dispatch, Lifetime::kExecution) || carries(dispatch, Lifetime::kHandle)) {
    for (Finding& race : races) {
      const auto is_elsewhere = [&](const Site& site) { return site.chip != race.sites[0].chip; };
      if (race.severity == Severity::kError && std::ranges::any_of(race.sites, is_elsewhere)) {
        attribute_to_other_kernel(race);
      }
    }
  }
  merge_all(findings, std::move(races));
  drop_effects_of_races(findings);
  dispatch.histories = std::move(outcome.histories);
  history::add_evidence(findings, dispatch.histories, dispatch.symbols);
  return findings;
}

std::vector<Finding> Checker::check(int64_t execution, DispatchLog dispatch, Outcome outcome) {
  std::vector<Finding> findings;
  if (execution != execution_) findings = end_execution();
  execution_ = execution;

  // No chip can get past a barrier of the whole mesh while another waits in an earlier kernel.
  if (dispatch.starts_with_barrier) merge_all(findings, settle_loans(execution));
  const bool borrows = !outcome.loans.empty();
  add_loans(std::move(outcome.loans));

  const std::vector<Finding> own = check_alone(dispatch, outcome);
  merge_all(findings, own);
  if (!loans_.empty()) {
    DispatchLog& kept = since_loan_.emplace_back(dispatch);
    unpack_logs(kept);
    for (CoreLog& log : kept.cores) log.accesses = {};
    kept.histories = {};
  }
  // A chip that should still be waiting may be the cause.
  if (borrows && has_error(own)) merge_all(findings, settle_loans(execution));
  if (!ran_to_end(outcome)) {
    loans_.clear();
    since_loan_.clear();
    recent_.clear();
    barrier_leaks_.clear();
    return findings;
  }
  if (dispatch.collective_id) {
    history::add_evidence(outcome.barrier_leaks, dispatch.histories, dispatch.symbols,
                          /*is_earlier=*/true);
    barrier_leaks_[*dispatch.collective_id] = std::move(outcome.barrier_leaks);
  }
  // No signal can overtake a barrier of the whole mesh. Order that passes through a semaphore
  // handle is not followed, so comparing across one could raise a false alarm.
  if (dispatch.starts_with_barrier || carries(dispatch, Lifetime::kHandle)) recent_.clear();
  if (!loans_.empty()) {
    recent_.clear();
    return findings;
  }
  if (recent_.size() == kMostRecent) recent_.pop_front();
  recent_.push_back({std::move(dispatch), own});
  merge_all(findings, find_races_across_kernels());
  // Only a kernel with a barrier semaphore is looked at again, and only what follows it matters.
  while (!recent_.empty() && !recent_.front().log.collective_id) recent_.pop_front();
  return findings;
}

void Checker::add_loans(std::vector<BlockedCore> loans) {
  for (BlockedCore& loan : loans) {
    const auto is_same = [&](const BlockedCore& known) {
      return known.semaphore == loan.semaphore && known.wait.stack == loan.wait.stack;
    };
    if (std::ranges::none_of(loans_, is_same)) loans_.push_back(std::move(loan));
  }
}

std::vector<Finding> Checker::settle_loans(int64_t execution) {
  if (execution != execution_ || loans_.empty()) return {};
  std::vector<const DispatchLog*> window;
  window.reserve(since_loan_.size());
  for (const DispatchLog& dispatch : since_loan_) window.push_back(&dispatch);
  const bool is_repaid = replay_logs(window, {.repays_loans = true}).has_value();
  since_loan_.clear();
  std::vector<BlockedCore> waits = std::exchange(loans_, {});
  if (is_repaid) return {};
  return {describe_deadlock(std::move(waits))};
}

std::vector<Finding> Checker::end_execution() {
  std::vector<Finding> findings = settle_loans(execution_);
  for (auto& [id, leaks] : barrier_leaks_) merge_all(findings, std::move(leaks));
  barrier_leaks_.clear();
  recent_.clear();
  return findings;
}

// Checks the previous user of the newest kernel's barrier semaphore again, now with the signals
// that the kernels after it could send early. Returns only the races that this adds.
std::vector<Finding> Checker::find_races_across_kernels() {
  const std::optional<int> id = recent_.back().log.collective_id;
  const auto previous = std::find_if(recent_.rbegin() + 1, recent_.rend(),
                                     [&](const Recent& r) { return r.log.collective_id == id; });
  if (!id || previous == recent_.rend() || is_proved_against(previous->log, recent_.back().log)) {
    return {};
  }

  std::vector<const DispatchLog*> window;
  for (auto entry = previous.base() - 1; entry != recent_.end(); ++entry) {
    unpack_logs(entry->log);
    window.push_back(&entry->log);
  }
  std::vector<Finding> races = find_races(window);
  std::erase_if(races, [&](const Finding& race) {
    return std::ranges::any_of(previous->races, [&](Finding known) {
      known.severity = race.severity;
      return is_repeat(known, race);
    });
  });
  for (Finding& race : races) attribute_to_other_kernel(race);
  history::add_evidence(races, previous->log.histories, previous->log.symbols, /*is_earlier=*/true);
  return races;
}

}  // namespace drypod::checks
