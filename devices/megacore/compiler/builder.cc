#include "drypod/devices/megacore/compiler/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/devices/megacore/compiler/chain.h"
#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"

namespace drypod::megacore {
namespace {

using mosaic::Op;
using mosaic::Type;
using mosaic::ValueId;

constexpr double kMostVectorElements = 0x1p31;

// An error that already names its op, which enclosing ops pass on as it is.
class OpError : public InputError {
 public:
  using InputError::InputError;
};

bool is_terminator(const Op& op) {
  return op.name == "scf.yield" || op.name == "scf.condition" || op.name == "tpu.yield" ||
         op.name == "func.return";
}

}  // namespace

void require(bool condition, std::string_view reason) {
  if (!condition) throw InputError(std::string(reason));
}

void require_supported(const Type& type) {
  if (!type.unsupported.empty())
    throw InputError("the type " + type.unsupported + " is not supported");
}

int checked_axis(int64_t index, const Dims& shape) {
  require(index >= 0 && index < shape.size(), "it names a dimension that does not exist");
  return static_cast<int>(index);
}

void require_distinct_axes(const Dims& axes, const Dims& shape) {
  for (const int64_t axis : axes) {
    require(std::ranges::count(axes, checked_axis(axis, shape)) == 1, "it names a dimension twice");
  }
}

std::string place_prefix(const Stack& stack) {
  return stack.empty() ? "" : fmt::format("{}:{}: ", stack[0].file, stack[0].line);
}

Builder::Builder(const std::vector<Type>& types, const LiveRanges& live_ranges,
                 Allocations& allocations)
    : types_(types),
      live_ranges_(live_ranges),
      executable_(allocations.executable()),
      program_(allocations.program()),
      allocations_(allocations),
      blocks_(types, program_),
      slots_(types.size(), -1) {
  program_.values = static_cast<int32_t>(types.size());
}

Builder::~Builder() = default;

std::vector<Register> Builder::lower(const mosaic::Block& block) {
  const Op* const parent = op_;
  std::vector<Register> yielded;
  for (const Op& op : block.ops) {
    ++now_;
    op_ = &op;
    if (is_terminator(op)) {
      yielded = values(op.operands);
    } else {
      lower_op(op);
    }
  }
  if (parent == nullptr || parent->name != "tpu.region") blocks_.branch();
  op_ = parent;
  return yielded;
}

void Builder::lower_op(const Op& op) {
  try {
    const Rule* const rule = rule_for(op.name);
    require(rule != nullptr, "it is not supported");
    require(op.regions.empty() || rule->effects == OpEffects::kOther, "it has a region");
    blocks_.begin_op(op);
    const size_t first = next_address();
    rule->lower(*this);
    if (!executable_.has_data && program_.kind == CoreKind::kMain && is_vector_work(op, types_)) {
      skipped_.push_back({first, next_address(), values(op.results)});
    }
    if (executable_.is_debugged && next_address() > first) describe_op(op, first);
    blocks_.end_op(op);
  } catch (const OpError&) {
    throw;
  } catch (const InputError& error) {
    throw OpError(fmt::format("{}drypod cannot run the op {} in the kernel {}: {}",
                              place_prefix(executable_.debug.sites[op.site]), op.name,
                              executable_.kernel.name, error.what()));
  }
}

void Builder::describe_op(const Op& op, size_t first) {
  // A constant may have been hoisted far from its line, and a NaN among constants is meant.
  if (op.name == "arith.constant") {
    for (Instruction& instruction : std::span(program_.code).subspan(first))
      instruction.site = program_.code[first - 1].site;
    return;
  }
  if (op.results.size() != 1 || !op.regions.empty() || op.name == "vector.broadcast") return;
  const Type& type = types_[op.results[0]];
  if (type.is_ref() || !is_float(type.element)) return;
  program_.debug_tables.operations[next_address() - 1] = {
      op.name, value(op.results[0]), values(op.operands),
      effects_of(op.name) == OpEffects::kLanewise};
}

void Builder::finish() {
  for (const SkippedOp& op : skipped_) skip(op, program_.code);
  program_.block_at.resize(program_.code.size(), Program::kNoBlock);
  program_.arena_bytes = arena_.extent();
  program_.vector_slots = static_cast<int32_t>(vector_slots_.extent());
  program_.ref_slots = static_cast<int32_t>(ref_slots_.extent());
}

Register Builder::value(ValueId id) const {
  if (id == mosaic::kNoValue) return {};
  require(slots_[id] >= 0, "an operand is the result of an op that has none");
  return {types_[id], id, slots_[id]};
}

std::vector<Register> Builder::values(std::span<const ValueId> ids) const {
  std::vector<Register> registers;
  for (const ValueId id : ids) registers.push_back(value(id));
  return registers;
}

Register Builder::operand(size_t index) const {
  require(index < op_->operands.size(), "it lacks an operand");
  return value(op_->operands[index]);
}

const Type& Builder::result_type(size_t index) const {
  require(index < op_->results.size(), "it lacks a result");
  const Type& type = types_[op_->results[index]];
  require_supported(type);
  require(type.is_ref() || type.shape.product() > 0, "a vector is empty");
  return type;
}

Register Builder::define(ValueId id) {
  Register defined = make_register(types_[id], id);
  slots_[id] = defined.slot;
  return defined;
}

Register Builder::define_result(size_t index) {
  require(index < op_->results.size(), "it lacks a result");
  return define(op_->results[index]);
}

Register Builder::define_scalar(ValueId id, int32_t bits) {
  require_supported(types_[id]);
  slots_[id] = constant(bits).slot;
  return value(id);
}

void Builder::define_ref(ValueId id, int32_t allocation) {
  require(types_[id].is_ref(), "a memref is expected");
  allocation_of_[id] = allocation;
  emit([ref = define(id), allocation](Interpreter& core) {
    core.registers().ref(ref) = memory::Ref::whole(allocation, ref.type.element, ref.type.shape);
  });
}

Register Builder::temporary(const Type& type) { return make_register(type, program_.values++); }

Register Builder::constant(int32_t bits) {
  const auto [slot, is_new] = constant_slots_.try_emplace(bits, program_.initial_scalars.size());
  if (is_new) program_.initial_scalars.push_back(bits);
  return {Type(), program_.values++, slot->second};
}

Register Builder::built_in_semaphore(std::optional<int32_t>& array, const char* name,
                                     bool counts_bytes) {
  const Register ref = temporary({.kind = Type::Kind::kRef, .space = mosaic::Space::kSemaphores});
  const int32_t allocation = allocation_of_[ref.id] =
      allocations_.built_in_semaphore(array, name, counts_bytes);
  emit([ref, allocation](Interpreter& core) {
    core.registers().ref(ref) = memory::Ref::whole(allocation, ref.type.element, {});
  });
  return ref;
}

Storage Builder::scratch(int64_t bytes) {
  return {arena_.take(round_up(bytes, kCacheLine), now_, now_)};
}

Storage Builder::storage_for(const Register& value) {
  return {arena_.take(round_up(value.type.bytes(), kCacheLine), now_, end_of(value.id))};
}

int32_t Builder::allocation_of(const Register& ref) const {
  require(ref && ref.type.is_ref(), "a memref is expected");
  return allocation_of_.at(root_of(ref));
}

void Builder::pass_ref(const Register& to, const Register& from) {
  const int32_t allocation = allocation_of(from);
  require(is_of_semaphores(to) == is_of_semaphores(from), "it passes on a memref of another kind");
  const auto [first, is_new] = allocation_of_.try_emplace(to.id, allocation);
  if (!is_new) allocations_.link(first->second, allocation, is_of_semaphores(to));
}

devices::BufferInfo& Builder::buffer_of(const Register& ref) {
  const int32_t buffer = allocation_of(ref);
  require(!is_of_semaphores(ref), "it uses a semaphore as data");
  return executable_.debug.buffers[buffer];
}

devices::SemaphoreInfo& Builder::semaphores_of(const Register& ref) {
  const int32_t array = allocation_of(ref);
  require(is_of_semaphores(ref), "it uses data as a semaphore");
  return executable_.debug.semaphores[array];
}

bool Builder::is_constant(const Register& value) const {
  const Op* const definition = live_ranges_.definition(live_ranges_.root(value.id));
  return definition != nullptr && definition->name == "arith.constant";
}

bool Builder::is_zero_constant(const Register& value) const {
  const Op* const definition = live_ranges_.definition(live_ranges_.root(value.id));
  return is_constant(value) &&
         std::ranges::all_of(definition->attributes.at("value").elements,
                             [](std::byte byte) { return byte == std::byte{0}; });
}

size_t Builder::emit(Action run, Action track, int64_t cost) {
  program_.code.push_back({std::move(run), std::move(track), op_ != nullptr ? op_->site : 0,
                           static_cast<int32_t>(std::clamp<int64_t>(cost, 1, INT32_MAX))});
  return program_.code.size() - 1;
}

Register Builder::make_register(const Type& type, int32_t id) {
  require_supported(type);
  if (type.is_scalar()) {
    program_.initial_scalars.push_back(0);
    return {type, id, static_cast<int32_t>(program_.initial_scalars.size()) - 1};
  }
  if (!type.is_ref()) {
    double elements = 1;
    for (const int64_t size : type.shape)
      elements *= static_cast<double>(std::max<int64_t>(size, 0));
    require(elements > 0 && elements <= kMostVectorElements, "a vector is empty or absurdly large");
  }
  RangeAllocator& slots = type.is_ref() ? ref_slots_ : vector_slots_;
  return {type, id, static_cast<int32_t>(slots.take(1, now_, end_of(id)))};
}

ValueId Builder::root_of(const Register& ref) const {
  return ref.id < std::ssize(types_) ? live_ranges_.root(ref.id) : ref.id;
}

bool Builder::is_of_semaphores(const Register& ref) const {
  const Type& type = ref.id < std::ssize(types_) ? types_[root_of(ref)] : ref.type;
  return type.space == mosaic::Space::kSemaphores;
}

int32_t Builder::end_of(int32_t id) const {
  return id < std::ssize(types_) ? live_ranges_.end(id) : now_;
}

}  // namespace drypod::megacore
