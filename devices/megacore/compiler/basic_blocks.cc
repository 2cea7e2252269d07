#include "drypod/devices/megacore/compiler/basic_blocks.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include "drypod/devices/megacore/compiler/masked_loads.h"
#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/compiler/signature.h"

namespace drypod::megacore {
namespace {

using mosaic::Op;
using mosaic::Type;

// Three rotations, each with its add.
constexpr int64_t kOpsToReduceSublanes = 6;

// The instructions that one register of a lanewise op is estimated to take.
struct OpCost {
  int64_t arithmetic = 1;
  int64_t transcendental = 0;
};

OpCost cost_of(std::string_view op) {
  static const std::map<std::string_view, OpCost> kCosts{
      {"math.exp2", {0, 1}},      {"math.log2", {0, 1}},    {"math.tanh", {0, 1}},
      {"math.rsqrt", {0, 1}},     {"math.exp", {1, 1}},     {"math.log", {1, 1}},
      {"tpu.reciprocal", {2, 1}}, {"arith.divf", {3, 1}},   {"math.sqrt", {3, 1}},
      {"tpu.logistic", {2, 2}},   {"math.expm1", {6, 1}},   {"math.log1p", {6, 1}},
      {"math.powf", {6, 2}},      {"arith.remf", {8, 1}},   {"math.erf", {15, 1}},
      {"math.atan2", {25, 1}},    {"math.sin", {40, 0}},    {"math.cos", {40, 0}},
      {"math.tan", {40, 1}},      {"arith.divsi", {20, 0}}, {"arith.divui", {20, 0}},
      {"arith.remsi", {20, 0}},   {"arith.remui", {20, 0}}, {"tpu.prng_random_bits", {4, 0}}};
  const auto known = kCosts.find(op);
  return known == kCosts.end() ? OpCost() : known->second;
}

int64_t lanes_of(const Type& type) { return type.shape.empty() ? 1 : type.shape.back(); }

// `packing` elements of a column share a 32-bit word.
int64_t registers_of(const Type& type, int64_t packing = 1) {
  const int rank = type.shape.size();
  const int64_t rows = rank >= 2 ? type.shape[rank - 2] : 1;
  const int64_t planes = type.shape.product() / std::max<int64_t>(rows * lanes_of(type), 1);
  const int64_t tile_rows = kSublanes * packing;
  return planes * (round_up(rows, tile_rows) / tile_rows) *
         (round_up(lanes_of(type), kLanes) / kLanes);
}

int64_t packed_registers_of(const Type& type) {
  return registers_of(type, type.element == ElementType::kI1 ? 1 : 32 / bit_width(type.element));
}

void count_reduction(const Op& op, const Type& source, const Type& result, BlockCost& cost) {
  const mosaic::Attributes& attributes = op.attributes;
  const std::vector<int64_t>& axes =
      attributes.at(attributes.has("axis") ? "axis" : "reduction_dims").integers;
  const auto reduces = [&](int from_end) {
    return std::ranges::count(axes, source.shape.size() - from_end) > 0;
  };
  cost.vector_ops += registers_of(source);
  if (reduces(2)) cost.vector_ops += kOpsToReduceSublanes * registers_of(result);
  if (!reduces(1)) return;
  Type column = source;
  column.shape.back() = 1;
  cost.cross_lane_ops += registers_of(column);
}

// Whole registers move for free. What moves between lanes goes through the cross-lane unit.
void count_movement(const Op& op, const Type& source, const Type& result, BlockCost& cost) {
  const std::string& name = op.name;
  const bool keeps_lanes = lanes_of(source) == lanes_of(result);
  if (name == "vector.broadcast") {
    (keeps_lanes ? cost.vector_ops : cost.cross_lane_ops) += registers_of(source);
  } else if (name.ends_with("transpose")) {
    const bool moves_lanes = op.attributes.has("permutation") && !source.shape.empty() &&
                             op.attributes.dims("permutation").back() != source.shape.size() - 1;
    (moves_lanes ? cost.cross_lane_ops : cost.vector_ops) += packed_registers_of(result);
  } else if (name.starts_with("tpu.dynamic_")) {
    cost.cross_lane_ops += packed_registers_of(result);
  } else if (!keeps_lanes && (name == "vector.shape_cast" || name == "tpu.reshape")) {
    // A reduction's result is already a column when it gets its last dimension back.
    if (lanes_of(result) > 1) cost.vector_ops += registers_of(result);
  } else if (!keeps_lanes && lanes_of(source) % kLanes != 0) {
    cost.cross_lane_ops += packed_registers_of(source);
  }
}

void count_lanewise(const Op& op, const Type& source, const Type& result, BlockCost& cost) {
  const OpCost known = cost_of(op.name);
  const bool is_bf16 = source.element == ElementType::kBF16 && result.element == source.element;
  (is_bf16 ? cost.bf16_ops : cost.vector_ops) += known.arithmetic * registers_of(result);
  cost.transcendentals += known.transcendental * registers_of(result);
}

bool is_product(const Op& op) { return op.name == "tpu.matmul" || op.name == "tpu.conv"; }

void count(const Op& op, const std::vector<Type>& types, BlockCost& cost) {
  const bool is_free = op.name == "arith.constant" || op.name == "tpu.assume_multiple" ||
                       op.name == "tpu.annotate" || op.name == kUseOfLoad;
  if (is_free || is_product(op)) return;
  const Type source =
      op.operands.empty() || op.operands[0] == mosaic::kNoValue ? Type() : types[op.operands[0]];
  const Type result = op.results.empty() ? Type() : types[op.results[0]];
  const OpEffects effects = effects_of(op.name);
  if (!source.is_vector() && !result.is_vector()) {
    ++cost.scalar_ops;
  } else if (effects == OpEffects::kLoad) {
    cost.loads += packed_registers_of(result);
  } else if (effects == OpEffects::kStore) {
    cost.stores += packed_registers_of(source);
  } else if (op.name == "vector.multi_reduction" || op.name == "tpu.reduce_index") {
    count_reduction(op, source, result, cost);
  } else if (effects == OpEffects::kLanewise || op.name == "tpu.prng_random_bits") {
    count_lanewise(op, source, result, cost);
  } else if (source.is_vector() && result.is_vector()) {
    count_movement(op, source, result, cost);
  }
}

void count_on_subcore(const Op& op, const std::vector<Type>& types, BlockCost& cost) {
  int64_t words = 0;
  for (const std::vector<mosaic::ValueId>* values : {&op.operands, &op.results}) {
    for (const mosaic::ValueId value : *values) {
      if (types[value].is_vector()) words = std::max(words, types[value].bytes() / 4);
    }
  }
  const OpEffects effects = effects_of(op.name);
  if (op.name == "arith.constant") return;
  if (words == 0) {
    ++cost.scalar_ops;
  } else if (effects == OpEffects::kLoad || effects == OpEffects::kStore) {
    (effects == OpEffects::kLoad ? cost.loads : cost.stores) += words;
  } else if (effects == OpEffects::kLanewise) {
    cost.vector_ops += words * (cost_of(op.name).arithmetic + cost_of(op.name).transcendental);
  } else if (effects == OpEffects::kPure) {
    cost.cross_lane_ops += words;
  }
}

bool is_scope_edge(const Op& op) {
  return op.name == "tpu.trace_start" || op.name == "tpu.trace_stop" || op.name == "tpu.region";
}

// The hardware's compiler moves no work across these.
bool is_fence(const Op& op) {
  return !op.regions.empty() || effects_of(op.name) == OpEffects::kSync ||
         op.name == kMoveWindows || op.name == "tpu.delay";
}

}  // namespace

void BasicBlocks::begin_op(const Op& op) {
  if (is_scope_edge(op)) {
    cut(true);
  } else if (!op.regions.empty()) {
    branch();
  } else if (is_fence(op)) {
    cut(false);
  }
  op_address_ = program_.code.size();
}

void BasicBlocks::end_op(const Op& op) {
  if (is_scope_edge(op) || is_fence(op)) return;
  const int64_t cross_lane_ops = cost_.cross_lane_ops;
  (program_.kind == CoreKind::kMain ? count : count_on_subcore)(op, types_, cost_);
  extend_chains(op, cost_.cross_lane_ops > cross_lane_ops);
  if (!first_address_ && program_.code.size() > op_address_) first_address_ = op_address_;
}

void BasicBlocks::branch() {
  ++cost_.branches;
  cut(false);
}

// A block with no instruction cannot be charged, so its small cost goes to the next one.
void BasicBlocks::cut(bool next_continues) {
  if (!next_continues) depths_ = {};
  if (!first_address_) {
    cost_.continues &= next_continues;
    return;
  }
  program_.block_at.resize(program_.code.size(), Program::kNoBlock);
  program_.block_at[*std::exchange(first_address_, {})] =
      static_cast<int32_t>(program_.blocks.size());
  program_.blocks.push_back(std::exchange(cost_, {.continues = next_continues}));
}

void BasicBlocks::extend_chains(const Op& op, bool crosses_lanes) {
  Depth depth;
  for (const mosaic::ValueId operand : op.operands) {
    const auto known = depths_.find(operand);
    if (known == depths_.end()) continue;
    depth = {std::max(depth.matrix, known->second.matrix),
             std::max(depth.cross_lane, known->second.cross_lane)};
  }
  depth.matrix += is_product(op) ? 1 : 0;
  depth.cross_lane += crosses_lanes ? 1 : 0;
  if (depth.matrix == 0 && depth.cross_lane == 0) return;
  for (const mosaic::ValueId result : op.results) depths_[result] = depth;
  cost_.matrix_depth = std::max(cost_.matrix_depth, depth.matrix);
  cost_.cross_lane_depth = std::max(cost_.cross_lane_depth, depth.cross_lane);
}

}  // namespace drypod::megacore
