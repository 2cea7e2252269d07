#include "drypod/devices/tile/machine/written_lines.h"

#include <atomic>
#include <cstring>

namespace drypod::tile {
namespace {

constexpr uint64_t line_after(uint64_t address) {
  return (address + WrittenLines::kLineBytes - 1) / WrittenLines::kLineBytes;
}

}  // namespace

// Two cores may rightly use different bytes of a line at once, so those at the ends are atomic.
bool WrittenLines::has_none(uint64_t address, uint64_t bytes) const {
  if (marks_ == nullptr || bytes == 0) return false;
  const uint64_t first = address / kLineBytes;
  return std::atomic_ref(marks_[first]).load(std::memory_order_relaxed) != written_ &&
         std::memchr(marks_ + first, written_, line_after(address + bytes) - first) == nullptr;
}

void WrittenLines::add(uint64_t address, uint64_t bytes) const {
  if (marks_ == nullptr || bytes == 0) return;
  const uint64_t first = address / kLineBytes;
  const uint64_t last = line_after(address + bytes) - 1;
  std::atomic_ref(marks_[first]).store(written_, std::memory_order_relaxed);
  std::atomic_ref(marks_[last]).store(written_, std::memory_order_relaxed);
  if (last > first + 1) std::memset(marks_ + first + 1, written_, last - first - 1);
}

void WrittenLines::remove(uint64_t address, uint64_t bytes) const {
  const uint64_t first = line_after(address);
  const uint64_t end = (address + bytes) / kLineBytes;
  if (marks_ != nullptr && end > first) std::memset(marks_ + first, 1 - written_, end - first);
}

void WrittenLines::inherit(uint64_t address, uint64_t bytes, const WrittenLines& from,
                           uint64_t source) const {
  if (marks_ == nullptr || from.marks_ == nullptr || (address - source) % kLineBytes != 0) return;
  const uint64_t first = line_after(address);
  const uint64_t end = (address + bytes) / kLineBytes;
  if (end > first) std::memmove(marks_ + first, from.marks_ + line_after(source), end - first);
}

}  // namespace drypod::tile
