#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>

#include "drypod/transport/transport.h"

namespace drypod::transport {

// Between processes, a message travels as a frame: a prefix, the header, the payload.

inline constexpr uint64_t kMaxHeaderBytes = uint64_t{1} << 30;
inline constexpr uint64_t kMaxPayloadBytes = uint64_t{256} << 30;
inline constexpr uint64_t kMaxNoticeBytes = 1024;

// Four letters each, so that stray bytes are unlikely to pass for a frame.
enum class FrameKind : uint32_t {
  kMessage = 0x4753454d,  // "MESG"
  kGoodbye = 0x45594247,  // "GBYE": the sender has closed, and nothing follows.
  kAbandon = 0x444e4241,  // "ABND": the sender was destroyed without closing.
  kBeat = 0x54414542,     // "BEAT": the sender is alive.
  kLoss = 0x54534f4c,     // "LOST": the header is a Loss.
};

// The peer sent something that cannot be received.
class FrameError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct FramePrefix {
  static constexpr size_t kBytes = 20;
  using Bytes = std::array<std::byte, kBytes>;

  static FramePrefix of(FrameKind kind, const Message& message) {
    return {kind, message.header.size(), message.payload.size()};
  }

  // Throws FrameError for an unknown kind, or a size past its limit.
  static FramePrefix decode(std::span<const std::byte, kBytes> bytes);
  Bytes encode() const;

  // These return room for the parts, to be filled. They throw FrameError if memory runs out.
  std::string allocate_header() const;
  // `receiver`, unless it is null, may choose the memory.
  Payload allocate_payload(Receiver* receiver, HostId from, std::string_view header) const;

  FrameKind kind = FrameKind::kMessage;
  uint64_t header_bytes = 0;
  uint64_t payload_bytes = 0;
};

inline std::span<std::byte> header_bytes_of(Message& message) {
  return std::as_writable_bytes(std::span(message.header));
}

}  // namespace drypod::transport
