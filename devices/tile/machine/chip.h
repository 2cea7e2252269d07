#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "drypod/devices/tile/machine/chip_memory.h"
#include "drypod/devices/tile/machine/dram.h"
#include "drypod/devices/tile/machine/l1.h"
#include "drypod/devices/tile/machine/program.h"

namespace drypod::tile {

// The far end of a transfer: some bytes of a core's L1, or of a tensor in DRAM.
struct Endpoint {
  L1* l1 = nullptr;
  DramTensor* tensor = nullptr;
  uint32_t address = 0;
  DramTensor::Span span;
  WrittenLines written;  // of the whole L1 or bank

  // Whether a write to it lands in one piece, so that it can serve as a signal.
  bool is_flag() const { return l1 != nullptr && span.bytes <= abi::kL1Alignment; }
  void record(const Access& access, const VectorClock& clock) const;
};

// A chip's memory as the NoC reaches it during one run: with that run's tensors bound, and its
// accesses recorded. Any thread may call it.
class Chip {
 public:
  struct Setup {
    const Geometry& geometry;
    ChipMemory memory;
    const Program& program;
    const std::vector<CorePlan>& cores;
    const std::vector<Payload>& bindings;
    uint32_t position;
    FindingCollector& findings;
    std::function<void(uint32_t core)> wake;
  };

  // Copies operands into L1, sets the semaphores, and zeroes the results in DRAM. What `setup`
  // refers to outlives the chip.
  explicit Chip(Setup setup);

  bool runs_firmware() const { return setup_.program.is_launch(); }
  const Geometry& geometry() const { return setup_.geometry; }
  L1& l1(uint32_t core) { return l1_[core]; }
  const Program& program() const { return setup_.program; }
  const ChipMemory& memory() const { return setup_.memory; }
  uint32_t position() const { return setup_.position; }
  // Only a launch of ttnn has routers.
  std::optional<uint32_t> router_at(uint64_t address) const;

  // These throw Fault if the bytes are not there, or may not be used so.
  Endpoint resolve(uint64_t address, uint32_t bytes, bool writes, ProcessorSite where);
  // The cores in a multicast's rectangle, the sender among them.
  std::vector<uint32_t> cores_in(uint64_t address, uint32_t noc) const;
  Endpoint in_l1(uint32_t core, uint64_t address, uint32_t bytes, bool writes, ProcessorSite where);

  // These make a write take effect. `clock` is the sender's, or null if no clocks are kept.
  void land(const Endpoint& target, const std::byte* data, const Access& access,
            const VectorClock* clock) const;
  void land_increment(const Endpoint& target, uint32_t amount, const Access& access,
                      const VectorClock* clock) const;

  // Copies the results that lie in L1 to their bindings.
  void save_results();
  // What a tensor of a tile program holds now, in its own layout.
  std::vector<std::byte> contents(int binding);

 private:
  void bind(int binding);
  void move_pages(int binding, std::span<std::byte> bytes, bool into_l1);
  Endpoint in_dram(uint32_t bank, uint64_t address, uint32_t bytes, bool writes);

  Setup setup_;

  std::deque<L1> l1_;
  std::deque<DramTensor> dram_;
  // Kept DRAM, as a tensor with one page in each bank. It serves the addresses of no binding.
  Image::Tensor banks_plan_;
  std::optional<DramTensor> banks_;
};

}  // namespace drypod::tile
