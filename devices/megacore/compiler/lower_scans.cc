// A subcore's ops across the lanes of a register: scans, sorts and counts. A vector of more
// dimensions is taken a row at a time.

#include <algorithm>
#include <bit>
#include <numeric>

#include "drypod/devices/megacore/compiler/formula.h"
#include "drypod/devices/megacore/compiler/lower_scans.h"
#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/compiler/taint_rules.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"

namespace drypod::megacore {
namespace {

using memory::View;
using simd::kLaneBytes;
using simd::LaneOp;

// One row of a value, and what is undefined in it. An absent operand's lanes are all ones.
struct Row {
  std::span<uint32_t> lanes;
  std::span<uint8_t> undefined;
};

using RowFunction =
    std::function<void(std::span<const Row> operands, std::span<const Row> results)>;

// All values have 32-bit lanes, and the shape of the first operand. Computing the masks with the
// values costs little, since a row is one register.
void emit_rows(Builder& builder, const std::vector<Register>& operands,
               const std::vector<Register>& results, const RowFunction& function) {
  const Dims& shape = operands.front().type.shape;
  std::vector<Register> all = operands;
  all.insert(all.end(), results.begin(), results.end());
  const int64_t count = shape.product();
  std::vector<Storage> storage;
  for (const Register& value : all) {
    require(!value || (value.type.is_vector() && !shape.empty() && value.type.shape == shape &&
                       value.type.element_bytes() == kLaneBytes),
            "its operands and results differ in shape, or are not 32 bits wide");
    storage.push_back(storage.size() < operands.size() ? builder.scratch(count * kLaneBytes)
                                                       : builder.storage_for(value));
  }
  const auto run = [=, masks = builder.scratch(count * std::ssize(all))](Interpreter& core) {
    Registers& registers = core.registers();
    const auto row_at = [&](size_t i, int64_t first, int64_t size) {
      return Row{{reinterpret_cast<uint32_t*>(registers.at(storage[i])) + first,
                  static_cast<size_t>(size)},
                 {reinterpret_cast<uint8_t*>(registers.at(masks)) + i * count + first,
                  static_cast<size_t>(size)}};
    };
    memory::Taint causes;
    std::fill_n(registers.at(masks), count * all.size(), std::byte{0});
    for (size_t i = 0; i < operands.size(); ++i) {
      const Row whole = row_at(i, 0, count);
      if (!operands[i]) {
        std::ranges::fill(whole.lanes, 1);
        continue;
      }
      copy_dense(shape, kLaneBytes, whole.lanes.data(), registers.view(operands[i]));
      if (!registers.is_tracking()) continue;
      add_taint(registers, operands[i], whole.undefined);
      causes.add_origins(registers.taint(operands[i]));
    }
    std::vector<Row> rows(all.size());
    for (int64_t first = 0; first < count; first += shape.back()) {
      for (size_t i = 0; i < rows.size(); ++i) rows[i] = row_at(i, first, shape.back());
      function(std::span(rows).first(operands.size()), std::span(rows).subspan(operands.size()));
    }
    for (size_t i = operands.size(); i < all.size(); ++i) {
      const Row whole = row_at(i, 0, count);
      registers.set(all[i], View::dense(whole.lanes.data(), shape, kLaneBytes));
      if (!registers.is_tracking()) continue;
      memory::Taint& taint = registers.taint(all[i]) = causes;
      taint.mask.assign(whole.undefined.begin(), whole.undefined.end());
      taint.trim();
    }
  };
  builder.emit(run, {}, 50 + 10 * count);
}

Register optional_operand(Builder& builder, size_t index) {
  return index < builder.op().operands.size() ? builder.operand(index) : Register();
}

// What is undefined in a lane's mask, and in its value if the mask lets that count.
uint8_t doubt_at(const Row& values, const Row& mask, size_t lane) {
  return mask.undefined[lane] | (mask.lanes[lane] != 0 ? values.undefined[lane] : 0);
}

// The kinds with no type compare integers as unsigned.
LaneOp scan_op(std::string_view kind, bool on_floats) {
  using enum LaneOp;
  if (kind == "sum") return on_floats ? kAddF : kAddI;
  const bool is_max = kind.starts_with("max");
  require(is_max || kind.starts_with("min"),
          "its kind, " + std::string(kind) + ", is not supported");
  if (on_floats) return is_max ? kMaxF : kMinF;
  if (kind.ends_with("si")) return is_max ? kMaxS : kMinS;
  return is_max ? kMaxU : kMinU;
}

// Before the first lane that the mask lets through, a sum is zero, and other scans give their
// input.
void lower_scan(Builder& builder) {
  const Register input = builder.operand(0);
  const std::string_view kind = builder.attributes().at("kind").keyword();
  const int last = input.type.shape.size() - 1;
  require(builder.attributes().integer_or("dimension", last) == last,
          "it scans another dimension than the last");
  const simd::Kernel combine = simd::lane_kernel(scan_op(kind, is_float(input.type.element)));
  const mosaic::Type wide = input.type.with_element(ElementType::kI32);
  Formula widening(builder);
  const Register lanes =
      input.type.element_bytes() == kLaneBytes
          ? input
          : widening.emit_temporary(widening.lanes(input, kind.ends_with("si")), wide);
  const Register totals = builder.temporary(wide);
  emit_rows(builder, {lanes, optional_operand(builder, 1)}, {totals},
            [combine, is_sum = kind == "sum"](std::span<const Row> in, std::span<const Row> out) {
              uint32_t total = 0;
              uint8_t doubt = 0;
              bool has_begun = false;
              for (size_t i = 0; i < in[0].lanes.size(); ++i) {
                doubt |= doubt_at(in[0], in[1], i);
                if (in[1].lanes[i] != 0 && !std::exchange(has_begun, true)) {
                  total = in[0].lanes[i];
                } else if (in[1].lanes[i] != 0) {
                  auto* const sum = reinterpret_cast<std::byte*>(&total);
                  const std::array<simd::Source, 2> both{
                      {{sum, 0, false}, {reinterpret_cast<std::byte*>(&in[0].lanes[i]), 0, false}}};
                  combine({1, 1}, {sum, 0}, both.data());
                }
                const bool passes = !has_begun && !is_sum;
                out[0].lanes[i] = passes ? in[0].lanes[i] : total;
                out[0].undefined[i] = doubt | (passes ? in[0].undefined[i] : 0);
              }
            });
  Formula narrowing(builder);
  narrowing.emit_result(narrowing.input(totals));
}

// Stable. Integers compare as unsigned, and the lanes that the mask leaves out go last, in order.
void lower_sort(Builder& builder) {
  const Register keys = builder.operand(0);
  const auto rank = [on_floats = is_float(keys.type.element),
                     flip =
                         builder.attributes().flag("descending") ? UINT32_MAX : 0](uint32_t key) {
    constexpr uint32_t kSign = 0x8000'0000;
    if (on_floats) key = (key & kSign) != 0 ? ~key : key | kSign;
    return key ^ flip;
  };
  emit_rows(builder, {keys, builder.operand(1), optional_operand(builder, 2)},
            {builder.define_result(1), builder.define_result(2), builder.define_result(0)},
            [rank](std::span<const Row> in, std::span<const Row> out) {
              std::vector<std::tuple<bool, uint32_t, size_t>> order;
              order.reserve(in[0].lanes.size());
              uint8_t doubt = 0;
              for (size_t i = 0; i < in[0].lanes.size(); ++i) {
                const bool is_out = in[2].lanes[i] == 0;
                order.emplace_back(is_out, is_out ? 0 : rank(in[0].lanes[i]), i);
                doubt |= doubt_at(in[0], in[2], i);
              }
              std::ranges::sort(order);
              for (size_t value = 0; value < out.size(); ++value) {
                for (size_t i = 0; i < order.size(); ++i) {
                  out[value].lanes[i] = in[value].lanes[std::get<size_t>(order[i])];
                  out[value].undefined[i] = doubt | in[value].undefined[std::get<size_t>(order[i])];
                }
              }
            });
}

// Counts each value's occurrences so far, and marks the last. A lane that is left out counts one.
void lower_scan_count(Builder& builder) {
  emit_rows(builder, {builder.operand(1), builder.operand(0)},
            {builder.define_result(1), builder.define_result(0)},
            [](std::span<const Row> in, std::span<const Row> out) {
              const auto& [counts, is_last] = std::tie(out[0], out[1]);
              uint8_t doubt = 0;
              for (size_t i = 0; i < counts.lanes.size(); ++i) {
                const bool is_counted = in[1].lanes[i] != 0;
                counts.lanes[i] = 1;
                is_last.lanes[i] = is_counted ? 1 : 0;
                doubt |= doubt_at(in[0], in[1], i);
                counts.undefined[i] = is_counted ? doubt : in[1].undefined[i];
                for (size_t earlier = 0; is_counted && earlier < i; ++earlier) {
                  if (in[1].lanes[earlier] == 0 || in[0].lanes[earlier] != in[0].lanes[i]) continue;
                  ++counts.lanes[i];
                  is_last.lanes[earlier] = 0;
                }
              }
              for (size_t i = 0; i < counts.lanes.size(); ++i) {
                is_last.undefined[i] = in[1].lanes[i] != 0 ? doubt : in[1].undefined[i];
              }
            });
}

}  // namespace

void lower_mask_reduction(Builder& builder) {
  const Register mask = builder.operand(0);
  const std::string_view kind = builder.attributes().at("kind").keyword();
  const Register result = builder.define_result();
  require(mask.type.is_vector() && mask.type.element == ElementType::kI1 &&
              !mask.type.shape.empty() && mask.type.shape.back() == mask.type.shape.product() &&
              result.type.is_vector() && result.type.element == ElementType::kI32 &&
              (kind == "sum" || kind == "find_first_set"),
          "it is not a count of one row of a mask, or a search in one");
  // Returns the result, and how many lanes decide it.
  const auto reduce = [mask, counts = kind == "sum"](Registers& registers) {
    const View view = registers.view(mask);
    const int64_t lanes = mask.type.shape.back();
    int64_t count = 0;
    for (int64_t i = 0; i < lanes; ++i) {
      if (view.data[i * view.strides[mask.type.shape.size() - 1]] == std::byte{0}) continue;
      if (!counts) return std::pair(i, i + 1);
      ++count;
    }
    return std::pair(counts ? count : lanes, lanes);
  };
  const auto run = [=, storage = builder.storage_for(result)](Interpreter& core) {
    Registers& registers = core.registers();
    *reinterpret_cast<int32_t*>(registers.at(storage)) =
        static_cast<int32_t>(reduce(registers).first);
    registers.set(result, {registers.at(storage), Dims::filled(result.type.shape.size(), 0)});
  };
  builder.emit(run,
               taint_with(result, {mask},
                          [=](Registers& registers, std::span<uint8_t> out) {
                            const std::vector<uint8_t>& undefined = registers.taint(mask).mask;
                            std::ranges::fill(
                                out, std::reduce(undefined.begin(),
                                                 undefined.begin() + reduce(registers).second,
                                                 uint8_t{0}, std::bit_or<uint8_t>()));
                          }),
               30);
}

void add_scan_rules(Rules& rules) {
  rules.insert({
      {"tpu.scan", {OpEffects::kPure, lower_scan}},
      {"tpu.sort", {OpEffects::kPure, lower_sort}},
      {"tpu.scan_count", {OpEffects::kPure, lower_scan_count}},
      {"tpu.all_reduce", {OpEffects::kPure, lower_mask_reduction}},
  });
}

}  // namespace drypod::megacore
