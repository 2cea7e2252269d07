#include "drypod/devices/timing/tracer.h"

#include <algorithm>
#include <bit>
#include <type_traits>

namespace drypod::timing {

template <typename Entry>
uint32_t Tracer::intern(const Entry& entry, std::vector<Entry>& table, Index<Entry>& index) {
  static_assert(std::has_unique_object_representations_v<Entry>);
  const auto [found, is_new] =
      index.try_emplace(std::bit_cast<typename Index<Entry>::key_type>(entry), table.size());
  if (is_new) table.push_back(entry);
  return found->second;
}

Name Tracer::name(std::string_view text) {
  const auto known = std::ranges::find(trace_.names, text);
  if (known != trace_.names.end()) return known - trace_.names.begin();
  trace_.names.emplace_back(text);
  return trace_.names.size() - 1;
}

void Tracer::signal(const Signal& signal) {
  add(Step::kSignal, intern(signal, trace_.signals, signals_));
}

void Tracer::wait(const Wait& wait) { add(Step::kWait, intern(wait, trace_.waits, waits_)); }

void Tracer::transfer(const TracedTransfer& transfer) {
  add(Step::kTransfer, intern(transfer, trace_.transfers, transfers_));
}

void Tracer::finish(std::string& bytes) {
  flush();
  encode(trace_, bytes);
}

void Tracer::flush() {
  if (pending_.cycles <= 0) return;
  trace_.steps.push_back({Step::kWork, intern(pending_, trace_.works, works_)});
  pending_ = {};
}

void Tracer::add(Step::Kind kind, uint32_t index) {
  flush();
  trace_.steps.push_back({kind, index});
}

}  // namespace drypod::timing
