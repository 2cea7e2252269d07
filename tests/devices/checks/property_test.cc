#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <random>

#include "drypod/core/findings/report.h"
#include "program.h"
#include "schedule_search.h"

namespace drypod::checks::test {
namespace {

constexpr size_t kMostOps = 15;

// Writes a program in the order of one schedule, so that most can finish. Waits are put off for
// a random time, and some programs then have one op removed or misdirected.
class Generator {
 public:
  explicit Generator(uint32_t seed) : random_(seed) {}

  Program generate() {
    chips_ = 2 + below(2);
    cores_ = 1 + below(2);
    program_.shape = {3, 4};
    program_.starts_with_barrier = below(4) != 0;
    for (ChipId chip = 0; chip < chips_; ++chip) {
      for (int core = 0; core < cores_; ++core) program_.cores[{chip, core}];
    }
    here_ = any_core();
    for (int moves = 5 + below(9); moves > 0; --moves) {
      add_move();
      while (!owed_.empty() && below(2) == 0) pay();
    }
    while (!owed_.empty()) pay();
    if (below(4) == 0) mutate();
    return program_;
  }

 private:
  // Not a standard distribution, whose results differ between libraries.
  int below(size_t limit) { return static_cast<int>(random_() % limit); }
  CoreId any_core() { return {below(chips_), below(cores_)}; }

  Range any_range(int extent) {
    Range range{.start = below(extent), .step = 1 + below(2)};
    range.size = 1 + below((extent - 1 - range.start) / range.step + 1);
    return range;
  }
  Slice any_slice() {
    if (below(3) == 0) return row(below(2), kOutput);
    return {below(4) == 0 ? kScratch : kOutput, any_range(3), any_range(4)};
  }

  void add(CoreId core, const Op& op) {
    if (program_.cores[core].size() < kMostOps) program_.add(core, {op});
  }

  void add_move() {
    if (below(3) == 0) here_ = any_core();
    const int choice = below(10);
    if (choice < 3 && dmas_ < 3) return add_dma();
    if (choice < 6) {
      const CoreId target = any_core();
      const Op op = signal(++line_, target, below(2) == 0 ? kBarrier : kReady, 1 + below(4) / 3);
      add(here_, op);
      owed_.push_back({{target, op.semaphore}, op.amount});
      return;
    }
    const Op op = below(2) == 0 ? load(++line_, any_slice()) : store(++line_, any_slice());
    add(here_, op);
    if (below(4) != 0) return;
    // A second turn of a loop, which the logger may coalesce with the first.
    Op again = op;
    again.source = again.destination = any_slice();
    add(here_, again);
  }

  void add_dma() {
    ++dmas_;
    const Slice from = any_slice();
    Slice to = any_slice();
    // A copy onto its own source is no race by the rules, which the search does not know.
    while (to.buffer == from.buffer && to.rows.start == from.rows.start &&
           to.columns.start == from.columns.start) {
      to = any_slice();
    }
    const int amount = 1 + below(2);
    if (below(4) == 0) {
      const int32_t semaphore = below(4) == 0 ? kLanded : kLocal + below(2);
      add(here_, copy(++line_, from, to, semaphore, amount));
      owed_.push_back({{here_, semaphore}, amount});
      return;
    }
    // Streams of DMAs between two chips are where the order of delivery matters.
    if (!last_route_ || below(2) == 0) last_route_ = {here_, any_core()};
    const CoreId sender = last_route_->first;
    const CoreId target{last_route_->second.chip, below(cores_)};
    const int32_t semaphore = kLanded + below(2);
    add(sender, send(++line_, from, target, to, semaphore, amount));
    owed_.push_back({{sender, kSent}, amount});
    owed_.push_back({{target, semaphore}, amount});
  }

  void pay() {
    const auto debt = owed_.begin() + below(owed_.size());
    const int amount = below(4) == 0 ? 1 : static_cast<int>(debt->second);
    here_ = debt->first.owner;
    if (below(12) == 0) return add(here_, poll(++line_, debt->first.index, amount));
    add(here_, wait(++line_, debt->first.index, amount));
    debt->second -= amount;
    if (debt->second == 0) owed_.erase(debt);
  }

  void mutate() {
    std::vector<Op>& ops = program_.cores[any_core()];
    if (ops.empty()) return;
    const auto op = ops.begin() + below(ops.size());
    if (op->kind == Op::Kind::kSignal && below(2) == 0) {
      op->target = any_core();
    } else {
      ops.erase(op);
    }
  }

  std::mt19937 random_;
  Program program_;
  int chips_ = 0;
  int cores_ = 0;
  int dmas_ = 0;
  uint32_t line_ = 0;
  CoreId here_;
  std::optional<std::pair<CoreId, CoreId>> last_route_;
  std::vector<std::pair<Address, int64_t>> owed_;  // counts that no wait has taken yet
};

struct Share {
  int64_t found = 0;
  int64_t total = 0;

  void count(bool was_found) {
    found += was_found ? 1 : 0;
    ++total;
  }
  double value() const { return static_cast<double>(found) / static_cast<double>(total); }
  void print(const char* what) const {
    fmt::print("{}: {} of {} ({:.1f}%)\n", what, found, total, 100 * value());
  }
};

uint32_t program_count() {
  const char* text = std::getenv("DRYPOD_TEST_PROGRAMS");
  return text != nullptr ? std::stoul(text) : 2000;
}

TEST(RandomPrograms, CheckerAgreesWithExhaustiveSearch) {
  Share clean_programs;
  Share deadlocks;
  Share racy_programs;
  Share doubtful_programs;
  Share error_pairs;
  Share warning_pairs;
  int64_t states = 0;
  for (uint32_t seed = 0; seed < program_count(); ++seed) {
    const Program program = Generator(seed).generate();
    const std::vector<Finding> findings = check(program);
    const Faults in_order = search_schedules(program, true);
    const Faults any_order = search_schedules(program, false);
    states += in_order.states + any_order.states;
    const auto context = [&] { return fmt::format("seed {}\n{}", seed, render(findings, false)); };

    std::set<LinePair> errors;
    std::set<LinePair> warnings;
    bool hangs = false;
    for (const Finding& finding : findings) {
      hangs |= finding.kind == FindingKind::kDeadlock;
      if (finding.kind != FindingKind::kRace) continue;
      (finding.severity == Severity::kError ? errors : warnings)
          .insert(std::minmax(finding.sites[0].stack[0].line, finding.sites[1].stack[0].line));
    }
    ASSERT_TRUE(std::ranges::includes(in_order.races, errors)) << context();
    ASSERT_TRUE(std::ranges::includes(any_order.races, warnings)) << context();
    ASSERT_EQ(hangs, any_order.can_hang) << context();
    ASSERT_NE(hangs, any_order.can_finish) << context();

    if (any_order.can_hang) deadlocks.count(hangs);
    if (!in_order.races.empty()) {
      racy_programs.count(!errors.empty());
      EXPECT_FALSE(errors.empty()) << context();
    } else if (!any_order.races.empty()) {
      doubtful_programs.count(!warnings.empty());
    } else if (!any_order.can_hang) {
      clean_programs.count(findings.empty());
    }
    for (const LinePair& race : any_order.races) {
      if (in_order.races.contains(race)) {
        error_pairs.count(errors.contains(race));
      } else {
        warning_pairs.count(warnings.contains(race));
      }
    }
  }

  fmt::print("{} programs, {} states\n", program_count(), states);
  clean_programs.print("correct programs with no finding");
  deadlocks.print("deadlocks found");
  racy_programs.print("racy programs with an error");
  doubtful_programs.print("programs that need in-order delivery, with a warning");
  error_pairs.print("racing pairs of lines reported");
  warning_pairs.print("pairs that need in-order delivery reported");
  EXPECT_GT(clean_programs.total, program_count() / 5);
  EXPECT_GT(deadlocks.total, program_count() / 50);
  EXPECT_EQ(doubtful_programs.value(), 1);
  EXPECT_GT(error_pairs.value(), 0.9);
  EXPECT_GT(warning_pairs.value(), 0.8);
}

// `check` compares the two. A proof depends on the schedule, so each program runs in two.
TEST(RandomPrograms, NoProofHidesWhatTheReplayFinds) {
  Share proved;
  for (uint32_t seed = 0; seed < 10 * program_count(); ++seed) {
    Program program = Generator(seed / 2).generate();
    program.takes_turns = seed % 2 == 1;
    std::vector<Finding> findings;
    ASSERT_NO_THROW(findings = check(program)) << "seed " << seed;
    if (findings.empty()) proved.count(is_proved(record(program)));
  }
  proved.print("correct programs that needed no replay");
  EXPECT_GT(proved.value(), 0.5);
}

}  // namespace
}  // namespace drypod::checks::test
