#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "drypod/devices/interface/symbolizer.h"

namespace drypod::history {

using devices::Address;
using devices::BufferInfo;

inline constexpr int32_t kNone = -1;

// Some bytes of a buffer, in less room than an Extent. It is exact up to two nested strides, and
// fills in the gaps of any deeper ones.
struct Part {
  static Part of(int32_t buffer, const Region& region);
  Region region() const;

  int32_t buffer = kNone;  // in its history's table
  int32_t strided = 0;
  int64_t offset = 0;
  int64_t run = 0;
  std::array<int64_t, 2> counts{};
  std::array<int64_t, 2> strides{};
};

// What an event adds to a semaphore, or needs it to hold.
struct Change {
  int64_t semaphore = kNone;  // in its history's table
  int64_t amount = 0;
  int64_t before = 0;  // all that its stream had added until then, or for a wait had taken
};

// It has no padding, since it travels between hosts as it lies in memory.
struct Event {
  enum class Kind : uint8_t { kEnter, kLoad, kStore, kBlockCopy, kDma, kSignal, kWait, kPoll };

  bool waits() const { return kind >= Kind::kWait; }
  bool is_access() const { return kind == Kind::kLoad || kind == Kind::kStore; }

  Kind kind = Kind::kEnter;
  uint8_t is_undefined = 0;  // some of what a load gave
  uint8_t is_remote = 0;     // of a DMA
  uint8_t is_fetch = 0;      // of a block's copy
  uint32_t site = 0;
  uint32_t epoch = 0;
  uint32_t repeats = 1;
  int64_t number = 0;  // among its stream's events, of which some may have been dropped
  uint64_t visit = 0;  // as in proto::evidence::Visit
  int64_t time = 0;    // as `Witness::now`
  int64_t last_time = 0;
  Part source;
  Part target;
  Change arrival;  // also that of a signal or wait
  Change departure;
};

// What one instruction stream did in one dispatch: its first events and its last, with the names of
// what they touch.
struct History {
  struct Buffer {
    Address address;
    BufferInfo info;
  };
  struct Semaphore {
    Address address;
    std::string name;
    std::string owner;  // empty if it is the stream's own
    bool counts_bytes = false;
    int64_t initial = 0;
  };

  // Throws ClusterError unless all of its indices and regions are in range.
  static History parse(const std::string& bytes);
  std::string serialize() const;

  // "chip 3 core 0"
  std::string full_name() const;
  // "DMA x[0:8, 0:128] → inbox[0:8, 0:128] on chip 1"
  std::string describe(const Event& event) const;
  std::string describe(const Part& part) const;

  CoreId core;
  std::string name;
  std::vector<Buffer> buffers;
  std::vector<Semaphore> semaphores;
  std::vector<Event> events;
};

// "inbox[0:8, 0:128]", and the buffer's chip unless that is `own`.
std::string describe_extent(const History::Buffer& buffer, const Region& region, ChipId own);

}  // namespace drypod::history
