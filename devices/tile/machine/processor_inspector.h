#pragma once

#include <functional>

#include "drypod/devices/interface/inspector.h"
#include "drypod/devices/tile/machine/processor.h"

namespace drypod::tile {

// Shows one processor of a Tensix core. Its variables are the core's circular buffers (`cb0`), a
// tile program's tensors and runtime arguments (`args`), the words of `l1`, and its `registers`.
class ProcessorInspector final : public devices::Inspector {
 public:
  // `processor` outlives it.
  ProcessorInspector(const Processor& processor, const ProcessorPlan& plan)
      : processor_(processor), core_(processor.core_), l1_(processor.l1_), plan_(plan) {}

  CoreId id() const override;
  const devices::DebugInfo& kernel() const override { return core_.chip.program().debug_info(); }
  std::string name() const override;
  devices::Extent locate(CoreId core, const memory::Ref& ref) const override;
  devices::BufferInfo describe_buffer(devices::Address buffer) const override;
  devices::Address own_semaphore(int32_t index) const override {
    return processor_.issuer_.counter(index);
  }
  std::string semaphore_name(devices::Address semaphore) const override;
  bool counts_bytes(devices::Address /*semaphore*/) const override { return false; }
  std::string owner_name(CoreId owner) const override;
  uint32_t epoch() const override { return 0; }

  int number() const override { return core_.number; }
  Status status() const override;
  uint32_t next_site() const override;
  std::vector<uint32_t> call_sites() const override;
  bool has_mixed_lines() const override { return true; }
  std::vector<Variable> variables() const override;
  std::vector<uint32_t> read(size_t variable, int64_t first, int64_t rows) const override;
  std::vector<Count> semaphores() const override;
  bool is_part_of(CoreId core, const memory::Ref& ref, std::string_view name) const override;
  std::optional<Nan> find_nan(size_t pc, std::span<const Touch> touched) override;
  std::vector<Finding> take_findings() override { return core_.findings.take_new(); }

 private:
  struct Binding {
    Variable variable;
    std::function<std::vector<uint32_t>()> read;  // all of it
  };

  // Null if the address is in no tensor of a tile program.
  const Image::Tensor* tensor_at(int64_t dram_address) const;
  // Nothing if no kernel has said, as in a launch of ttnn that only moves data.
  std::optional<Format> format_of(const Image::CircularBuffer& buffer) const;
  Binding bind_buffer(const Image::CircularBuffer& buffer) const;
  Binding bind_tensor(int binding) const;
  std::vector<Binding> bindings() const;

  const Processor& processor_;
  CoreResources& core_;
  L1& l1_;
  ProcessorPlan plan_;
  // Of the last instruction that had a line.
  mutable uint32_t last_site_ = 0;
  mutable std::vector<uint32_t> last_callers_;
};

}  // namespace drypod::tile
