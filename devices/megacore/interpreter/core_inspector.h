#pragma once

#include "drypod/devices/interface/inspector.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"

namespace drypod::megacore {

// Shows a TensorCore or a subcore. Its variables are the kernel's references, by their own names.
// The name of a window is its current block, and with "_hbm" after it the whole array.
class CoreInspector final : public devices::Inspector {
 public:
  // `core` outlives it.
  explicit CoreInspector(Interpreter& core) : core_(core), program_(core.program_) {}

  CoreId id() const override { return core_.port().id(); }
  const devices::DebugInfo& kernel() const override { return core_.port().executable().debug; }
  std::string name() const override { return describe_core(id()); }
  devices::Extent locate(CoreId core, const memory::Ref& ref) const override;
  devices::BufferInfo describe_buffer(devices::Address buffer) const override;
  devices::Address own_semaphore(int32_t index) const override { return {id(), index}; }
  std::string semaphore_name(devices::Address semaphore) const override;
  bool counts_bytes(devices::Address semaphore) const override;
  std::string owner_name(CoreId owner) const override { return describe_core(owner); }
  uint32_t epoch() const override { return core_.epoch(); }

  int number() const override { return core_.port().number(); }
  Status status() const override;
  uint32_t next_site() const override;
  bool has_mixed_lines() const override { return false; }
  std::vector<Variable> variables() const override;
  std::vector<uint32_t> read(size_t variable, int64_t first, int64_t rows) const override;
  std::vector<Count> semaphores() const override;
  bool is_part_of(CoreId core, const memory::Ref& ref, std::string_view name) const override;
  std::optional<Nan> find_nan(size_t pc, std::span<const Touch> touched) override;

 private:
  // A part of memory, or else a value of the op that has just made a NaN.
  struct Binding {
    Variable variable;
    memory::Ref ref;
    Register value;
  };

  const devices::DebugInfo& kernel_of(ChipId chip) const;
  bool is_in_scope(int32_t allocation, bool is_semaphores) const;
  std::vector<Binding> bindings() const;
  std::vector<uint32_t> lanes_of(const Register& value) const;

  Interpreter& core_;
  const Program& program_;
  const DebugTables::Operation* culprit_ = nullptr;
  size_t after_culprit_ = 0;
};

}  // namespace drypod::megacore
