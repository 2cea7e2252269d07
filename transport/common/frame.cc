#include "drypod/transport/common/frame.h"

#include <fmt/core.h>

#include <new>

#include "drypod/transport/common/little_endian.h"

namespace drypod::transport {
namespace {

constexpr uint64_t kLeastPlacedBytes = 64 << 10;

template <typename Allocate>
auto within_memory(const FramePrefix& prefix, const Allocate& allocate) {
  try {
    return allocate();
  } catch (const std::bad_alloc&) {
    throw FrameError(fmt::format("it sent a message of {} bytes, which does not fit in memory",
                                 prefix.header_bytes + prefix.payload_bytes));
  }
}

bool has_known_form(const FramePrefix& prefix) {
  switch (prefix.kind) {
    case FrameKind::kMessage:
      return true;
    case FrameKind::kLoss:
      return prefix.header_bytes <= kMaxNoticeBytes && prefix.payload_bytes == 0;
    case FrameKind::kGoodbye:
    case FrameKind::kAbandon:
    case FrameKind::kBeat:
      return prefix.header_bytes == 0 && prefix.payload_bytes == 0;
  }
  return false;
}

}  // namespace

FramePrefix FramePrefix::decode(std::span<const std::byte, kBytes> bytes) {
  const std::byte* cursor = bytes.data();
  const FramePrefix prefix{.kind = FrameKind{get<uint32_t>(cursor)},
                           .header_bytes = get<uint64_t>(cursor),
                           .payload_bytes = get<uint64_t>(cursor)};
  if (!has_known_form(prefix)) throw FrameError("it sent bytes that are not a frame");
  if (prefix.header_bytes > kMaxHeaderBytes) {
    throw FrameError(fmt::format("it sent a header of {} bytes, and the limit is {}",
                                 prefix.header_bytes, kMaxHeaderBytes));
  }
  if (prefix.payload_bytes > kMaxPayloadBytes) {
    throw FrameError(fmt::format("it sent a payload of {} bytes, and the limit is {}",
                                 prefix.payload_bytes, kMaxPayloadBytes));
  }
  return prefix;
}

FramePrefix::Bytes FramePrefix::encode() const {
  Bytes bytes;
  std::byte* cursor = bytes.data();
  put(cursor, static_cast<uint32_t>(kind));
  put(cursor, header_bytes);
  put(cursor, payload_bytes);
  return bytes;
}

std::string FramePrefix::allocate_header() const {
  return within_memory(*this, [&] { return std::string(header_bytes, '\0'); });
}

Payload FramePrefix::allocate_payload(Receiver* receiver, HostId from,
                                      std::string_view header) const {
  if (receiver != nullptr && payload_bytes >= kLeastPlacedBytes) {
    Payload placed = receiver->place(from, header, payload_bytes);
    if (placed.size() == payload_bytes) return placed;
  }
  return within_memory(*this, [&] { return Payload::allocate(payload_bytes); });
}

}  // namespace drypod::transport
