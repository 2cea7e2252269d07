#include "drypod/devices/tile/order/shadow_memory.h"

#include <algorithm>

namespace drypod::tile {
namespace {

using Kind = Access::Kind;

bool precedes(const Access& earlier, const Access& later, const VectorClock& clock) {
  if (earlier.route == 0) return clock.covers(earlier.end);
  return earlier.route == later.route || clock.covers(earlier.end) ||
         clock.covers({earlier.route, earlier.end.time});
}

bool may_race(const Access& a, const Access& b) {
  if (a.kind == Kind::kIncrement && b.kind == Kind::kIncrement) return false;
  // A load that meets a signal is a poll, not a race.
  if ((a.kind == Kind::kLoad && b.is_signal()) || (b.kind == Kind::kLoad && a.is_signal())) {
    return false;
  }
  return a.writes() || b.writes();
}

}  // namespace

ShadowMemory::Cells::iterator ShadowMemory::split_at(int64_t offset) {
  const auto next = cells_.lower_bound(offset);
  if (next == cells_.begin() || (next != cells_.end() && next->first == offset)) return next;
  Cell& before = std::prev(next)->second;
  if (before.end <= offset) return next;
  const auto rest = cells_.emplace_hint(next, offset, before);
  before.end = offset;
  return rest;
}

void ShadowMemory::record(int64_t begin, int64_t end, const Access& access,
                          const VectorClock& clock, std::vector<Conflict>& conflicts) {
  if (begin >= end) return;
  const auto compare = [&](const Access& earlier, int64_t offset) {
    if (!may_race(earlier, access) || precedes(earlier, access, clock)) return;
    const bool is_new = std::ranges::none_of(conflicts, [&](const Conflict& conflict) {
      return conflict.earlier.site == earlier.site && conflict.earlier.kind == earlier.kind;
    });
    if (is_new) conflicts.push_back({earlier, offset});
  };
  const bool replaces_all = access.writes() && access.kind != Kind::kIncrement;

  auto cell = split_at(begin);
  auto first = cells_.end();
  for (int64_t offset = begin; offset < end;) {
    if (cell == cells_.end() || cell->first > offset) {
      const int64_t gap_end = cell == cells_.end() ? end : std::min(end, cell->first);
      cell = cells_.emplace_hint(cell, offset, Cell{.end = gap_end});
    }
    Cell& history = cell->second;
    if (history.end > end) split_at(end);
    if (history.write) compare(*history.write, offset);
    for (const Access& other : history.others) compare(other, offset);

    if (!replaces_all) {
      // Whatever races with an access that this one follows races with this one too.
      std::erase_if(history.others, [&](const Access& other) {
        return other.kind == access.kind &&
               ((other.end.thread == access.end.thread && other.route == access.route) ||
                precedes(other, access, clock));
      });
      history.others.push_back(access);
    }
    if (offset == begin) first = cell;
    offset = history.end;
    ++cell;
  }
  if (!replaces_all) return;
  cells_.erase(std::next(first), cell);
  first->second.end = end;
  first->second.write = access;
  first->second.others.clear();
}

const Access* ShadowMemory::last_write(int64_t offset) const {
  const auto next = cells_.upper_bound(offset);
  if (next == cells_.begin()) return nullptr;
  const Cell& cell = std::prev(next)->second;
  return offset < cell.end && cell.write ? &*cell.write : nullptr;
}

}  // namespace drypod::tile
