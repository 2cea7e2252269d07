#include "drypod/devices/megacore/compiler/masked_loads.h"

#include <algorithm>
#include <unordered_map>

#include "drypod/devices/megacore/compiler/address.h"
#include "drypod/devices/megacore/compiler/builder.h"
#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"

namespace drypod::megacore {
namespace {

using mosaic::Block;
using mosaic::Op;
using mosaic::Type;
using mosaic::ValueId;

// The dimensions of more than one element, which pair up between shapes that differ only in others.
Dims long_axes(const Dims& shape) {
  Dims axes;
  for (int d = 0; d < shape.size(); ++d) {
    if (shape[d] != 1) axes.push_back(d);
  }
  return axes;
}

bool have_same_elements(const Dims& a, const Dims& b) {
  return pick(a, long_axes(a)) == pick(b, long_axes(b));
}

bool names_another_core(const Op& op) {
  return (op.name == "tpu.enqueue_dma" && op.operands.size() > 3) ||
         (op.name == "tpu.sem_signal" && op.operands.size() > 2);
}

Op use_of(const Op& load, const Dims& shape, ValueId condition, bool if_set) {
  Op use{.name = kUseOfLoad,
         .operands = load.operands,
         .attributes = load.attributes,
         .site = load.site};
  use.operands.push_back(condition);
  use.attributes.set("shape", {shape.begin(), shape.end()});
  use.attributes.set("if_set", {if_set ? 1 : 0});
  return use;
}

void mark_in_block(Block& block, const std::vector<Type>& types, std::vector<int>& uses) {
  std::vector<Op> ops;
  // For a value with one use: the loads, among `ops`, whose elements it is computed from one by
  // one.
  std::unordered_map<ValueId, std::vector<size_t>> loads;
  for (Op& op : block.ops) {
    for (Block& region : op.regions) mark_in_block(region, types, uses);
    const OpEffects effects = effects_of(op.name);
    if (effects > OpEffects::kStore) loads.clear();

    std::vector<size_t> sources;
    const auto is_vector = [&](ValueId value) { return types[value].is_vector(); };
    if (effects == OpEffects::kLoad && std::ranges::none_of(op.operands, is_vector))
      sources.push_back(ops.size());
    const bool is_select = op.name == "arith.select" && op.operands.size() == 3;
    const bool keeps_elements = effects == OpEffects::kLanewise || op.name == "vector.shape_cast";
    for (size_t i = is_select ? 1 : 0; keeps_elements && i < op.operands.size(); ++i) {
      const auto known = loads.find(op.operands[i]);
      if (known == loads.end()) continue;
      for (const size_t load : known->second) {
        const Dims& shape = types[ops[load].results[0]].shape;
        const Type& condition = types[op.operands[0]];
        if (!is_select) {
          sources.push_back(load);
        } else if (condition.is_scalar() || have_same_elements(condition.shape, shape)) {
          ops[load].attributes.set(kMayBeMasked, {1});
          ops.push_back(use_of(ops[load], shape, op.operands[0], i == 1));
          for (const ValueId operand : ops.back().operands) ++uses[operand];
        }
      }
    }
    if (!sources.empty() && op.results.size() == 1 && uses[op.results[0]] == 1) {
      loads[op.results[0]] = std::move(sources);
    }
    ops.push_back(std::move(op));
  }
  block.ops = std::move(ops);
}

}  // namespace

void mark_masked_loads(Block& body, const std::vector<Type>& types, std::vector<int>& uses) {
  bool has_peers = false;
  walk(body, [&](const Op& op) { has_peers |= names_another_core(op); });
  if (has_peers) mark_in_block(body, types, uses);
}

// Reports the smallest box that holds each element that the select takes.
void lower_use_of_load(Builder& builder) {
  const Register condition = builder.operand(builder.op().operands.size() - 1);
  require(condition.type.element == ElementType::kI1 && !condition.type.is_ref(),
          "a select's condition is not a mask");
  const Dims shape = builder.attributes().dims("shape");
  const ElementAddress address = ElementAddress::of(
      builder, builder.op(), 0, {Type::Kind::kVector, builder.operand(0).type.element, shape});

  builder.emit([=, if_set = builder.attributes().flag("if_set")](Interpreter& core) {
    Registers& registers = core.registers();
    if (!core.probes().watches(registers.ref(address.ref).buffer)) return;
    const bool is_unknown = registers.is_tracking() && registers.taint(condition).any();
    const memory::View mask = registers.view(condition);
    const Dims own_axes = long_axes(shape);
    const Dims mask_axes = long_axes(condition.type.shape);
    // Along the dimensions where the mask repeats, one element stands for all.
    Dims strides = Dims::filled(shape.size(), 0);
    Dims varying = Dims::filled(shape.size(), 1);
    for (int i = 0; i < mask_axes.size() && !is_unknown; ++i) {
      const auto d = static_cast<int>(own_axes[i]);
      strides[d] = mask.strides[static_cast<int>(mask_axes[i])];
      if (strides[d] != 0) varying[d] = shape[d];
    }

    Dims first = shape;
    Dims size = Dims::filled(shape.size(), 0);
    bool is_used = false;
    for_each_index(varying, [&](const Dims& index) {
      if (!is_unknown && (mask.data[dot(index, strides)] != std::byte{0}) != if_set) return;
      is_used = true;
      for (int d = 0; d < index.size(); ++d) {
        first[d] = std::min(first[d], index[d]);
        size[d] = std::max(size[d], strides[d] != 0 ? index[d] + 1 : shape[d]);
      }
    });
    if (!is_used) return;
    for (int d = 0; d < size.size(); ++d) size[d] -= first[d];
    const memory::Ref box = address.locate(registers, first, size);
    if (const std::optional<memory::Ref> part = box.in_bounds() ? box : box.existing_part()) {
      core.probes().report(&devices::Probe::use, *part, core.faults().site());
    }
  });
}

}  // namespace drypod::megacore
