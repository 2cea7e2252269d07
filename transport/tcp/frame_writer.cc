#include "drypod/transport/tcp/frame_writer.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "drypod/transport/common/traffic_counter.h"

namespace drypod::transport::tcp {

// The unwritten parts of some frames, for one system call.
class FrameWriter::Gather {
 public:
  // Returns false if there is no room.
  bool add(Entry& entry) {
    const std::array<std::span<std::byte>, 3> parts{entry.prefix, header_bytes_of(entry.message),
                                                    entry.message.payload.bytes()};
    if (count_ + parts.size() > pieces_.size()) return false;
    size_t skip = entry.written;
    for (const std::span<std::byte> part : parts) {
      if (skip < part.size()) pieces_[count_++] = {part.data() + skip, part.size() - skip};
      skip -= std::min(skip, part.size());
    }
    return true;
  }

  // Returns how many bytes the kernel took, or nothing if the connection is broken.
  std::optional<size_t> send(Stream& stream) {
    try {
      return stream.write_some(std::span(pieces_).first(count_));
    } catch (const SocketError&) {
      // Whatever the cause, neither end may go on waiting for the rest of the stream.
      stream.socket().stop_writing();
      return std::nullopt;
    }
  }

 private:
  std::array<iovec, 768> pieces_;
  size_t count_ = 0;
};

size_t FrameWriter::Entry::remaining() const { return prefix.size() + size_of(message) - written; }

bool FrameWriter::write(FrameKind kind, Message message) {
  Entry entry{.prefix = FramePrefix::of(kind, message).encode(), .message = std::move(message)};
  const std::scoped_lock lock(mutex_);
  if (stopped_) return false;
  const bool first = queue_.empty();
  if (first) {
    Gather gather;
    gather.add(entry);
    const std::optional<size_t> sent = gather.send(stream_);
    stopped_ = !sent;
    entry.written = sent.value_or(0);
    if (stopped_ || entry.remaining() == 0) return false;
  }
  backlog_.add(entry.remaining());
  queue_.push_back(std::move(entry));
  return first;
}

FrameWriter::FlushResult FrameWriter::flush() {
  const std::scoped_lock lock(mutex_);
  if (queue_.empty()) return {};
  Gather gather;
  for (Entry& entry : queue_) {
    if (!gather.add(entry)) break;
  }
  const std::optional<size_t> sent = gather.send(stream_);
  if (!sent) return {.moved = true, .drained = drop_all()};

  for (size_t left = *sent; left > 0;) {
    Entry& entry = queue_.front();
    const size_t count = std::min(left, entry.remaining());
    entry.written += count;
    left -= count;
    if (entry.remaining() == 0) queue_.pop_front();
  }
  return {.moved = *sent > 0, .drained = backlog_.remove(*sent), .pending = !queue_.empty()};
}

bool FrameWriter::stop() {
  const std::scoped_lock lock(mutex_);
  return drop_all();
}

size_t FrameWriter::undelivered_bytes() {
  const std::scoped_lock lock(mutex_);
  if (stopped_) return 0;
  int unacknowledged = 0;
  // If the kernel will not say, wait for the peer to hang up.
  if (ioctl(stream_.socket().descriptor(), SIOCOUTQ, &unacknowledged) != 0) unacknowledged = 1;
  return backlog_.bytes() + unacknowledged;
}

bool FrameWriter::drop_all() {
  stopped_ = true;
  queue_.clear();
  return backlog_.remove(backlog_.bytes());
}

}  // namespace drypod::transport::tcp
