#pragma once

#include <cstdint>
#include <deque>
#include <string>

#include "drypod/devices/tile/machine/issuer.h"

namespace drypod::tile {

// A bounded queue of slots that one processor of a core fills and another frees: a circular
// buffer's pages, the source registers, the halves of Dst. Counts are compared modulo 2^16, as on
// the hardware. Only the core's thread may call it.
//
// Each push and pop saves its issuer's clock. A wait joins the clock of the earliest push that
// satisfies it, and a reserve that of the earliest such pop, so neither is ordered after updates
// that merely happened to be done.
class SlotQueue {
 public:
  // `index` is unique within the core, and numbers its counters for the probes.
  SlotQueue(std::string name, uint32_t index, uint32_t capacity)
      : name_(std::move(name)), index_(index), capacity_(capacity), reserved_(capacity) {}

  const std::string& name() const { return name_; }
  uint32_t capacity() const { return capacity_; }
  int64_t pushed() const { return pushed_; }
  int64_t popped() const { return popped_; }
  int64_t awaited() const { return awaited_; }
  // Whether a reserve, or a wait, has shown that the next slot may be used.
  bool is_back_reserved() const { return reserved_ > pushed_; }
  bool is_front_awaited() const { return awaited_ > popped_; }

  // These return false, and do nothing, if the caller must wait.
  bool reserve(Issuer& issuer, uint32_t slots);
  bool wait(Issuer& issuer, uint32_t slots);

  void push(Issuer& issuer, uint32_t slots);
  void pop(Issuer& issuer, uint32_t slots);
  // Orders the issuer after all the pushes so far, or all the pops.
  void observe(Issuer& issuer, bool pushes) const;

 private:
  struct Update {
    int64_t total;
    VectorClock clock;
  };

  void order_after(Issuer& issuer, const std::deque<Update>& updates, int64_t total,
                   CounterKind counter, int64_t amount) const;
  void publish(Issuer& issuer, bool pushes, uint32_t slots);

  std::string name_;
  uint32_t index_;
  uint32_t capacity_;
  int64_t pushed_ = 0;
  int64_t popped_ = 0;
  int64_t reserved_;
  int64_t awaited_ = 0;
  std::deque<Update> pushes_;
  std::deque<Update> pops_;
};

}  // namespace drypod::tile
