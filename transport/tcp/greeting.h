#pragma once

#include <cstdint>
#include <span>
#include <type_traits>

#include "drypod/core/base/ids.h"
#include "drypod/core/base/versions.h"
#include "drypod/transport/common/short_text.h"

namespace drypod::transport::tcp {

// What hosts say while a job forms, once they have proved the token. Each record travels as it
// lies in memory.

// Covers these records and the frames. Raise it when either changes.
inline constexpr uint32_t kWireVersion = 2;

// The first record in each direction, on every connection. Its size and the place of the versions
// never change, so that a mismatch can be reported as one.
struct Greeting {
  bool is_of_this_version() const {
    return version == kWireVersion && protocol == kProtocolVersion;
  }

  uint32_t version = kWireVersion;
  uint32_t protocol = kProtocolVersion;  // Of what the frames carry.
  // Each end decides for itself: a forwarded port looks like loopback to only one of them.
  uint64_t wants_encryption = 0;
  uint64_t job = 0;   // Between joiners: the random id that host 0 gave the job.
  HostId host = 0;    // From one joiner to another: its id.
  uint32_t port = 0;  // To host 0: where the joiner accepts other joiners.
  MachineName machine;
};

// Host 0's answer to a joiner. Unless it is a refusal, one HostEntry a host follows.
struct JoinReply {
  using Refusal = ShortText<128>;

  uint64_t job = 0;
  HostId host = 0;
  int32_t hosts = 0;
  int64_t silence_limit_ms = 0;
  Refusal refusal;
};

struct HostEntry {
  using ListenAddress = ShortText<64>;

  MachineName machine;
  ListenAddress address;  // Empty for host 0.
};

template <typename Record>
  requires std::has_unique_object_representations_v<Record>
auto bytes_of(Record& record) {
  if constexpr (std::is_const_v<Record>) {
    return std::as_bytes(std::span(&record, 1));
  } else {
    return std::as_writable_bytes(std::span(&record, 1));
  }
}

}  // namespace drypod::transport::tcp
