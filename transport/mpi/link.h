#pragma once

#include <mpi.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "drypod/transport/common/backlog.h"
#include "drypod/transport/common/heartbeat.h"
#include "drypod/transport/mpi/pending_frame.h"

namespace drypod::transport::mpi {

// A callback that is waiting for the receiver. It is made once MPI is unlocked, so that it can
// send.
struct Callback {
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
  // Sends a small control frame at once, ahead of the queue, unless this end has said goodbye.
  void send_control(FrameKind kind, Message message);
  void beat();
  // Returns the frame's message if it is a notice of a loss. `receiver` is null unless it has had
  // every message that `advance` has finished. Throws FrameError.
  std::optional<Message> on_envelope(std::span<const std::byte> envelope, Receiver* receiver);
  // Finishes what it can, in order, and starts more. Returns whether anything moved.
  bool advance(std::vector<Callback>& callbacks);
  // Tells the peer that this end has gone, if that takes no waiting, and gives up on every frame.
  void abandon();
  void fail(std::string reason, std::vector<Callback>& callbacks);
  bool is_silent(uint64_t beat) { return is_open() && silence_.review(beat); }

  HostId peer() const { return peer_; }
  bool is_open() const { return state_ == State::kOpen; }
  bool failed() const { return state_ == State::kFailed; }
  bool transferring() const { return !sending_.empty() || !receiving_.empty(); }
  // The peer has left, and nothing is on its way to it.
  bool finished() const {
    return !is_open() && !transferring() && !has_queued_ && control_frames_.empty();
  }

 private:
  enum class State : uint8_t { kOpen, kPeerClosed, kFailed };
  using PendingFrames = std::deque<std::unique_ptr<PendingFrame>>;

  bool finish_sends(std::vector<Callback>& callbacks);
  bool finish_receives(std::vector<Callback>& callbacks);
  void finish_control_frames();
  // Returns whether that ended a congestion.
  bool drop_all();

  MPI_Comm communicator_;
  const HostId peer_;
  Backlog backlog_;
  std::atomic<State> state_ = State::kOpen;

  std::mutex queue_mutex_;
  PendingFrames queued_;
  std::atomic<bool> has_queued_ = false;
  std::atomic<bool> said_goodbye_ = false;

  PendingFrames sending_;
  size_t sending_bytes_ = 0;
  PendingFrames control_frames_;
  PendingFrames receiving_;
  SilenceTimer silence_;
  uint64_t frames_started_ = 0;
  bool told_peer_ = false;  // that this end has gone
};

}  // namespace drypod::transport::mpi
