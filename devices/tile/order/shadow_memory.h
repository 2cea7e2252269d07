#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "drypod/devices/tile/order/vector_clock.h"

namespace drypod::tile {

struct Access {
  enum class Kind : uint8_t {
    kLoad,
    kUnpack,
    kReadSource,
    kWriteSource,
    kIncrement,
    kStore,
    kPack,
    kReadTarget,
    kWriteTarget,
    kFlag,  // a NoC write so short that it lands in one piece
  };

  Kind kind = Kind::kLoad;
  ProcessorIndex who;
  uint32_t site = 0;
  // The access precedes any clock that covers `end`, or the same time on the thread `route`.
  Epoch end;
  Thread route = 0;
  // Of a read that may have been rounded up into the next tensor: where that could start.
  int64_t excess = std::numeric_limits<int64_t>::max();
  bool is_shipped = false;  // set for a transfer of a kernel that comes with ttnn

  // What a processor joins when it sees the data that was written.
  Epoch arrival() const { return {route != 0 ? route : end.thread, end.time}; }
  bool writes() const { return kind >= Kind::kIncrement; }
  bool is_signal() const { return kind == Kind::kIncrement || kind == Kind::kFlag; }
};

// The accesses to a memory that a later one could race with. Not thread-safe.
//
// Memory is cut into cells, each a range of bytes with one history: the last write, and the reads
// and increments since. A new access is compared with the history of each cell that it touches. A
// write then replaces those cells with one, and a read replaces the reads that precede it. Accesses
// must be recorded in an order that agrees with happens-before, a transfer's when it starts.
class ShadowMemory {
 public:
  struct Conflict {
    Access earlier;
    int64_t offset;  // the first byte that they share
  };

  // Adds to `conflicts` the earlier accesses that `clock` does not order before this one.
  void record(int64_t begin, int64_t end, const Access& access, const VectorClock& clock,
              std::vector<Conflict>& conflicts);

  const Access* last_write(int64_t offset) const;

 private:
  // Bytes with one history.
  struct Cell {
    int64_t end = 0;
    std::optional<Access> write;
    std::vector<Access> others;  // the reads and increments since
  };
  using Cells = std::map<int64_t, Cell>;

  // Returns the first cell from `offset` on.
  Cells::iterator split_at(int64_t offset);

  Cells cells_;
};

}  // namespace drypod::tile
