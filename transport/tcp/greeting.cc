#include "transport/tcp/greeting.h"

#include "transport/common/little_endian.h"

namespace drypod::transport::tcp {
namespace {

constexpr uint64_t kMagic = 0x0a0d646f70797264;  // "drypod\r\n"

}  // namespace

std::optional<Greeting> Greeting::decode(std::span<const std::byte, kBytes> bytes) {
  const std::byte* cursor = bytes.data();
  if (get<uint64_t>(cursor) != kMagic) return std::nullopt;
  return Greeting{.version = get<uint32_t>(cursor),
                  .job = get<uint64_t>(cursor),
                  .host = get<HostId>(cursor),
                  .hosts = get<int32_t>(cursor),
                  .port = get<uint32_t>(cursor)};
}

Greeting::Bytes Greeting::encode() const {
  Bytes bytes;
  std::byte* cursor = bytes.data();
  put(cursor, kMagic);
  put(cursor, version);
  put(cursor, job);
  put(cursor, host);
  put(cursor, hosts);
  put(cursor, port);
  return bytes;
}

}  // namespace drypod::transport::tcp
