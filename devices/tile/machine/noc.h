#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "drypod/devices/tile/machine/chip.h"
#include "drypod/devices/tile/machine/fabric.h"
#include "drypod/devices/tile/machine/issuer.h"

namespace drypod::tile {

// A data mover's interface to the two NoCs and the fabric. A transfer is checked when it starts,
// and takes effect as late as it can: at its barrier, or when the core calls `drain`. So a missing
// barrier gives wrong data as well as a finding. Only the core's thread may call it, and the calls
// that start a transfer throw Fault.
class Noc {
 public:
  // The references outlive it. `number` is the core's in the run.
  Noc(Issuer& issuer, Chip& chip, Fabric& fabric, int number)
      : issuer_(issuer),
        chip_(chip),
        l1_(chip.l1(issuer.who.core)),
        fabric_(fabric),
        number_(number) {}

  // Makes a call from abi::Call::kRead to kFabricHeader. Returns false, and does nothing, if the
  // fabric is congested.
  bool call(abi::Call call, const CallArguments& a);
  // Lets all transfers take effect, which orders nothing. Returns whether there were any.
  bool drain();
  // Call when the kernel ends. Reports the transfers that no barrier has waited for.
  void report_unfinished() const;

 private:
  static constexpr int kChannels = 4;
  static constexpr int kTransactions = 16;

  struct Request {
    uint64_t remote;
    abi::NocOptions options;
    uint32_t local;  // or the value of a word
    uint32_t bytes;
    uint32_t receivers;
  };
  // A transfer that has started, and has not yet taken effect.
  struct Pending {
    enum class Kind : uint8_t { kRead, kPoll, kWrite, kWord, kIncrement, kPayload, kHeader };

    Kind kind;
    Endpoint remote;
    uint32_t local = 0;  // or the value
    Access access;
    std::shared_ptr<const VectorClock> clock;  // of a signal
    std::shared_ptr<FabricMessage> message;
    uint32_t position = 0;  // the message's target
  };
  struct Started {
    uint32_t time = 0;
    uint32_t site = 0;
    bool is_signal = false;
  };
  // The transfers that one kind of barrier waits for.
  struct ChannelState {
    Started last;
    std::array<uint32_t, kTransactions> last_by_transaction{};
    int64_t traced = 0;  // since the last barrier
  };
  struct Port {
    uint32_t time = 0;
    uint32_t last_data = 0;  // the time of the last write that was not a signal
    // Of the last write that a barrier waits for, by whether it is one for posted writes.
    std::array<uint32_t, 2> last_flushed{};
    std::array<ChannelState, kChannels> channels;
    std::deque<Pending> reads;
    std::deque<Pending> writes;
  };

  void check_packet(const Request& request) const;
  void read(const Request& request);
  void write_word(const Request& request, uint32_t byte_enables);
  void barrier(abi::Channel channel, abi::NocOptions options);
  void send_payload(uint32_t noc, uint32_t address, uint32_t bytes);
  bool send_header(uint32_t noc, uint32_t address, int32_t step);
  void use_router(abi::Call call, const Request& request, uint32_t index);
  // `route` tells the links to one chip apart, and `source` is the access that ends the packet.
  void send_message(const abi::PacketHeader& header, const Payload& data, uint32_t noc,
                    uint32_t route, const std::vector<uint32_t>& positions, const Access& source);

  // Numbers a transfer, and returns its access that ends with `channel`.
  Access start(Access::Kind kind, abi::Channel channel, abi::NocOptions options, bool is_signal);
  void send(Pending::Kind kind, const Request& request);
  std::vector<Endpoint> targets_of(const Request& request);
  void check_alignment(uint32_t local, const Endpoint& remote, bool reads) const;
  Access take_source(abi::NocOptions options, uint32_t address, uint32_t bytes, bool is_signal);
  void complete(std::deque<Pending>& queue, uint32_t up_to);
  void land(const Pending& transfer);

  devices::Address counter(uint32_t noc, abi::Channel channel) const;
  devices::Dma::End own_end(uint32_t address, int64_t bytes) const;
  void report(devices::Dma dma, uint32_t noc, abi::Channel landing);
  void report_message(const abi::PacketHeader& header, uint32_t noc, uint32_t position);

  Issuer& issuer_;
  Chip& chip_;
  L1& l1_;
  Fabric& fabric_;
  int number_;
  std::array<Port, 2> ports_;
  std::shared_ptr<FabricMessage> message_;  // whose payload has been sent, and its header not
};

}  // namespace drypod::tile
