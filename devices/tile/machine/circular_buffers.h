#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "drypod/devices/tile/machine/program.h"
#include "drypod/devices/tile/machine/slot_queue.h"

namespace drypod::tile {

// The circular buffers of one core. The counts are shared, and the pointers are in each processor's
// own context. Only the core's thread may call it. Calls throw Fault for a buffer that the core
// lacks, or a wait that cannot end.
class CircularBuffers {
 public:
  // `plan` outlives it.
  explicit CircularBuffers(const CorePlan& plan);

  void set_up(abi::Context& context) const;
  const Image::CircularBuffer& plan(uint32_t index) const { return ring(index).plan; }
  Format format(uint32_t index) const { return static_cast<Format>(plan(index).format()); }
  const SlotQueue& pages(uint32_t index) const { return ring(index).pages; }
  // Rises whenever a count does.
  int64_t version() const { return version_; }
  // "2 pages of circular buffer 0, which has 1 of 4 filled"
  std::string describe(uint32_t index, uint32_t pages) const;

  // These return false if the caller must wait. A query may ask for more pages than the buffer has.
  bool reserve(Issuer& issuer, uint32_t index, uint32_t pages, bool is_query);
  bool wait(Issuer& issuer, uint32_t index, uint32_t pages, bool is_query);

  void push(Issuer& issuer, uint32_t index, uint32_t pages);
  void pop(Issuer& issuer, uint32_t index, uint32_t pages);

  // For kernels that keep their own pointers, and the counts of pushed and of popped pages in
  // registers. Reading a count orders the reader after all that it counts.
  bool has(uint32_t index) const { return index < rings_.size() && rings_[index]; }
  uint32_t count(Issuer& issuer, uint32_t index, bool of_pushes) const;
  void set_count(Issuer& issuer, uint32_t index, bool of_pushes, uint32_t value);

  // Call once no core can run. Reports the buffers whose pushes and pops do not match.
  void report_imbalance(FindingCollector& findings) const;

 private:
  struct Ring {
    const Image::CircularBuffer& plan;
    SlotQueue pages;
    std::optional<ProcessorSite> producer;
    std::optional<ProcessorSite> consumer;
    std::optional<ProcessorSite> unawaited_pop;  // the first pop of what no wait had seen
  };

  Ring& ring(uint32_t index) const;
  void move(Issuer& issuer, Ring& ring, bool pushes, uint32_t pages);
  static void check_size(const Ring& ring, uint32_t pages, std::string_view verb);
  static void claim(const Issuer& issuer, const Ring& ring, std::optional<ProcessorSite>& owner,
                    bool pushes);
  static void advance(const Issuer& issuer, const Ring& ring, abi::CircularBufferView& view,
                      uint32_t& pointer, uint32_t pages);
  static void report_unawaited_pop(const Ring& ring, FindingCollector& findings);

  std::array<std::unique_ptr<Ring>, abi::kMostCircularBuffers> rings_;
  int64_t version_ = 0;
};

}  // namespace drypod::tile
