#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "drypod/devices/tile/machine/chip.h"

namespace drypod::tile {

// A router of the fabric, as the worker that is connected to it sees it. Its own kernel does not
// run: a packet goes straight to the chips on its route.
//
// A worker says in the router's memory where its own counters are, and sets a handshake word. For
// each packet it fills the next slot, and then takes one from a stream register. The router answers
// with the count of slots that it has emptied. All of its state is in its memory, so it is only a
// view. Its functions throw Fault.
class Router {
 public:
  // One write or increment that a packet asks for.
  struct Command {
    abi::PacketHeader header;
    std::span<const std::byte> data;
  };
  struct Packet {
    std::vector<uint32_t> chips;
    std::vector<Command> commands;  // in order, on each of them
  };

  // `worker` is the L1 of the core that uses it. The references outlive it.
  Router(Chip& chip, uint32_t index, const L1& worker);

  std::span<std::byte> bytes(uint32_t address, uint32_t count) const;
  // Call after a write to its memory.
  void on_write(uint32_t address) const;
  // Empties the next slot. The packet's data lasts until the worker fills that again.
  Packet take_packet() const;

 private:
  template <typename T>
  T read(uint32_t address) const;
  void tell_worker(uint32_t field, uint32_t value) const;

  std::vector<Command> commands_at(uint32_t slot) const;
  std::vector<uint32_t> route_along_line(uint32_t slot) const;
  std::vector<uint32_t> route_in_mesh(uint32_t slot) const;
  uint32_t neighbour(uint32_t chip, uint32_t direction) const;

  Chip& chip_;
  std::span<std::byte> memory_;
  RouterSetup setup_;
  abi::Connection connection_{};
};

}  // namespace drypod::tile
