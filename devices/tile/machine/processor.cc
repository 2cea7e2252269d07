#include "drypod/devices/tile/machine/processor.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "drypod/devices/tile/hardware/c_library.h"
#include "drypod/devices/tile/machine/timing_probe.h"

namespace drypod::tile {
namespace {

using abi::Call;
using riscv::Hart;
using Stop = Hart::Stop;

// In instructions.
constexpr int64_t kFirstSpinCheck = 2048;
constexpr int64_t kMostBetweenSpinChecks = 1 << 20;
constexpr int64_t kCallCost = 64;

constexpr std::array kPrintNames{"BR", "NC", "TR0", "TR1", "TR2"};

bool is_query(Call call) { return call == Call::kCanReserve || call == Call::kHasFront; }

Fault wild_pointer(std::string action) {
  return {FindingKind::kOutOfBounds, "a pointer leads outside L1 and the processor's own memory",
          std::move(action), "hardware registers are not emulated"};
}

}  // namespace

Processor::Processor(ProcessorIndex who, const ProcessorPlan& plan, CoreResources& core)
    : core_(core),
      binary_(*plan.binary),
      l1_(core.chip.l1(who.core)),
      issuer_{.who = who,
              .chip = core.fabric.chip_at(who.position),
              .findings = core.findings,
              .context =
                  *reinterpret_cast<abi::Context*>(core.chip.local_memory(who.core, who.processor) +
                                                   (abi::kContext - abi::kLocalMemory)),
              .tracks_order = core.options.checks != CheckMode::kOff || core.costs != nullptr ||
                              core.fabric.launch().make_probe,
              .clock = VectorClock(who)},
      hart_(binary_.code, {l1_.bytes(), core.chip.local_memory(who.core, who.processor)}, *this,
            issuer_.tracks_order),
      scalar_accesses_(issuer_, l1_),
      next_spin_check_(kFirstSpinCheck) {
  issuer_.tick();
  const CoreId id{issuer_.chip, who.core, CoreKind::kMain, static_cast<uint8_t>(who.processor)};
  if (core.costs != nullptr) {
    issuer_.probes.attach(std::make_unique<TimingProbe>(core.costs->tensix, id));
  }
  if (const auto& make_probe = core.fabric.launch().make_probe)
    issuer_.probes.attach(make_probe(id));
  if (!is_compute()) noc_ = std::make_unique<Noc>(issuer_, core.chip, core.fabric, core.number);
  set_up(plan);
}

void Processor::set_up(const ProcessorPlan& plan) {
  const Geometry& geometry = core_.chip.geometry();
  const uint32_t core = issuer_.who.core;
  const uint32_t kernel = std::min<uint32_t>(issuer_.who.processor, abi::kUnpack);
  const RuntimeArguments::Kernel& given = core_.arguments.kernels(plan.kernel);
  const auto& own = given.instances(plan.instance).arguments();
  const auto& common = given.common_arguments();
  abi::Context& out = issuer_.context;
  out.processor = static_cast<abi::Processor>(issuer_.who.processor);
  out.arguments = abi::kArguments + kernel * abi::kArgumentWords * sizeof(uint32_t);
  out.common_arguments = out.arguments + own.size() * sizeof(uint32_t);
  out.noc[0] = geometry.noc_x(core);
  out.noc[1] = geometry.noc_y(core);
  out.logical[0] = core % geometry.width();
  out.logical[1] = core / geometry.width();
  std::ranges::copy(plan.relative, out.relative);
  core_.buffers.set_up(out);

  l1_.put(out.arguments, std::as_bytes(std::span(own.data(), own.size())));
  l1_.put(out.common_arguments, std::as_bytes(std::span(common.data(), common.size())));
  std::ranges::copy(std::as_bytes(std::span(binary_.globals)),
                    hart_.memory().find(abi::kGlobals, 0));
  // Nothing lies below the stack, so an overflow is an access to no memory.
  hart_.x[Hart::kStackPointer] = abi::kLocalMemory + stack_bytes();
}

uint32_t Processor::stack_bytes() const {
  const Geometry& geometry = core_.chip.geometry();
  return is_compute() ? geometry.compute_stack_bytes : geometry.mover_stack_bytes;
}

Fault Processor::bad_access(uint32_t address, std::string action) const {
  const uint32_t top = hart_.x[Hart::kStackPointer];
  if (address < top || address >= abi::kLocalMemory) return wild_pointer(std::move(action));
  return {FindingKind::kMemoryExhausted, "a processor's stack overflows",
          fmt::format("has {} bytes on its stack, and {} of memory",
                      abi::kLocalMemory + stack_bytes() - top, stack_bytes()),
          "keep large arrays in L1, in a circular buffer"};
}

// A library function has no lines of the user's, so it takes the site of its caller.
uint32_t Processor::site_at(uint32_t pc) const {
  if (binary_.sites[pc] != 0) return binary_.sites[pc];
  const uint32_t caller = (hart_.x[Hart::kReturnAddress] - abi::kCode) / 4 - 1;
  return caller < binary_.sites.size() ? binary_.sites[caller] : 0;
}

Call Processor::pending_call() const { return static_cast<Call>(hart_.x[Hart::kCallNumber]); }

CallArguments Processor::arguments() const {
  CallArguments values;
  std::copy_n(hart_.x.begin() + Hart::kFirstArgument, values.size(), values.begin());
  return values;
}

void Processor::on_access(uint32_t address, uint32_t bytes, bool is_store) {
  issuer_.site = site_at(hart_.pc);
  issuer_.report_access(address, bytes, is_store);
  scalar_accesses_.add(hart_.pc, address, bytes, is_store, binary_.polls[hart_.pc]);
}

void Processor::on_misaligned(uint32_t address, uint32_t bytes) {
  issuer_.site = site_at(hart_.pc);
  issuer_.report({FindingKind::kMisaligned, "a load or store is not aligned to its size",
                  fmt::format("accesses {} bytes at {:#x}", bytes, address),
                  "the processor rounds the address down"});
}

int64_t Processor::run(int64_t budget) {
  if (state_ == State::kEnded) return 0;
  if (state_ == State::kSpinning) {
    if (spin_.holds(hart_.memory()) && spin_version_ == core_.buffers.version()) return 0;
    state_ = State::kRunning;
  }
  try {
    if (state_ == State::kWaiting && !make_call()) return 0;
    return 1 + interpret(budget);
  } catch (const Fault& fault) {
    issuer_.findings.halt(issuer_.where(), fault);
    state_ = State::kEnded;
    return 1;
  }
}

// Runs at most this many instructions: only one, if a probe follows the code.
Stop Processor::execute(int64_t instructions) {
  if (issuer_.probes.granularity() == devices::Probe::Granularity::kNone)
    return hart_.run(instructions);
  issuer_.probes.report(&devices::Probe::reach, hart_.pc, site_at(hart_.pc));
  return hart_.run(1);
}

int64_t Processor::interpret(int64_t budget) {
  int64_t used = 0;
  while (state_ == State::kRunning && used < budget) {
    const int64_t before = hart_.retired;
    const Stop stop =
        execute(std::clamp<int64_t>(next_spin_check_ - since_effect_, 1, budget - used));
    used += hart_.retired - before;
    since_effect_ += hart_.retired - before;
    if (stop == Stop::kCall) {
      used += kCallCost;
      make_call();
    } else if (stop != Stop::kTimeUp) {
      fail(stop);
    }
    if (state_ == State::kRunning && since_effect_ >= next_spin_check_) look_for_spin();
  }
  scalar_accesses_.flush();
  return used;
}

void Processor::fail(Stop reason) {
  scalar_accesses_.flush();
  issuer_.site = site_at(hart_.pc);
  if (reason == Stop::kIllegal) {
    throw Fault{FindingKind::kIllegalInstruction, "a processor meets an illegal instruction",
                "runs it",
                "only RV32IM is emulated; the compiler also plants one where it can prove that "
                "behaviour is undefined"};
  }
  const std::string_view verb = riscv::is_store(hart_.next().op) ? "stores to" : "loads from";
  throw bad_access(
      hart_.next_address(),
      fmt::format("{} {:#x}", reason == Stop::kBadJump ? "jumps to" : verb, hart_.next_address()));
}

// The checks back off exponentially, so that a long computation pays little for them.
void Processor::look_for_spin() {
  next_spin_check_ = since_effect_ + std::min(since_effect_, kMostBetweenSpinChecks);
  std::optional<riscv::Spin> spin = riscv::find_spin(hart_, [&] {
    if (hart_.next().op != riscv::Op::kCall) return execute(1) == Stop::kTimeUp;
    return is_query(pending_call()) && execute(1) == Stop::kCall && make_call();
  });
  if (!spin) return;
  spin_ = std::move(*spin);
  spin_version_ = core_.buffers.version();
  state_ = State::kSpinning;
  since_effect_ = 0;
  next_spin_check_ = kFirstSpinCheck;
  reported_ = hart_.retired;
}

bool Processor::make_call() {
  const Call call = pending_call();
  if (state_ == State::kRunning) {
    if (issuer_.tracks_order) scalar_accesses_.flush();
    issuer_.site = site_at(hart_.pc);
    issuer_.work({Issuer::Work::Kind::kInstructions, hart_.retired - reported_});
    reported_ = hart_.retired;
  }
  state_ = State::kRunning;
  const std::optional<uint32_t> result = dispatch(call, arguments());
  if (!result) {
    state_ = State::kWaiting;
    return false;
  }
  hart_.x[Hart::kFirstArgument] = *result;
  ++hart_.pc;
  if (!is_query(call)) {
    since_effect_ = 0;
    next_spin_check_ = kFirstSpinCheck;
  }
  return true;
}

std::optional<uint32_t> Processor::dispatch(Call call, const CallArguments& a) {
  if (call >= Call::kLibrary) {
    return call_library(static_cast<uint32_t>(call) - static_cast<uint32_t>(Call::kLibrary), a);
  }
  const bool uses_mailbox = call == Call::kPost || call == Call::kReceive;
  if (uses_mailbox && core_.engine) return core_.engine->call(issuer_, call, a);
  if (call >= Call::kRead && (call >= Call::kAcquireDst) != is_compute()) {
    throw Fault{FindingKind::kIllegalInstruction, "a call is for another kind of processor",
                "makes it"};
  }
  if (call >= Call::kAcquireDst) return core_.engine->call(issuer_, call, a);
  if (call >= Call::kRead) return done_if(noc_->call(call, a));
  if (call >= Call::kReserve) return use_buffer(call, a[0], a[1]);
  if (call == Call::kWaitWord) return wait_for_word(a[0], a[1], a[2] != 0);
  if (call == Call::kAssertionFailed) {
    throw Fault{FindingKind::kAssertion, "an assertion fails", "asserts it"};
  }
  if (call == Call::kPrint) {
    const Geometry& geometry = core_.chip.geometry();
    if (!printer_) {
      printer_.emplace(fmt::format("{}:{}:{}: ", issuer_.chip, geometry.core_name(issuer_.who.core),
                                   kPrintNames[issuer_.who.processor]),
                       core_.environment);
    }
    return printer_->print(hart_.memory(), static_cast<abi::Printed>(a[0]), a[1], a[2]);
  }
  if (noc_) noc_->report_unfinished();
  if (printer_) printer_->flush();
  state_ = State::kEnded;
  return 0;
}

std::optional<uint32_t> Processor::wait_for_word(uint32_t address, uint32_t value,
                                                 bool is_minimum) {
  if (address < abi::kZeros || !hart_.memory().is_l1(address)) {
    throw wild_pointer(fmt::format("waits on {:#x}", address));
  }
  return done_if(l1_.try_wait(address, value, is_minimum, issuer_));
}

std::optional<uint32_t> Processor::use_buffer(Call call, uint32_t index, uint32_t pages) {
  const bool is_at_back =
      call == Call::kReserve || call == Call::kPush || call == Call::kCanReserve;
  if (is_compute() && issuer_.who.processor != (is_at_back ? abi::kPack : abi::kUnpack)) return 1;
  CircularBuffers& buffers = core_.buffers;
  if (call == Call::kPush) {
    buffers.push(issuer_, index, pages);
  } else if (call == Call::kPop) {
    buffers.pop(issuer_, index, pages);
  } else if (!(is_at_back ? buffers.reserve(issuer_, index, pages, is_query(call))
                          : buffers.wait(issuer_, index, pages, is_query(call)))) {
    return done_if(is_query(call));
  }
  return 1;
}

std::byte* Processor::touch(uint32_t address, uint32_t bytes, Access::Kind kind) {
  std::byte* const place = hart_.memory().find(address, bytes);
  if (place == nullptr)
    throw bad_access(address, fmt::format("passes {} bytes at {:#x}", bytes, address));
  return hart_.memory().is_l1(address) ? l1_.touch(address, bytes, kind, issuer_) : place;
}

uint32_t Processor::call_library(uint32_t function, const CallArguments& a) {
  if (function >= library().size()) fail(Stop::kIllegal);
  if (const auto compute = library()[function].compute) {
    const uint64_t result = compute(a.data());
    hart_.x[Hart::kFirstArgument + 1] = result >> 32;
    return result;
  }
  const auto from = [&](int i, uint32_t bytes) { return touch(a[i], bytes, Access::Kind::kLoad); };
  switch (static_cast<MemoryFunction>(function)) {
    case MemoryFunction::kMemcpy:
    case MemoryFunction::kMemmove:
      if (a[2] != 0) std::memmove(touch(a[0], a[2], Access::Kind::kStore), from(1, a[2]), a[2]);
      return a[0];
    case MemoryFunction::kMemset:
      if (a[2] != 0) std::memset(touch(a[0], a[2], Access::Kind::kStore), a[1] & 0xFF, a[2]);
      return a[0];
    case MemoryFunction::kMemcmp:
      return a[2] == 0 ? 0 : std::memcmp(from(0, a[2]), from(1, a[2]), a[2]);
    case MemoryFunction::kStrlen: {
      uint32_t length = 0;
      while (*touch(a[0] + length, 1, Access::Kind::kLoad) != std::byte{}) ++length;
      return length;
    }
    default:
      throw Fault{FindingKind::kAssertion, "a kernel aborts", "calls abort"};
  }
}

bool Processor::waits_for_engine() const {
  return state_ == State::kWaiting && pending_call() >= Call::kAcquireDst;
}

devices::BlockedCore Processor::describe_wait() const {
  const CallArguments a = arguments();
  const Call call = pending_call();
  ProcessorSite where = issuer_.where();
  std::string action = call == Call::kAcquireDst || call == Call::kWaitDst
                           ? "waits for Dst"
                           : "waits for another of the compute processors";
  if (state_ == State::kRunning) {
    where.site = site_at(hart_.pc);
    action = "runs this line";
  } else if (state_ == State::kSpinning) {
    where.site = site_at(spin_.pc);
    action = spin_.words.empty() ? "spins in a loop that nothing can end"
                                 : "spins on " + l1_.describe(spin_.words.begin()->first, false);
  } else if (call == Call::kWaitWord) {
    action = fmt::format("waits for {} to be {}{}, and it is {}", l1_.describe(a[0], false),
                         a[2] != 0 ? "at least " : "", a[1], l1_.word(a[0]));
  } else if (call == Call::kReserve || call == Call::kWaitFront) {
    action = fmt::format("{} {}", call == Call::kReserve ? "waits to reserve" : "waits for",
                         core_.buffers.describe(a[0], a[1]));
  } else if (call == Call::kFabricHeader) {
    action = "waits for room in the fabric";
  }
  return {.wait = issuer_.findings.site_of(where, action),
          .semaphore = {{issuer_.chip, issuer_.who.core}, issuer_.who.processor},
          .hint = "a push, pop or signal is missing, goes elsewhere, or is smaller than the wait"};
}

void Processor::finish(devices::Outcome& outcome, std::string& trace) {
  if (printer_) printer_->flush();
  issuer_.probes.finish(outcome, trace);
}

}  // namespace drypod::tile
