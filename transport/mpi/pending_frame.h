#pragma once

#include <mpi.h>

#include <boost/container/small_vector.hpp>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "drypod/transport/common/frame.h"

namespace drypod::transport::mpi {

// A frame travels as an envelope: its prefix and then, as far as each fits, its header and its
// payload. The rest follows under another tag, in chunks that are received in place.
inline constexpr int kEnvelopeTag = 1;
inline constexpr int kChunkTag = 2;
inline constexpr int kUnusedTag = 3;
// Under the 4 KiB that OpenMPI sends through shared memory without a rendezvous.
inline constexpr size_t kEnvelopeBytes = 4000;

// One frame on its way in or out. MPI points into it, so it never moves. The caller keeps MPI calls
// from overlapping.
class PendingFrame {
 public:
  // An outgoing frame. This alone makes no MPI call.
  PendingFrame(FrameKind kind, Message message) : kind_(kind), message_(std::move(message)) {}
  PendingFrame(const PendingFrame&) = delete;
  PendingFrame& operator=(const PendingFrame&) = delete;

  // With `confirm`, the frame is not done until the peer has taken the envelope.
  void send(MPI_Comm communicator, HostId peer, bool confirm);

  // Starts to receive the frame that this envelope announces. `receiver`, unless it is null, may
  // choose the memory for its payload. Throws FrameError.
  static std::unique_ptr<PendingFrame> receive(MPI_Comm communicator, HostId peer,
                                               std::span<const std::byte> envelope,
                                               Receiver* receiver);

  // Lets MPI make progress, and returns whether it finished with another part of the frame.
  bool advance();
  bool done() const { return finished_ == requests_.size(); }

  // Gives up on a frame. MPI cannot be made to let go of memory that it has started on, so an
  // unfinished one is leaked.
  static void abandon(std::unique_ptr<PendingFrame> frame);

  FrameKind kind() const { return kind_; }
  Message& message() { return message_; }

 private:
  std::vector<std::span<std::byte>> chunks(size_t enclosed);

  FrameKind kind_;
  Message message_;
  boost::container::small_vector<std::byte, 128> envelope_;
  boost::container::small_vector<MPI_Request, 2> requests_;
  size_t finished_ = 0;  // The requests before this one are complete.
};

}  // namespace drypod::transport::mpi
