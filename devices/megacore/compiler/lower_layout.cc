// Ops that move a vector's elements about without changing them.

#include <algorithm>
#include <cstring>
#include <utility>

#include "drypod/devices/megacore/compiler/formula.h"
#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/compiler/taint_rules.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"

namespace drypod::megacore {
namespace {

using memory::View;

constexpr int64_t kMostRepeats = 1 << 16;

// The arguments of a move, which runs once on the elements and, while tracking, once on their
// masks.
struct MoveContext {
  Registers& registers;
  const std::vector<Register>& sources;
  bool is_mask;
  int bytes;
  std::byte* spare;  // room for the result

  View source(size_t index = 0) const {
    return is_mask ? mask_of(registers, sources[index]) : registers.view(sources[index]);
  }
  View target(const Dims& shape) const { return View::dense(spare, shape, bytes); }
  View copy_of(const Dims& shape, const View& elements) const {
    return copy_dense(shape, bytes, spare, elements);
  }
};

// Returns the result's elements: a view of the first source, or else in the spare room.
using Move = std::function<View(const MoveContext&)>;

// `controls` are the indices or amounts that direct the move. Undefined ones taint the result.
void emit_move(Builder& builder, const std::vector<Register>& sources, const Move& move,
               const std::vector<Register>& controls = {}) {
  const Register result = builder.define_result();
  for (const Register& source : sources) {
    require(!source.type.is_ref() && !result.type.is_ref() &&
                source.type.element_bytes() == result.type.element_bytes(),
            "its operand and result differ in type");
  }
  std::vector<Register> all = sources;
  all.insert(all.end(), controls.begin(), controls.end());
  const Storage storage = builder.storage_for(result);
  builder.emit(
      [=, bytes = result.type.element_bytes()](Interpreter& core) {
        Registers& registers = core.registers();
        registers.set(result, move({registers, sources, false, bytes, registers.at(storage)}));
      },
      taint_with(result, all,
                 [=](Registers& registers, std::span<uint8_t> mask) {
                   const MoveContext moving{registers, sources, true, 1,
                                            reinterpret_cast<std::byte*>(mask.data())};
                   moving.copy_of(result.type.shape, move(moving));
                   for (const Register& value : controls) add_taint(registers, value, mask);
                 }),
      20 + result.type.shape.product() / 16);
}

void lower_broadcast(Builder& builder) {
  const Register source = builder.operand(0);
  const Dims& from = source.type.shape;
  const Dims& to = builder.result_type().shape;
  const int added = to.size() - from.size();
  for (int d = 0; d < from.size(); ++d) {
    require(added >= 0 && (from[d] == 1 || from[d] == to[d + added]), "its shapes do not agree");
  }
  emit_move(builder, {source}, [=](const MoveContext& moving) {
    const View view = moving.source();
    View result{view.data, Dims::filled(to.size(), 0)};
    // A scalar's register may change while the vector lives.
    if (from.empty()) {
      result.data = moving.spare;
      std::copy_n(view.data, moving.bytes, moving.spare);
    }
    for (int d = 0; d < from.size(); ++d) {
      if (from[d] != 1) result.strides[d + added] = view.strides[d];
    }
    return result;
  });
}

void lower_reshape(Builder& builder) {
  const Dims from = builder.operand(0).type.shape;
  const Dims& to = builder.result_type().shape;
  require(from.product() == to.product(), "it changes the number of elements");
  emit_move(builder, {builder.operand(0)}, [=](const MoveContext& moving) -> View {
    const View view = moving.source();
    if (const auto strides = memory::reshaped_strides(from, view.strides, to)) {
      return {view.data, *strides};
    }
    moving.copy_of(from, view);
    return moving.target(to);
  });
}

void lower_transpose(Builder& builder) {
  const Dims from = builder.operand(0).type.shape;
  const Dims& to = builder.result_type().shape;
  const Dims order = builder.attributes().dims("permutation");
  require(order.size() == to.size() && from.size() == to.size() && !to.empty(),
          "its permutation has the wrong length");
  require_distinct_axes(order, from);
  require(pick(from, order) == to, "its shapes do not agree");
  emit_move(builder, {builder.operand(0)}, [=](const MoveContext& moving) {
    const View result = permuted(moving.source(), order);
    // SIMD loops want a row's elements side by side.
    return result.strides.back() <= moving.bytes ? result : moving.copy_of(to, result);
  });
}

void lower_extract(Builder& builder) {
  const Dims from = builder.operand(0).type.shape;
  const Dims position = builder.attributes().dims("static_position");
  require(builder.op().operands.size() == 1, "its position is not static");
  Dims rest = from;
  for (int d = 0; d < position.size(); ++d) {
    require(position[d] >= 0 && position[d] < from[checked_axis(d, from)],
            "its position is out of bounds");
    rest.erase(0);
  }
  require(rest == builder.result_type().shape, "its shapes do not agree");
  emit_move(builder, {builder.operand(0)}, [=](const MoveContext& moving) {
    View view = moving.source();
    view.data += dot(position, view.strides);
    for (int d = 0; d < position.size(); ++d) view.strides.erase(0);
    return view;
  });
}

Dims integer_items(const mosaic::Attribute& array) {
  require(array.items.size() <= kMaxRank, "it has too many dimensions");
  Dims values;
  for (const mosaic::Attribute& item : array.items) {
    require(item.integers.size() == 1, "it has a list that is not of integers");
    values.push_back(item.integers[0]);
  }
  return values;
}

void lower_slice(Builder& builder) {
  const Dims from = builder.operand(0).type.shape;
  const Dims& to = builder.result_type().shape;
  Dims offsets = integer_items(builder.attributes().at("offsets"));
  Dims steps = integer_items(builder.attributes().at("strides"));
  require(from.size() == to.size(), "it changes the rank");
  for (int d = 0; d < to.size(); ++d) {
    if (d == offsets.size()) offsets.push_back(0);
    if (d == steps.size()) steps.push_back(1);
    require(offsets[d] >= 0 && offsets[d] < from[d] && steps[d] > 0 && steps[d] <= INT32_MAX &&
                to[d] - 1 <= (from[d] - 1 - offsets[d]) / steps[d],
            "its slice is out of bounds");
  }
  emit_move(builder, {builder.operand(0)}, [=](const MoveContext& moving) {
    View view = moving.source();
    for (int d = 0; d < to.size(); ++d) {
      view = view.from(d, offsets[d]);
      view.strides[d] *= steps[d];
    }
    return view;
  });
}

void emit_concatenation(Builder& builder, const std::vector<Register>& parts) {
  const Dims& to = builder.result_type().shape;
  const int dim = checked_axis(builder.attributes().integer("dimension"), to);
  int64_t length = 0;
  for (const Register& part : parts) {
    Dims shape = part.type.shape;
    length += std::exchange(shape[dim], to[dim]);
    require(shape == to, "its shapes do not agree");
  }
  require(length == to[dim], "its shapes do not agree");
  emit_move(builder, parts, [=](const MoveContext& moving) {
    View next = moving.target(to);
    for (size_t i = 0; i < moving.sources.size(); ++i) {
      const Dims& shape = moving.sources[i].type.shape;
      copy(shape, moving.bytes, next, moving.source(i));
      next = next.from(dim, shape[dim]);
    }
    return moving.target(to);
  });
}

void lower_repeat(Builder& builder) {
  const int64_t times = builder.attributes().integer("times");
  require(times > 0 && times <= kMostRepeats, "its count is wrong");
  emit_concatenation(builder, std::vector(times, builder.operand(0)));
}

void lower_rotate(Builder& builder) {
  const Register amount = builder.operand(1);
  const Dims& shape = builder.result_type().shape;
  require(builder.result_type().is_vector(), "its result is not a vector");
  const mosaic::Attributes& attributes = builder.attributes();
  require(amount.type.is_scalar() && builder.operand(0).type.shape == shape,
          "its shapes do not agree");
  const int dim = checked_axis(attributes.integer("dimension"), shape);
  const bool is_skewed = attributes.has("stride");
  const int64_t skew = is_skewed ? attributes.integer("stride") % shape[dim] : 0;
  const int across = is_skewed ? checked_axis(attributes.integer("stride_dimension"), shape) : dim;
  require(!is_skewed || across != dim, "its stride is along the rotated dimension");

  const Move rotate = [=](const MoveContext& moving) {
    const int64_t length = shape[dim];
    for (int64_t line = 0; line < (is_skewed ? shape[across] : 1); ++line) {
      const int64_t shift =
          ((moving.registers.scalar(amount) + line * skew) % length + length) % length;
      const View from = moving.source().from(across, line);
      const View to = moving.target(shape).from(across, line);
      Dims part = shape;
      part[across] = 1;
      part[dim] = length - shift;
      copy(part, moving.bytes, to.from(dim, shift), from);
      part[dim] = shift;
      copy(part, moving.bytes, to, from.from(dim, length - shift));
    }
    return moving.target(shape);
  };
  emit_move(builder, {builder.operand(0)}, rotate, {amount});
}

// Positions wrap around. `step` leads from one column's elements to the next's.
template <typename Element>
void gather_row(std::span<const int32_t> positions, std::span<const int64_t> offsets,
                const std::byte* from, int64_t step, std::byte* to) {
  const int64_t count = std::ssize(offsets);
  for (int64_t position : positions) {
    if (position < 0 || position >= count) position = (position % count + count) % count;
    std::memcpy(to, from + offsets[position], sizeof(Element));
    from += step;
    to += sizeof(Element);
  }
}

void lower_gather(Builder& builder) {
  const Dims from = builder.operand(0).type.shape;
  const Register indices = builder.operand(1);
  const Dims& to = builder.result_type().shape;
  const Dims dims = builder.attributes().dims("dimensions");
  require_distinct_axes(dims, to);
  require(indices.type.is_vector() && !is_float(indices.type.element),
          "its indices are not a vector of integers");
  Dims gathered;
  Dims expected = to;
  for (const int64_t dim : dims)
    gathered.push_back(expected[checked_axis(dim, to)] = from[checked_axis(dim, from)]);
  require(!to.empty() && indices.type.shape == to && expected == from, "its shapes do not agree");

  const Move gather = [=](const MoveContext& moving) {
    const View positions = moving.registers.view(indices);
    View source = moving.source();
    Dims steps;
    for (const int64_t dim : dims)
      steps.push_back(std::exchange(source.strides[static_cast<int>(dim)], 0));
    std::vector<int64_t> offsets;
    for_each_index(gathered, [&](const Dims& index) { offsets.push_back(dot(index, steps)); });
    const auto gather_one_row = moving.bytes == 4   ? gather_row<uint32_t>
                                : moving.bytes == 2 ? gather_row<uint16_t>
                                                    : gather_row<uint8_t>;
    std::vector<int32_t> row(to.back());
    const View wide = View::dense(row.data(), {to.back()}, simd::kLaneBytes);
    const simd::Kernel widen = simd::widen_kernel(indices.type.element, true);
    Dims rows = to;
    rows.pop_back();
    std::byte* next = moving.spare;
    for_each_index(rows, [&](const Dims& index) {
      const View given{positions.data + dot(index, positions.strides),
                       {positions.strides[rows.size()]}};
      memory::map(widen, {to.back()}, {&wide, simd::kLaneBytes},
                  {{{&given, indices.type.element_bytes()}}});
      gather_one_row(row, offsets, source.data + dot(index, source.strides),
                     source.strides[rows.size()], next);
      next += to.back() * moving.bytes;
    });
    return moving.target(to);
  };
  emit_move(builder, {builder.operand(0)}, gather, {indices});
}

// Between widths, rows are packed together or taken apart, just as for a reference. A subcore's
// `vector.bitcast` packs neighbouring columns instead, as if each were a row.
void lower_bitcast(Builder& builder) {
  const Register source = builder.operand(0);
  const int bits = bit_width(source.type.element);
  const int new_bits = bit_width(builder.result_type().element);
  if (bits == new_bits) return lower_reshape(builder);

  const Register result = builder.define_result();
  require(!source.type.is_ref() && !result.type.is_ref(), "it computes on a memref");
  const bool packs_rows = builder.op().name == "tpu.bitcast";
  const auto as_rows = [&](const Dims& shape) {
    return packs_rows ? shape : Dims{shape.product(), 1};
  };
  memory::Ref cast = memory::Ref::whole(0, source.type.element, as_rows(source.type.shape));
  require(result.type.is_vector() && cast.bitcast(result.type.element) &&
              cast.shape == as_rows(result.type.shape),
          "it cannot repack these shapes");
  const Storage dense = builder.scratch(source.type.bytes());
  const Storage storage = builder.storage_for(result);
  const auto repack = [=](Interpreter& core) {
    Registers& registers = core.registers();
    const int bytes = source.type.element_bytes();
    View packed = registers.view(source);
    if (!is_dense(source.type.shape, bytes, packed))
      packed = copy_dense(source.type.shape, bytes, registers.at(dense), packed);
    const View elements = memory::read(packed.data, cast, registers.at(storage));
    registers.set(result,
                  View::dense(elements.data, result.type.shape, result.type.element_bytes()));
  };
  const auto repack_mask = [=](Registers& registers, std::span<uint8_t> mask) {
    const std::vector<uint8_t>& undefined = registers.taint(source).mask;
    const int64_t width = cast.shape.back();
    const int narrowest = std::min(bits, new_bits);
    const int64_t pieces = std::ssize(mask) / width * new_bits / narrowest;
    for (int64_t piece = 0; piece < pieces; ++piece) {
      const uint8_t* from = &undefined[piece * narrowest / bits * width];
      uint8_t* to = &mask[piece * narrowest / new_bits * width];
      for (int64_t i = 0; i < width; ++i) to[i] |= from[i];
    }
  };
  builder.emit(repack, taint_with(result, {source}, repack_mask), result.type.bytes());
}

// Of the elements of a packed vector, in row-major order: those of one of its two halves.
View half_of(const View& packed, int bytes, int64_t half_size, int64_t index, bool is_interleaved) {
  return {packed.data + index * bytes * (is_interleaved ? 1 : half_size),
          {int64_t{bytes} * (is_interleaved ? 2 : 1)}};
}

bool is_interleaved(Builder& builder) {
  return builder.attributes().at("pack_format").keyword() == "interleaved";
}

Register converted(Builder& builder, const Register& value, ElementType type) {
  require(value.type.is_vector() && is_float(value.type.element) == is_float(type),
          "it converts between floats and integers");
  Formula formula(builder);
  return formula.emit_temporary(
      formula.lanes(value, !builder.attributes().flag("unsigned_integers")),
      value.type.with_element(type));
}

void lower_pack(Builder& builder) {
  const mosaic::Type& to = builder.result_type();
  const Dims half = builder.operand(0).type.shape;
  require(builder.attributes().dims("positions") == Dims{0, 1} && half.size() == 1 &&
              builder.operand(1).type.shape == half && to.shape.product() == 2 * half[0],
          "it does not pack two vectors of one dimension");
  emit_move(builder,
            {converted(builder, builder.operand(0), to.element),
             converted(builder, builder.operand(1), to.element)},
            [=, interleaves = is_interleaved(builder)](const MoveContext& moving) {
              const View packed = moving.target(to.shape);
              for (int i = 0; i < 2; ++i)
                copy(half, moving.bytes, half_of(packed, moving.bytes, half[0], i, interleaves),
                     moving.source(i));
              return packed;
            });
}

void lower_unpack(Builder& builder) {
  const Dims from = builder.operand(0).type.shape;
  const Dims& half = builder.result_type().shape;
  const int64_t index = builder.attributes().integer("index");
  require((index == 0 || index == 1) && half.size() == 1 && from.product() == 2 * half[0],
          "it does not take half of a vector");
  const Register wide = converted(builder, builder.operand(0), builder.result_type().element);
  emit_move(builder, {wide},
            [=, interleaves = is_interleaved(builder),
             dense = builder.scratch(wide.type.bytes())](const MoveContext& moving) {
              const View packed =
                  copy_dense(from, moving.bytes, moving.registers.at(dense), moving.source());
              return moving.copy_of(half,
                                    half_of(packed, moving.bytes, half[0], index, interleaves));
            });
}

}  // namespace

void add_layout_rules(Rules& rules) {
  const auto concatenate = [](Builder& builder) {
    emit_concatenation(builder, builder.values(builder.op().operands));
  };
  rules.insert({
      {"vector.broadcast", {OpEffects::kView, lower_broadcast}},
      {"vector.shape_cast", {OpEffects::kView, lower_reshape}},
      {"tpu.reshape", {OpEffects::kView, lower_reshape}},
      {"vector.transpose", {OpEffects::kView, lower_transpose}},
      {"tpu.transpose", {OpEffects::kView, lower_transpose}},
      {"vector.extract", {OpEffects::kView, lower_extract}},
      {"vector.extract_strided_slice", {OpEffects::kView, lower_slice}},
      {"arith.bitcast", {OpEffects::kView, lower_bitcast}},
      {"vector.bitcast", {OpEffects::kView, lower_bitcast}},
      {"tpu.bitcast", {OpEffects::kView, lower_bitcast}},
      {"tpu.concatenate", {OpEffects::kPure, concatenate}},
      {"tpu.pack_subelements", {OpEffects::kPure, lower_pack}},
      {"tpu.unpack_subelements", {OpEffects::kPure, lower_unpack}},
      {"tpu.repeat", {OpEffects::kPure, lower_repeat}},
      {"tpu.dynamic_rotate", {OpEffects::kPure, lower_rotate}},
      {"tpu.dynamic_gather", {OpEffects::kPure, lower_gather}},
  });
}

}  // namespace drypod::megacore
