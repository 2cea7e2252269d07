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

std::optional<Frame> FrameReader::next() {
  if (!frame_) {
    if (end_ - begin_ < FramePrefix::kBytes) return std::nullopt;
    const auto prefix =
        FramePrefix::decode(std::span(buffer_).subspan(begin_).first<FramePrefix::kBytes>());
    begin_ += FramePrefix::kBytes;
    frame_ = Frame{prefix.kind, prefix.allocate()};
    filled_ = 0;
  }
  for (std::span<std::byte> missing = gap(); !missing.empty(); missing = gap()) {
    const size_t count = std::min(missing.size(), end_ - begin_);
    if (count == 0) return std::nullopt;
    std::memcpy(missing.data(), buffer_.data() + begin_, count);
    begin_ += count;
    filled_ += count;
  }
  return std::exchange(frame_, std::nullopt);
}

std::span<std::byte> FrameReader::gap() {
  if (!frame_) return {};
  const std::span<std::byte> header = header_bytes_of(frame_->message);
  if (filled_ < header.size()) return header.subspan(filled_);
  return frame_->message.payload.bytes().subspan(filled_ - header.size());
}

}  // namespace drypod::transport::tcp
