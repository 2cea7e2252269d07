// A convolution is a sum of matrix products, one for each position in its window.

#include <algorithm>
#include <array>
#include <iterator>

#include "drypod/devices/megacore/compiler/factors.h"
#include "drypod/devices/megacore/compiler/formula.h"
#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/compiler/taint_rules.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"
#include "drypod/devices/simd/matmul.h"

namespace drypod::megacore {
namespace {

using memory::View;
using simd::kLaneBytes;

constexpr int64_t kPadding = -1;

// An array with its dimensions in the order that the products take them: [batch, space, features],
// or for the filter, [space, input features, output features].
struct PermutedArray {
  Register value;
  Dims order;
  Dims shape;

  PermutedArray(const Register& array, const Dims& dims) : value(array), order(dims) {
    require(is_permutation_of(order, value.type.shape),
            "its dimension numbers do not fit an array");
    shape = pick(value.type.shape, order);
  }

  template <typename Lane>
  std::vector<Lane> gather(const View& whole, int element_bytes) const {
    std::vector<Lane> lanes(shape.product());
    copy(shape, element_bytes, View::dense(lanes.data(), shape, kLaneBytes),
         permuted(whole, order));
    return lanes;
  }
};

// The attribute gives each array's two named dimensions, and then its spatial ones.
std::array<Dims, 3> read_orders(const mosaic::Attributes& attributes, int rank) {
  mosaic::Attribute flat{.text = "["};
  std::ranges::remove_copy(attributes.at("dimension_numbers").text, std::back_inserter(flat.text),
                           '[');
  const std::vector<int64_t> numbers = flat.lists().front();
  require(rank >= 2 && std::ssize(numbers) == int64_t{3} * rank,
          "its dimension_numbers are malformed");
  std::array<Dims, 3> orders;
  const int64_t* next = numbers.data();
  for (size_t array = 0; array < orders.size(); ++array, next += rank) {
    const bool is_filter = array == 1;
    if (!is_filter) orders[array].push_back(next[0]);
    for (int d = 2; d < rank; ++d) orders[array].push_back(next[d]);
    if (is_filter) orders[array].push_back(next[0]);
    orders[array].push_back(next[1]);
  }
  return orders;
}

// How the window moves along one spatial dimension.
struct WindowAxis {
  int64_t input_size;
  int64_t window_size;
  int64_t stride;
  int64_t low_padding;
  int64_t input_dilation;
  int64_t window_dilation;
  bool is_reversed;

  int64_t input_index(int64_t output, int64_t window) const {
    const int64_t tap = is_reversed ? window_size - 1 - window : window;
    const int64_t dilated = output * stride + tap * window_dilation - low_padding;
    const bool exists =
        dilated >= 0 && dilated % input_dilation == 0 && dilated / input_dilation < input_size;
    return exists ? dilated / input_dilation : kPadding;
  }
};

WindowAxis read_axis(const mosaic::Attributes& attributes, int dim, int64_t input, int64_t window) {
  const auto entry = [&](std::string_view name, size_t index, int64_t otherwise) {
    if (!attributes.has(name)) return otherwise;
    require(index < attributes.at(name).integers.size(), "its window lacks a dimension");
    return attributes.at(name).integers[index];
  };
  const WindowAxis axis{input,
                        window,
                        entry("window_strides", dim, 1),
                        entry("padding", size_t{2} * dim, 0),
                        entry("lhs_dilation", dim, 1),
                        entry("rhs_dilation", dim, 1),
                        entry("window_reversal", dim, 0) != 0};
  require(axis.input_dilation > 0, "its dilation is not positive");
  return axis;
}

struct Convolution {
  PermutedArray input;
  PermutedArray filter;
  PermutedArray output;
  std::vector<WindowAxis> axes;
  int64_t feature_groups;
  int64_t batch_groups;

  int64_t groups() const { return feature_groups * batch_groups; }
  int64_t rows() const { return output.shape.product() / output.shape.back(); }
  int64_t depth() const { return input.shape.back() / feature_groups; }
  int64_t width() const { return output.shape.back() / groups(); }

  // The input's features that one position of the window meets, for each row of the output.
  template <typename Lane>
  void fill_patch(const std::vector<Lane>& lanes, int64_t group, const Dims& tap,
                  Lane* patch) const {
    Dims places = output.shape;
    places.pop_back();
    for_each_index(places, [&](const Dims& place) {
      int64_t row = place[0] + group % batch_groups * places[0];
      for (int d = 0; d < tap.size() && row != kPadding; ++d) {
        const int64_t index = axes[d].input_index(place[d + 1], tap[d]);
        row = index == kPadding ? kPadding : row * axes[d].input_size + index;
      }
      const int64_t first = (row * feature_groups + group % feature_groups) * depth();
      patch = row == kPadding ? std::fill_n(patch, depth(), Lane{0})
                              : std::copy_n(lanes.data() + first, depth(), patch);
    });
  }

  // Writes the first `bytes` of each sum to `target`, which has the result's own order.
  template <typename Lane, typename Finish>
  void run(const std::vector<Lane>& inputs, const std::vector<Lane>& weights, const View& target,
           int bytes, const Finish& finish) const {
    Dims window;
    for (const WindowAxis& axis : axes) window.push_back(axis.window_size);
    Dims part = output.shape;
    part.back() = width();
    std::vector<Lane> patch(rows() * depth());
    for (int64_t group = 0; group < groups(); ++group) {
      std::vector<Lane> sums(part.product());
      int64_t first = group * width();
      for_each_index(window, [&](const Dims& tap) {
        fill_patch(inputs, group, tap, patch.data());
        simd::matmul({rows(), width(), depth()}, {patch.data(), depth(), false},
                     {weights.data() + first, output.shape.back(), false}, sums.data(), true);
        first += depth() * output.shape.back();
      });
      std::ranges::transform(sums, sums.begin(), finish);
      copy(part, bytes, permuted(target, output.order).from(part.size() - 1, group * width()),
           View::dense(sums.data(), part, kLaneBytes));
    }
  }

  template <typename Lane>
  void compute(Registers& registers, const View& target) const {
    run(input.gather<Lane>(registers.view(input.value), kLaneBytes),
        filter.gather<Lane>(registers.view(filter.value), kLaneBytes), target, kLaneBytes,
        std::identity());
  }

  // Convolving one side's mask with ones counts the undefined terms of each sum.
  void fill_mask(Registers& registers, std::span<uint8_t> mask) const {
    std::vector<uint8_t> reached(mask.size());
    for (const PermutedArray* undefined : {&input, &filter}) {
      for (const memory::Origin& origin : registers.taint(undefined->value).origins) {
        const memory::Cause cause = origin.cause();
        const auto lanes = [&](const PermutedArray& side) {
          if (&side != undefined) return std::vector<int32_t>(side.shape.product(), 1);
          std::vector<int32_t> marks = side.gather<int32_t>(mask_of(registers, side.value), 1);
          for (int32_t& mark : marks) mark = (mark & cause) != 0 ? 1 : 0;
          return marks;
        };
        run(lanes(input), lanes(filter), View::dense(reached.data(), output.value.type.shape, 1), 1,
            [cause](int32_t count) { return count > 0 ? int32_t{cause} : 0; });
        std::ranges::transform(mask, reached, mask.begin(), std::bit_or<uint8_t>());
      }
    }
  }
};

Convolution describe(Builder& builder, const Register& sums) {
  const mosaic::Attributes& attributes = builder.attributes();
  const int rank = sums.type.shape.size();
  const std::array<Dims, 3> orders = read_orders(attributes, rank);
  const auto factor = [&](size_t operand) {
    return PermutedArray(
        factor_lanes(builder, builder.operand(operand), is_float(sums.type.element)),
        orders[operand]);
  };
  Convolution convolution{factor(0),
                          factor(1),
                          PermutedArray(sums, orders[2]),
                          {},
                          attributes.integer_or("feature_group_count", 1),
                          attributes.integer_or("batch_group_count", 1)};
  const auto& [input, filter, output, axes, feature_groups, batch_groups] = convolution;
  require(std::min(feature_groups, batch_groups) == 1 &&
              input.shape.back() == filter.shape[rank - 2] * feature_groups &&
              input.shape[0] == output.shape[0] * batch_groups &&
              output.shape.back() == filter.shape.back() &&
              output.shape.back() % convolution.groups() == 0,
          "its shapes do not agree");
  for (int d = 0; d < rank - 2; ++d) {
    convolution.axes.push_back(read_axis(attributes, d, input.shape[d + 1], filter.shape[d]));
  }
  return convolution;
}

void lower_convolution(Builder& builder) {
  const mosaic::Type& type = builder.result_type();
  const bool on_floats = is_float(type.element);
  const Register sums =
      builder.temporary(type.with_element(on_floats ? ElementType::kF32 : ElementType::kI32));
  const Convolution convolution = describe(builder, sums);
  const int64_t terms = convolution.filter.shape.product() / convolution.filter.shape.back();
  count_product(builder,
                {convolution.groups() * terms / convolution.depth(), convolution.rows(),
                 convolution.depth(), convolution.width()},
                builder.operand(0).type.element, builder.operand(1).type.element);

  const auto run = [=, storage = builder.storage_for(sums)](Interpreter& core) {
    Registers& registers = core.registers();
    const View target = View::dense(registers.at(storage), sums.type.shape, kLaneBytes);
    if (on_floats) convolution.compute<float>(registers, target);
    if (!on_floats) convolution.compute<int32_t>(registers, target);
    registers.set(sums, target);
  };
  builder.emit(run,
               taint_with(sums, {convolution.input.value, convolution.filter.value},
                          std::bind_front(&Convolution::fill_mask, convolution)),
               type.shape.product() * terms / 16);

  Formula formula(builder);
  const Formula::Term total =
      formula.apply(on_floats ? simd::LaneOp::kAddF : simd::LaneOp::kAddI,
                    {formula.lanes(builder.operand(2), true), formula.input(sums)});
  formula.emit_result(total);
}

}  // namespace

void add_convolution_rules(Rules& rules) {
  rules["tpu.conv"] = {OpEffects::kPure, lower_convolution};
}

}  // namespace drypod::megacore
