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

void add_wait_segments(Op& op) { op.attributes.set(kSegments, {1, 1, 1, 0, 0}); }

// Ops came and went with no change of version. The first `wait_dma`, unlike the one that reused its
// name, has no segments.
void replace_retired_op(Op& op) {
  if (op.name == "tpu.wait_dma" && !op.attributes.has(kSegments) && op.operands.size() == 2) {
    op.name = "tpu.wait_dma2";
    op.operands.push_back(op.operands[1]);
    add_wait_segments(op);
  }
}

void add_dma_segments(Op& op) {
  const int64_t remote = op.operands.size() == 5 ? 1 : 0;
  op.attributes.set(kSegments, {1, remote, 1, 1, remote, 0});
}

void add_signal_segments(Op& op) {
  op.attributes.set(kSegments, {1, 1, std::ssize(op.operands) - 2, 0});
}

void add_cast_segments(Op& op) {
  op.attributes.set(kSegments, {1, std::ssize(op.operands) - 1, 0});
}

void flatten_reduction_dims(Op& op) {
  std::vector<int64_t> dims = op.attributes.at("reduction_dims").integers;
  for (const Attribute& item : op.attributes.at("reduction_dims").items) {
    dims.insert(dims.end(), item.integers.begin(), item.integers.end());
  }
  op.attributes.set("reduction_dims", std::move(dims));
}

// A change that a version made. One with no op needs no rewrite: it adds a flag that reads as false
// when absent, or concerns nothing that we run.
struct Change {
  int version;
  std::string_view op;
  void (*apply)(Op&) = nullptr;  // to each such op of an older module
};

constexpr auto kChanges = std::to_array<Change>({
    {2, "tpu.enqueue_dma", add_dma_segments},  // core ids
    {2, "tpu.sem_signal", add_signal_segments},
    {3, "vector.multi_reduction", flatten_reduction_dims},
    {4},  // a priority on DMAs
    {5, "tpu.dynamic_gather", wrap_dimension},
    {6, "tpu.iota", wrap_dimension},
    {7, "tpu.wait_dma2", add_wait_segments},
    {8},   // strict_ordering on DMAs
    {9},   // windows stay double-buffered when VMEM runs out; the budget follows this
    {10},  // i1 constants are no longer bit-packed; the importer follows this
    {11},  // add on stores
    {12},  // a dynamic offset on reinterpret_cast
    {13},  // transpose_lhs_hint on matmul
    {14, "tpu.enqueue_dma", append_empty_segment},  // subcore ids
    {14, "tpu.wait_dma", append_empty_segment},
    {14, "tpu.sem_signal", append_empty_segment},
    {15, "tpu.reinterpret_cast", add_cast_segments},     // sizes
    {16, "tpu.reinterpret_cast", append_empty_segment},  // strides
    {17},  // a dimension on scan, which was always the last
    {18},  // typed reduction kinds, which are read beside the untyped ones
    {19},  // no change to an op that we run
    {20},  // reduce_index keeps the reduced dimension; its result type says which
    {21},  // no change to an op that we run
    {22},  // alloca_union is new
    {23},  // a dynamic sublane_mask on the loads and stores of single registers
});

}  // namespace

int newest_version() { return kChanges.back().version; }

void upgrade(Module& module) {
  if (module.version < 1 || module.version > newest_version()) {
    throw InputError(fmt::format("the kernel has Mosaic version {}, and drypod reads 1 to {}",
                                 module.version, newest_version()));
  }
  for (Op& function : module.functions) {
    for (Block& body : function.regions) {
      walk(body, [&](Op& op) {
        replace_retired_op(op);
        for (const auto& [version, name, apply] : kChanges) {
          if (version > module.version && apply != nullptr && name == op.name) apply(op);
        }
      });
    }
  }
}

}  // namespace drypod::megacore::mosaic
