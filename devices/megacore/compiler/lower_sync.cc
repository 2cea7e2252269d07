// Semaphores and DMAs.

#include "drypod/devices/megacore/compiler/builder.h"
#include "drypod/devices/megacore/compiler/rules.h"
#include "drypod/devices/megacore/compiler/subcore_forms.h"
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

// The device, core and subcore are three consecutive operand segments. The type of the semaphore
// gives the kind of core.
struct Peer {
  Register device;
  Register core;
  Register subcore;
  std::optional<CoreKind> kind;

  Peer(Builder& builder, size_t first, const Register& semaphore)
      : device(scalar(segment(builder, first))),
        core(scalar(segment(builder, first + 1))),
        subcore(scalar(segment(builder, first + 2))) {
    if (semaphore.type.owner != builder.program().kind) kind = semaphore.type.owner;
    builder.program().names_cores |= core && !kind;
  }

  bool is_named() const { return device || core || subcore || kind; }
  Destination in(Registers& registers) const {
    const auto read = [&](const Register& id) {
      return id ? std::optional(registers.scalar(id)) : std::nullopt;
    };
    return {read(device), read(core), read(subcore), kind};
  }
};

void lower_signal(Builder& builder) {
  const Register semaphore = builder.operand(0);
  const Register amount = scalar(builder.operand(1));
  const Peer peer(builder, 2, semaphore);
  builder.semaphores_of(semaphore).shared |= peer.is_named();
  const auto signal = [=](Interpreter& core) {
    Registers& registers = core.registers();
    core.sync().signal(registers.ref(semaphore), registers.scalar(amount), peer.in(registers));
    core.end_sync(true);
  };
  builder.emit(
      signal,
      require_defined({semaphore, amount, peer.device, peer.core, peer.subcore}, "a signal"),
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

Register push_semaphore(Builder& builder) {
  return builder.built_in_semaphore(builder.executable().push_semaphore, "its pushes", true);
}

void lower_fence(Builder& builder) {
  builder.emit(
      [semaphore = push_semaphore(builder)](Interpreter& core) {
        core.end_sync(core.sync().wait_for_pushes(core.registers().ref(semaphore)));
      },
      {}, kSyncCost);
}

void lower_enqueue(Builder& builder) {
  const Register source = segment(builder, 0);
  const Register sent = segment(builder, 1);
  const Register target = segment(builder, 2);
  const bool is_push = builder.attributes().flag(kIsPush);
  Register landed = segment(builder, 3);
  if (!landed && is_push) landed = push_semaphore(builder);
  const Peer peer(builder, 4, landed);
  require(static_cast<bool>(landed), "it has no semaphore for its arrival");
  require(is_push || peer.is_named() == static_cast<bool>(sent),
          "a remote DMA, and no other, has a semaphore for its source");
  require(source.type.element == target.type.element, "its two ends differ in type");
  builder.buffer_of(source);
  builder.buffer_of(target).written = true;
  builder.semaphores_of(landed).shared |= static_cast<bool>(sent);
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
    for (const Register& id : {peer.device, peer.core, peer.subcore})
      check_defined(core, id, "a DMA's target");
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
  const Register semaphore = segment(builder, for_arrival ? 3 : 1);
  if (!semaphore && builder.attributes().flag(kIsPush)) return lower_fence(builder);
  emit_dma_wait(builder, semaphore, segment(builder, for_arrival ? 2 : 0));
}

// The count is that of the end in the subcore's own VMEM.
void lower_wait_indirect(Builder& builder) {
  const bool is_scatter = builder.operand(1).type.space == mosaic::Space::kVmem;
  emit_dma_wait(builder, builder.operand(0), builder.operand(is_scatter ? 1 : 2));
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
      {kFence, {OpEffects::kSync, lower_fence}},
      {"tpu.wait_indirect_dma", {OpEffects::kSync, lower_wait_indirect}},
      {"tpu.wait_dma2", {OpEffects::kSync, lower_wait_dma2}},
  });
}

}  // namespace drypod::megacore
