#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "drypod/core/base/ids.h"

// What the processors of one dispatch did, in terms that suit any kind of chip. A trace holds no
// times and nothing that depends on the emulator's schedule: the simulator derives both.
namespace drypod::timing {

// Its header brings in protobuf, so only files that read the constants include that.
struct Spec;

// A core has one instruction stream, or several that run side by side.
struct ProcessorId {
  ChipId chip = 0;
  int32_t core = 0;
  int32_t processor = 0;

  friend auto operator<=>(const ProcessorId&, const ProcessorId&) = default;
};

inline constexpr int32_t kMainMemory = -1;

// Each subcore of a SparseCore counts as a core, with a number above any TensorCore's. The shared
// VMEM goes under the scalar subcore.
struct Subcore {
  static constexpr int32_t kScalar = -1;
  static constexpr int32_t kFirstNumber = 1 << 16;
  static constexpr int32_t kNumbersPerCore = 256;

  int32_t sparse_core = 0;
  int32_t vector = kScalar;

  static std::optional<Subcore> numbered(int32_t core) {
    if (core < kFirstNumber) return std::nullopt;
    return Subcore{(core - kFirstNumber) / kNumbersPerCore, core % kNumbersPerCore - 1};
  }
  int32_t number() const { return kFirstNumber + sparse_core * kNumbersPerCore + 1 + vector; }
};

// A core's own memory, or with `kMainMemory`, a chip's HBM or DRAM.
struct Place {
  ChipId chip = 0;
  int32_t core = kMainMemory;

  friend auto operator<=>(const Place&, const Place&) = default;
};

// A number that starts at zero, which anyone may raise and its core's processors may wait for: a
// semaphore, the pages of a circular buffer, or the transfers that a barrier awaits.
struct Counter {
  ChipId chip = 0;
  int32_t core = 0;
  uint32_t id = 0;  // the device's choice; they need not be dense
};

// An index into a trace's names.
using Name = uint32_t;

// The processor is busy for `cycles`, during some of which its units are.
struct Work {
  int64_t cycles = 0;
  int64_t matrix_cycles = 0;
  int64_t vector_cycles = 0;
  int64_t flops = 0;  // of matrix products, without padding

  Work& operator+=(const Work& other) {
    cycles += other.cycles;
    matrix_cycles += other.matrix_cycles;
    vector_cycles += other.vector_cycles;
    flops += other.flops;
    return *this;
  }
};

// Raises a counter, after the time that it takes to get there.
struct Signal {
  Counter counter;
  int32_t amount = 0;  // 0 does nothing
};

// Starts moving data, and goes on. A processor's transfers between two places finish in order.
struct TracedTransfer {
  Place from;
  Place to;
  int64_t bytes = 0;
  Counter landed;  // raised when the data has arrived
  Counter sent;    // raised when the source has been read
  int64_t landed_amount = 0;
  int64_t sent_amount = 0;
  Name name = 0;
  // 1 for each target of a multicast after the first: the source is read only once.
  uint32_t repeats_source = 0;
};

// Blocks until a counter of the processor's own core holds `amount`, and then lowers it by `taken`.
struct Wait {
  int64_t amount = 0;
  int64_t taken = 0;
  uint32_t counter = 0;
  uint32_t site = 0;  // in the executable's debug information
  Name name = 0;
  uint32_t padding = 0;  // spelt out, since entries are compared as bytes
};

// A counter of the core that keeps its value from kernel to kernel, under `key`.
struct PersistentCounter {
  uint32_t counter = 0;
  int32_t key = 0;
};

// One step of a trace: its kind, and an index into the table of that kind.
struct Step {
  enum Kind : uint32_t { kWork, kSignal, kTransfer, kWait, kEnterScope, kLeaveScope };

  Kind kind : 3;
  uint32_t index : 29;  // a name, for kEnterScope
};

// Loops repeat themselves, so each distinct operation is kept once.
struct ProcessorTrace {
  ProcessorId id;
  std::vector<Step> steps;
  std::vector<Work> works;
  std::vector<Signal> signals;
  std::vector<TracedTransfer> transfers;
  std::vector<Wait> waits;
  std::vector<PersistentCounter> persistent;
  std::vector<std::string> names;
};

// Adds to `bytes`. A host's trace is those of its processors, one after another in any order.
void encode(const ProcessorTrace& trace, std::string& bytes);
// Throws ClusterError if the bytes are malformed.
std::vector<ProcessorTrace> decode(std::string_view bytes);

}  // namespace drypod::timing
