#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "drypod/core/base/ids.h"
#include "drypod/core/base/payload.h"
#include "drypod/core/base/versions.h"
#include "drypod/devices/interface/device.h"
#include "drypod/scheduler/commands.h"
#include "drypod/scheduler/failure.h"

// The protocol. The coordinator sends kernels and command buffers once (Load, Record), and then one
// Submit to each host of a submission, which answers with one Completed. Between those, workers
// need only each other: Transfer for a copy, Forward for a kernel's packet, Done at its end. Only
// when a kernel is stuck do Idle and Retire pass through the coordinator.
//
// Every command that is submitted has a sequence number: its submission's, plus its own number.
namespace drypod::scheduler {

// The coordinator's first message to each worker.
struct Configure {
  std::string pod;
  devices::RunOptions options;
  int threads = 0;                 // 0 leaves it to the host
  std::vector<std::string> chips;  // each island's `ChipSpec::message`
  std::vector<ChipId> inline_devices;
  uint32_t protocol = kProtocolVersion;
};

struct Load {
  ExecutableId id = 0;
  ChipId example_chip = 0;
  // It travels as its spec, and the receiver compiles that.
  std::variant<std::shared_ptr<const devices::Executable>, KernelSpec> kernel;
};

struct Unload {
  ExecutableId id = 0;
};

// One host's part of a command buffer.
struct Script {
  std::shared_ptr<const std::vector<Command>> commands;
  std::vector<uint32_t> chosen;  // indices into `commands`, rising; only these travel
  uint32_t slots = 0;
};

struct Record {
  uint64_t id = 0;
  Script script;
};

struct Discard {
  uint64_t id = 0;
};

struct Allocate {
  BufferId buffer = kNoBuffer;
  int64_t size = 0;
};

struct Free {
  BufferId buffer = kNoBuffer;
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
};

struct Submit {
  uint64_t sequence = 0;
  std::variant<uint64_t, Script> script;  // recorded before, or for this once
  std::vector<Binding> bindings;
  int64_t execution = 0;
  bool is_traced = false;
  // If any are named, it is one command, for these inline devices. Else it is for all others.
  std::vector<ChipId> inline_devices;
  bool is_doomed = false;  // an earlier command of its devices has failed
};

// The data of a send. May arrive before the Submit that receives it.
struct Transfer {
  uint64_t sequence = 0;
  Payload data;
  bool is_doomed = false;  // the sender has failed, and has no data
};

// May arrive before its dispatch has begun.
struct Forward {
  DispatchId dispatch = 0;
  devices::Packet packet;
};

// The sender's cores have all finished, so no packet follows. It counts as one itself.
struct Done {
  DispatchId dispatch = 0;
  bool is_doomed = false;  // they never ran
};

// None of the sender's cores can run. Once every host has said so, and each has received all
// that the others say they sent, none ever will.
struct Idle {
  DispatchId dispatch = 0;
  std::vector<uint64_t> sent;  // packets, by host
  std::vector<uint64_t> received;
};

struct Retire {
  DispatchId dispatch = 0;
};

// Left out if a kernel that ran alone has nothing to report.
struct Finished {
  DispatchId dispatch = 0;
  devices::Outcome outcome;
  bool is_doomed = false;
  std::string trace;
};

struct Download {
  uint64_t sequence = 0;
  uint32_t slot = 0;
  Payload data;
};

struct Completed {
  uint64_t sequence = 0;
  std::optional<ChipId> inline_device;  // the first of its Submit's
  bool is_doomed = false;
  std::string error;  // of a call on the host device
  uint64_t packets_sent = 0;
  uint64_t dma_bytes_sent = 0;
};

// How many dispatches have ended whose first chip is the sender's. Sent a few times a second at
// most.
struct Tally {
  uint64_t dispatches = 0;
};

struct Print {
  std::string line;
};

struct Shutdown {};

// From a client on another host than the coordinator's: a `Call`, with its arrays left in buffers.
struct Request {
  uint64_t id = 0;
  int64_t execution = 0;
  int64_t key = 0;
  int position = 0;
  int mesh_size = 1;
  bool defers_failure = false;
  ChipId chip = 0;
  std::optional<ExecutableId> kernel;  // as the client numbers them
  std::optional<KernelSpec> spec;      // the first time
  BufferId first_buffer = kNoBuffer;
};

struct Reply {
  uint64_t id = 0;
  std::optional<Failure> failure;
};

// A client will make no more calls.
struct Leave {
  int status = 0;
};

using Message = std::variant<Configure, Load, Unload, Record, Discard, Allocate, Free, Submit,
                             Transfer, Forward, Done, Idle, Retire, Finished, Download, Completed,
                             Tally, Print, Shutdown, Request, Reply, Leave>;

// A host's way to the others, and to itself. Thread-safe, and never blocks.
class Outbox {
 public:
  virtual ~Outbox() = default;

  virtual HostId self() const = 0;
  virtual int hosts() const = 0;
  // Messages from one thread to one host are handled in order, and never inside this call.
  virtual void send(HostId to, Message message) = 0;
  virtual bool congested(HostId to) const = 0;
};

}  // namespace drypod::scheduler
