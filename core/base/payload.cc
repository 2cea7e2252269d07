#include "drypod/core/base/payload.h"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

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

Payload Payload::zeroed(size_t size) {
  constexpr size_t kAlignment = 64;
  size_t room = size + kAlignment;
  void* memory = std::calloc(room, 1);
  if (memory == nullptr) throw std::bad_alloc();
  std::shared_ptr<void> owner(memory, std::free);
  return adopt(std::move(owner),
               {static_cast<std::byte*>(std::align(kAlignment, size, memory, room)), size});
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

Payload Payload::adopt(std::shared_ptr<void> owner, std::span<std::byte> bytes) {
  Payload payload = borrow(bytes);
  payload.owner_ = std::move(owner);
  return payload;
}

}  // namespace drypod
