// A subcore's loads and stores whose lanes each have an address of their own: from vectors of
// indices, or from a mask that packs the lanes together.

#include <cstring>

#include "drypod/devices/megacore/compiler/builder.h"
#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/compiler/taint_rules.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"
#include "drypod/devices/memory/poison.h"

namespace drypod::megacore {
namespace {

using memory::Origin;
using memory::Ref;
using memory::Taint;
using memory::View;

int32_t lane_at(Registers& registers, const Register& value, const Dims& lane) {
  const View view = registers.view(value);
  int32_t bits = 0;
  std::memcpy(&bits, view.data + dot(lane, view.strides), sizeof bits);
  return bits;
}

// Adds to `to`, which is of one element, what is undefined in a value's element at `position`.
void add_lane_taint(Registers& registers, const Register& value, size_t position, Taint& to) {
  if (!value || !registers.taint(value).any()) return;
  const Taint& taint = registers.taint(value);
  const uint8_t causes = taint.mask[taint.mask.size() == 1 ? 0 : position];
  for (const Origin& origin : taint.origins) {
    if ((causes & origin.cause()) != 0) to.mark_all(1, origin);
  }
}

// Where each lane of a value is in memory.
struct LaneAddresses {
  Register ref;
  std::vector<Register> indices;  // vectors, or else the scalars of the first lane
  Register mask;
  Dims shape;
  std::optional<int> packed_dim;  // along which only the lanes that are set take a place

  // `operand` is where the op's reference is. The indices follow it, and then perhaps a mask.
  static LaneAddresses of(Builder& builder, size_t operand, const mosaic::Type& value, bool packs) {
    LaneAddresses lanes{.ref = builder.operand(operand), .shape = value.shape};
    builder.buffer_of(lanes.ref);
    const int rank = lanes.ref.type.shape.size();
    for (int d = 0; d < rank; ++d) lanes.indices.push_back(builder.operand(operand + 1 + d));
    if (packs || operand + 1 + rank < builder.op().operands.size())
      lanes.mask = builder.operand(operand + 1 + rank);
    const auto is_like_value = [&](const Register& other, ElementType element) {
      return other.type.is_vector() && other.type.shape == value.shape &&
             other.type.element == element;
    };
    const auto is_index = [&](const Register& index) {
      return is_like_value(index, ElementType::kI32);
    };
    require(value.is_vector() && !value.shape.empty() && value.element == lanes.ref.type.element &&
                (packs ? are_scalars(lanes.indices) && value.shape.size() <= rank
                       : std::ranges::all_of(lanes.indices, is_index)),
            "its indices or value do not fit the memref");
    require(!lanes.mask || is_like_value(lanes.mask, ElementType::kI1),
            "its mask does not fit its value");
    if (!packs) return lanes;
    const mosaic::Attributes& attributes = builder.attributes();
    const int last = value.shape.size() - 1;
    require(
        attributes.integer_or("expand_dim", attributes.integer_or("compress_dim", last)) == last,
        "it packs along another dimension than the last");
    lanes.packed_dim = last;
    return lanes;
  }

  // Calls `visit(position, element, doubt)` for each lane in order. `element` is null if the mask
  // leaves the lane out. `doubt` is what is undefined in its address, which is then that of no
  // garbage.
  template <typename Visit>
  void for_each(Registers& registers, const Visit& visit) const {
    const Ref& whole = registers.ref(ref);
    const bool is_simple = whole.in_bounds() && whole.is_plain();
    Ref simple = Ref::whole(whole.buffer, whole.stored, {});
    simple.type = whole.type;
    size_t position = 0;
    int64_t packed = 0;
    Taint doubt;
    Taint earlier_masks;
    for_each_index(shape, [&](const Dims& lane) {
      if (lane.back() == 0) packed = 0;
      const bool is_set = !mask || lane_at(registers, mask, lane) != 0;
      if (registers.is_tracking()) {
        if (!packed_dim || lane.back() == 0) earlier_masks.clear();
        add_lane_taint(registers, mask, position, earlier_masks);
        doubt = earlier_masks;
        for (size_t d = 0; is_set && d < indices.size(); ++d)
          add_lane_taint(registers, indices[d], position, doubt);
        if (is_set) add_lane_taint(registers, ref, 0, doubt);
      }
      if (!is_set || (doubt.causes() & kGarbage) != 0) return visit(position++, nullptr, doubt);

      Dims place = Dims::filled(whole.shape.size(), 0);
      bool exists = is_simple;
      for (int d = 0; d < place.size(); ++d) {
        const int own = d - (place.size() - shape.size());
        place[d] = lane_at(registers, indices[d], lane);
        if (packed_dim && own >= 0) place[d] += own == *packed_dim ? packed++ : lane[own];
        exists &= place[d] >= 0 && place[d] < whole.shape[d];
      }
      if (exists) {
        simple.offset = whole.offset + dot(place, whole.strides);
        return visit(position++, &simple, doubt);
      }
      Ref element = whole;
      for (int d = 0; d < place.size(); ++d) element.slice(d, place[d], 1);
      for (int d = 0; d < place.size(); ++d) element.squeeze(0);
      visit(position++, &element, doubt);
    });
  }
};

void emit_load(Builder& builder, bool packs) {
  const Register result = builder.define_result();
  const LaneAddresses lanes = LaneAddresses::of(builder, 0, result.type, packs);
  const auto load = [=, one = builder.temporary({.element = result.type.element}),
                     storage = builder.storage_for(result)](Interpreter& core) {
    Registers& registers = core.registers();
    const int bytes = result.type.element_bytes();
    std::byte* const data = registers.at(storage);
    Taint taint;
    const auto mark = [&](size_t position, const Origin& origin) {
      taint.mask.resize(result.type.shape.product());
      taint.mask[position] |= origin.cause();
      taint.add_origin(origin);
    };
    if (lanes.mask || registers.is_tracking())
      memory::poison(result.type.element, data, 0, result.type.bytes());
    lanes.for_each(registers, [&](size_t position, const Ref* element, const Taint& doubt) {
      for (Origin origin : doubt.origins) {
        if (origin.cause() == memory::kUnwritten && origin.core.chip == core.port().id().chip)
          origin.load_site = core.faults().site();
        mark(position, origin);
      }
      if (element == nullptr) {
        if (doubt.any() || !core.fabric().is_checked()) return;
        return mark(position, {core.port().id(), core.faults().site(),
                               registers.ref(lanes.ref).buffer, Origin::Reason::kMaskedOff});
      }
      std::byte* const lane = data + position * bytes;
      std::memmove(lane, core.load(*element, lane, one).data, bytes);
      if (!registers.is_tracking()) return;
      for (const Origin& origin : registers.taint(one).origins) mark(position, origin);
    });
    registers.set(result, View::dense(data, result.type.shape, bytes));
    if (taint.any()) registers.start_tracking();
    if (registers.is_tracking()) registers.taint(result) = std::move(taint);
  };
  builder.emit(load, {}, 30 * result.type.shape.product());
}

// Lanes are stored in order, so the highest wins where several have one address.
void emit_store(Builder& builder, bool packs) {
  const Register value = builder.operand(0);
  const LaneAddresses lanes = LaneAddresses::of(builder, 1, value.type, packs);
  builder.buffer_of(lanes.ref).written = true;
  const auto store = [=, adds = builder.attributes().flag("add"),
                      staging = builder.scratch(value.type.bytes())](Interpreter& core) {
    Registers& registers = core.registers();
    const int bytes = value.type.element_bytes();
    const View elements =
        copy_dense(value.type.shape, bytes, registers.at(staging), registers.view(value));
    Taint taint;
    lanes.for_each(registers, [&](size_t position, const Ref* element, const Taint& doubt) {
      core.faults().report_undefined(doubt, "an address");
      if (element == nullptr) return;
      taint.clear();
      if (registers.is_tracking()) add_lane_taint(registers, value, position, taint);
      const View lane{elements.data + position * bytes};
      if (adds) return core.add(*element, lane, taint);
      core.store(*element, lane, &taint);
    });
  };
  builder.emit(store, {}, 30 * value.type.shape.product());
}

}  // namespace

void add_indexed_rules(Rules& rules) {
  rules["tpu.vector_load_idx"] = {OpEffects::kLoad,
                                  [](Builder& builder) { emit_load(builder, false); }};
  rules["tpu.vector_store_idx"] = {OpEffects::kStore,
                                   [](Builder& builder) { emit_store(builder, false); }};
  for (const char* name : {"tpu.vector_expand_load", "tpu.expand_load_vreg"}) {
    rules[name] = {OpEffects::kLoad, [](Builder& builder) { emit_load(builder, true); }};
  }
  for (const char* name : {"tpu.vector_compress_store", "tpu.compress_store_vreg"}) {
    rules[name] = {OpEffects::kStore, [](Builder& builder) { emit_store(builder, true); }};
  }
}

}  // namespace drypod::megacore
