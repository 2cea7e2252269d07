#include "drypod/devices/megacore/interpreter/block_cost.h"

#include <algorithm>
#include <cmath>

#include "drypod/devices/megacore/chip/executable.h"
#include "drypod/devices/timing/spec.h"

namespace drypod::megacore {
namespace {

using CoreSpec = timing::Spec::TensorCore;

// With no bf16 arithmetic, the operands are unpacked and the result is packed again.
constexpr double kOpsForEmulatedBf16 = 2.5;

// How many cycles each unit is busy for.
struct Occupancy {
  double matrix = 0;
  double arithmetic = 0;
  double transcendental = 0;
  double cross_lane = 0;
  double load = 0;
  double store = 0;
  double scalar = 0;
  double branch = 0;
  double latency = 0;

  void add(const BlockCost& cost, const timing::Spec& spec) {
    const CoreSpec& core = spec.tensor_core;
    const auto at = [](int64_t count, double rate) { return static_cast<double>(count) / rate; };
    for (const BlockCost::Product& product : cost.products) matrix += matrix_cycles(product, spec);
    arithmetic += at(cost.vector_ops, core.vector_ops_per_cycle()) +
                  at(cost.bf16_ops, core.vector_ops_per_cycle()) *
                      (core.has_bf16_vector_ops() ? 0.5 : kOpsForEmulatedBf16);
    transcendental += at(cost.transcendentals, core.transcendentals_per_cycle());
    cross_lane += at(cost.cross_lane_ops, core.cross_lane_ops_per_cycle());
    load += at(cost.loads, core.loads_per_cycle());
    store += at(cost.stores, core.stores_per_cycle());
    scalar += at(cost.scalar_ops, core.scalar_ops_per_cycle());
    branch += static_cast<double>(cost.branches) * core.branch_cycles();
    latency = std::max(latency, cost.matrix_depth * core.matrix_latency_cycles() +
                                    cost.cross_lane_depth * core.cross_lane_latency_cycles());
  }

  timing::Work work(const CoreSpec& core) const {
    const double vector = std::max({arithmetic, transcendental, cross_lane});
    const double both = std::max(matrix, vector) + core.exposed_share() * std::min(matrix, vector);
    return {std::llround(std::max({both, load, store, scalar}) + latency + branch),
            std::llround(matrix), std::llround(std::max({vector, load, store}))};
  }
};

}  // namespace

std::vector<timing::Work> price_blocks(std::span<const BlockCost> blocks,
                                       const timing::Spec& spec) {
  std::vector<timing::Work> prices;
  prices.reserve(blocks.size());
  Occupancy occupancy;
  timing::Work before;
  for (const BlockCost& cost : blocks) {
    if (!cost.continues) {
      occupancy = {};
      before = {};
    }
    occupancy.add(cost, spec);
    const timing::Work after = occupancy.work(spec.tensor_core);
    int64_t flops = 0;
    for (const BlockCost::Product& product : cost.products) {
      flops += product.flops();
    }
    prices.push_back({after.cycles - before.cycles, after.matrix_cycles - before.matrix_cycles,
                      after.vector_cycles - before.vector_cycles, flops});
    before = after;
  }
  return prices;
}

std::vector<timing::Work> price_subcore_blocks(std::span<const BlockCost> blocks,
                                               const timing::Spec& spec) {
  // Such a kernel is refused before it runs.
  if (spec.sparse_cores.lanes == 0) return {};
  const timing::Spec::SparseCore& core = spec.sparse_core;
  const auto registers = [&](int64_t words) {
    return static_cast<double>(words) / spec.sparse_cores.lanes;
  };
  std::vector<timing::Work> prices;
  prices.reserve(blocks.size());
  for (const BlockCost& cost : blocks) {
    const double vector =
        std::max({registers(cost.vector_ops) / core.vector_ops_per_cycle(), registers(cost.loads),
                  registers(cost.stores), registers(cost.cross_lane_ops)});
    const double cycles =
        std::max(vector, static_cast<double>(cost.scalar_ops) / core.scalar_ops_per_cycle()) +
        static_cast<double>(cost.branches) * core.branch_cycles() +
        cost.cross_lane_depth * core.cross_lane_latency_cycles();
    prices.push_back({.cycles = std::llround(cycles), .vector_cycles = std::llround(vector)});
  }
  return prices;
}

}  // namespace drypod::megacore
