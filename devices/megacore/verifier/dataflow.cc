#include "drypod/devices/megacore/verifier/dataflow.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>

#include "drypod/core/base/error.h"

namespace drypod::megacore::verifier {
namespace {

using mosaic::Op;
using mosaic::ValueId;

constexpr int64_t kLargestModulus = int64_t{1} << 30;

Congruence constant(int64_t value) { return {0, static_cast<int32_t>(value)}; }

// Tiles are powers of two, so a modulus that grows too large keeps only that part.
Congruence congruent(int64_t modulus, int64_t remainder) {
  if (modulus == 0) return constant(remainder);
  if (modulus > INT32_MAX) modulus = std::gcd(modulus, kLargestModulus);
  return {modulus, remainder % modulus};
}

Congruence common_multiple(Congruence a, Congruence b) {
  return congruent(std::gcd(a.factor(), b.factor()), 0);
}

// Whether the op may have an effect, though nothing uses its results.
bool is_kept(const Op& op) {
  return op.results.empty() || !op.regions.empty() || op.name.starts_with("tpu.matmul_") ||
         op.name.starts_with("tpu.prng_");
}

bool is_arithmetic(const Op& op) {
  return op.name.starts_with("arith.") || op.name.starts_with("math.") ||
         op.name == "vector.broadcast" || op.name == "vector.shape_cast" ||
         op.name == "tpu.assume_multiple";
}

// In the order of `arith.cmpi`'s predicates.
bool compare(int64_t predicate, int64_t a, int64_t b) {
  const auto x = static_cast<uint32_t>(a);
  const auto y = static_cast<uint32_t>(b);
  const std::array outcomes{a == b, a != b,  (a < b), a <= b,  (a > b),
                            a >= b, (x < y), x <= y,  (x > y), x >= y};
  return predicate >= 0 && predicate < std::ssize(outcomes) && outcomes[predicate];
}

}  // namespace

int64_t Congruence::factor() const { return std::gcd(modulus, remainder); }

ValueId operand_of(const Op& op, size_t index) {
  if (index >= op.operands.size()) throw InputError(op.name + " lacks an operand");
  return op.operands[index];
}

ValueId result_of(const Op& op) {
  if (op.results.empty()) throw InputError(op.name + " lacks a result");
  return op.results[0];
}

Dataflow::Dataflow(const mosaic::Module& module, const Op& entry)
    : module_(module), values_(module.types.size()) {
  const mosaic::Block& body = entry.regions[0];
  const Dims grid =
      entry.attributes.has("iteration_bounds") ? entry.attributes.dims("iteration_bounds") : Dims();
  for (int axis = 0; axis < std::min<int64_t>(grid.size(), std::ssize(body.arguments)); ++axis) {
    if (grid[axis] == 1) values_[body.arguments[axis]].congruence = constant(0);
  }
  follow(body);
  drop_unused();
}

void Dataflow::follow(const mosaic::Block& block) {
  for (const Op& op : block.ops) {
    ops_.push_back(&op);
    for (const ValueId result : op.results) values_[result].definition = &op;
    if (op.name == "scf.for" && op.regions.size() == 1) {
      follow_loop(op);
    } else if (op.name == "scf.if") {
      follow_branch(op);
    } else if (is_arithmetic(op)) {
      Value& value = values_[result_of(op)];
      if (const mosaic::Type& own = type(op.results[0]);
          own.is_scalar() && !is_float(own.element)) {
        value.congruence = evaluate(op);
      }
      value.is_folded = value.congruence.is_constant() ||
                        std::ranges::all_of(op.operands, [&](ValueId v) { return is_folded(v); });
      // A constant that we cannot work out gets the benefit of the doubt.
      if (value.is_folded && !value.congruence.is_constant())
        value.congruence = {kLargestModulus, 0};
    } else {
      for (const mosaic::Block& region : op.regions) follow(region);
    }
  }
}

// A loop of one turn is replaced by its body.
void Dataflow::follow_loop(const Op& loop) {
  const mosaic::Block& body = loop.regions[0];
  const Congruence first = congruence(operand_of(loop, 0));
  const Congruence end = congruence(operand_of(loop, 1));
  const Congruence step = congruence(operand_of(loop, 2));
  const bool is_counted = first.is_constant() && end.is_constant() && step.is_constant();
  if (body.arguments.empty() || (is_counted && first.remainder >= end.remainder)) return;
  values_[body.arguments[0]].congruence = common_multiple(first, step);
  if (is_counted && first.remainder + step.remainder >= end.remainder) {
    for (size_t i = 0; i < body.arguments.size(); ++i) {
      values_[body.arguments[i]].congruence = congruence(operand_of(loop, i == 0 ? 0 : 2 + i));
    }
  }
  follow(body);
}

// A branch that only chooses a value becomes a select.
void Dataflow::follow_branch(const Op& branch) {
  const Congruence condition = congruence(operand_of(branch, 0));
  bool is_first = true;
  for (size_t side = 0; side < branch.regions.size(); ++side) {
    const mosaic::Block& region = branch.regions[side];
    if (region.ops.empty() || (condition.is_constant() && condition.is(0) == (side == 0))) continue;
    follow(region);
    for (size_t i = 0; i < branch.results.size(); ++i) {
      const Congruence yielded = congruence(operand_of(region.ops.back(), i));
      Congruence& result = values_[branch.results[i]].congruence;
      result = is_first ? yielded : common_multiple(result, yielded);
    }
    is_first = false;
  }
}

std::optional<int64_t> Dataflow::fold(const Op& op) const {
  const auto is_constant = [&](ValueId value) { return congruence(value).is_constant(); };
  if (!std::ranges::all_of(op.operands, is_constant)) return std::nullopt;
  if (op.name == "arith.constant") {
    const int64_t value = op.attributes.integer("value");
    return type(op.results[0]).element == ElementType::kI1 ? value & 1 : value;
  }
  const int64_t a = congruence(operand_of(op, 0)).remainder;
  if (op.name == "arith.extui" || op.name == "arith.extsi" || op.name == "arith.index_castui")
    return a;
  if (op.name == "math.absi") return std::abs(a);
  if (op.operands.size() != 2) return std::nullopt;
  const int64_t b = congruence(op.operands[1]).remainder;
  const std::string_view name = std::string_view(op.name).substr(op.name.find('.') + 1);
  if (name == "cmpi") return compare(op.attributes.integer("predicate"), a, b) ? 1 : 0;
  if (name == "andi") return a & b;
  if (name == "ori") return a | b;
  if (name == "xori") return a ^ b;
  if (name.starts_with("min")) return std::min(a, b);
  if (name.starts_with("max")) return std::max(a, b);
  if (name == "shli") return a << (b & 31);
  if (name.starts_with("shr")) return a >> (b & 31);
  if (name.starts_with("div") && b != 0) return a / b;
  if (name.starts_with("rem") && b != 0) return a % b;
  return std::nullopt;
}

Congruence Dataflow::evaluate(const Op& op) const {
  if (const std::optional<int64_t> folded = fold(op)) return constant(*folded);
  const Congruence a = congruence(operand_of(op, 0));
  if (op.name == "arith.index_cast") return a;
  if (op.name == "tpu.assume_multiple") {
    const int64_t promised = std::clamp<int64_t>(op.attributes.integer("multiple"), 1, INT32_MAX);
    return a.is_multiple_of(promised) ? a : congruent(std::lcm(a.factor(), promised), 0);
  }
  if (op.operands.size() < 2) return {};
  const Congruence b = congruence(op.operands[1]);
  if (op.name == "arith.select") {
    const Congruence c = congruence(operand_of(op, 2));
    if (!a.is_constant()) return op.operands[1] == op.operands[2] ? b : common_multiple(b, c);
    return a.is(0) ? c : b;
  }
  const int64_t modulus = std::gcd(a.modulus, b.modulus);
  if (op.name == "arith.addi") return congruent(modulus, a.remainder + b.remainder);
  if (op.name == "arith.subi") {
    return congruent(op.operands[0] == op.operands[1] ? 0 : modulus, a.remainder - b.remainder);
  }
  if (op.name == "arith.muli") {
    const int64_t mixed = std::gcd(a.modulus * b.remainder, b.modulus * a.remainder);
    return congruent(std::gcd(a.modulus * b.modulus, mixed), a.remainder * b.remainder);
  }
  if (op.name.starts_with("arith.div") && b.is_constant() && b.remainder > 0 &&
      a.is_multiple_of(b.remainder)) {
    return congruent(a.factor() / b.remainder, 0);
  }
  if ((op.name.starts_with("arith.rem") && b.is(1)) ||
      (op.name == "arith.andi" && (a.is(0) || b.is(0)))) {
    return constant(0);
  }
  if (op.name == "arith.remsi" || op.name == "arith.minsi") return common_multiple(a, b);
  return {};
}

void Dataflow::drop_unused() {
  std::vector<const Op*> kept;
  for (const Op* const op : std::views::reverse(ops_)) {
    const auto is_needed = [&](ValueId result) {
      return !users(result).empty() && !is_folded(result);
    };
    if (!is_kept(*op) && std::ranges::none_of(op->results, is_needed)) continue;
    kept.push_back(op);
    for (const ValueId operand : op->operands) values_[operand].users.push_back(op);
  }
  ops_.assign(kept.rbegin(), kept.rend());
}

}  // namespace drypod::megacore::verifier
