#include "drypod/devices/checks/validation.h"

#include <algorithm>
#include <set>

namespace drypod::checks {
namespace {

// Far above any count that a kernel can reach, and far below overflow when a log's are added up.
constexpr int64_t kLargestAmount = int64_t{1} << 40;

using Lookup = std::function<const DebugInfo*(ChipId)>;

bool is_amount(int64_t amount) { return amount >= -kLargestAmount && amount <= kLargestAmount; }

bool is_semaphore(const Address& address, const Lookup& symbols) {
  const DebugInfo* const kernel = symbols(address.owner.chip);
  return kernel != nullptr && address.index >= 0 && address.index < kernel->semaphore_count();
}

bool is_inside_buffer(const Access& access, const Lookup& symbols) {
  const DebugInfo* const kernel = symbols(access.buffer.owner.chip);
  const int32_t index = access.buffer.index;
  return kernel != nullptr && index >= 0 && index < std::ssize(kernel->buffers) &&
         is_well_formed(access.region) && access.region.end() <= kernel->buffers[index].bytes();
}

bool has_its_epochs(const Access& access, const std::vector<Event>& events) {
  if (access.begin > events.size()) return false;
  if (access.is_signalled) {
    return access.begin > 0 && events[access.begin - 1].kind == Event::Kind::kArrival;
  }
  return access.end == kNoEpoch || (access.end >= access.begin && access.end <= events.size());
}

}  // namespace

bool is_well_formed(const CoreLog& log, const Lookup& symbols) {
  const DebugInfo* const kernel = symbols(log.core.chip);
  if (kernel == nullptr) return false;
  const auto is_carried = [&](const CoreLog::Carried& carried) {
    return is_semaphore({log.core, carried.semaphore}, symbols) && is_amount(carried.count);
  };
  const auto is_event = [&](const Event& event) {
    const bool is_own = event.kind == Event::Kind::kWait || event.kind == Event::Kind::kRead;
    return event.site < kernel->sites.size() && is_semaphore(event.semaphore, symbols) &&
           is_amount(event.amount) &&
           (event.amount >= 0 || is_own || event.kind == Event::Kind::kSignal) &&
           (!is_own || event.semaphore.owner == log.core);
  };
  const auto is_access = [&](const Access& access) {
    return access.site < kernel->sites.size() && is_inside_buffer(access, symbols) &&
           (log.is_packed() || has_its_epochs(access, log.events));
  };
  return std::ranges::all_of(log.carried, is_carried) &&
         std::ranges::all_of(log.events, is_event) && std::ranges::all_of(log.accesses, is_access);
}

bool is_well_formed(const Outcome& outcome, const Lookup& symbols) {
  std::set<CoreId> cores;
  return std::ranges::all_of(outcome.logs, [&](const CoreLog& log) {
    return cores.insert(log.core).second && is_well_formed(log, symbols);
  });
}

}  // namespace drypod::checks
