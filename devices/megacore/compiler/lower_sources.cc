// Ops that make a value out of no other.

#include <cstring>
#include <memory>
#include <utility>

#include "drypod/devices/megacore/compiler/builder.h"
#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/compiler/taint_rules.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"

namespace drypod::megacore {
namespace {

using memory::View;

// `shape` is the result's, with 1 for each dimension along which the elements repeat.
void emit_table(Builder& builder, const Register& result, const Dims& shape,
                std::vector<std::byte> elements) {
  const auto table = std::make_shared<std::vector<std::byte>>(std::move(elements));
  const View view = View::spread(table->data(), shape, result.type.element_bytes());
  builder.emit([result, view, table](Interpreter& core) { core.registers().set(result, view); });
}

void lower_constant(Builder& builder) {
  const mosaic::Type& type = builder.result_type();
  const std::vector<std::byte>& elements = builder.attributes().at("value").elements;
  const bool is_splat = std::ssize(elements) == type.element_bytes();
  require(!type.is_ref() && (is_splat || std::ssize(elements) == type.bytes()),
          "its value does not fit its type");
  if (type.is_scalar()) {
    int32_t bits = 0;
    std::memcpy(&bits, elements.data(), elements.size());
    builder.define_scalar(builder.op().results[0], bits);
  } else {
    emit_table(builder, builder.define_result(),
               is_splat ? Dims::filled(type.shape.size(), 1) : type.shape, elements);
  }
}

// The named dimensions are counted through together, the last of them fastest.
void lower_iota(Builder& builder) {
  const Register result = builder.define_result();
  const Dims& full = result.type.shape;
  const Dims dims =
      builder.attributes().has("dimensions") ? builder.attributes().dims("dimensions") : Dims{0};
  require(!result.type.is_ref() && !is_float(result.type.element), "its elements are not integers");
  require_distinct_axes(dims, full);
  Dims shape = Dims::filled(full.size(), 1);
  Dims weights = Dims::filled(full.size(), 0);
  int64_t weight = 1;
  for (int i = dims.size() - 1; i >= 0; --i) {
    const int dim = static_cast<int>(dims[i]);
    shape[dim] = full[dim];
    weights[dim] = std::exchange(weight, weight * full[dim]);
  }
  std::vector<std::byte> elements;
  const int64_t low_bits = (int64_t{1} << bit_width(result.type.element)) - 1;
  for_each_index(shape, [&](const Dims& index) {
    const int64_t count = dot(index, weights) & low_bits;
    const auto* bytes = reinterpret_cast<const std::byte*>(&count);
    elements.insert(elements.end(), bytes, bytes + result.type.element_bytes());
  });
  emit_table(builder, result, shape, std::move(elements));
}

// Sets the op's result to `read(core)`.
void emit_scalar(Builder& builder, const auto& read) {
  require(builder.result_type().is_scalar(), "its result is not a scalar");
  builder.emit([slot = builder.define_result().slot, read](Interpreter& core) {
    core.registers().scalar(slot) = static_cast<int32_t>(read(core));
  });
}

void lower_device_id(Builder& builder) {
  emit_scalar(builder, [](Interpreter& core) { return core.position(); });
}

void lower_core_id(Builder& builder) {
  emit_scalar(builder, [](Interpreter& core) { return core.port().id().core; });
}

void lower_subcore_id(Builder& builder) {
  emit_scalar(builder, [](Interpreter& core) { return core.port().id().subcore; });
}

void lower_iteration_bound(Builder& builder) {
  const int64_t dim = builder.attributes().integer("dim");
  require(dim >= 0 && dim < builder.program().grid.bounds.size(), "the grid has no such axis");
  emit_scalar(builder,
              [dim](Interpreter& core) { return core.grid().bounds()[static_cast<int>(dim)]; });
}

// SplitMix64. The hardware's bits differ from these, and between generations.
uint64_t next_random(uint64_t& state) {
  uint64_t bits = state += 0x9E37'79B9'7F4A'7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58'476D'1CE4'E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D0'49BB'1331'11EB;
  return bits ^ (bits >> 31);
}

void lower_seed(Builder& builder) {
  const std::vector<Register> seeds = builder.values(builder.op().operands);
  require(are_scalars(seeds), "a seed is not a scalar");
  const auto set_seed = [seeds](Interpreter& core) {
    uint64_t state = 0;
    for (const Register& seed : seeds) {
      state ^= static_cast<uint32_t>(core.registers().scalar(seed));
      state = next_random(state);
    }
    core.random_state() = state;
  };
  builder.emit(set_seed, require_defined(seeds, "a random seed"));
}

void lower_random_bits(Builder& builder) {
  const Register result = builder.define_result();
  require(!result.type.is_ref() && bit_width(result.type.element) == 32,
          "its elements are not 32 bits wide");
  const auto generate = [result, storage = builder.storage_for(result)](Interpreter& core) {
    std::byte* const data = core.registers().at(storage);
    std::generate_n(reinterpret_cast<uint32_t*>(data), result.type.shape.product(),
                    [&] { return static_cast<uint32_t>(next_random(core.random_state())); });
    core.registers().set(result, View::dense(data, result.type.shape, sizeof(uint32_t)));
    core.sync().note_progress();
  };
  builder.emit(generate, {}, result.type.shape.product());
}

}  // namespace

void add_source_rules(Rules& rules) {
  rules.insert({
      {"arith.constant", {OpEffects::kPure, lower_constant}},
      {"tpu.iota", {OpEffects::kPure, lower_iota}},
      {"tpu.device_id", {OpEffects::kPure, lower_device_id}},
      {"tpu.core_id", {OpEffects::kPure, lower_core_id}},
      {"tpu.subcore_id", {OpEffects::kPure, lower_subcore_id}},
      {"tpu.iteration_bound", {OpEffects::kPure, lower_iteration_bound}},
      {"tpu.prng_set_seed_32", {OpEffects::kOther, lower_seed}},
      {"tpu.prng_random_bits", {OpEffects::kOther, lower_random_bits}},
  });
}

}  // namespace drypod::megacore
