#include <gtest/gtest.h>

#include <random>

#include "drypod/devices/checks/log_packer.h"
#include "patterns.h"

namespace drypod::checks::test {
namespace {

size_t bytes_logged(const Program& program) {
  size_t bytes = 0;
  for (const CoreLog& log : record(program).outcome.logs) {
    bytes += log.packed_events.size() + log.packed_accesses.size() +
             log.events.size() * sizeof(Event) + log.accesses.size() * sizeof(Access);
  }
  return bytes;
}

TEST(Prover, TheUsualCollectivesNeedNoReplayInEitherSchedule) {
  for (Program program : {ring_shift(8), credit_ring(8, 300), all_gather(16), all_to_all(16)}) {
    for (const bool takes_turns : {false, true}) {
      program.takes_turns = takes_turns;
      EXPECT_TRUE(is_proved(record(program)));
    }
  }
}

TEST(Prover, ALoopOfWaitsCountsAsOne) {
  Program program{.shape = {8, 4}, .takes_turns = true};
  for (ChipId chip = 1; chip < 8; ++chip) {
    program.add({chip}, std::vector(size_t{3} * chip, load(1, row(0))));
    program.add({chip}, {send(2, row(0), {0}, row(chip)), wait(3, kSent)});
    program.add({0}, {wait(4, kLanded)});
  }
  program.add({0}, {load(5, {kScratch, {0, 8}, {0, 4}})});
  EXPECT_TRUE(is_proved(record(program)));
  EXPECT_TRUE(check(program).empty());
}

// Its source is known to be free only because its data has landed.
TEST(Prover, WhatItCannotProveIsClearedByTheReplay) {
  EXPECT_FALSE(is_proved(record(ping_pong(300))));
  EXPECT_TRUE(check(ping_pong(300)).empty());
}

// Each removal or swap of ops in a correct kernel either is still correct, or loses its proof.
TEST(Prover, NoMutationOfACollectiveKeepsAFalseProof) {
  std::mt19937 random(1);
  int faulty = 0;
  for (const Program& original :
       {ring_shift(3), ping_pong(4), credit_ring(3, 5), all_gather(4), all_to_all(3)}) {
    for (int trial = 0; trial < 600; ++trial) {
      Program program = original;
      program.takes_turns = trial % 2 == 1;
      std::vector<Op>& ops = program.cores[{static_cast<ChipId>(random() % program.cores.size())}];
      const size_t at = random() % ops.size();
      if (trial % 3 == 0) {
        ops.erase(ops.begin() + static_cast<ptrdiff_t>(at));
      } else {
        std::swap(ops[at], ops[(at + 1 + random() % 3) % ops.size()]);
      }
      const std::vector<Finding> findings = check(program);
      faulty += !findings.empty() && findings[0].kind != FindingKind::kDeadlock ? 1 : 0;
    }
  }
  EXPECT_GT(faulty, 300);
}

// A spoilt log throws if it is replayed.
TEST(Prover, ASecondKernelWithTheSameBarrierDrawsWhatItsReplayWould) {
  const auto findings_of_two = [](const Program& program, const auto& change) {
    Checker checker;
    std::vector<Finding> findings;
    for (int kernel = 0; kernel < 2; ++kernel) {
      Recording recording = record(program);
      for (CoreLog& log : recording.outcome.logs) change(log);
      findings = checker.check(1, std::move(recording.dispatch), std::move(recording.outcome));
    }
    return findings.size();
  };
  const auto keep = [](CoreLog& /*log*/) {};
  const auto drop_proof = [](CoreLog& log) { log.proof = Proof::kNone; };
  const auto spoil = [](CoreLog& log) { log.packed_events = "\x80"; };
  for (const Program& program : {all_to_all(4), credit_ring(4, 5)}) {
    EXPECT_EQ(findings_of_two(program, spoil), 0);
    EXPECT_EQ(findings_of_two(program, drop_proof), 0);
  }
  EXPECT_GT(findings_of_two(ring_shift(8), drop_proof), 0);
  EXPECT_EQ(findings_of_two(ring_shift(8), keep), findings_of_two(ring_shift(8), drop_proof));
}

TEST(Prover, ARaceLateInALongKernelIsFoundInItsPackedLog) {
  Program program = credit_ring(4, 1000);
  std::vector<Op>& ops = program.cores[{1}];
  const auto last_load = std::ranges::find(ops.rbegin() + 30, ops.rend(), 9U, &Op::line);
  std::iter_swap(last_load, last_load - 1);  // The credit now comes before the load.

  const std::vector<Finding> findings = check(program);
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(findings[0].severity, Severity::kError);
  EXPECT_EQ(findings[0].sites[0].stack[0].line + findings[0].sites[1].stack[0].line, 6 + 9);
}

TEST(LogPacker, ALoopTakesNoRoomForEachTurn) {
  EXPECT_LE(bytes_logged(credit_ring(4, 10'000)), bytes_logged(credit_ring(4, 1'000)) + 64);
  EXPECT_LE(bytes_logged(ping_pong(10'000)), bytes_logged(ping_pong(1'000)) + 64);
}

TEST(RecordCoder, ReadsBackCountersCyclesAndNoise) {
  std::mt19937_64 random(1);
  std::vector<std::vector<uint64_t>> written;
  RecordCoder writer;
  for (uint64_t i = 0; i < 5000; ++i) {
    const uint64_t key = random() % 50 == 0 ? random() % 4 : i % 3;
    written.push_back({key, 0 - 3 * i, i % 7, i / 100, random() % 200 == 0 ? random() : 5});
    writer.write(key, std::span(written.back()).subspan(1));
  }
  const std::string bytes = writer.finish();

  std::vector<std::vector<uint64_t>> read;
  const auto width = [](uint64_t /*key*/) { return size_t{4}; };
  const auto keep = [&](uint64_t key, std::span<const uint64_t> numbers) {
    read.push_back({key});
    read.back().insert(read.back().end(), numbers.begin(), numbers.end());
    return true;
  };
  ASSERT_TRUE(RecordCoder().read(bytes, width, keep));
  EXPECT_EQ(read, written);
  for (const std::string_view damaged : {"\x01", "\x80", "\x80\x80\x80\x80\x80\x01"}) {
    EXPECT_FALSE(RecordCoder().read(damaged, width, keep));
  }
}

}  // namespace
}  // namespace drypod::checks::test
