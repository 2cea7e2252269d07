// The rules for the types that the scalar, vector and matrix units take.

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>

#include "drypod/devices/megacore/verifier/reporter.h"

namespace drypod::megacore::verifier {
namespace {

using mosaic::Op;
using mosaic::Type;

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

// `name` is without its dialect. These return no rule if the op is fine.
std::string_view scalar_rule(std::string_view name, ElementType element) {
  if (bit_width(element) == 32) return {};
  if (is_among(name, {"addi", "subi", "muli", "divsi", "divui", "andi", "ori", "xori", "shli",
                      "shrsi", "shrui", "minsi", "minui", "maxsi", "maxui"})) {
    return "narrow-scalar";
  }
  return is_among(name, {"addf", "subf", "mulf", "divf"}) ? "narrow-scalar-float" : "";
}

std::string_view vector_rule(std::string_view name, ElementType element) {
  const int bits = bit_width(element);
  if (is_among(name, {"minui", "maxui"})) return "unsigned-extremum";
  if (name == "stochastic_convert") return "stochastic-rounding";
  if (bits < 32 && is_among(name, {"divsi", "divui", "remsi", "remui"})) return "narrow-arithmetic";
  if (bits >= 16) return {};
  if (is_among(name, {"addi", "subi", "muli"})) return "byte-arithmetic";
  if (name == "cmpi") return "byte-comparison";
  return is_among(name, {"shli", "shrsi", "shrui"}) ? "byte-shift" : "";
}

std::string_view product_rule(const Op& op, ElementType lhs, ElementType rhs, ElementType sum) {
  if (is_float(lhs) || is_float(rhs)) {
    const bool is_highest = op.attributes.keyword_or("precision", "") == "fp32";
    const bool is_narrow = lhs == ElementType::kBF16 || rhs == ElementType::kBF16;
    return is_highest && is_narrow ? "matmul-precision" : "";
  }
  if (std::max(bit_width(lhs), bit_width(rhs)) > 8) return "matmul-wide-integers";
  return lhs != rhs || is_float(sum) ? "matmul-mixed-integers" : "matmul-integers";
}

void check_product(const Op& op, const Dataflow& flow, Reporter& reporter) {
  const Type& lhs = flow.type(operand_of(op, 0));
  const Type& rhs = flow.type(operand_of(op, 1));
  const ElementType sum = flow.type(result_of(op)).element;
  if (const std::string_view rule = product_rule(op, lhs.element, rhs.element, sum);
      !rule.empty()) {
    reporter.report(
        rule, op,
        fmt::format("multiplies {} by {}, into {}", describe(lhs), describe(rhs), name_of(sum)));
  }
}

}  // namespace

void check_types(const Op& op, const Dataflow& flow, Reporter& reporter) {
  for (const mosaic::ValueId result : op.results) {
    if (const Type& type = flow.type(result);
        type.is_vector() && type.element == ElementType::kF16) {
      // A value is reported where it begins.
      const auto is_f16 = [&](mosaic::ValueId v) {
        return flow.type(v).is_vector() && flow.type(v).element == ElementType::kF16;
      };
      if (std::ranges::none_of(op.operands, is_f16))
        reporter.report("float16", op, "makes " + describe(type));
    }
  }
  if (op.name == "tpu.matmul") return check_product(op, flow, reporter);
  if (op.name == "tpu.matmul_acc_lhs")
    return reporter.report("mxu-accumulator", op, "accumulates a product");
  if (op.name == "tpu.matmul_lhs_fifo") return reporter.report("mxu-fifo", op, "queues a product");
  if (op.operands.empty()) return;
  const Type& type = flow.type(op.operands[0]);
  if (type.is_ref() || type.element == ElementType::kI1) return;
  const std::string_view name = std::string_view(op.name).substr(op.name.find('.') + 1);
  const std::string_view rule = (type.is_scalar() ? scalar_rule : vector_rule)(name, type.element);
  if (!rule.empty())
    reporter.report(rule, op, fmt::format("applies {} to {}", op.name, describe(type)));
}

}  // namespace drypod::megacore::verifier
