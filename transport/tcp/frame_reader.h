#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "drypod/transport/common/frame.h"

namespace drypod::transport::tcp {

struct Frame {
  FrameKind kind;
  Message message;
};

// Cuts a byte stream into frames. Small ones pass through a buffer, so that one read brings many;
// the bulk of a large one is read straight into its message. For one thread at a time.
//
// Read into `space`, call `commit`, then call `next` until it returns nothing.
class FrameReader {
 public:
  // Never empty.
  std::span<std::byte> space();
  void commit(size_t bytes);
  // `receiver` is asked where to put the payloads that come from `peer`. Throws FrameError, after
  // which the reader is of no further use.
  std::optional<Frame> next(Receiver* receiver = nullptr, HostId peer = 0);

 private:
  static constexpr size_t kBufferBytes = size_t{64} << 10;

  // The unfilled part of the current frame's header, or else of its payload.
  std::span<std::byte> gap();
  // Returns whether there is no gap left.
  bool fill_from_buffer();
  bool reads_in_place() { return gap().size() >= kBufferBytes / 4; }

  FramePrefix prefix_;
  std::optional<Frame> frame_;  // Its prefix has come, but not all the rest.
  size_t filled_ = 0;           // Of its header and payload together.
  size_t begin_ = 0;            // The bytes from here to `end_` are yet to be parsed.
  size_t end_ = 0;
  std::array<std::byte, kBufferBytes> buffer_;
};

}  // namespace drypod::transport::tcp
