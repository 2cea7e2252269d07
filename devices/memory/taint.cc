#include "drypod/devices/memory/taint.h"

#include <algorithm>
#include <span>

namespace drypod::memory {

Cause Origin::cause() const {
  if (load_site) return kWildAddress;
  if (reason <= Reason::kLeftOver) return kUnwritten;
  if (reason == Reason::kPastTheEnd) return kOutOfBounds;
  return reason == Reason::kRace ? kRace : kBrokenPromise;
}

uint8_t Taint::causes() const {
  uint8_t all = 0;
  for (const Origin& origin : origins) all |= origin.cause();
  return all;
}

void Taint::add_origin(const Origin& origin) {
  if ((causes() & origin.cause()) == 0) origins.push_back(origin);
}

void Taint::add_origins(const Taint& other) {
  for (const Origin& origin : other.origins) add_origin(origin);
}

void Taint::merge(const Taint& other) {
  if (!other.any()) return;
  mask.resize(other.mask.size());
  std::transform(mask.begin(), mask.end(), other.mask.begin(), mask.begin(), std::bit_or<>());
  add_origins(other);
}

void Taint::mark_all(int64_t elements, const Origin& origin) {
  mask.resize(elements);
  const Cause cause = origin.cause();
  for (uint8_t& element : mask) element |= cause;
  add_origin(origin);
}

void Taint::trim() {
  constexpr size_t kChunk = 512;
  const uint8_t expected = causes();
  uint8_t present = 0;
  for (std::span<const uint8_t> rest = mask; !rest.empty() && present != expected;) {
    const std::span<const uint8_t> chunk = rest.first(std::min(kChunk, rest.size()));
    for (const uint8_t element : chunk) present |= element;
    rest = rest.subspan(chunk.size());
  }
  std::erase_if(origins, [&](const Origin& origin) { return (present & origin.cause()) == 0; });
  if (origins.empty()) mask.clear();
}

}  // namespace drypod::memory
