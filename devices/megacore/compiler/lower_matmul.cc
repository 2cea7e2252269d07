#include <algorithm>
#include <numeric>

#include "drypod/devices/megacore/compiler/factors.h"
#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/compiler/taint_rules.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"
#include "drypod/devices/simd/matmul.h"

namespace drypod::megacore {
namespace {

using memory::map;
using memory::View;
using simd::kLaneBytes;
using simd::LaneOp;
using Axes = std::vector<int64_t>;

struct Roles {
  Axes batch;
  Axes free;
  Axes contracted;
};

struct DimensionNumbers {
  Roles lhs;
  Roles rhs;
  Axes output;  // pairs of a side, 0 or 1, and one of its dimensions
};

DimensionNumbers read_dimension_numbers(const mosaic::Attributes& attributes) {
  if (attributes.has("dimension_numbers")) {
    const std::vector<Axes> lists = attributes.at("dimension_numbers").lists();
    require(lists.size() == 7, "its dimension_numbers are malformed");
    return {{lists[5], lists[2], lists[0]}, {lists[6], lists[3], lists[1]}, lists[4]};
  }
  const int64_t lhs_free = attributes.flag("transpose_lhs") ? 1 : 0;
  const int64_t rhs_free = attributes.flag("transpose_rhs") ? 0 : 1;
  return {{{}, {lhs_free}, {1 - lhs_free}},
          {{}, {rhs_free}, {1 - rhs_free}},
          {0, lhs_free, 1, rhs_free}};
}

template <typename Lane>
struct Matrices {
  simd::Factor<Lane> first;
  int64_t stride;  // in elements

  // A matrix, from one of its rows on.
  simd::Factor<Lane> at(int64_t batch, int64_t row = 0) const {
    return {first.data + batch * stride + row * (first.transposed ? 1 : first.row_stride),
            first.row_stride, first.transposed};
  }
};

// An operand as a stack of matrices. Its last dimension stays last where it can, so that converting
// it is a plain pass.
struct DotOperand {
  Register value;
  Axes order;
  bool contracts_last;
  int64_t batches;
  int64_t free;
  int64_t contracted;
  std::vector<simd::Kernel> conversions;  // the first from the operand, the rest in place
  Storage storage;

  DotOperand(Builder& builder, size_t operand, const Roles& roles)
      : value(builder.operand(operand)), order(roles.batch) {
    const Dims& shape = value.type.shape;
    contracts_last = std::ranges::count(roles.contracted, shape.size() - 1) > 0;
    for (const Axes* group : {contracts_last ? &roles.free : &roles.contracted,
                              contracts_last ? &roles.contracted : &roles.free}) {
      order.insert(order.end(), group->begin(), group->end());
    }
    require(value.type.is_vector() && is_permutation_of(order, shape),
            "its dimension numbers do not fit an operand");
    batches = pick(shape, roles.batch).product();
    free = pick(shape, roles.free).product();
    contracted = pick(shape, roles.contracted).product();
    storage = builder.scratch(shape.product() * kLaneBytes);
  }

  // `lanes` is what the product takes: bf16, f32 or i32. `rounds` is whether f32 loses its low
  // bits.
  void plan_conversion(ElementType lanes, bool rounds) {
    const ElementType type = value.type.element;
    if (lanes == ElementType::kBF16) {
      if (type != lanes) conversions.push_back(simd::narrow_kernel(lanes));
      return;
    }
    if (bit_width(type) != 32)
      conversions.push_back(simd::widen_kernel(type, /*sign_extend=*/true));
    if (is_float(lanes) && !is_float(type)) conversions.push_back(simd::lane_kernel(LaneOp::kSToF));
    if (type == ElementType::kF32 && rounds)
      conversions.push_back(simd::lane_kernel(LaneOp::kRoundToBf16));
  }

  // The matrices are where the operand is, if it needs no conversion and they have even rows.
  template <typename Lane>
  Matrices<Lane> prepare(Registers& registers, bool is_lhs) const {
    constexpr int kBytes = sizeof(Lane);
    const Dims shape = pick(value.type.shape, order);
    const Dims stacked =
        contracts_last ? Dims{batches, free, contracted} : Dims{batches, contracted, free};
    const auto stack_at = [&](const std::byte* data, const Dims& strides) {
      const int64_t row_stride = stacked[1] == 1 ? stacked[2] : strides[1] / kBytes;
      return Matrices<Lane>{
          {reinterpret_cast<const Lane*>(data), row_stride, contracts_last != is_lhs},
          strides[0] / kBytes};
    };
    const View source = permuted(registers.view(value), order);
    const View target = View::dense(registers.at(storage), shape, kBytes);
    if (conversions.empty()) {
      const std::optional<Dims> strides = memory::reshaped_strides(shape, source.strides, stacked);
      if (strides && (*strides)[2] == kBytes && (*strides)[1] >= stacked[2] * kBytes) {
        return stack_at(source.data, *strides);
      }
      copy(shape, kBytes, target, source);
    }
    memory::Operand from{&source, value.type.element_bytes()};
    for (const simd::Kernel convert : conversions) {
      map(convert, shape, {&target, kBytes}, {&from, 1});
      from = {&target, kBytes};
    }
    return stack_at(target.data, dense_strides(stacked, kBytes));
  }

  // For each batch and free index, whether anything along the contraction is undefined.
  std::vector<uint8_t> undefined_lines(Registers& registers) const {
    std::vector<uint8_t> lines(batches * free);
    if (!registers.taint(value).any()) return lines;
    const Dims shape = pick(value.type.shape, order);
    std::vector<uint8_t> mask(shape.product());
    copy_dense(shape, 1, mask.data(), permuted(mask_of(registers, value), order));
    const int64_t width = contracts_last ? contracted : free;
    for (int64_t row = 0; row * width < std::ssize(mask); ++row) {
      const uint8_t* const first = &mask[row * width];
      if (contracts_last) {
        lines[row] = std::accumulate(first, first + width, uint8_t{0}, std::bit_or<uint8_t>());
      } else {
        uint8_t* const line = &lines[row / contracted * free];
        std::transform(first, first + width, line, line, std::bit_or<uint8_t>());
      }
    }
    return lines;
  }
};

// The strides, in elements, that show a dense [batch, lhs free, rhs free] array as the result.
Dims result_strides(const DimensionNumbers& numbers, const Dims& lhs, const Dims& rhs,
                    const Dims& result) {
  std::vector<std::pair<int64_t, int64_t>> computed;
  Dims shape;
  for (const auto& [side, axes] :
       {std::pair(0, &numbers.lhs.batch), std::pair(0, &numbers.lhs.free),
        std::pair(1, &numbers.rhs.free)}) {
    for (const int64_t axis : *axes) {
      require(shape.size() < result.size(), "its shapes do not agree");
      computed.emplace_back(side, axis);
      shape.push_back((side == 0 ? lhs : rhs)[static_cast<int>(axis)]);
    }
  }
  require(std::ssize(numbers.output) == 2 * result.size() && shape.product() == result.product(),
          "its shapes do not agree");
  const Dims dense = dense_strides(shape, 1);
  Dims strides;
  for (int d = 0; d < result.size(); ++d) {
    const auto place =
        std::ranges::find(computed, std::pair(numbers.output[2 * d], numbers.output[2 * d + 1]));
    const auto index = static_cast<int>(place - computed.begin());
    require(place != computed.end() && shape[index] == result[d], "its shapes do not agree");
    strides.push_back(dense[index]);
  }
  return strides;
}

struct Matmul {
  DotOperand lhs;
  DotOperand rhs;
  ElementType factor_type;
  Register accumulator;  // absent if it is zero
  Register result;
  Dims strides;
  Storage lanes;
  Storage storage;  // the same as `lanes`, unless the result is narrower or in another order

  View computed(std::byte* data, int element_bytes) const {
    View view{data, strides};
    for (int d = 0; d < strides.size(); ++d) view.strides[d] *= element_bytes;
    return view;
  }

  // Threads that have nothing else to do take bands of the rows.
  template <typename Lane, typename Sum>
  void multiply(Interpreter& core) const {
    constexpr int64_t kLeastProductsOfPart = 1 << 21;
    constexpr int64_t kLeastRowsOfBand = 48;
    const Matrices<Lane> left = lhs.prepare<Lane>(core.registers(), true);
    const Matrices<Lane> right = rhs.prepare<Lane>(core.registers(), false);
    auto* const sums = reinterpret_cast<Sum*>(core.registers().at(lanes));
    const int64_t worth = std::min<int64_t>(
        core.threads(), result.type.shape.product() * lhs.contracted / kLeastProductsOfPart);
    const int64_t bands =
        std::max<int64_t>(std::min(worth / lhs.batches, lhs.free / kLeastRowsOfBand), 1);
    const auto compute = [&](int64_t part) {
      const int64_t batch = part / bands;
      const int64_t first = lhs.free * (part % bands) / bands;
      simd::matmul({lhs.free * (part % bands + 1) / bands - first, rhs.free, lhs.contracted},
                   left.at(batch, first), right.at(batch),
                   sums + (batch * lhs.free + first) * rhs.free, static_cast<bool>(accumulator));
    };
    if (worth > 1) return core.share(lhs.batches * bands, compute);
    for (int64_t batch = 0; batch < lhs.batches; ++batch) compute(batch);
  }

  void operator()(Interpreter& core) const {
    Registers& registers = core.registers();
    const mosaic::Type& type = result.type;
    const int bytes = type.element_bytes();
    const View sums = computed(registers.at(lanes), kLaneBytes);
    if (accumulator) {
      const View start = registers.view(accumulator);
      map(simd::widen_kernel(type.element, true), type.shape, {&sums, kLaneBytes},
          {{{&start, bytes}}});
    }
    if (factor_type == ElementType::kBF16) multiply<simd::Bf16, float>(core);
    if (factor_type == ElementType::kF32) multiply<float, float>(core);
    if (factor_type == ElementType::kI32) multiply<int32_t, int32_t>(core);
    const View target = View::dense(registers.at(storage), type.shape, bytes);
    if (bytes == kLaneBytes) {
      copy(type.shape, bytes, target, sums);
    } else {
      map(simd::narrow_kernel(type.element), type.shape, {&target, bytes}, {{{&sums, kLaneBytes}}});
    }
    registers.set(result, target);
  }

  void fill_mask(Registers& registers, std::span<uint8_t> mask) const {
    const std::vector<uint8_t> rows = lhs.undefined_lines(registers);
    const std::vector<uint8_t> columns = rhs.undefined_lines(registers);
    std::vector<uint8_t> products(mask.size());
    for (int64_t row = 0; row < std::ssize(rows); ++row) {
      const uint8_t* const column = &columns[row / lhs.free * rhs.free];
      for (int64_t i = 0; i < rhs.free; ++i) products[row * rhs.free + i] = rows[row] | column[i];
    }
    const Dims& shape = result.type.shape;
    copy_dense(shape, 1, mask.data(), computed(reinterpret_cast<std::byte*>(products.data()), 1));
    if (accumulator) add_taint(registers, accumulator, mask);
  }
};

// At default precision, the hardware rounds f32 operands to bf16. It always sums in 32 bits.
void lower_matmul(Builder& builder) {
  const mosaic::Attributes& attributes = builder.attributes();
  const DimensionNumbers numbers = read_dimension_numbers(attributes);
  DotOperand lhs(builder, 0, numbers.lhs);
  DotOperand rhs(builder, 1, numbers.rhs);
  // A matrix times a vector goes to the vector unit, which rounds nothing.
  const bool is_by_vector = rhs.batches * rhs.free == 1 && rhs.contracts_last && lhs.contracts_last;
  const bool rounds = passes_for_f32(attributes) == 1 && !is_by_vector;
  const Register accumulator = builder.operand(2);
  const Register result = builder.define_result();
  const mosaic::Type& type = result.type;
  require(lhs.batches == rhs.batches && lhs.contracted == rhs.contracted && type.is_vector() &&
              accumulator.type.kind == type.kind && accumulator.type.shape == type.shape &&
              accumulator.type.element == type.element,
          "its shapes do not agree");
  require(is_float(type.element) ||
              !(is_float(lhs.value.type.element) || is_float(rhs.value.type.element)),
          "it sums floats into integers");
  const auto is_bf16 = [&](const DotOperand& factor) {
    const ElementType element = factor.value.type.element;
    return element == ElementType::kBF16 || (element == ElementType::kF32 && rounds);
  };
  count_product(builder, {lhs.batches, lhs.free, lhs.contracted, rhs.free}, lhs.value.type.element,
                rhs.value.type.element);
  ElementType factor_type = is_float(type.element) ? ElementType::kF32 : ElementType::kI32;
  if (is_bf16(lhs) && is_bf16(rhs)) factor_type = ElementType::kBF16;
  lhs.plan_conversion(factor_type, rounds);
  rhs.plan_conversion(factor_type, rounds);

  const Dims strides =
      result_strides(numbers, lhs.value.type.shape, rhs.value.type.shape, type.shape);
  const Storage storage = builder.storage_for(result);
  const bool sums_in_place =
      type.element_bytes() == kLaneBytes && strides == dense_strides(type.shape, 1);
  const Matmul matmul{
      .lhs = lhs,
      .rhs = rhs,
      .factor_type = factor_type,
      .accumulator = builder.is_zero_constant(accumulator) ? Register() : accumulator,
      .result = result,
      .strides = strides,
      .lanes = sums_in_place ? storage : builder.scratch(type.shape.product() * kLaneBytes),
      .storage = storage};
  builder.emit(matmul,
               taint_with(result, {lhs.value, rhs.value, accumulator},
                          std::bind_front(&Matmul::fill_mask, matmul)),
               type.shape.product() * lhs.contracted / 32);
}

}  // namespace

void add_matmul_rules(Rules& rules) { rules["tpu.matmul"] = {OpEffects::kPure, lower_matmul}; }

}  // namespace drypod::megacore
