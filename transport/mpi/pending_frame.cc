#include "drypod/transport/mpi/pending_frame.h"

#include <algorithm>
#include <tuple>

#include "drypod/transport/common/traffic_counter.h"
#include "drypod/transport/mpi/library.h"

namespace drypod::transport::mpi {
namespace {

// Far below the `int` that MPI counts in, since only a finished chunk shows that a frame is moving.
constexpr size_t kChunkBytes = size_t{4} << 20;

// How many bytes of the header and the payload are in the envelope.
size_t enclosed_bytes(const FramePrefix& prefix) {
  constexpr size_t kRoom = kEnvelopeBytes - FramePrefix::kBytes;
  if (prefix.header_bytes > kRoom) return 0;
  const size_t both = prefix.header_bytes + prefix.payload_bytes;
  return both <= kRoom ? both : prefix.header_bytes;
}

int count_of(std::span<const std::byte> bytes) { return static_cast<int>(bytes.size()); }

}  // namespace

void PendingFrame::send(MPI_Comm communicator, HostId peer, bool confirm) {
  const FramePrefix prefix = FramePrefix::of(kind_, message_);
  const size_t enclosed = enclosed_bytes(prefix);
  const bool whole = enclosed == size_of(message_);
  envelope_.resize(FramePrefix::kBytes + enclosed, boost::container::default_init);
  std::byte* end = std::ranges::copy(prefix.encode(), envelope_.data()).out;
  if (enclosed > 0) end = std::ranges::copy(header_bytes_of(message_), end).out;
  if (whole) std::ranges::copy(message_.payload.bytes(), end);
  const auto send_envelope = confirm ? library().issend : library().isend;
  send_envelope(envelope_.data(), static_cast<int>(envelope_.size()), library().byte, peer,
                kEnvelopeTag, communicator, &requests_.emplace_back());
  if (whole) return;
  // A send cannot be called off, so MPI would go on reading a borrowed payload after
  // either end has failed, and deliver whatever the memory held by then.
  if (message_.payload.is_borrowed()) message_.payload = Payload::copy_of(message_.payload.bytes());
  for (const std::span<std::byte> chunk : chunks(enclosed)) {
    library().isend(chunk.data(), count_of(chunk), library().byte, peer, kChunkTag, communicator,
                    &requests_.emplace_back());
  }
}

std::unique_ptr<PendingFrame> PendingFrame::receive(MPI_Comm communicator, HostId peer,
                                                    std::span<const std::byte> envelope,
                                                    Receiver* receiver) {
  if (envelope.size() < FramePrefix::kBytes) throw FrameError("it sent a truncated frame");
  const auto prefix = FramePrefix::decode(envelope.first<FramePrefix::kBytes>());
  const std::span<const std::byte> body = envelope.subspan(FramePrefix::kBytes);
  if (body.size() != enclosed_bytes(prefix)) throw FrameError("it sent a truncated frame");
  auto frame = std::make_unique<PendingFrame>(prefix.kind, Message{prefix.allocate_header()});
  Message& message = frame->message_;
  const bool has_header = body.size() >= prefix.header_bytes;
  if (has_header) {
    std::ranges::copy(body.first(prefix.header_bytes), header_bytes_of(message).begin());
  }
  message.payload = prefix.allocate_payload(has_header ? receiver : nullptr, peer, message.header);
  if (body.size() == size_of(message)) {
    std::ranges::copy(body.subspan(prefix.header_bytes), message.payload.data());
    return frame;
  }
  // MPI matches one peer's chunks to these receives in order.
  for (const std::span<std::byte> chunk : frame->chunks(body.size())) {
    library().irecv(chunk.data(), count_of(chunk), library().byte, peer, kChunkTag, communicator,
                    &frame->requests_.emplace_back());
  }
  return frame;
}

bool PendingFrame::advance() {
  const size_t before = finished_;
  for (; !done(); ++finished_) {
    int complete = 0;
    library().test(&requests_[finished_], &complete, MPI_STATUS_IGNORE);
    if (complete == 0) break;
  }
  return finished_ > before;
}

void PendingFrame::abandon(std::unique_ptr<PendingFrame> frame) {
  frame->advance();
  if (frame->done()) return;
  for (MPI_Request& request :
       std::span(frame->requests_.data(), frame->requests_.size()).subspan(frame->finished_)) {
    library().request_free(&request);
  }
  std::ignore = frame.release();
}

std::vector<std::span<std::byte>> PendingFrame::chunks(size_t enclosed) {
  std::vector<std::span<std::byte>> chunks;
  for (const std::span<std::byte> part :
       {header_bytes_of(message_).subspan(enclosed), message_.payload.bytes()}) {
    for (size_t offset = 0; offset < part.size(); offset += kChunkBytes) {
      chunks.push_back(part.subspan(offset, std::min(kChunkBytes, part.size() - offset)));
    }
  }
  return chunks;
}

}  // namespace drypod::transport::mpi
