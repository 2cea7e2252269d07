#pragma once

#include <cstddef>
#include <deque>
#include <mutex>

#include "drypod/transport/common/backlog.h"
#include "drypod/transport/common/frame.h"
#include "drypod/transport/tcp/stream.h"

namespace drypod::transport::tcp {

// Writes frames to a stream, and queues what the kernel will not take. Thread-safe.
// After a write error it drops everything; the reading side finds out why the peer has gone.
class FrameWriter {
 public:
  struct FlushResult {
    bool moved = false;
    bool drained = false;  // A congestion ended.
    bool pending = false;  // Call `flush` again once the socket is writable.
  };

  // The stream must stay open until `stop`.
  explicit FrameWriter(Stream& stream) : stream_(stream) {}

  // Writes on the calling thread, unless earlier frames wait. Returns true if this frame is the
  // first to wait: the caller must then see that `flush` is called.
  bool write(FrameKind kind, Message message);
  FlushResult flush();
  // Drops all frames, now and from now on. Returns whether that ended a congestion.
  bool stop();

  bool congested() const { return backlog_.congested(); }
  // Counts what is queued here, and what the peer's kernel has not acknowledged.
  size_t undelivered_bytes();

 private:
  struct Entry {
    FramePrefix::Bytes prefix;
    Message message;
    size_t written = 0;

    size_t remaining() const;
  };
  class Gather;

  bool drop_all();

  Stream& stream_;
  Backlog backlog_;
  std::mutex mutex_;
  std::deque<Entry> queue_;
  bool stopped_ = false;
};

}  // namespace drypod::transport::tcp
