#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "drypod/core/findings/report.h"
#include "drypod/devices/checks/access_logger.h"
#include "patterns.h"

namespace drypod::checks::test {
namespace {

using testing::HasSubstr;

// "error 3 7; warning 0 4": each finding's severity and sorted lines. Line 0 is a chip's entry.
std::string verdict(const std::vector<Finding>& findings) {
  std::vector<std::string> parts;
  for (const Finding& finding : findings) {
    std::vector<int> lines;
    lines.reserve(finding.sites.size());
    for (const Site& site : finding.sites) lines.push_back(site.stack.at(0).line);
    std::ranges::sort(lines);
    parts.push_back(fmt::format("{} {}", name_of(finding.severity), fmt::join(lines, " ")));
  }
  std::ranges::sort(parts);
  return fmt::format("{}", fmt::join(parts, "; "));
}
std::string verdict(const Program& program) { return verdict(check(program)); }

// One list of ops for core 0 of each chip.
Program on_chips(const std::vector<std::vector<Op>>& chips) {
  Program program;
  for (ChipId chip = 0; chip < std::ssize(chips); ++chip) program.add({chip}, chips[chip]);
  return program;
}

Program without_barrier(Program program) {
  program.starts_with_barrier = false;
  return program;
}

std::vector<Finding> check_next(Checker& checker, int64_t execution, const Program& program,
                                const std::vector<Finding>& barrier_leaks = {}) {
  Recording recording = record(program);
  recording.outcome.barrier_leaks = barrier_leaks;
  return checker.check(execution, std::move(recording.dispatch), std::move(recording.outcome));
}

TEST(Entry, RemoteDmaNeedsABarrier) {
  const Program program =
      on_chips({{send(1, row(0), {1}, row(1)), wait(2, kSent)}, {wait(3, kLanded)}});
  EXPECT_EQ(verdict(program), "");
  EXPECT_EQ(verdict(without_barrier(program)), "error 0 1");
}

TEST(Entry, OnlyBarrierSemaphoresAndHandlesAreExempt) {
  const auto signalling = [](int32_t semaphore) {
    return without_barrier(on_chips({{signal(1, {1}, semaphore)}, {wait(2, semaphore)}}));
  };
  EXPECT_EQ(verdict(signalling(kReady)), "error 0 1");
  EXPECT_EQ(verdict(signalling(kBarrier)), "");
  EXPECT_EQ(verdict(signalling(kHandle)), "");
}

TEST(Entry, BarrierMustComeFromTheTarget) {
  EXPECT_EQ(verdict(ring_shift(8)), "");
  Program wrong_way = without_line(ring_shift(8), 1);
  for (auto& [core, ops] : wrong_way.cores) ops[1].amount = 1;
  EXPECT_EQ(verdict(wrong_way), "error 0 4");
}

TEST(Entry, EitherCoreOfTheTargetProvesIt) {
  Program program = without_barrier(on_chips({{wait(1, kBarrier), signal(2, {1}, kReady)}, {}}));
  program.add({1, 1}, {signal(3, {0}, kBarrier)});
  EXPECT_EQ(verdict(program), "");
}

TEST(Entry, TargetCoreNeedNotHaveALog) {
  EXPECT_EQ(verdict(without_barrier(on_chips({{signal(1, {1, 1}, kReady)}}))), "error 0 1");
}

TEST(LocalDma, RacesWithItsCoreUntilWaitedFor) {
  const Op dma = copy(1, row(0), row(1), kLocal);
  EXPECT_EQ(verdict(on_chips({{dma, load(2, row(0)), wait(3, kLocal), store(4, row(1))}})), "");
  EXPECT_EQ(verdict(on_chips({{dma, load(2, row(1)), store(3, row(0)), wait(4, kLocal)}})),
            "error 1 2; error 1 3");
}

TEST(LocalDma, WaitOnASharedSemaphoreProvesAllOrNone) {
  for (const int32_t semaphore : {kLocal, kLanded}) {
    EXPECT_EQ(verdict(on_chips(
                  {{copy(1, row(0), row(1), semaphore), copy(2, row(0), row(2), semaphore),
                    wait(3, semaphore), load(4, row(1)), wait(5, semaphore), load(6, row(1))}})),
              "error 1 4");
  }
}

TEST(LocalDma, ManyInFlightAreToldApart) {
  Program program{.shape = {64, 4}};
  for (int i = 0; i < 64; ++i) {
    program.add({0}, {copy(1 + i % 2, row(i, kOutput), row(i), kLocal + i % 2)});
  }
  program.add({0}, {wait(3, kLocal, 32), load(4, row(10)), load(5, row(11))});
  EXPECT_EQ(verdict(program), "error 2 5");
}

TEST(Dma, OntoItsOwnSourceIsNoRaceUnlessShifted) {
  EXPECT_EQ(verdict(on_chips({{copy(1, row(0), row(0), kLocal), wait(2, kLocal)}})), "");
  EXPECT_EQ(verdict(on_chips({{send(1, row(0), {0}, row(0)), wait(2, kLanded)}})), "");
  const Slice low{kScratch, {0, 2}, {0, 4}};
  const Slice high{kScratch, {1, 2}, {0, 4}};
  EXPECT_EQ(verdict(on_chips({{send(1, low, {0}, high), wait(2, kLanded)}})), "error 1 1");
}

TEST(Pipeline, CopyIsInFlightUntilFinished) {
  const Symbols symbols = record(on_chips({{load(3, row(0))}})).dispatch.symbols;
  AccessLogger logger(symbols(0), {}, {});
  const memory::Ref window = memory::Ref::whole(kScratch, ElementType::kF32, {4, 4});
  const memory::Ref array = memory::Ref::whole(kOutput, ElementType::kF32, {4, 4});
  logger.copy_block({.array = array, .window = window, .site = 1});
  logger.access(array, false, 2);
  logger.await_block(kScratch);
  logger.access(array, false, 3);
  Outcome outcome;
  std::string trace;
  logger.finish(outcome, trace);
  EXPECT_EQ(verdict(outcome.racy_reads), "error 1 2");
}

TEST(RemoteDma, SendWaitFreesTheSourceButProvesNoArrival) {
  EXPECT_EQ(verdict(on_chips({{send(1, row(0), {1}, row(1)), store(2, row(0)), wait(3, kSent),
                               store(4, row(0)), signal(5, {1}, kReady)},
                              {wait(6, kReady), load(7, row(1)), wait(8, kLanded)}})),
            "error 1 2; error 1 7");
}

TEST(RemoteDma, DataThatHasLandedHasBeenRead) {
  EXPECT_EQ(verdict(on_chips({{send(1, row(0), {1}, row(1)), wait(2, kReady), store(3, row(0))},
                              {wait(4, kLanded), signal(5, {0}, kReady)}})),
            "");
}

TEST(RemoteDma, WordFromEitherEndFreesTheSource) {
  Program program =
      on_chips({{send(1, row(0, kOutput), {1}, row(1)), wait(2, kSent), signal(3, {0, 1}, kReady)},
                {wait(4, kLanded), signal(5, {0, 1}, kReady)}});
  program.add({0, 1}, {wait(6, kReady), store(7, row(0, kOutput))});
  EXPECT_EQ(verdict(program), "");
}

TEST(InOrder, RelyingOnItIsAWarning) {
  const auto two_sends = [](int32_t second, const std::vector<Op>& receiver) {
    return on_chips(
        {{send(1, row(0), {1}, row(0)), send(2, row(0), {1}, row(1), second)}, receiver});
  };
  EXPECT_EQ(verdict(two_sends(kLanded, {wait(3, kLanded), load(4, row(0))})), "warning 1 4");
  EXPECT_EQ(verdict(two_sends(kLanded, {wait(3, kLanded), load(4, row(1))})), "error 2 4");
  EXPECT_EQ(verdict(two_sends(kLanded + 1, {wait(3, kLanded + 1), load(4, row(0))})),
            "warning 1 4");
  EXPECT_EQ(verdict(two_sends(kLanded + 1, {wait(3, kLanded), load(4, row(0))})), "");
}

TEST(InOrder, HoldsAcrossTheCoresOfTheTarget) {
  Program program =
      on_chips({{send(1, row(0), {1, 0}, row(0, kOutput)), send(2, row(0), {1, 1}, row(1))}, {}});
  program.add({1, 1}, {wait(3, kLanded), load(4, row(0, kOutput))});
  EXPECT_EQ(verdict(program), "warning 1 4");
}

TEST(InOrder, HoldsOnlyForOneSender) {
  const Op first = send(1, row(0), {1}, row(0));
  const Op second = send(2, row(0), {1}, row(0));
  EXPECT_EQ(verdict(on_chips({{first, second}, {}})), "warning 1 2");
  EXPECT_EQ(verdict(on_chips({{first}, {}, {second}})), "error 1 2");
}

TEST(Waits, ProveOnlyWhatEverySetOfSignalsWould) {
  const auto waiting_for = [](int64_t amount) {
    return on_chips({{load(1, row(0)), signal(2, {1}, kReady)},
                     {wait(3, kReady, amount), send(4, row(0), {0}, row(0))},
                     {signal(5, {1}, kReady)}});
  };
  EXPECT_EQ(verdict(waiting_for(2)), "");
  // Chip 2 signals only after the wait has passed in the recorded run.
  EXPECT_EQ(verdict(waiting_for(1)), "error 1 4");
}

TEST(Waits, AreNotWeakenedByASignalThatTheyCause) {
  EXPECT_EQ(
      verdict(on_chips({{load(1, row(0)), signal(2, {1}, kReady)},
                        {wait(3, kReady), send(4, row(0), {0}, row(0)), signal(5, {2}, kReady)},
                        {wait(6, kReady), signal(7, {1}, kReady)}})),
      "");
}

TEST(Waits, PollingCountsAsWaiting) {
  for (const int32_t semaphore : {kLocal, kLanded}) {
    EXPECT_EQ(verdict(on_chips({{copy(1, row(0), row(1), semaphore, 2), poll(2, semaphore, 1),
                                 load(3, row(1)), poll(4, semaphore, 2), load(5, row(1))}})),
              "error 1 3");
  }
}

TEST(Waits, OrderIsFollowedRoundALongRing) {
  Program program = on_chips({{load(1, row(0)), signal(2, {1}, kReady)}});
  for (ChipId chip = 1; chip < 99; ++chip) {
    program.add({chip}, {wait(3, kReady), signal(4, {chip + 1}, kReady)});
  }
  program.add({99}, {wait(5, kReady), send(6, row(0), {0}, row(0))});
  EXPECT_EQ(verdict(program), "");
  program.cores[{50}].erase(program.cores[{50}].begin());
  EXPECT_EQ(verdict(program), "error 1 6");
}

TEST(Cores, CollideOnlyOnTheSameBytesOfASharedBuffer) {
  const auto storing = [](int32_t buffer, int64_t second_start) {
    Program program = on_chips({{store(1, {buffer, {0, 4}, {0, 2, 2}})}});
    program.add({0, 1}, {store(2, {buffer, {0, 4}, {second_start, 2, 2}})});
    return program;
  };
  EXPECT_EQ(verdict(storing(kOutput, 1)), "");
  EXPECT_EQ(verdict(storing(kScratch, 0)), "");
  EXPECT_EQ(verdict(storing(kOutput, 0)), "error 1 2");
}

TEST(Mutation, EveryWaitAndSignalOfACreditRingIsNeeded) {
  const Program correct = credit_ring(4, 6);
  ASSERT_EQ(verdict(correct), "");
  for (const uint32_t line : {1, 2, 3, 5, 7, 8, 10}) {
    EXPECT_TRUE(has_error(check(without_line(correct, line)))) << line;
  }
}

TEST(AcrossKernels, ReusingABarrierOnARingIsAWarning) {
  Checker checker;
  EXPECT_EQ(verdict(check_next(checker, 1, ring_shift(8))), "");
  const std::vector<Finding> findings = check_next(checker, 1, ring_shift(8));
  ASSERT_EQ(verdict(findings), "warning 0 4");
  EXPECT_THAT(findings[0].hint, HasSubstr("collective_id"));
}

TEST(AcrossKernels, ReuseIsSafeInAnotherExecutionOrBehindAnotherBarrier) {
  Program other_id = ring_shift(8);
  other_id.collective_id = 1;
  Program whole_mesh = ping_pong(1);
  for (const Program& between : {other_id, whole_mesh}) {
    Checker checker;
    for (const Program& program : {ring_shift(8), between, ring_shift(8)}) {
      EXPECT_EQ(verdict(check_next(checker, 1, program)), "");
    }
    EXPECT_EQ(verdict(check_next(checker, 2, ring_shift(8))), "");
  }
}

TEST(AcrossKernels, RaceOfOneKernelIsNotAlsoBlamedOnTheNext) {
  const Program racy = without_line(ring_shift(2), 6);
  Checker checker;
  EXPECT_EQ(verdict(check_next(checker, 1, racy)), "error 4 7");
  EXPECT_EQ(verdict(check_next(checker, 1, racy)), "error 4 7");
}

TEST(AcrossKernels, CarriedCountMakesARaceAWarning) {
  Program program = ring_shift(4);
  program.carried[{{0}, kBarrier}] = 1;
  EXPECT_EQ(verdict(program), "warning 0 4");

  Program racy = without_line(ring_shift(4), 6);
  racy.carried[{{0}, kBarrier}] = 0;
  EXPECT_EQ(verdict(racy), "error 4 7");
}

const Finding kLeak{.kind = FindingKind::kSemaphoreLeak,
                    .severity = Severity::kWarning,
                    .sites = {{.stack = {{.line = 9}}}}};

TEST(BarrierLeak, IsReportedOnceWhenTheExecutionEnds) {
  Checker checker;
  EXPECT_EQ(verdict(check_next(checker, 1, ring_shift(2), {kLeak})), "");
  EXPECT_EQ(verdict(checker.end_execution()), "warning 9");
  EXPECT_EQ(verdict(checker.end_execution()), "");

  check_next(checker, 2, ring_shift(2), {kLeak});
  EXPECT_EQ(verdict(check_next(checker, 3, ring_shift(2))), "warning 9");
}

TEST(BarrierLeak, IsForgivenIfALaterKernelTakesTheCount) {
  Checker checker;
  check_next(checker, 1, ring_shift(2), {kLeak});
  check_next(checker, 1, ring_shift(2));
  EXPECT_EQ(verdict(checker.end_execution()), "");
}

TEST(Outcome, FaultExplainsBlockedCoresAndDeadlockExplainsLeaks) {
  const auto checked = [](const Program& program, bool halted) {
    Recording recording = record(program);
    recording.outcome.append({.findings_at_exit = {kLeak}, .halted = halted});
    return verdict(check_alone(recording.dispatch, recording.outcome));
  };
  EXPECT_EQ(checked(ping_pong(1), false), "warning 9");
  EXPECT_EQ(checked(on_chips({{wait(1, kReady)}}), false), "error 1");
  EXPECT_EQ(checked(on_chips({{wait(1, kReady)}}), true), "");
}

Program waiting_ring(int chips) {
  Program program;
  for (ChipId chip = 0; chip < chips; ++chip) {
    program.add({chip}, {wait(1, kReady), signal(2, {(chip + 1) % chips}, kReady)});
  }
  return program;
}

TEST(Deadlock, NamesTheCycleAndNotWhatHangsOnIt) {
  Program program = on_chips({{wait(1, kReady)},
                              {wait(2, kReady), signal(3, {0}, kReady), signal(4, {2}, kReady)},
                              {wait(5, kReady), signal(6, {1}, kReady)}});
  EXPECT_EQ(check(program).at(0).message,
            "3 cores wait forever, in the cycle chip 1 -> chip 2 -> chip 1");
  EXPECT_EQ(check(without_line(program, 6)).at(0).message, "3 cores wait forever");
}

TEST(Deadlock, CollapsesIdenticalChips) {
  EXPECT_EQ(render(check(waiting_ring(256)), false),
            "error[deadlock]: 256 cores wait forever, in the cycle chip 0 -> chip 255 -> chip 254 "
            "-> chip 253 -> chip 252 -> chip 251 -> chip 250 -> (249 more) -> chip 0\n"
            "  kernel.py:1: chips 0-255 core 0: waits for ready\n"
            "  hint: each waits for a signal that the next sends only after its own wait\n");
}

TEST(Report, MergesRepeatsAndNamesBothSides) {
  const std::string text = render(check(without_line(ring_shift(8), 6)), false);
  EXPECT_THAT(text, HasSubstr("two unordered accesses to scratch overlap (8 times)\n"));
  EXPECT_THAT(text, HasSubstr("kernel.py:4: chip 7 core 0: remote DMA writes scratch[1:2, 0:4] "
                              "on chip 0\n"));
  EXPECT_THAT(text, HasSubstr("kernel.py:7: chip 0 core 0: reads scratch[1:2, 0:4]\n"));
}

TEST(DebugInfo, NamesTheSmallestSlice) {
  const DebugInfo kernel{.buffers = {{"x", ElementType::kI8, {4, 8, 16}}}};
  const auto name = [&](int64_t offset, const Dims& shape, const Dims& strides) {
    return kernel.slice_name(0, Region::of(offset, shape, strides, 1));
  };
  EXPECT_EQ(name(0, {512}, {1}), "x[0:4, 0:8, 0:16]");
  EXPECT_EQ(name(128 + 16, {3, 4}, {32, 1}), "x[1, 1:6:2, 0:4]");
  EXPECT_EQ(name(1, {256}, {2}), "x[0:4, 0:8, 1:16:2]");
  EXPECT_EQ(name(0, {16, 16}, {32, 1}), "x[0:4, 0:7:2, 0:16]");
  EXPECT_EQ(name(14, {4}, {1}), "x[0, 0:2, 0:16]");
  EXPECT_EQ(name(0, {3}, {24}), "x[0, 0:4, 0:9:8]");
}

TEST(DebugInfo, NamesSemaphores) {
  const DebugInfo kernel{.semaphores = {{"ready", {}, 0}, {"landed", {2, 3}, 1, true}}};
  EXPECT_EQ(kernel.semaphore_count(), 7);
  EXPECT_EQ(kernel.semaphore_name(0), "ready");
  EXPECT_EQ(kernel.semaphore_name(6), "landed[1, 2]");
  EXPECT_EQ(kernel.semaphore_amount(0, 3), "3");
  EXPECT_EQ(kernel.semaphore_amount(1, 4096), "4096 bytes");
}

}  // namespace
}  // namespace drypod::checks::test
