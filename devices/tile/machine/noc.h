#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "drypod/devices/tile/machine/actor.h"
#include "drypod/devices/tile/machine/chip.h"
#include "drypod/devices/tile/machine/fabric.h"

namespace drypod::tile {

// A data mover's interface to the two NoCs and the fabric. A transfer is checked when it starts,
// and takes effect as late as it can: at its barrier, or when the core calls `drain`. So a missing
// barrier gives wrong data as well as a finding. The calls that start one throw Fault.
class Noc {
 public:
  struct Request {
    uint64_t remote;
    abi::NocOptions options;
    uint32_t local;  // or the value of a word
    uint32_t bytes;
    uint32_t receivers;
  };

  // The references outlive it. `number` is the core's in the run.
  Noc(Actor& actor, Chip& chip, Fabric& fabric, int number)
      : actor_(actor),
        chip_(chip),
        l1_(chip.l1(actor.who.core)),
        fabric_(fabric),
        number_(number) {}

  void read(const Request& request);
  void write(const Request& request);
  void write_word(const Request& request, uint32_t byte_enables);
  void increment(const Request& request);
  void barrier(abi::Channel channel, abi::NocOptions options);

  void send_payload(uint32_t noc, uint32_t address, uint32_t bytes);
  // Returns false, and does nothing, if the way is congested.
  bool send_header(uint32_t noc, uint32_t address, int32_t step);

  // Lets all transfers take effect, which orders nothing. Returns whether there were any.
  bool drain();
  // At the kernel's end.
  void report_unfinished() const;

 private:
  static constexpr int kChannels = 4;
  static constexpr int kTransactions = 16;

  struct Transfer {
    enum class Kind : uint8_t { kRead, kWrite, kWord, kIncrement, kPayload, kHeader };

    Kind kind;
    Endpoint remote;
    uint32_t local = 0;  // or the value
    Access access;
    std::shared_ptr<const Clock> clock;  // of a signal
    std::shared_ptr<FabricMessage> message;
    uint32_t position = 0;  // the message's target
  };
  struct Started {
    uint32_t time = 0;
    uint32_t site = 0;
    bool is_signal = false;
  };
  // The transfers that one kind of barrier waits for.
  struct Channel {
    Started last;
    std::array<uint32_t, kTransactions> last_by_transaction{};
    int64_t traced = 0;  // since the last barrier
  };
  struct Port {
    uint32_t time = 0;
    uint32_t last_data = 0;  // the time of the last write that was not a signal
    std::array<Channel, kChannels> channels;
    std::deque<Transfer> reads;
    std::deque<Transfer> writes;
  };

  // Numbers a transfer, and returns its access that ends with `channel`.
  Access start(Access::Kind kind, abi::Channel channel, abi::NocOptions options, bool is_signal);
  void send(Transfer::Kind kind, const Request& request);
  std::vector<Endpoint> targets_of(const Request& request);
  void check_alignment(uint32_t local, const Endpoint& remote, bool reads) const;
  Access take_source(abi::NocOptions options, uint32_t address, uint32_t bytes, bool is_signal);
  void complete(std::deque<Transfer>& queue, uint32_t up_to);
  void land(const Transfer& transfer);

  timing::Counter counter(uint32_t noc, abi::Channel channel) const;
  void trace(timing::Transfer transfer, uint32_t noc, abi::Channel landing, std::string_view name);
  void trace_message(const abi::PacketHeader& header, uint32_t noc, uint32_t position);

  Actor& actor_;
  Chip& chip_;
  L1& l1_;
  Fabric& fabric_;
  int number_;
  std::array<Port, 2> ports_;
  std::shared_ptr<FabricMessage> message_;  // whose payload has been sent, and its header not
};

}  // namespace drypod::tile
