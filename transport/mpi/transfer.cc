#include "transport/mpi/transfer.h"

#include <algorithm>
#include <tuple>

#include "transport/common/traffic_counter.h"

namespace drypod::transport::mpi {
namespace {

// MPI counts in `int`. This is far below that limit so that everyday messages use the same path.
constexpr size_t kChunkBytes = size_t{16} << 20;

int count_of(std::span<const std::byte> bytes) { return static_cast<int>(bytes.size()); }

}  // namespace

void Transfer::send(MPI_Comm communicator, HostId peer, bool confirm) {
  const bool whole = fits_envelope();
  envelope_.resize(FramePrefix::kBytes + (whole ? size_of(message_) : 0));
  auto end = std::ranges::copy(FramePrefix::of(kind_, message_).encode(), envelope_.begin()).out;
  if (whole) {
    end = std::ranges::copy(header_bytes_of(message_), end).out;
    std::ranges::copy(message_.payload.bytes(), end);
  }
  const auto send_envelope = confirm ? MPI_Issend : MPI_Isend;
  send_envelope(envelope_.data(), count_of(envelope_), MPI_BYTE, peer, kEnvelopeTag, communicator,
                &requests_.emplace_back());
  if (whole) return;
  for (const std::span<std::byte> chunk : chunks()) {
    MPI_Isend(chunk.data(), count_of(chunk), MPI_BYTE, peer, kChunkTag, communicator,
              &requests_.emplace_back());
  }
}

std::unique_ptr<Transfer> Transfer::receive(MPI_Comm communicator, HostId peer,
                                            std::span<const std::byte> envelope) {
  if (envelope.size() < FramePrefix::kBytes) throw FrameError("it sent a truncated frame");
  const auto prefix = FramePrefix::decode(envelope.first<FramePrefix::kBytes>());
  auto transfer = std::make_unique<Transfer>(prefix.kind, prefix.allocate());
  Message& message = transfer->message_;
  if (transfer->fits_envelope()) {
    const std::span<const std::byte> body = envelope.subspan(FramePrefix::kBytes);
    if (body.size() != size_of(message)) throw FrameError("it sent a truncated frame");
    std::ranges::copy(body.first(prefix.header_bytes), header_bytes_of(message).begin());
    std::ranges::copy(body.subspan(prefix.header_bytes), message.payload.data());
    return transfer;
  }
  // MPI matches one peer's chunks to these receives in order.
  for (const std::span<std::byte> chunk : transfer->chunks()) {
    MPI_Irecv(chunk.data(), count_of(chunk), MPI_BYTE, peer, kChunkTag, communicator,
              &transfer->requests_.emplace_back());
  }
  return transfer;
}

bool Transfer::done() {
  if (requests_.empty()) return true;
  int finished = 0;
  MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &finished, MPI_STATUSES_IGNORE);
  if (finished != 0) requests_.clear();
  return finished != 0;
}

void Transfer::abandon(std::unique_ptr<Transfer> transfer) {
  if (transfer->done()) return;
  for (MPI_Request& request : transfer->requests_) MPI_Request_free(&request);
  std::ignore = transfer.release();
}

bool Transfer::fits_envelope() const {
  return FramePrefix::kBytes + size_of(message_) <= kEnvelopeBytes;
}

std::vector<std::span<std::byte>> Transfer::chunks() {
  std::vector<std::span<std::byte>> chunks;
  for (const std::span<std::byte> part : {header_bytes_of(message_), message_.payload.bytes()}) {
    for (size_t offset = 0; offset < part.size(); offset += kChunkBytes) {
      chunks.push_back(part.subspan(offset, std::min(kChunkBytes, part.size() - offset)));
    }
  }
  return chunks;
}

}  // namespace drypod::transport::mpi
