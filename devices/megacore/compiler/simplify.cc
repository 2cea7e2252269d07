#include "drypod/devices/megacore/compiler/simplify.h"

#include <algorithm>
#include <ranges>
#include <span>

#include "drypod/devices/megacore/compiler/masked_loads.h"
#include "drypod/devices/megacore/compiler/rules.h"

namespace drypod::megacore {
namespace {

using mosaic::Block;
using mosaic::Op;
using mosaic::Type;
using mosaic::ValueId;

constexpr const char* kChainPlace = "drypod.chain_place";
constexpr size_t kLongestChain = 16;

bool only_renames(const Op& op, const std::vector<Type>& types) {
  if (op.operands.size() != 1 || op.results.size() != 1) return false;
  const Type& from = types[op.operands[0]];
  const Type& to = types[op.results[0]];
  if (from.kind != to.kind || from.element != to.element || from.shape != to.shape ||
      from.unsupported != to.unsupported) {
    return false;
  }
  return op.name == "vector.shape_cast" || op.name == "vector.broadcast" ||
         op.name == "arith.index_cast" || op.name == "tpu.erase_memref_layout" ||
         op.name == "memref.memory_space_cast";
}

// The values that an op's results are the same as, if any.
std::span<const ValueId> synonyms_of_results(const Op& op, const std::vector<Type>& types) {
  if (only_renames(op, types)) return op.operands;
  if (op.regions.empty() || op.regions.back().ops.empty()) return {};
  const Block& last = op.regions.back();
  if (op.name == "scf.for" && !last.arguments.empty()) return std::span(last.arguments).subspan(1);
  if (op.name == "scf.while") return last.arguments;
  if (op.name == "tpu.region") return last.ops.back().operands;
  return {};
}

void substitute(Block& block, const std::vector<Type>& types, Replacements& replacements) {
  for (Op& op : block.ops) {
    for (ValueId& operand : op.operands) {
      if (const auto other = replacements.find(operand); other != replacements.end()) {
        operand = other->second;
      }
    }
    for (Block& region : op.regions) substitute(region, types, replacements);
    if (op.name == "arith.select" && op.results.size() == 1 && types[op.results[0]].is_ref()) {
      op.name = kSelectRef;
    }
    const std::span<const ValueId> synonyms = synonyms_of_results(op, types);
    if (synonyms.empty() || synonyms.size() != op.results.size()) continue;
    for (size_t i = 0; i < synonyms.size(); ++i) replacements[op.results[i]] = synonyms[i];
    if (op.regions.empty()) op.name.clear();
    op.results.clear();
  }
}

// Also counts the uses that remain.
void drop_unused(Block& block, std::vector<int>& uses) {
  for (Op& op : block.ops | std::views::reverse) {
    const auto is_used = [&](ValueId result) { return uses[result] > 0; };
    if (effects_of(op.name) <= OpEffects::kLoad && std::ranges::none_of(op.results, is_used)) {
      op.name.clear();
    }
    if (op.name.empty()) continue;
    for (Block& region : op.regions) drop_unused(region, uses);
    for (const ValueId operand : op.operands) ++uses[operand];
  }
  std::erase_if(block.ops, [](const Op& op) { return op.name.empty(); });
}

bool is_plain_store(const Op& op, const std::vector<Type>& types) {
  const auto is_vector = [&](ValueId value) { return types[value].is_vector(); };
  return effects_of(op.name) == OpEffects::kStore && !op.attributes.flag("add") &&
         std::ranges::count_if(op.operands, is_vector) == 1 && is_vector(op.operands[0]);
}

// Moves a lanewise op whose only use is a store to just before it, so that the op can write
// straight to memory.
void sink_to_stores(Block& block, const std::vector<Type>& types, const std::vector<int>& uses) {
  // Looking only this far back keeps the pass linear; the op is nearly always just before.
  constexpr std::ptrdiff_t kReach = 32;
  for (auto op = block.ops.begin(); op != block.ops.end(); ++op) {
    for (Block& region : op->regions) sink_to_stores(region, types, uses);
    if (!is_plain_store(*op, types) || uses[op->operands[0]] != 1) continue;
    const auto first = op - std::min(kReach, op - block.ops.begin());
    const auto source = std::find_if(first, op, [&](const Op& earlier) {
      return earlier.results.size() == 1 && earlier.results[0] == op->operands[0];
    });
    if (source == op || effects_of(source->name) != OpEffects::kLanewise) continue;
    source->attributes.set(std::string(kFeedsStore), {1});
    std::rotate(source, source + 1, op);
  }
}

// Groups lanewise ops into chains, moving the other ops that a chain depends on ahead of it.
void gather_chains(Block& block, const std::vector<Type>& types) {
  std::vector<Op> ops;
  std::vector<Op> chain;
  const auto close = [&] {
    for (int64_t i = 0; i < std::ssize(chain); ++i) {
      chain[i].attributes.set(kChainPlace, {i, std::ssize(chain) - 1 - i});
      ops.push_back(std::move(chain[i]));
    }
    chain.clear();
  };
  const auto is_of_chain = [&](ValueId value) {
    return std::ranges::any_of(chain, [&](const Op& link) { return link.results[0] == value; });
  };
  for (Op& op : block.ops) {
    for (Block& region : op.regions) gather_chains(region, types);
    const OpEffects effects = effects_of(op.name);
    const Type* const type = op.results.size() == 1 ? &types[op.results[0]] : nullptr;
    if (effects == OpEffects::kLanewise && type != nullptr && type->is_vector()) {
      if (!chain.empty() && types[chain[0].results[0]].shape != type->shape) close();
      chain.push_back(std::move(op));
      if (chain.size() == kLongestChain) close();
    } else {
      if (effects > OpEffects::kLoad || std::ranges::any_of(op.operands, is_of_chain)) close();
      ops.push_back(std::move(op));
    }
  }
  close();
  block.ops = std::move(ops);
}

}  // namespace

std::optional<ChainPlace> chain_place(const Op& op) {
  if (!op.attributes.has(kChainPlace)) return std::nullopt;
  const std::vector<int64_t>& counts = op.attributes.at(kChainPlace).integers;
  return ChainPlace{static_cast<int32_t>(counts[0]), static_cast<int32_t>(counts[1])};
}

void simplify(Block& body, const std::vector<Type>& types, Replacements replacements) {
  substitute(body, types, replacements);
  std::vector<int> uses(types.size());
  drop_unused(body, uses);
  mark_masked_loads(body, types, uses);
}

void arrange_for_fusion(Block& body, const std::vector<Type>& types) {
  std::vector<int> uses(types.size());
  walk(body, [&](const Op& op) {
    for (const ValueId operand : op.operands) ++uses[operand];
  });
  sink_to_stores(body, types, uses);
  gather_chains(body, types);
}

}  // namespace drypod::megacore
