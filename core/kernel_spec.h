#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/dims.h"
#include "core/element_type.h"
#include "core/finding.h"

namespace drypod {

struct ArraySpec {
  ElementType type = ElementType::kF32;
  Dims shape;
  bool on_core = false;

  // In emulated memory.
  int64_t bytes() const { return shape.product() * storage_bytes(type); }
};

// A kernel before it is compiled; core/proto/kernel.proto explains the fields.
struct KernelSpec {
  std::string name;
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
};

}  // namespace drypod
