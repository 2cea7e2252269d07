#include "drypod/devices/megacore/compiler/formula.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <utility>

#include "drypod/devices/megacore/compiler/chain.h"
#include "drypod/devices/megacore/compiler/simplify.h"
#include "drypod/devices/megacore/compiler/taint_rules.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"

namespace drypod::megacore {
namespace {

using memory::kMostSources;
using simd::kLaneBytes;
using simd::LaneOp;

template <typename Lane, typename Function>
Action inline_scalar(int32_t result, int32_t a, int32_t b) {
  return [=](Interpreter& core) {
    Registers& registers = core.registers();
    registers.scalar(result) = static_cast<int32_t>(
        Function()(static_cast<Lane>(registers.scalar(a)), static_cast<Lane>(registers.scalar(b))));
  };
}

// As the SIMD loops have them. In 64 bits, no signed quotient overflows.
using Quotient = decltype([](auto a, auto b) { return b == 0 ? ~b : a / b; });
using Remainder = decltype([](auto a, auto b) { return b == 0 ? a : a % b; });

// The commonest ops of address and loop code skip the SIMD loop's set-up.
const std::map<LaneOp, Action (*)(int32_t, int32_t, int32_t)> kInlineScalars{
    {LaneOp::kAddI, inline_scalar<uint32_t, std::plus<>>},
    {LaneOp::kSubI, inline_scalar<uint32_t, std::minus<>>},
    {LaneOp::kMulI, inline_scalar<uint32_t, std::multiplies<>>},
    {LaneOp::kAnd, inline_scalar<uint32_t, std::bit_and<>>},
    {LaneOp::kOr, inline_scalar<uint32_t, std::bit_or<>>},
    {LaneOp::kEqI, inline_scalar<int32_t, std::equal_to<>>},
    {LaneOp::kNeI, inline_scalar<int32_t, std::not_equal_to<>>},
    {LaneOp::kLtS, inline_scalar<int32_t, std::less<>>},
    {LaneOp::kLeS, inline_scalar<int32_t, std::less_equal<>>},
    {LaneOp::kXor, inline_scalar<uint32_t, std::bit_xor<>>},
    {LaneOp::kDivS, inline_scalar<int64_t, Quotient>},
    {LaneOp::kDivU, inline_scalar<uint32_t, Quotient>},
    {LaneOp::kRemS, inline_scalar<int64_t, Remainder>},
    {LaneOp::kRemU, inline_scalar<uint32_t, Remainder>},
};

Action scalar_step(simd::Kernel kernel, const Register& result,
                   const std::vector<Register>& sources) {
  std::array<int32_t, kMostSources> slots{};
  std::ranges::transform(sources, slots.begin(), &Register::slot);
  return [kernel, slots, target = result.slot](Interpreter& core) {
    const auto at = [&](int32_t slot) {
      return reinterpret_cast<std::byte*>(&core.registers().scalar(slot));
    };
    std::array<simd::Source, kMostSources> blocks{};
    for (size_t i = 0; i < blocks.size(); ++i) blocks[i] = {at(slots[i]), 0, false};
    kernel({1, 1}, {at(target), 0}, blocks.data());
  };
}

Action taint_rule(std::optional<LaneOp> op, const Register& result,
                  const std::vector<Register>& sources) {
  if (op == LaneOp::kSelect) return taint_selected(result, sources[0], sources[1], sources[2]);
  if (op == LaneOp::kAnd || op == LaneOp::kMulI) {
    return taint_unless_decided(result, sources[0], sources[1], 0);
  }
  if (op == LaneOp::kOr) {
    return taint_unless_decided(result, sources[0], sources[1],
                                result.type.element == ElementType::kI1 ? 1 : UINT32_MAX);
  }
  return taint_lanewise(result, sources);
}

}  // namespace

Formula::Term Formula::input(const Register& value) {
  require(!value.type.is_ref(), "it computes on a memref");
  nodes_.push_back({.value = value});
  return {nodes_.size() - 1};
}

Formula::Term Formula::apply(LaneOp op, std::vector<Term> sources) {
  for (const Term source : sources) {
    require(nodes_[source.index].value.type.element_bytes() == kLaneBytes,
            "an operand has the wrong type");
  }
  return add_step(simd::lane_kernel(op), op, std::move(sources), ElementType::kI32);
}

Formula::Term Formula::widen(Term stored, ElementType type, bool sign_extend) {
  const bool is_wide = type == ElementType::kI1 ? !sign_extend : bit_width(type) == 32;
  if (is_wide) return stored;
  return add_step(simd::widen_kernel(type, sign_extend), {}, {stored}, ElementType::kI32);
}

Formula::Term Formula::narrow(Term lanes, ElementType type) {
  if (bit_width(type) == 32) return lanes;
  return add_step(simd::narrow_kernel(type), {}, {lanes}, type);
}

void Formula::emit(Term value, const Register& result) {
  if (nodes_[value.index].kernel == nullptr) {
    const ElementType type = bits_type(nodes_[value.index].value.type.element);
    value = narrow(apply(LaneOp::kOr, {widen(value, type), constant(0)}), type);
  }
  const mosaic::Type& computed = nodes_[value.index].value.type;
  require(computed.kind == result.type.kind && computed.shape == result.type.shape &&
              computed.element_bytes() == result.type.element_bytes(),
          "its result has the wrong type");
  for (size_t i = 0; i <= value.index; ++i) {
    Node& node = nodes_[i];
    if (node.kernel == nullptr) continue;
    node.value = i == value.index ? result : builder_.temporary(node.value.type);
    emit_step(node, i == value.index && builder_.attributes().flag(kFeedsStore));
  }
  if (const std::optional<ChainPlace> place = chain_place(builder_.op());
      place && place->after == 0) {
    fuse(builder_, std::exchange(builder_.open_chain(), {}));
  }
}

void Formula::emit_result(Term lanes, size_t index) {
  const Register result = builder_.define_result(index);
  emit(narrow(lanes, result.type.element), result);
}

Register Formula::emit_temporary(Term lanes, const mosaic::Type& type) {
  Register result = builder_.temporary(type);
  emit(narrow(lanes, type.element), result);
  return result;
}

Formula::Term Formula::add_step(simd::Kernel kernel, std::optional<LaneOp> op,
                                std::vector<Term> sources, ElementType element) {
  mosaic::Type type;
  for (const Term source : sources) {
    const mosaic::Type& from = nodes_[source.index].value.type;
    if (from.is_scalar()) continue;
    require(type.is_scalar() || type.shape == from.shape, "its operands differ in shape");
    type = from;
  }
  type.element = element;
  nodes_.push_back({{.type = type}, kernel, op, std::move(sources)});
  return {nodes_.size() - 1};
}

void Formula::emit_step(const Node& step, bool may_write_in_place) {
  const Register& result = step.value;
  std::vector<Register> sources;
  sources.reserve(step.sources.size());
  for (const Term source : step.sources) sources.push_back(nodes_[source.index].value);
  Action track = taint_rule(step.op, result, sources);

  if (result.type.is_scalar()) {
    const auto make =
        step.op && kInlineScalars.contains(*step.op) ? kInlineScalars.at(*step.op) : nullptr;
    builder_.emit(make != nullptr ? make(result.slot, sources[0].slot, sources[1].slot)
                                  : scalar_step(step.kernel, result, sources),
                  std::move(track));
    return;
  }
  VectorStep run{step.kernel, result, builder_.storage_for(result), std::move(sources)};
  if (may_write_in_place)
    run.store = ElementAddress::of(builder_, builder_.next_op(), 1, result.type);
  run.address = builder_.emit(run, std::move(track), 50 + result.type.shape.product() / 4);
  if (chain_place(builder_.op())) builder_.open_chain().push_back(std::move(run));
}

ElementType bits_type(ElementType type) {
  if (storage_bytes(type) == 1) return ElementType::kI8;
  return storage_bytes(type) == 2 ? ElementType::kI16 : ElementType::kI32;
}

}  // namespace drypod::megacore
