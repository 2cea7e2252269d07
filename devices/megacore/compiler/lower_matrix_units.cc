// Ops that drive the matrix units by hand.

#include <cstring>
#include <optional>
#include <utility>

#include "drypod/devices/megacore/compiler/factors.h"
#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/compiler/taint_rules.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"

namespace drypod::megacore {
namespace {

using memory::View;
using simd::kLaneBytes;

constexpr int64_t kAccumulators = 1024;  // more than any chip has

// An operand, to be copied into a matrix unit.
struct MatrixOperand {
  Register lanes;
  ElementType type;
  bool is_transposed;

  explicit MatrixOperand(Builder& builder)
      : type(builder.operand(0).type.element),
        is_transposed(builder.attributes().flag("transpose")) {
    lanes = factor_lanes(builder, builder.operand(0), is_float(type));
    require(lanes.type.shape.size() == 2, "its operand is not a matrix");
  }

  MatrixUnits::Matrix read(Registers& registers) const {
    const Dims order = is_transposed ? Dims{1, 0} : Dims{0, 1};
    const Dims shape = pick(lanes.type.shape, order);
    const auto copy_out = [&](auto& elements, const View& view) {
      elements.resize(shape.product());
      copy_dense(shape, sizeof elements[0], elements.data(), permuted(view, order));
    };
    MatrixUnits::Matrix matrix{shape[0], shape[1], type};
    copy_out(matrix.lanes, registers.view(lanes));
    if (registers.is_tracking() && registers.taint(lanes).any()) {
      matrix.taint.origins = registers.taint(lanes).origins;
      copy_out(matrix.taint.mask, mask_of(registers, lanes));
    }
    return matrix;
  }
};

std::optional<int64_t> accumulator_of(Builder& builder) {
  if (builder.op().name.ends_with("fifo")) return std::nullopt;
  const int64_t address = builder.attributes().integer("acc");
  require(address >= 0 && address < kAccumulators, "it names an accumulator that does not exist");
  return address;
}

void lower_push(Builder& builder) {
  const MatrixOperand rhs(builder);
  const int64_t unit = builder.attributes().integer("mxu_index");
  const int64_t target = builder.attributes().integer_or("staging_register", 0);
  builder.emit(
      [=](Interpreter& core) {
        core.matrix_units().stage(unit, target, rhs.read(core.registers()));
      },
      {}, rhs.lanes.type.shape.product() / 4);
}

void lower_multiply(Builder& builder) {
  const MatrixOperand lhs(builder);
  const int64_t unit = builder.attributes().integer("mxu_index");
  const bool loads = builder.attributes().has("load_staged_rhs");
  const int64_t staged = builder.attributes().integer_or("load_staged_rhs", 0);
  const Dims& shape = lhs.lanes.type.shape;
  const int64_t columns = bit_width(lhs.type) < 8 ? shape[1] / 2 : shape[1];
  count_product(builder, {1, shape[0], shape[1], columns}, lhs.type, lhs.type);
  const auto multiply = [=, accumulator = accumulator_of(builder)](Interpreter& core) {
    if (loads) core.matrix_units().load(unit, staged);
    core.matrix_units().multiply(unit, lhs.read(core.registers()), accumulator);
  };
  builder.emit(multiply, {}, shape.product() * columns / 32);
}

void lower_pop(Builder& builder) {
  const Register result = builder.define_result();
  const Dims& shape = result.type.shape;
  require(!result.type.is_ref() && shape.size() == 2 && bit_width(result.type.element) == 32,
          "its result is not a matrix of 32-bit sums");
  const int64_t unit = builder.attributes().integer("mxu_index");
  const auto pop = [=, accumulator = accumulator_of(builder),
                    storage = builder.storage_for(result)](Interpreter& core) {
    MatrixUnits::Matrix sums = core.matrix_units().pop(unit, shape[0], shape[1], accumulator);
    Registers& registers = core.registers();
    std::memcpy(registers.at(storage), sums.lanes.data(), result.type.bytes());
    registers.set(result, View::dense(registers.at(storage), shape, kLaneBytes));
    if (sums.taint.any()) registers.start_tracking();
    if (registers.is_tracking()) registers.taint(result) = std::move(sums.taint);
  };
  builder.emit(pop, {}, shape.product() / 4);
}

}  // namespace

void add_matrix_unit_rules(Rules& rules) {
  rules.insert({
      {"tpu.matmul_push_rhs", {OpEffects::kOther, lower_push}},
      {"tpu.matmul_acc_lhs", {OpEffects::kOther, lower_multiply}},
      {"tpu.matmul_lhs_fifo", {OpEffects::kOther, lower_multiply}},
      {"tpu.matmul_pop", {OpEffects::kOther, lower_pop}},
      {"tpu.matmul_pop_fifo", {OpEffects::kOther, lower_pop}},
  });
}

}  // namespace drypod::megacore
