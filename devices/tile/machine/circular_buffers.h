#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "drypod/devices/tile/machine/handoff.h"
#include "drypod/devices/tile/machine/program.h"

namespace drypod::tile {

// The circular buffers of one core. The counts are shared, and the pointers are in each processor's
// own context. Calls throw Fault for a buffer that the core lacks, or a wait that cannot end.
class CircularBuffers {
 public:
  // `plan` outlives it.
  explicit CircularBuffers(const CorePlan& plan);

  void set_up(abi::Context& context) const;
  const BufferPlan& plan(uint32_t index) const { return ring(index).plan; }
  // Rises whenever a count does.
  int64_t version() const { return version_; }
  // "2 pages of circular buffer 0, which has 1 of 4 filled"
  std::string describe(uint32_t index, uint32_t pages) const;

  // These return false if the caller must wait. One that `is_query` may ask for too much.
  bool reserve(Actor& actor, uint32_t index, uint32_t pages, bool is_query);
  bool wait(Actor& actor, uint32_t index, uint32_t pages, bool is_query);

  void push(Actor& actor, abi::Context& context, uint32_t index, uint32_t pages);
  void pop(Actor& actor, abi::Context& context, uint32_t index, uint32_t pages);

  // Once nothing can run.
  void report_imbalance(Witness& witness) const;

 private:
  struct Ring {
    const BufferPlan& plan;
    Handoff pages;
    std::optional<Mark> producer;
    std::optional<Mark> consumer;
    std::optional<Mark> overdraft;  // the first pop of what no wait had seen
  };

  Ring& ring(uint32_t index) const;
  static void check_size(const Ring& ring, uint32_t pages, std::string_view verb);
  static void claim(const Actor& actor, const Ring& ring, std::optional<Mark>& owner, bool pushes);
  static void advance(const Actor& actor, const Ring& ring, abi::CircularBufferView& view,
                      uint32_t& pointer, uint32_t pages);
  static void report_overdraft(const Ring& ring, Witness& witness);

  std::array<std::unique_ptr<Ring>, abi::kMostCircularBuffers> rings_;
  int64_t version_ = 0;
};

}  // namespace drypod::tile
