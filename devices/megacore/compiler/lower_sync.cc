// Semaphores and DMAs.

#include "drypod/devices/megacore/compiler/builder.h"
#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/compiler/taint_rules.h"
#include "drypod/devices/megacore/interpreter/interpreter.h"

namespace drypod::megacore {
namespace {

constexpr int64_t kSyncCost = 100;

Register segment(Builder& builder, size_t index) {
  return builder.value(builder.op().optional_operand(index));
}

Register scalar(Register value) {
  require(value.type.is_scalar(), "a scalar is expected");
  return value;
}

// The device, core and subcore are three consecutive operand segments.
struct Peer {
  Register device;
  Register core;

  Peer(Builder& builder, size_t first)
      : device(scalar(segment(builder, first))), core(scalar(segment(builder, first + 1))) {
    require(!segment(builder, first + 2), "it names a SparseCore subcore");
    builder.program().names_cores |= static_cast<bool>(core);
  }

  bool is_named() const { return device || core; }
  Destination in(Registers& registers) const {
    const auto read = [&](const Register& id) {
      return id ? std::optional(registers.scalar(id)) : std::nullopt;
    };
    return {read(device), read(core)};
  }
};

void lower_signal(Builder& builder) {
  const Register semaphore = builder.operand(0);
  const Register amount = scalar(builder.operand(1));
  const Peer peer(builder, 2);
  builder.semaphores_of(semaphore).shared |= peer.is_named();
  const auto signal = [=](Interpreter& core) {
    Registers& registers = core.registers();
    core.sync().signal(registers.ref(semaphore), registers.scalar(amount), peer.in(registers));
    core.end_sync(true);
  };
  builder.emit(signal, require_defined({semaphore, amount, peer.device, peer.core}, "a signal"),
               kSyncCost);
}

void lower_wait(Builder& builder) {
  const Register semaphore = builder.operand(0);
  const Register amount = scalar(builder.operand(1));
  builder.semaphores_of(semaphore);
  const auto wait = [=](Interpreter& core) {
    Registers& registers = core.registers();
    core.end_sync(core.sync().wait(registers.ref(semaphore), registers.scalar(amount)));
  };
  builder.emit(wait, require_defined({semaphore, amount}, "a count"), kSyncCost);
}

void lower_read(Builder& builder) {
  const Register semaphore = builder.operand(0);
  builder.semaphores_of(semaphore);
  builder.emit(
      [=, result = scalar(builder.define_result())](Interpreter& core) {
        Registers& registers = core.registers();
        const std::optional<int64_t> count =
            core.sync().read(registers.ref(semaphore), core.pc(), registers.scalars());
        if (count) registers.scalar(result) = static_cast<int32_t>(*count);
        core.end_sync(count.has_value());
        core.yield();
      },
      require_defined({semaphore}, "an address"));
}

void lower_enqueue(Builder& builder) {
  const Register source = segment(builder, 0);
  const Register sent = segment(builder, 1);
  const Register target = segment(builder, 2);
  const Register landed = segment(builder, 3);
  const Peer peer(builder, 4);
  require(static_cast<bool>(landed), "it has no semaphore for its arrival");
  require(peer.is_named() == static_cast<bool>(sent),
          "a remote DMA, and no other, has a semaphore for its source");
  require(source.type.element == target.type.element, "its two ends differ in type");
  builder.buffer_of(source);
  builder.buffer_of(target).written = true;
  builder.semaphores_of(landed).shared |= peer.is_named();
  if (sent) builder.semaphores_of(sent).shared = true;
  for (const Register& end : {source, target}) {
    builder.allocations().note_dma(builder.allocation_of(end), builder.allocation_of(landed));
  }

  const auto start = [=](Interpreter& core) {
    Registers& registers = core.registers();
    if (!peer.is_named()) core.claim(registers.ref(target).buffer);
    core.sync().start_dma(registers.ref(source), sent ? &registers.ref(sent) : nullptr,
                          registers.ref(target), registers.ref(landed), peer.in(registers));
    core.end_sync(true);
  };
  const auto check = [=](Interpreter& core) {
    for (const Register& id : {peer.device, peer.core}) check_defined(core, id, "a DMA's target");
    const std::array ends{source, target};
    for (const Register& end : ends) check_defined_size(core, end, ends);
    // A DMA of nothing has no address.
    if (core.registers().ref(target).shape.product() == 0) return;
    for (const Register& ref : {source, target, sent, landed})
      check_defined(core, ref, "an address");
  };
  builder.emit(start, check, kSyncCost + (target.type.is_static() ? target.type.bytes() / 8 : 0));
}

// A wait is always local, whatever device it names.
void emit_dma_wait(Builder& builder, const Register& semaphore, const Register& data) {
  builder.semaphores_of(semaphore);
  builder.buffer_of(data);
  const auto wait = [=](Interpreter& core) {
    const memory::Ref& ref = core.registers().ref(semaphore);
    core.end_sync(core.sync().wait(ref, core.sync().amount_for(ref, core.registers().ref(data))));
  };
  const auto check = [=](Interpreter& core) {
    check_defined_size(core, data);
    if (core.registers().ref(data).shape.product() > 0)
      check_defined(core, semaphore, "an address");
  };
  builder.emit(wait, check, kSyncCost);
}

void lower_wait_dma(Builder& builder) {
  const bool for_arrival = builder.attributes().integer_or("wait_target", 1) != 0;
  emit_dma_wait(builder, segment(builder, for_arrival ? 3 : 1),
                segment(builder, for_arrival ? 2 : 0));
}

void lower_wait_dma2(Builder& builder) {
  emit_dma_wait(builder, builder.operand(0), builder.operand(2));
}

}  // namespace

void add_sync_rules(Rules& rules) {
  rules.insert({
      {"tpu.sem_signal", {OpEffects::kSync, lower_signal}},
      {"tpu.sem_wait", {OpEffects::kSync, lower_wait}},
      {"tpu.sem_read", {OpEffects::kSync, lower_read}},
      {"tpu.enqueue_dma", {OpEffects::kSync, lower_enqueue}},
      {"tpu.wait_dma", {OpEffects::kSync, lower_wait_dma}},
      {"tpu.wait_dma2", {OpEffects::kSync, lower_wait_dma2}},
  });
}

}  // namespace drypod::megacore
