// The time to record and check one dispatch that does nothing but synchronise.

#include <benchmark/benchmark.h>

#include "drypod/devices/checks/checker.h"
#include "patterns.h"

namespace drypod::checks::test {
namespace {

void check(benchmark::State& state, Program (*make)(int size)) {
  const Program program = make(static_cast<int>(state.range()));
  for ([[maybe_unused]] const auto iteration : state) {
    Recording recording = record(program);
    if (!check_alone(recording.dispatch, recording.outcome).empty()) {
      state.SkipWithError("a correct kernel drew a finding");
      return;
    }
  }
}

Program gather(int chips) { return all_gather(chips); }
Program credits_on_eight_chips(int steps) { return credit_ring(8, steps); }

BENCHMARK_CAPTURE(check, all_gather, gather)->Arg(8)->Arg(256);
BENCHMARK_CAPTURE(check, ping_pong, ping_pong)->Arg(1'000)->Arg(10'000);
BENCHMARK_CAPTURE(check, credit_ring, credits_on_eight_chips)->Arg(100)->Arg(1'000);
BENCHMARK_CAPTURE(check, ring_shift, ring_shift)->Arg(8'960);
BENCHMARK_CAPTURE(check, all_to_all, all_to_all)->Arg(64)->Arg(256)->Arg(1024);

}  // namespace
}  // namespace drypod::checks::test
