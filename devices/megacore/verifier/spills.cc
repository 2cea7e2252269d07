#include "drypod/devices/megacore/verifier/spills.h"

#include <algorithm>
#include <unordered_map>

#include "drypod/devices/megacore/verifier/tiling.h"

namespace drypod::megacore::verifier {
namespace {

using mosaic::Op;
using mosaic::ValueId;

// 64 registers, which no chip exceeds.
constexpr int64_t kRegisterBytes = 64 * kTileRows * kTileLanes * 4;

// The latest products that a value comes from, or kNoValue. Values are numbered in order.
struct Origin {
  ValueId product = mosaic::kNoValue;  // by ops that keep every element
  ValueId reduced = mosaic::kNoValue;  // through a reduction
};

struct Largest {
  int64_t bytes = 0;
  const Op* op = nullptr;

  void consider(int64_t size, const Op* maker) {
    if (size > bytes) *this = {size, maker};
  }
};

int64_t carried_bytes(const Op& loop, const Dataflow& flow) {
  int64_t bytes = 0;
  for (const ValueId result : loop.results) {
    if (flow.type(result).is_vector()) bytes += register_bytes(flow.type(result));
  }
  return bytes;
}

}  // namespace

Spills spills_of(const Dataflow& flow) {
  std::unordered_map<ValueId, Origin> origins;
  Largest held;
  Largest chained;
  Largest carried;
  for (const Op* const op : flow.ops()) {
    if (op->name == "scf.for" || op->name == "scf.while")
      carried.consider(carried_bytes(*op, flow), op);
    if (op->results.size() != 1 || !flow.type(op->results[0]).is_vector()) continue;
    Origin own;
    for (const ValueId operand : op->operands) {
      const Origin from = origins[operand];
      own = {std::max(own.product, from.product), std::max(own.reduced, from.reduced)};
    }
    for (const ValueId operand : op->operands) {
      const Origin from = origins[operand];
      if (from.product == mosaic::kNoValue) continue;
      const int64_t bytes =
          std::min(register_bytes(flow.type(operand)), register_bytes(flow.type(from.product)));
      if (own.reduced == from.product) held.consider(bytes, flow.definition(from.product));
      if (op->name == "tpu.matmul") chained.consider(bytes, flow.definition(from.product));
    }
    if (op->name.ends_with(".transpose"))
      chained.consider(register_bytes(flow.type(op->results[0])) / 5, op);
    if (op->name == "tpu.matmul") own = {.product = op->results[0]};
    if (op->name == "vector.multi_reduction" || op->name == "tpu.reduce_index") {
      own = {.reduced = std::max(own.product, own.reduced)};
    }
    origins[op->results[0]] = own;
  }
  const Largest& passing = held.bytes >= chained.bytes ? held : chained;
  const auto beyond_registers = [](int64_t bytes) {
    return std::max<int64_t>(bytes - kRegisterBytes, 0);
  };
  return {.least_bytes = beyond_registers(std::max(held.bytes / 4 * 3, carried.bytes)),
          .likely_bytes = beyond_registers(passing.bytes + carried.bytes),
          .largest = passing.bytes >= carried.bytes ? passing.op : carried.op};
}

}  // namespace drypod::megacore::verifier
