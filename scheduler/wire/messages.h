#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "drypod/core/base/error.h"
#include "drypod/core/base/ids.h"
#include "drypod/core/base/payload.h"
#include "drypod/core/proto/wire.pb.h"
#include "drypod/devices/interface/device.h"
#include "drypod/scheduler/commands.h"

// The messages between the coordinator and the workers. core/proto/wire.proto describes the
// protocol, and most messages are its generated classes. The structs here share compiled kernels,
// commands or memory with a receiver in the same process, and are encoded only for another host.
namespace drypod::scheduler {

namespace debug = proto::debug;
namespace wire = proto::wire;

// Throws ClusterError unless `condition` holds. For checks of what another host has sent.
inline void expect(bool condition, const char* otherwise) {
  if (!condition) throw ClusterError(otherwise);
}

template <typename Generated>
Generated with_id(uint64_t id) {
  Generated message;
  message.set_id(id);
  return message;
}

// A generated message, and the bulk data that travels beside it.
template <typename Generated>
struct WithData {
  Generated header;
  Payload data;
};
using SendData = WithData<wire::SendData>;
using Download = WithData<wire::Download>;

// Gives a worker a kernel to keep.
struct Load {
  ExecutableId id = 0;
  ChipId example_chip = 0;  // of the kind to compile it for
  // Another host gets the spec, and compiles that.
  std::variant<std::shared_ptr<const devices::Executable>, KernelSpec> kernel;
};

// One host's part of a command buffer.
struct HostCommands {
  std::shared_ptr<const std::vector<Command>> commands;
  std::vector<uint32_t> chosen;  // indices into `commands`, rising; only these travel
  uint32_t slots = 0;
};

// Gives a worker commands to keep.
struct Record {
  uint64_t id = 0;
  HostCommands commands;
};

// The memory of a slot: a buffer that the host has, or else `size` bytes for this submission alone.
struct Binding {
  uint32_t slot = 0;
  BufferId buffer = kNoBuffer;
  int64_t size = 0;
  // The coordinator's own host works in this memory. Another gets a copy, if `is_sent`, and sends
  // its own back, if `is_returned`.
  Payload data;
  bool is_sent = false;
  bool is_returned = false;
  uint64_t home = 0;  // the address of `data` on the coordinator's host, if it has any
};

// Queues commands on a host's devices.
struct Submit {
  uint64_t sequence = 0;
  std::variant<uint64_t, HostCommands> commands;  // the id of a Record, or for this once
  std::vector<Binding> bindings;
  int64_t execution = 0;
  bool is_traced = false;
  // If any are named, it is one command, for these inline devices. Else it is for all others.
  std::vector<ChipId> inline_devices;
  bool upstream_failed = false;  // an earlier command of those devices has failed
};

// A kernel's packet for a chip of the receiver. It may arrive before its dispatch has begun.
struct Forward {
  DispatchId dispatch = 0;
  devices::Packet packet;
};

// What one host's cores did in a dispatch. It comes before Completed. A worker checks a kernel that
// does not communicate by itself, and sends none if there is nothing to report.
struct Finished {
  DispatchId dispatch = 0;
  devices::Outcome outcome;
  bool upstream_failed = false;  // so its cores never ran
  std::string trace;
};

using Message =
    std::variant<wire::Configure, Load, wire::Unload, Record, wire::Discard, wire::Allocate,
                 wire::Free, Submit, SendData, Forward, wire::Done, wire::Idle, wire::Retire,
                 Finished, Download, wire::Completed, wire::DispatchCount, wire::Print,
                 wire::Shutdown, wire::Request, wire::Reply, wire::Leave, wire::Lend,
                 wire::Interrupt, debug::Request, debug::Reply, debug::Stop, debug::Verdict>;

// Sends a host's messages, to itself too. Any thread may call it, and no call blocks.
class Outbox {
 public:
  virtual ~Outbox() = default;

  virtual HostId self() const = 0;
  virtual int hosts() const = 0;
  // Messages from one thread to one host are handled in order, and never inside this call.
  virtual void send(HostId to, Message message) = 0;
  // Whether so much is queued for that host that bulk data should wait.
  virtual bool congested(HostId to) const = 0;

  // Has the coordinator show a line that a kernel printed.
  void print(std::string line) {
    wire::Print message;
    message.set_line(std::move(line));
    send(kCoordinatorHost, std::move(message));
  }
};

}  // namespace drypod::scheduler
