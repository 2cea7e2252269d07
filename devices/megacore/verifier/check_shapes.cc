// The rules for ops that move elements between the lanes and rows of registers.

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <vector>

#include "drypod/devices/megacore/verifier/reporter.h"
#include "drypod/devices/megacore/verifier/tiling.h"

namespace drypod::megacore::verifier {
namespace {

using mosaic::Op;
using mosaic::Type;

bool is_reshape(const Op* op) {
  return op != nullptr && (op->name == "vector.shape_cast" || op->name == "tpu.reshape");
}

bool keeps_lanes(const Type& from, const Type& to) {
  return from.shape.empty() || to.shape.empty() || from.shape.back() == to.shape.back();
}

// Whether the value's last dimension is sure to lie along the lanes. That of a reduction may lie
// along the rows already, so that making it a column moves nothing.
bool lies_along_lanes(mosaic::ValueId value, const Dataflow& flow) {
  std::vector<mosaic::ValueId> pending{value};
  std::set<mosaic::ValueId> seen;
  bool has_source = false;
  while (!pending.empty()) {
    const mosaic::ValueId next = pending.back();
    pending.pop_back();
    if (!seen.insert(next).second || flow.is_folded(next) || !flow.type(next).is_vector()) continue;
    const Op* const op = flow.definition(next);
    if (op == nullptr) return false;
    if (op->name.ends_with("load") || op->name == "tpu.iota" || op->name == "tpu.matmul") {
      has_source = true;
    } else if (op->name.starts_with("arith.") || op->name.starts_with("math.") ||
               op->name == "vector.broadcast" ||
               (is_reshape(op) && keeps_lanes(flow.type(operand_of(*op, 0)), flow.type(next)))) {
      pending.insert(pending.end(), op->operands.begin(), op->operands.end());
    } else {
      return false;
    }
  }
  return has_source;
}

// A chain of reshapes is one reshape.
void check_reshape(const Op& op, const Dataflow& flow, Reporter& reporter) {
  if (std::ranges::all_of(flow.users(result_of(op)), is_reshape)) return;
  mosaic::ValueId source = operand_of(op, 0);
  while (is_reshape(flow.definition(source))) source = operand_of(*flow.definition(source), 0);
  const Type& from = flow.type(source);
  const Type& to = flow.type(op.results[0]);
  if (keeps_lanes(from, to)) return;
  const auto report = [&](std::string_view rule) {
    if (!lies_along_lanes(source, flow)) return;
    reporter.report(rule, op, fmt::format("reshapes {} to {}", describe(from), describe(to)));
  };
  if (to.element == ElementType::kI1) {
    if (to.shape.back() == 1) report("reshape-mask");
  } else if (to.shape.back() == 1) {
    if (packing(to.element) > 1) report("reshape-packed-column");
  } else if (to.shape.back() < from.shape.back() && to.shape.back() % kTileLanes != 0) {
    report("reshape-split-lanes");
  }
}

void check_gather(const Op& op, const Dataflow& flow, Reporter& reporter) {
  const Type& source = flow.type(operand_of(op, 0));
  const Type& indices = flow.type(operand_of(op, 1));
  const int64_t packed = packing(source.element);
  for (const int64_t dim : op.attributes.dims("dimensions")) {
    if (dim < 0 || dim >= source.shape.size()) continue;
    const auto report = [&](std::string_view rule) {
      reporter.report(rule, op,
                      fmt::format("gathers along dimension {} of {}, by {}", dim, describe(source),
                                  describe(indices)));
    };
    const int64_t size = source.shape[static_cast<int>(dim)];
    const bool is_lanes = dim == source.shape.size() - 1;
    if (size == 1) continue;
    if (size > (is_lanes ? kTileLanes : kTileRows * packed)) report("gather-span");
    if (packing(indices.element) != packed) report("gather-widths");
    if (!is_lanes) report("gather-rows");
    if (packed > 1) report(is_lanes ? "gather-packed-lanes" : "gather-packed");
  }
}

void check_roll(const Op& op, const Dataflow& flow, Reporter& reporter) {
  const Type& type = flow.type(operand_of(op, 0));
  const int rank = type.shape.size();
  const int64_t dim = op.attributes.integer("dimension");
  if (dim < std::max(rank - 2, 0) || dim >= rank) return;
  const std::string action = fmt::format("rolls {} along dimension {}", describe(type), dim);
  const int64_t tile = dim == rank - 1 ? kTileLanes : kTileRows * packing(type.element);
  const bool is_ragged = type.shape[static_cast<int>(dim)] % tile != 0;
  if (op.attributes.integer_or("stride", 0) == 0) {
    if (is_ragged && !flow.is_folded(operand_of(op, 1))) reporter.report("roll-ragged", op, action);
    return;
  }
  if (is_ragged) reporter.report("roll-strided-ragged", op, action);
  if (op.attributes.integer_or("stride_dimension", 0) == rank - 2)
    reporter.report("roll-strided-rows", op, action);
}

}  // namespace

void check_shapes(const Op& op, const Dataflow& flow, Reporter& reporter) {
  if (is_reshape(&op)) return check_reshape(op, flow, reporter);
  if (op.name == "tpu.dynamic_gather") return check_gather(op, flow, reporter);
  if (op.name == "tpu.dynamic_rotate") return check_roll(op, flow, reporter);
  if (op.results.empty()) return;
  const Type& type = flow.type(op.results[0]);
  if (op.name == "tpu.iota" && is_float(type.element)) {
    reporter.report("float-iota", op, "counts in " + describe(type));
  } else if (op.name == "vector.multi_reduction" && packing(type.element) > 1 &&
             type.element != ElementType::kBF16) {
    reporter.report("reduction-type", op, "reduces " + describe(flow.type(operand_of(op, 0))));
  } else if (op.name == "vector.extract" && type.is_scalar() && packing(type.element) > 1) {
    reporter.report("narrow-element", op,
                    "takes an element of " + describe(flow.type(operand_of(op, 0))));
  }
}

}  // namespace drypod::megacore::verifier
