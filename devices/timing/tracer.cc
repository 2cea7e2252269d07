#include "drypod/devices/timing/tracer.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <type_traits>

namespace drypod::timing {
namespace {

template <typename Entry>
std::string_view bytes_of(const Entry& entry) {
  static_assert(std::has_unique_object_representations_v<Entry>);
  return {reinterpret_cast<const char*>(&entry), sizeof entry};
}

}  // namespace

// Open addressing, since a node for each entry would cost more than a small kernel does.
template <typename Entry>
uint32_t Tracer::Index::find_or_add(std::vector<Entry>& table, const Entry& entry) {
  const auto slot_of = [&](const Entry& sought) -> uint32_t& {
    for (size_t i = std::hash<std::string_view>()(bytes_of(sought));; ++i) {
      uint32_t& slot = slots_[i & (slots_.size() - 1)];
      if (slot == 0 || bytes_of(table[slot - 1]) == bytes_of(sought)) return slot;
    }
  };
  if (slots_.size() <= 2 * table.size()) {
    slots_.assign(std::max<size_t>(32, 4 * slots_.size()), 0);
    table.reserve(slots_.size() / 2);
    for (uint32_t i = 0; i < table.size(); ++i) slot_of(table[i]) = i + 1;
  }
  uint32_t& slot = slot_of(entry);
  if (slot == 0) {
    table.push_back(entry);
    slot = table.size();
  }
  return slot - 1;
}

Name Tracer::name(std::string_view text) {
  const auto known = std::ranges::find(trace_.names, text);
  if (known != trace_.names.end()) return known - trace_.names.begin();
  trace_.names.emplace_back(text);
  return trace_.names.size() - 1;
}

void Tracer::signal(const Signal& signal) {
  add(Step::kSignal, signals_.find_or_add(trace_.signals, signal));
}

void Tracer::transfer(const Transfer& transfer) { insert(position(), transfer); }

void Tracer::wait(const Wait& wait) { add(Step::kWait, waits_.find_or_add(trace_.waits, wait)); }

void Tracer::enter_scope(Name name) { add(Step::kEnterScope, name); }

void Tracer::leave_scope() { add(Step::kLeaveScope, 0); }

size_t Tracer::position() {
  flush();
  return trace_.steps.size();
}

void Tracer::insert(size_t position, const Transfer& transfer) {
  trace_.steps.insert(trace_.steps.begin() + static_cast<std::ptrdiff_t>(position),
                      {Step::kTransfer, transfers_.find_or_add(trace_.transfers, transfer)});
}

void Tracer::finish(std::string& bytes) {
  flush();
  encode(trace_, bytes);
}

void Tracer::flush() {
  if (pending_.cycles <= 0) return;
  trace_.steps.push_back({Step::kWork, works_.find_or_add(trace_.works, pending_)});
  pending_ = {};
}

void Tracer::add(Step::Kind kind, uint32_t index) {
  flush();
  trace_.steps.push_back({kind, index});
}

}  // namespace drypod::timing
