#include "drypod/transport/tcp/frame_reader.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace drypod::transport::tcp {

std::span<std::byte> FrameReader::space() {
  if (reads_in_place()) return gap();
  // At most part of a prefix is left over.
  std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
  end_ -= std::exchange(begin_, 0);
  return std::span(buffer_).subspan(end_);
}

void FrameReader::commit(size_t bytes) { (reads_in_place() ? filled_ : end_) += bytes; }

std::optional<Frame> FrameReader::next(Receiver* receiver, HostId peer) {
  if (!frame_) {
    if (end_ - begin_ < FramePrefix::kBytes) return std::nullopt;
    prefix_ = FramePrefix::decode(std::span(buffer_).subspan(begin_).first<FramePrefix::kBytes>());
    begin_ += FramePrefix::kBytes;
    frame_ = Frame{prefix_.kind, {prefix_.allocate_header()}};
    filled_ = 0;
  }
  if (!fill_from_buffer()) return std::nullopt;
  if (Message& message = frame_->message; message.payload.size() != prefix_.payload_bytes) {
    message.payload = prefix_.allocate_payload(receiver, peer, message.header);
    if (!fill_from_buffer()) return std::nullopt;
  }
  return std::exchange(frame_, std::nullopt);
}

bool FrameReader::fill_from_buffer() {
  for (std::span<std::byte> missing = gap(); !missing.empty(); missing = gap()) {
    const size_t count = std::min(missing.size(), end_ - begin_);
    if (count == 0) return false;
    std::memcpy(missing.data(), buffer_.data() + begin_, count);
    begin_ += count;
    filled_ += count;
  }
  return true;
}

std::span<std::byte> FrameReader::gap() {
  if (!frame_) return {};
  const std::span<std::byte> header = header_bytes_of(frame_->message);
  if (filled_ < header.size()) return header.subspan(filled_);
  return frame_->message.payload.bytes().subspan(filled_ - header.size());
}

}  // namespace drypod::transport::tcp
