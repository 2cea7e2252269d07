#include "core/payload.h"

#include <algorithm>
#include <new>

namespace drypod {

Payload Payload::allocate(size_t size) {
  static constexpr std::align_val_t kCacheLine{64};
  Payload payload;
  if (size == 0) return payload;
  void* memory = ::operator new(size, kCacheLine);
  payload.owner_ = {memory, [](void* owned) { ::operator delete(owned, kCacheLine); }};
  payload.bytes_ = {static_cast<std::byte*>(memory), size};
  return payload;
}

Payload Payload::copy_of(std::span<const std::byte> bytes) {
  Payload payload = allocate(bytes.size());
  std::ranges::copy(bytes, payload.data());
  return payload;
}

Payload Payload::borrow(std::span<std::byte> bytes) {
  Payload payload;
  payload.bytes_ = bytes;
  return payload;
}

}  // namespace drypod
