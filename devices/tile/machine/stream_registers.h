#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>

#include "drypod/devices/tile/machine/circular_buffers.h"
#include "drypod/devices/tile/machine/l1.h"

namespace drypod::tile {

// The registers of a core's 64 streams, which TT-Metalium uses only as counters. Two of each
// stream's count the pages that were pushed to a circular buffer, and popped. Another counts credit
// that other cores add to. That one is kept in a word of L1 that the firmware leaves free, so that
// it orders as a semaphore does. Only the core's thread may call it.
class StreamRegisters {
 public:
  // What a write to one of them does to a word of L1.
  struct Credit {
    uint32_t address;
    uint32_t value;
    bool adds;
  };

  static bool holds(uint32_t address) { return address - kFirst < kStreams * kStreamBytes; }
  static std::optional<Credit> credit_for(const Geometry& geometry, uint32_t address,
                                          uint32_t value);

  // The references outlive it.
  StreamRegisters(const Geometry& geometry, CircularBuffers& buffers, L1& l1)
      : geometry_(geometry), buffers_(buffers), l1_(l1) {}

  // A word of L1 that is read goes into `polled`, with its value, unless it is there already.
  uint32_t load(Issuer& issuer, uint32_t address, std::map<uint32_t, uint32_t>& polled);
  void store(Issuer& issuer, uint32_t address, uint32_t value);

 private:
  static constexpr uint32_t kFirst = 0xFFB40000;
  static constexpr uint32_t kStreams = 64;
  static constexpr uint32_t kStreamBytes = 0x1000;

  enum class Role : uint8_t { kPopped, kPushed, kAddsCredit, kCredit, kOther };

  static uint32_t stream_of(uint32_t address) { return (address - kFirst) / kStreamBytes; }
  static Role role_of(const Geometry& geometry, uint32_t address);
  static uint32_t word_for(const Geometry& geometry, uint32_t address);

  const Geometry& geometry_;
  CircularBuffers& buffers_;
  L1& l1_;
  std::map<uint32_t, uint32_t> others_;  // by address
};

}  // namespace drypod::tile
