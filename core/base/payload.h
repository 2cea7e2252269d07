#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace drypod {

// A shared span of bytes: copies refer to the same memory. Copies may be used and destroyed on
// different threads, but access to the bytes is not synchronised.
class Payload {
 public:
  Payload() = default;

  // Returns `size` uninitialised bytes, which live as long as any copy does.
  static Payload allocate(size_t size);
  // As `allocate`, but zero. Large ones take up memory only as they are written.
  static Payload zeroed(size_t size);
  static Payload copy_of(std::span<const std::byte> bytes);
  // Refers to memory that the caller keeps alive for as long as any copy is in use.
  static Payload borrow(std::span<std::byte> bytes);
  // Refers to memory that `owner` keeps alive.
  static Payload adopt(std::shared_ptr<void> owner, std::span<std::byte> bytes);

  // Shares the memory, and keeps all of it alive.
  Payload slice(size_t offset, size_t size) const {
    Payload part = *this;
    part.bytes_ = bytes_.subspan(offset, size);
    return part;
  }

  std::byte* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  std::span<std::byte> bytes() const { return bytes_; }
  bool is_borrowed() const { return !owner_ && !empty(); }

 private:
  std::shared_ptr<void> owner_;
  std::span<std::byte> bytes_;
};

}  // namespace drypod
