#include "drypod/transport/common/loss.h"

#include <fmt/core.h>

#include "drypod/transport/common/frame.h"
#include "drypod/transport/common/little_endian.h"

namespace drypod::transport {

Loss Loss::decode(const Message& notice, HostId sender, const Transport& end) {
  if (notice.header.size() < sizeof(HostId)) throw FrameError("it sent a truncated frame");
  const auto* cursor = reinterpret_cast<const std::byte*>(notice.header.data());
  Loss loss{get<HostId>(cursor), notice.header.substr(sizeof(HostId))};
  if (loss.host < 0 || loss.host >= end.hosts()) throw FrameError("it named an unknown host");
  if (loss.host != end.self()) return loss;
  return {sender,
          fmt::format("it gave up on {}, saying that {}", end.describe(loss.host), loss.reason)};
}

Message Loss::encode() const {
  Message notice{std::string(sizeof host, '\0') + reason.substr(0, kMaxNoticeBytes - sizeof host)};
  std::byte* cursor = header_bytes_of(notice).data();
  put(cursor, host);
  return notice;
}

}  // namespace drypod::transport
