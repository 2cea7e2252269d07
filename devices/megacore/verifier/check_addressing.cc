// The rules for slices, DMAs, loads and stores, which all follow from the tiles of a buffer.

#include <fmt/format.h>

#include <algorithm>

#include "drypod/devices/megacore/verifier/reporter.h"
#include "drypod/devices/megacore/verifier/tiling.h"

namespace drypod::megacore::verifier {
namespace {

using mosaic::Op;
using mosaic::Space;
using mosaic::Type;
using mosaic::ValueId;

// The memory that a reference is a view of.
struct Layout {
  int64_t tile_rows = 1;
  int64_t lanes = 0;  // of the whole buffer
};

bool is_view(const Op& op) {
  return op.name.starts_with("tpu.memref_") || op.name == "tpu.annotate";
}

bool is_tiled(const Type& ref) {
  return !ref.shape.empty() && (ref.space == Space::kHbm || ref.space == Space::kVmem);
}

int64_t rows_of(const Dims& shape) { return shape.size() < 2 ? 1 : shape[shape.size() - 2]; }

// Rows of 32-bit words that fit one tile are contiguous, so each row can be its own tile.
Layout layout_of(ValueId ref, const Dataflow& flow) {
  const Type& type = flow.type(ref);
  const int64_t lanes = type.shape.empty() ? 1 : type.shape.back();
  Layout layout{tile_rows(type.element, rows_of(type.shape)), lanes};
  if (const Op* const op = flow.definition(ref); op != nullptr && is_view(*op)) {
    const Type& source = flow.type(operand_of(*op, 0));
    const Layout outer = layout_of(op->operands[0], flow);
    if (op->name == "tpu.memref_slice") return outer;
    if (source.shape.empty() || source.shape.back() != lanes) return {packing(type.element), lanes};
    const int64_t scaled = outer.tile_rows * packing(type.element) / packing(source.element);
    const bool keeps_rows =
        op->name == "tpu.memref_bitcast" || rows_of(source.shape) == rows_of(type.shape);
    layout = {keeps_rows ? std::max(scaled, packing(type.element)) : packing(type.element),
              outer.lanes};
  }
  if (packing(type.element) == 1 && layout.lanes <= kTileLanes) layout.tile_rows = 1;
  return layout;
}

// Whether a DMA is started on the reference, or on a view that is no further slice.
bool is_moved(ValueId ref, const Dataflow& flow) {
  return std::ranges::any_of(flow.users(ref), [&](const Op* user) {
    return user->name == "tpu.enqueue_dma" ||
           (is_view(*user) && user->name != "tpu.memref_slice" && is_moved(result_of(*user), flow));
  });
}

std::string describe_misfit(std::string_view what, Congruence value, int64_t tile) {
  if (value.is_constant()) {
    return fmt::format("{} is {}, which is no multiple of {}", what, value.remainder, tile);
  }
  return fmt::format("{} is not known to be a multiple of {}", what, tile);
}

class SliceCheck {
 public:
  SliceCheck(const Op& op, const Dataflow& flow, Reporter& reporter)
      : op_(op),
        flow_(flow),
        reporter_(reporter),
        source_(flow.type(operand_of(op, 0))),
        result_(flow.type(result_of(op))) {}

  void run() const {
    const int rank = source_.shape.size();
    if (!is_tiled(source_) || rank != result_.shape.size()) return;
    const int64_t packed = packing(source_.element);
    if (!is_moved(op_.results[0], flow_)) {
      if (rank == 1 || source_.space != Space::kVmem) return;
      require_tiles("view-tiles", rank - 1, kTileLanes);
      require_tiles("view-tiles", rank - 2, packed);
    } else if (rank == 1) {
      require_tiles("dma-of-vector", 0, kTileLanes * packed);
    } else {
      require_tiles("dma-lanes", rank - 1, kTileLanes);
      // Within one column of tiles, the rows of words follow each other.
      const bool is_narrow = result_.shape.back() >= 0 && result_.shape.back() <= kTileLanes;
      require_tiles("dma-rows", rank - 2,
                    is_narrow ? packed : layout_of(op_.operands[0], flow_).tile_rows);
    }
  }

 private:
  Congruence size_of(int dim) const {
    const Dims& shape = result_.shape;
    if (shape[dim] != mosaic::kDynamic) return {0, shape[dim]};
    const auto earlier = std::count(shape.begin(), shape.begin() + dim, mosaic::kDynamic);
    return flow_.congruence(operand_of(op_, 1 + shape.size() + earlier));
  }

  void require_tiles(std::string_view rule, int dim, int64_t tile) const {
    const Congruence start = flow_.congruence(operand_of(op_, 1 + dim));
    const Congruence size = size_of(dim);
    const bool is_whole = size.is(source_.shape[dim]);
    if (start.is_multiple_of(tile) && (is_whole || size.is_multiple_of(tile))) return;
    reporter_.report(
        rule, op_,
        fmt::format("takes {} from {}; in dimension {}, {}", describe(result_), describe(source_),
                    dim,
                    start.is_multiple_of(tile) ? describe_misfit("its size", size, tile)
                                               : describe_misfit("its start", start, tile)));
  }

  const Op& op_;
  const Dataflow& flow_;
  Reporter& reporter_;
  const Type& source_;
  const Type& result_;
};

class AccessCheck {
 public:
  AccessCheck(const Op& op, bool is_store, const Dataflow& flow, Reporter& reporter)
      : op_(op),
        is_store_(is_store),
        flow_(flow),
        reporter_(reporter),
        ref_(flow.type(operand_of(op, is_store ? 1 : 0))),
        value_(flow.type(is_store ? op.operands[0] : result_of(op))) {}

  void run() const {
    if (!is_tiled(ref_) || value_.shape.empty()) return;
    const Layout layout = layout_of(op_.operands[is_store_ ? 1 : 0], flow_);
    const Dims strides = op_.attributes.has("strides") ? op_.attributes.dims("strides") : Dims();
    if (std::ranges::any_of(strides, [](int64_t stride) { return stride > 1; }))
      return check_strides(strides, layout);
    // A stride of zero is a broadcast.
    if (std::ranges::count(strides, 0) > 0) return;

    const int rank = ref_.shape.size();
    const int64_t packed = packing(ref_.element);
    const int64_t lanes = kTileLanes * (rank == 1 ? packed : 1);
    require_proof(index(rank - 1).modulus % lanes == 0 ? "dynamic-lane-offset" : "dynamic-lane",
                  rank - 1, lanes);
    const bool is_wide_row =
        packed == 1 && rows_of(value_.shape) == 1 && value_.shape.back() > kTileLanes;
    if (rank > 1 && !is_wide_row) require_proof("dynamic-row", rank - 2, layout.tile_rows);
  }

 private:
  Congruence index(int dim) const {
    return flow_.congruence(operand_of(op_, (is_store_ ? 2 : 1) + dim));
  }

  void report(std::string_view rule, std::string_view detail) const {
    reporter_.report(rule, op_,
                     fmt::format("{} {} {} {}{}", is_store_ ? "stores" : "loads", describe(value_),
                                 is_store_ ? "to" : "from", describe(ref_), detail));
  }

  void require_proof(std::string_view rule, int dim, int64_t tile) const {
    if (index(dim).is_constant() || index(dim).is_multiple_of(tile)) return;
    report(rule, fmt::format("; in dimension {}, {}", dim,
                             describe_misfit("its index", index(dim), tile)));
  }

  void check_strides(const Dims& strides, const Layout& layout) const {
    const std::string detail = fmt::format(" with strides [{}]", fmt::join(strides, ","));
    if (packing(ref_.element) > 1) {
      report("strided-packed", detail);
    } else if (strides.back() != 1) {
      report("strided-lanes", detail);
    } else if (layout.lanes > kTileLanes) {
      report("strided-wide", fmt::format("{}, in a buffer of {} lanes", detail, layout.lanes));
    }
  }

  const Op& op_;
  bool is_store_;
  const Dataflow& flow_;
  Reporter& reporter_;
  const Type& ref_;
  const Type& value_;
};

}  // namespace

void check_addressing(const Op& op, const Dataflow& flow, Reporter& reporter) {
  if (op.name == "tpu.memref_slice") {
    SliceCheck(op, flow, reporter).run();
  } else if (op.name == "vector.load" || op.name == "tpu.vector_load" ||
             op.name == "tpu.strided_load") {
    AccessCheck(op, /*is_store=*/false, flow, reporter).run();
  } else if (op.name == "vector.store" || op.name == "tpu.vector_store" ||
             op.name == "tpu.strided_store") {
    AccessCheck(op, /*is_store=*/true, flow, reporter).run();
  }
}

}  // namespace drypod::megacore::verifier
