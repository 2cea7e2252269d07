#include "drypod/devices/megacore/mosaic/upgrade.h"

#include <fmt/format.h>

#include <array>

#include "drypod/core/base/error.h"

namespace drypod::megacore::mosaic {
namespace {

constexpr const char* kSegments = "operandSegmentSizes";

void append_empty_segment(Op& op) {
  std::vector<int64_t> sizes = op.attributes.at(kSegments).integers;
  sizes.push_back(0);
  op.attributes.set(kSegments, std::move(sizes));
}

void wrap_dimension(Op& op) {
  if (op.attributes.has("dimension")) {
    op.attributes.set("dimensions", {op.attributes.integer("dimension")});
  }
}

// Ops came and went with no change of version. The first `wait_dma`, unlike the one that reused its
// name, has no segments.
void replace_retired_op(Op& op) {
  if (op.name == "tpu.wait_dma" && !op.attributes.has(kSegments) && op.operands.size() == 2) {
    op.name = "tpu.wait_dma2";
    op.operands.push_back(op.operands[1]);
    op.attributes.set(kSegments, {1, 1, 1, 0, 0});
  }
}

void add_core_ids(Op& op) {
  const auto count = std::ssize(op.operands);
  const int64_t remote = count == 5 ? 1 : 0;
  if (op.name == "tpu.enqueue_dma") op.attributes.set(kSegments, {1, remote, 1, 1, remote, 0});
  if (op.name == "tpu.sem_signal") op.attributes.set(kSegments, {1, 1, count - 2, 0});
}

void flatten_reduction_dims(Op& op) {
  if (op.name != "vector.multi_reduction") return;
  std::vector<int64_t> dims = op.attributes.at("reduction_dims").integers;
  for (const Attribute& item : op.attributes.at("reduction_dims").items) {
    dims.insert(dims.end(), item.integers.begin(), item.integers.end());
  }
  op.attributes.set("reduction_dims", std::move(dims));
}

void add_dma_priority(Op& op) {
  if (op.name == "tpu.enqueue_dma") op.attributes.set("priority", {0});
}

void list_gather_dimensions(Op& op) {
  if (op.name == "tpu.dynamic_gather") wrap_dimension(op);
}

void list_iota_dimensions(Op& op) {
  if (op.name == "tpu.iota") wrap_dimension(op);
}

void add_wait_targets(Op& op) {
  if (op.name == "tpu.wait_dma2") op.attributes.set(kSegments, {1, 1, 1, 0, 0});
}

void add_subcore_ids(Op& op) {
  if (op.name == "tpu.enqueue_dma" || op.name == "tpu.wait_dma" || op.name == "tpu.sem_signal") {
    append_empty_segment(op);
  }
}

void add_cast_sizes(Op& op) {
  if (op.name == "tpu.reinterpret_cast") {
    op.attributes.set(kSegments, {1, std::ssize(op.operands) - 1, 0});
  }
}

void add_cast_strides(Op& op) {
  if (op.name == "tpu.reinterpret_cast") append_empty_segment(op);
}

// The change adds a flag that reads as false when absent, or concerns nothing that we run.
void keep(Op&) {}

struct Rule {
  int version;
  void (*apply)(Op&);  // to each op of an older module
};

constexpr auto kRules = std::to_array<Rule>({
    {2, add_core_ids},
    {3, flatten_reduction_dims},
    {4, add_dma_priority},
    {5, list_gather_dimensions},
    {6, list_iota_dimensions},
    {7, add_wait_targets},
    {8, keep},   // strict_ordering on DMAs
    {9, keep},   // windows stay double-buffered when VMEM runs out; the budget follows this
    {10, keep},  // i1 constants are no longer bit-packed; the importer follows this
    {11, keep},  // add on stores
    {12, keep},  // a dynamic offset on reinterpret_cast
    {13, keep},  // transpose_lhs_hint on matmul
    {14, add_subcore_ids},
    {15, add_cast_sizes},
    {16, add_cast_strides},
    {17, keep},  // a dimension on SparseCore's scan
    {18, keep},  // typed reduction kinds, which are read beside the untyped ones
    {19, keep},  // no change to a TensorCore op
    {20, keep},  // reduce_index keeps the reduced dimension; its result type says which
    {21, keep},  // no change to an op that we run
    {22, keep},  // alloca_union is new
    {23, keep},  // a dynamic sublane_mask on the loads and stores of single registers
});

}  // namespace

int newest_version() { return kRules.back().version; }

void upgrade(Module& module) {
  if (module.version < 1 || module.version > newest_version()) {
    throw InputError(fmt::format("the kernel has Mosaic version {}, and drypod reads 1 to {}",
                                 module.version, newest_version()));
  }
  for (Op& function : module.functions) {
    for (Block& body : function.regions) {
      walk(body, [&](Op& op) {
        replace_retired_op(op);
        for (const Rule& rule : kRules) {
          if (rule.version > module.version) rule.apply(op);
        }
      });
    }
  }
}

}  // namespace drypod::megacore::mosaic
