#pragma once

#include <mpi.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "transport/common/backlog.h"
#include "transport/mpi/transfer.h"

namespace drypod::transport::mpi {

// One call that the receiver is due. Calls are made once MPI is unlocked, so that they can send.
struct Event {
  enum class Kind : uint8_t { kMessage, kDrained, kFailure };

  Kind kind;
  HostId peer;
  Message message;
  std::string reason;
};

// The frames to and from one peer. Any thread may call `enqueue` and `congested`; the other methods
// call MPI, and the caller keeps them from overlapping.
class Link {
 public:
  Link(MPI_Comm communicator, HostId peer) : communicator_(communicator), peer_(peer) {}

  void enqueue(FrameKind kind, Message message);
  bool congested() const { return backlog_.congested(); }

  // Hands queued frames to MPI, as far as the window allows. Returns whether there were any.
  bool start_sends();
  void on_envelope(std::span<const std::byte> envelope, std::vector<Event>& events);
  // Finishes what it can, in order, and starts more. Returns whether anything moved.
  bool advance(std::vector<Event>& events);
  // Tells the peer that this end has gone, if that takes no waiting, and gives up on every frame.
  void abandon();

  HostId peer() const { return peer_; }
  bool failed() const { return state_ == State::kFailed; }
  bool transferring() const { return !sending_.empty() || !receiving_.empty(); }
  // The peer has left, and nothing is on its way to it.
  bool finished() const { return state_ != State::kOpen && !transferring() && !has_queued_; }

 private:
  enum class State : uint8_t { kOpen, kPeerClosed, kFailed };
  using Transfers = std::deque<std::unique_ptr<Transfer>>;

  bool finish_sends(std::vector<Event>& events);
  bool finish_receives(std::vector<Event>& events);
  void fail(std::string reason, std::vector<Event>& events);
  // Returns whether that ended a congestion.
  bool drop_all();

  MPI_Comm communicator_;
  const HostId peer_;
  Backlog backlog_;
  std::atomic<State> state_ = State::kOpen;

  std::mutex queue_mutex_;
  Transfers queued_;
  std::atomic<bool> has_queued_ = false;

  Transfers sending_;
  size_t sending_bytes_ = 0;
  Transfers receiving_;
  uint64_t frames_started_ = 0;
  bool told_peer_ = false;  // That this end has gone.
};

}  // namespace drypod::transport::mpi
