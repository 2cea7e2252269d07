#include "drypod/devices/megacore/compiler/subcore_forms.h"

#include <algorithm>
#include <set>

namespace drypod::megacore {
namespace {

using mosaic::Op;
using mosaic::Type;
using mosaic::ValueId;

bool is_all_set(const Op& constant) {
  if (constant.name != "arith.constant" || !constant.attributes.has("value")) return false;
  const std::vector<std::byte>& elements = constant.attributes.at("value").elements;
  return elements.size() == sizeof(uint32_t) && elements[0] != std::byte{0};
}

// The mask of sublanes is an attribute before version 23, and then the last operand.
void widen_register_access(Op& op, const std::set<ValueId>& full_masks) {
  if (op.attributes.has("sublane_mask")) {
    if (std::ranges::count(op.attributes.at("sublane_mask").integers, 0) > 0) return;
  } else {
    if (op.operands.empty() || !full_masks.contains(op.operands.back())) return;
    op.operands.pop_back();
  }
  op.name = op.name == "tpu.load" ? "tpu.vector_load" : "tpu.vector_store";
}

bool is_push(const Op& op, const std::vector<Type>& types) {
  if ((op.name != "tpu.enqueue_dma" && op.name != "tpu.wait_dma") || op.operands.empty())
    return false;
  const Type& source = types[op.operands.front()];
  return source.space == mosaic::Space::kVmem && !source.owner &&
         types[op.operands.back()].is_ref();
}

}  // namespace

void use_subcore_forms(mosaic::Block& body, const std::vector<Type>& types) {
  std::set<ValueId> full_masks;
  bool needs_fence = false;
  walk(body, [&](Op& op) {
    if (is_all_set(op)) full_masks.insert(op.results.begin(), op.results.end());
    const bool is_masked = op.operands.size() > 1 && types[op.operands.back()].is_vector();
    if (op.name == "tpu.load" || op.name == "tpu.store") {
      widen_register_access(op, full_masks);
    } else if (op.name == "tpu.vector_load" && is_masked) {
      op.name = "tpu.vector_expand_load";
    } else if (op.name == "tpu.vector_store" && is_masked) {
      op.name = "tpu.vector_compress_store";
    } else if (is_push(op, types)) {
      op.attributes.set(kIsPush, {1});
      needs_fence |= op.optional_operand(3) == mosaic::kNoValue;
    }
  });
  if (needs_fence)
    body.ops.insert(body.ops.end() - 1, {.name = kFence, .site = body.ops.back().site});
}

}  // namespace drypod::megacore
