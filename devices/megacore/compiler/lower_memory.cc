// Loads and stores.

#include <algorithm>

#include "drypod/devices/megacore/compiler/address.h"
#include "drypod/devices/megacore/compiler/formula.h"
#include "drypod/devices/megacore/compiler/masked_loads.h"
#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/compiler/taint_rules.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"

namespace drypod::megacore {
namespace {

using memory::Ref;
using memory::Taint;
using memory::View;

void emit_load(Builder& builder, const ElementAddress& address, const Register& result,
               bool must_copy) {
  const auto load = [=, adds = builder.attributes().flag("add"),
                     may_be_masked = builder.attributes().flag(kMayBeMasked),
                     storage = builder.storage_for(result)](Interpreter& core) {
    Registers& registers = core.registers();
    std::byte* const spare = registers.at(storage);
    Ref ref = address.locate(registers);
    ref.assumed.may_be_masked = may_be_masked;
    ref.assumed.adds = adds;
    View elements = core.load(ref, spare, result);
    if (registers.is_tracking()) taint_by_address(core, result, address);
    if (must_copy)
      elements = copy_dense(address.shape, result.type.element_bytes(), spare, elements);
    registers.set(result, elements);
  };
  builder.emit(load, {}, 50 + (must_copy ? result.type.bytes() / 16 : 0));
}

void lower_load(Builder& builder) {
  const Register result = builder.define_result();
  const ElementAddress address = ElementAddress::of(builder, builder.op(), 0, result.type);
  require(!result.type.is_ref(), "it loads a memref");
  require(builder.op().operands.size() == 1 + address.indices.size(), "it has a mask");
  emit_load(builder, address, result,
            !result.type.is_scalar() &&
                builder.live_ranges().may_change_during(address.ref.id, result.id));
}

struct Store {
  ElementAddress address;
  Register value;
  Register mask;
  Storage staging;
  bool adds;

  void operator()(Interpreter& core) const {
    Registers& registers = core.registers();
    Ref ref = address.locate(registers);
    ref.assumed.adds = adds;
    const Dims& shape = address.shape;
    const int bytes = value.type.element_bytes();
    View elements = registers.view(value);
    if (overwrites_its_value(core, ref, elements)) {
      elements = copy_dense(shape, bytes, registers.at(staging), elements);
    }
    if (mask) return store_where_set(core, elements, Dims::filled(shape.size(), 0), shape);
    core.store(ref, elements, registers.is_tracking() ? &registers.taint(value) : nullptr);
  }

  bool overwrites_its_value(Interpreter& core, const Ref& ref, const View& elements) const {
    const memory::Buffer& buffer = core.port().buffer(ref.buffer);
    if (elements.data < buffer.data() || elements.data >= buffer.data() + buffer.size())
      return false;
    if (!ref.is_plain() || !ref.in_bounds()) return true;
    const View place = ref.view(buffer.data());
    const int bytes = value.type.element_bytes();
    return !same_elements(ref.shape, place, elements) &&
           memory::may_overlap(ref.shape, {&place, bytes}, {&elements, bytes});
  }

  // Halves the box until its mask is uniform, so that only the bytes written count as accessed.
  void store_where_set(Interpreter& core, const View& elements, const Dims& start,
                       const Dims& size) const {
    Registers& registers = core.registers();
    const std::optional<bool> uniform = uniform_value(registers.view(mask), start, size);
    if (uniform) {
      if (*uniform) store_box(core, elements, start, size);
      return;
    }
    const auto dim = static_cast<int>(
        std::ranges::find_if(size, [](int64_t length) { return length > 1; }) - size.begin());
    Dims half = size;
    half[dim] = size[dim] / 2;
    store_where_set(core, elements, start, half);
    Dims rest = start;
    rest[dim] += half[dim];
    half[dim] = size[dim] - half[dim];
    store_where_set(core, elements, rest, half);
  }

  static std::optional<bool> uniform_value(const View& mask, const Dims& start, Dims size) {
    for (int d = 0; d < size.size(); ++d) {
      if (mask.strides[d] == 0) size[d] = 1;
    }
    const std::byte* const first = mask.data + dot(start, mask.strides);
    Dims index = Dims::filled(size.size(), 0);
    while (advance(index, size)) {
      if (first[dot(index, mask.strides)] != *first) return std::nullopt;
    }
    return *first != std::byte{0};
  }

  void store_box(Interpreter& core, const View& elements, const Dims& start,
                 const Dims& size) const {
    Registers& registers = core.registers();
    const auto part_of = [&](const View& whole) {
      return View{whole.data + dot(start, whole.strides), whole.strides};
    };
    Taint taint;
    if (registers.is_tracking() && registers.taint(value).any()) {
      taint = {std::vector<uint8_t>(size.product()), registers.taint(value).origins};
      copy_dense(size, 1, taint.mask.data(), part_of(mask_of(registers, value)));
      taint.trim();
    }
    core.store(address.locate(registers, start, size), part_of(elements), &taint);
  }
};

Register add_to_memory(Builder& builder, const ElementAddress& address, const Register& value) {
  const Register old = builder.temporary(value.type);
  emit_load(builder, address, old, false);
  Formula formula(builder);
  const Formula::Term lanes =
      formula.apply(is_float(value.type.element) ? simd::LaneOp::kAddF : simd::LaneOp::kAddI,
                    {formula.lanes(old), formula.lanes(value)});
  return formula.emit_temporary(lanes, value.type);
}

void lower_store(Builder& builder) {
  Register value = builder.operand(0);
  require(!value.type.is_ref(), "it stores a memref");
  const ElementAddress address = ElementAddress::of(builder, builder.op(), 1, value.type);
  require(std::ranges::count(address.steps, 0) == 0, "it stores with a stride of zero");
  builder.buffer_of(address.ref).written = true;
  const size_t after_indices = 2 + address.indices.size();
  const Register mask =
      after_indices < builder.op().operands.size() ? builder.operand(after_indices) : Register();
  require(!mask || (mask.type.element == ElementType::kI1 && !mask.type.is_ref() &&
                    mask.type.shape == value.type.shape),
          "its mask does not fit its value");
  if (builder.attributes().flag("add")) value = add_to_memory(builder, address, value);

  std::vector<Register> controls = address.indices;
  controls.push_back(address.ref);
  controls.push_back(mask);
  builder.emit(Store{address, value, mask, builder.scratch(value.type.bytes()),
                     builder.attributes().flag("add")},
               require_defined(std::move(controls), "an address"), 50 + value.type.bytes() / 16);
}

}  // namespace

void add_memory_rules(Rules& rules) {
  const auto refuse = [](Builder&) {
    require(false, "only a subcore's, of a whole register, is supported");
  };
  for (const char* name : {"tpu.load", "tpu.store"}) rules[name] = {OpEffects::kOther, refuse};
  rules[kUseOfLoad] = {OpEffects::kOther, lower_use_of_load};
  for (const char* name : {"memref.load", "vector.load", "tpu.vector_load", "tpu.strided_load"}) {
    rules[name] = {OpEffects::kLoad, lower_load};
  }
  for (const char* name :
       {"memref.store", "vector.store", "tpu.vector_store", "tpu.strided_store"}) {
    rules[name] = {OpEffects::kStore, lower_store};
  }
}

}  // namespace drypod::megacore
