#include "drypod/scheduler/worker/moves.h"

#include <algorithm>
#include <cstring>

namespace drypod::scheduler {
namespace {

// Walks through the bytes of a pattern.
class Cursor {
 public:
  Cursor(const Payload& memory, const Region* pattern)
      : region_(pattern != nullptr ? *pattern : Region{.run = std::ssize(memory.bytes())}),
        base_(memory.data()),
        index_(Dims::filled(region_.counts.size(), 0)),
        next_(base_),
        left_(region_.run) {}

  std::byte* next() const { return next_; }
  // In the present run; 0 at the end.
  int64_t left() const { return left_; }

  void skip(int64_t bytes) {
    next_ += bytes;
    left_ -= bytes;
    if (left_ > 0 || !advance(index_, region_.counts)) return;
    next_ = base_ + dot(index_, region_.strides);
    left_ = region_.run;
  }

 private:
  Region region_;
  std::byte* base_;
  Dims index_;
  std::byte* next_;
  int64_t left_;
};

}  // namespace

void fill_bytes(const Payload& target, std::string_view pattern) {
  if (target.empty()) return;
  size_t filled = std::min(pattern.size(), target.size());
  std::memcpy(target.data(), pattern.data(), filled);
  for (; filled < target.size(); filled *= 2) {
    std::memcpy(target.data() + filled, target.data(), std::min(filled, target.size() - filled));
  }
}

void copy_bytes(const Payload& source, const Region* source_pattern, const Payload& target,
                const Region* target_pattern) {
  Cursor from(source, source_pattern);
  Cursor to(target, target_pattern);
  while (const int64_t bytes = std::min(from.left(), to.left())) {
    std::memmove(to.next(), from.next(), bytes);
    from.skip(bytes);
    to.skip(bytes);
  }
}

}  // namespace drypod::scheduler
