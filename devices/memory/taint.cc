#include "drypod/devices/memory/taint.h"

#include <algorithm>
#include <cstring>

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

void Taint::mark_all(int64_t elements, const Origin& origin) {
  mask.resize(elements);
  const Cause cause = origin.cause();
  for (uint8_t& element : mask) element |= cause;
  add_origin(origin);
}

void Taint::trim() {
  // Eight elements at a time, until every cause has been seen.
  const uint8_t expected = causes();
  uint8_t present = 0;
  for (size_t i = 0; i < mask.size() && present != expected; i += sizeof(uint64_t)) {
    uint64_t word = 0;
    if (i + sizeof word <= mask.size()) {
      std::memcpy(&word, &mask[i], sizeof word);
    } else {
      std::memcpy(&word, &mask[i], mask.size() - i);
    }
    for (; word != 0; word >>= 8U) present |= static_cast<uint8_t>(word);
  }
  std::erase_if(origins, [&](const Origin& origin) { return (present & origin.cause()) == 0; });
  if (origins.empty()) mask.clear();
}

}  // namespace drypod::memory
