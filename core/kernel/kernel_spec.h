#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "drypod/core/findings/finding.h"
#include "drypod/core/pod/chip_spec.h"
#include "drypod/core/tensor/dims.h"
#include "drypod/core/tensor/element_type.h"
#include "drypod/core/tensor/layout.h"

namespace drypod {

struct ArraySpec {
  ElementType type = ElementType::kF32;
  Dims shape;
  bool on_core = false;
  bool is_unused = false;
  Layout layout = Layout::kRowMajor;
  bool is_copied = false;

  // In emulated memory.
  int64_t bytes() const { return bytes_in(layout, type, shape); }

  friend bool operator==(const ArraySpec&, const ArraySpec&) = default;
};

// A kernel before it is compiled; core/proto/kernel.proto explains the fields.
struct KernelSpec {
  std::string name;
  Family family = Family::kMegacore;
  std::string module;
  std::vector<ArraySpec> operands;
  std::vector<ArraySpec> results;
  std::map<int, int> aliases;
  bool has_communication = false;
  std::optional<int> collective_id;
  bool skip_device_barrier = false;
  std::optional<int64_t> vmem_limit_bytes;
  std::vector<std::string> argument_names;
  Stack call_stack;
  bool is_xla_collective = false;

  // Bindings are the operands, then the results.
  int bindings() const { return static_cast<int>(operands.size() + results.size()); }
  bool is_operand(int binding) const { return binding < std::ssize(operands); }
  const ArraySpec& array(int binding) const {
    return is_operand(binding) ? operands[binding] : results[binding - operands.size()];
  }
  // The operand that a result aliases, or else the binding itself.
  int owner_of(int binding) const {
    for (const auto& [operand, result] : aliases) {
      if (std::ssize(operands) + result == binding) return operand;
    }
    return binding;
  }
  // Throws InputError if an alias names an array that is not there.
  void check_aliases() const;

  friend bool operator==(const KernelSpec&, const KernelSpec&) = default;
};

}  // namespace drypod
