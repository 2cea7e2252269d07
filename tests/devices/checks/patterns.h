#pragma once

#include <cstdint>
#include <vector>

#include "program.h"

// The usual collective kernels, without faults.
namespace drypod::checks::test {

inline constexpr uint32_t kCreditWait = 5;

inline Program without_line(Program program, uint32_t line) {
  for (auto& [core, ops] : program.cores) {
    std::erase_if(ops, [&](const Op& op) { return op.line == line; });
  }
  return program;
}

// Lines 1 to 3: each chip signals both its neighbours, and waits for two signals.
inline Program neighbour_barrier(int chips) {
  Program program{.starts_with_barrier = false, .collective_id = 0};
  for (ChipId chip = 0; chip < chips; ++chip) {
    program.add({chip}, {signal(1, {(chip + chips - 1) % chips}, kBarrier),
                         signal(2, {(chip + 1) % chips}, kBarrier), wait(3, kBarrier, 2)});
  }
  return program;
}

// Each chip sends a row to the next.
inline Program ring_shift(int chips) {
  Program program = neighbour_barrier(chips);
  for (ChipId chip = 0; chip < chips; ++chip) {
    program.add({chip}, {send(4, row(0), {(chip + 1) % chips}, row(1)), wait(5, kSent),
                         wait(6, kLanded), load(7, row(1))});
  }
  return program;
}

// Two chips pass one row to and fro.
inline Program ping_pong(int rounds) {
  Program program;
  for (int round = 0; round < rounds; ++round) {
    program.add({0}, {send(1, row(0), {1}, row(0)), wait(2, kSent), wait(3, kLanded)});
    program.add({1}, {wait(4, kLanded), send(5, row(0), {0}, row(0)), wait(6, kSent)});
  }
  return program;
}

// Each chip sends into two slots of the next, which returns a credit for each slot it has read.
inline Program credit_ring(int chips, int steps) {
  Program program = neighbour_barrier(chips);
  for (ChipId chip = 0; chip < chips; ++chip) {
    for (int step = 0; step < steps; ++step) {
      const int slot = step % 2;
      if (step >= 2) program.add({chip}, {wait(kCreditWait, kReady)});
      program.add({chip}, {store(4, row(2)),
                           send(6, row(2), {(chip + 1) % chips}, row(slot), kLanded + slot),
                           wait(7, kSent), wait(8, kLanded + slot), load(9, row(slot)),
                           signal(10, {(chip + chips - 1) % chips}, kReady)});
    }
  }
  return program;
}

// Each chip passes on the row that it has just received.
inline Program all_gather(int chips, bool one_semaphore = false) {
  Program program = neighbour_barrier(chips);
  program.shape = {chips, 4};
  program.landed = chips;
  for (ChipId chip = 0; chip < chips; ++chip) {
    program.add({chip}, {store(4, row(chip, kOutput))});
    for (int step = 0; step + 1 < chips; ++step) {
      const Slice slot = row((chip + chips - step) % chips, kOutput);
      const int32_t landed = one_semaphore ? kLanded : kLanded + step;
      program.add({chip}, {send(5, slot, {(chip + 1) % chips}, slot, landed), wait(6, kSent),
                           wait(7, landed)});
    }
  }
  return program;
}

// Behind a barrier of all chips, each sends a row to every other.
inline Program all_to_all(int chips) {
  Program program{.starts_with_barrier = false, .collective_id = 0, .shape = {chips, 4}};
  for (ChipId chip = 0; chip < chips; ++chip) {
    for (int i = 1; i < chips; ++i)
      program.add({chip}, {signal(1, {(chip + i) % chips}, kBarrier)});
    program.add({chip}, {wait(2, kBarrier, chips - 1)});
    for (int i = 1; i < chips; ++i) {
      program.add({chip}, {send(3, row(i), {(chip + i) % chips}, row(chip, kOutput))});
    }
    program.add({chip}, {wait(4, kSent, chips - 1), wait(5, kLanded, chips - 1),
                         load(6, {kOutput, {0, chips}, {0, 4}})});
  }
  return program;
}

}  // namespace drypod::checks::test
