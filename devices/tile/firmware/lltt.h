#pragma once

// The replay buffer of a thread of the coprocessor.
namespace lltt {

enum ExecBool : bool { NoExec, Exec };

constexpr uint32_t replay_insn(unsigned first, unsigned count) {
  return 0x04000000 | first << 14 | count << 4;
}

template <ExecBool kAlsoExecutes = NoExec>
DRYPOD_INLINE void record(unsigned first, unsigned count) {
  drypod::issue(replay_insn(first, count) | (kAlsoExecutes ? 3 : 1));
}

DRYPOD_INLINE void replay(unsigned first, unsigned count) {
  drypod::issue(replay_insn(first, count));
}

}  // namespace lltt
