#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "core/ids.h"

namespace drypod::transport::tcp {

// Covers the handshake and the frames. Raise it when either changes.
inline constexpr uint32_t kWireVersion = 1;

// The first bytes in each direction between a joiner and host 0, and from one joiner to another.
// The layout is the same in every version, so that a mismatch can be reported as one.
struct Greeting {
  static constexpr size_t kBytes = 32;
  using Bytes = std::array<std::byte, kBytes>;

  // Returns nothing if the magic is wrong.
  static std::optional<Greeting> decode(std::span<const std::byte, kBytes> bytes);
  Bytes encode() const;

  uint32_t version = kWireVersion;
  uint64_t job = 0;   // Drawn by host 0 to tell jobs apart. Zero from a joiner that has none yet.
  HostId host = 0;    // The joiner's id: given by host 0, then shown to other joiners.
  int32_t hosts = 0;  // From host 0: the size of the job.
  uint32_t port = 0;  // To host 0: where the joiner accepts other joiners.
};

}  // namespace drypod::transport::tcp
