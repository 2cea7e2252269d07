#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "drypod/devices/checks/checker.h"

// Straight-line programs of semaphores, DMAs and accesses, and a small emulator to record them.
namespace drypod::checks::test {

// Every kernel has these buffers, of one shape, and these semaphores.
inline constexpr int32_t kScratch = 0;  // one a core
inline constexpr int32_t kOutput = 1;   // one a chip

inline constexpr int32_t kBarrier = 0;
inline constexpr int32_t kReady = 1;
inline constexpr int32_t kHandle = 2;
inline constexpr int32_t kLocal = 3;  // and the next: private to a core
inline constexpr int32_t kSent = 5;
inline constexpr int32_t kLanded = 6;  // the first of `Program::landed`

struct Range {
  int64_t start = 0;
  int64_t size = 1;
  int64_t step = 1;

  friend bool operator==(const Range&, const Range&) = default;
};

struct Slice {
  int32_t buffer = kScratch;
  Range rows;
  Range columns;

  friend bool operator==(const Slice&, const Slice&) = default;
};

struct Op {
  enum class Kind : uint8_t { kLoad, kStore, kSignal, kWait, kPoll, kLocalDma, kRemoteDma };

  Kind kind;
  uint32_t line;  // its site, and its line in the stack; from 1
  Slice source;
  Slice destination;
  CoreId target;  // of a signal or remote DMA
  int32_t semaphore = 0;
  int64_t amount = 1;
  int32_t sent = kSent;
};

inline Op load(uint32_t line, const Slice& slice) {
  return {.kind = Op::Kind::kLoad, .line = line, .source = slice};
}
inline Op store(uint32_t line, const Slice& slice) {
  return {.kind = Op::Kind::kStore, .line = line, .destination = slice};
}
inline Op signal(uint32_t line, CoreId target, int32_t semaphore, int64_t amount = 1) {
  return {Op::Kind::kSignal, line, {}, {}, target, semaphore, amount};
}
inline Op wait(uint32_t line, int32_t semaphore, int64_t amount = 1) {
  return {Op::Kind::kWait, line, {}, {}, {}, semaphore, amount};
}
// Reads the semaphore until it holds `amount`.
inline Op poll(uint32_t line, int32_t semaphore, int64_t amount = 1) {
  return {Op::Kind::kPoll, line, {}, {}, {}, semaphore, amount};
}
inline Op copy(uint32_t line, const Slice& from, const Slice& to, int32_t semaphore,
               int64_t amount = 1) {
  return {Op::Kind::kLocalDma, line, from, to, {}, semaphore, amount};
}
inline Op send(uint32_t line, const Slice& from, CoreId target, const Slice& to,
               int32_t semaphore = kLanded, int64_t amount = 1) {
  return {Op::Kind::kRemoteDma, line, from, to, target, semaphore, amount};
}

inline Slice row(int64_t index, int32_t buffer = kScratch) { return {buffer, {index}, {0, 4}}; }

struct Program {
  std::map<CoreId, std::vector<Op>> cores;
  bool starts_with_barrier = true;
  std::optional<int> collective_id;
  Dims shape = {4, 4};
  int64_t landed = 4;
  bool takes_turns = false;  // after each op, and not only when it blocks
  std::map<Address, int64_t> carried;

  void add(CoreId core, const std::vector<Op>& ops) {
    cores[core].insert(cores[core].end(), ops.begin(), ops.end());
  }
};

// The buffer that `core` means by `slice`.
inline Address buffer_of(CoreId core, const Slice& slice) {
  return {slice.buffer == kOutput ? CoreId{core.chip, 0} : core, slice.buffer};
}

struct Recording {
  DispatchLog dispatch;
  Outcome outcome;
};

// Runs each core in turn until it blocks. DMAs finish at once.
Recording record(const Program& program);

bool is_proved(const Recording& recording);
// Always replays the logs. Throws std::logic_error if that finds a race in a proved program.
std::vector<Finding> check(const Program& program);

}  // namespace drypod::checks::test
