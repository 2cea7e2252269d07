#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "drypod/core/base/ids.h"
#include "drypod/core/base/payload.h"

namespace drypod::transport {

// The header is opaque here. Bulk data goes in the payload, which is never parsed or re-encoded.
struct Message {
  std::string header;
  Payload payload;
};

// What this host has exchanged with other hosts, counting headers and payloads.
struct Traffic {
  uint64_t messages_sent = 0;
  uint64_t bytes_sent = 0;
  uint64_t messages_received = 0;
  uint64_t bytes_received = 0;
};

// A link is congested while more than this many bytes wait to leave on it.
inline constexpr size_t kCongestionBytes = size_t{8} << 20;

// A peer that has not been heard for this long is lost. It leaves a job the time to end within ten
// seconds.
inline constexpr std::chrono::seconds kDefaultSilenceLimit{7};

// Called from inside `poll` and `wait`, never on two threads at once. A callback may call `send`,
// `congested` and `interrupt`, and must not throw.
class Receiver {
 public:
  virtual ~Receiver() = default;

  // The receiver owns the message: a borrowed payload has been copied.
  virtual void on_message(HostId from, Message message) = 0;
  // May give the memory for the payload of a large message, which must not be borrowed. It is asked
  // only once all earlier messages from that host have been delivered, and must not call back.
  virtual Payload place(HostId /*from*/, std::string_view /*header*/, size_t /*bytes*/) {
    return {};
  }

  // A link that was congested no longer is. May be spurious, but is never missed.
  virtual void on_drained(HostId peer) = 0;
  // The peer went away without calling `close`, fell silent or broke the framing, as this host or
  // another found. Called once for a peer; what is sent to it from then on is dropped.
  virtual void on_failure(HostId peer, std::string_view reason) = 0;
};

// One host's end of a fully connected job. Messages between two hosts arrive once, whole and in
// the order sent. A transport makes progress inside its calls; only its heartbeat has a thread, so
// that a busy host is not taken for a lost one. Every method but `close` may be called from any
// thread, concurrently.
//
// Either part of a message may be empty, and a host cannot send to itself. Since `send` only queues
// what cannot leave, a sender must go on calling `poll` or `wait`, or call `close`. It accepts
// everything even on a congested link, so control messages are never refused. What is sent to a
// host that has left is dropped, and its link counts as drained. There is no reconnection.
//
// The back ends differ in when bytes stop counting towards congestion: `local` when the peer is
// given them, `tcp` when the kernel takes them, and `mpi` when MPI finishes the send. `local`
// copies a borrowed payload in `send`, and `mpi` before MPI sees it, since MPI cannot call off a
// send. `tcp` and `mpi` ask `Receiver::place` about payloads of 64 KiB or more.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual HostId self() const = 0;
  virtual int hosts() const = 0;
  // "local", "tcp" or "mpi".
  virtual std::string_view name() const = 0;
  // The name of the machine that a host runs on. Empty if all are in this process.
  virtual std::string machine(HostId /*host*/) const { return {}; }
  // What to call a host in a message to the user.
  std::string describe(HostId host) const {
    const std::string where = machine(host);
    return "host " + std::to_string(host) + (where.empty() ? "" : " (" + where + ")");
  }

  // Starts to send to another host, and never blocks: what cannot leave now is queued. A borrowed
  // payload is read until the peer has received it, it is dropped, or `close` returns.
  virtual void send(HostId to, Message message) = 0;

  // Back-pressure. A sender of bulk data holds it back while this is true, until `on_drained`.
  virtual bool congested(HostId to) const = 0;

  // Moves queued bytes and delivers what has arrived, without blocking. Returns whether anything
  // moved. Returns false at once while another thread is inside `poll` or `wait`.
  virtual bool poll(Receiver& receiver) = 0;

  // As `poll`, but first sleeps until there is something to do, `interrupt` is called or `limit`
  // passes. May return early. While another thread is inside `poll`, it waits its turn.
  virtual bool wait(Receiver& receiver, std::chrono::microseconds limit) = 0;

  // Ends the current `wait`, or else the next one.
  virtual void interrupt() = 0;

  // Leaves the job in good order: what was sent reaches the peers that are alive and polling or
  // closing, and they see no failure. Blocks, for a bounded time unless the back end says
  // otherwise. No other call may be running or follow, except `traffic`. Destroying a transport
  // that was not closed looks to its peers like a crash.
  virtual void close() = 0;

  virtual Traffic traffic() const = 0;
};

}  // namespace drypod::transport
