#include "drypod/devices/tile/machine/processor.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "drypod/devices/tile/hardware/c_library.h"
#include "drypod/devices/tile/machine/processor_inspector.h"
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
              .context = *reinterpret_cast<abi::Context*>(
                  core.chip.memory().local_memory(who.core, who.processor) +
                  (abi::kContext - abi::kLocalMemory)),
              .tracks_order = core.options.checks != CheckMode::kOff || core.costs != nullptr ||
                              core.fabric.launch().has_probes(),
              .is_shipped = binary_.is_shipped,
              .clock = VectorClock(who)},
      hart_(
          binary_.code,
          {l1_.bytes(), core.chip.memory().local_memory(who.core, who.processor), l1_.low().first},
          *this, issuer_.tracks_order),
      scalar_accesses_(issuer_, l1_),
      undefined_(issuer_, l1_),
      next_spin_check_(kFirstSpinCheck) {
  issuer_.tick();
  const CoreId id{issuer_.chip, who.core, CoreKind::kMain, static_cast<uint8_t>(who.processor)};
  if (core.costs != nullptr) {
    issuer_.probes.attach(std::make_unique<TimingProbe>(core.costs->tensix, id));
  }
  const devices::Launch& launch = core.fabric.launch();
  if (launch.make_first_probe) issuer_.probes.attach(launch.make_first_probe(id));
  if (launch.make_probe) issuer_.probes.attach(launch.make_probe(id));
  if (!is_compute()) noc_ = std::make_unique<Noc>(issuer_, core.chip, core.fabric, core.number);
  if (core.units) peripherals_.emplace(issuer_, core.chip, *core.units, noc_.get());
  set_up(plan);
  if (!launch.has_probes()) return;
  inspector_ = std::make_unique<ProcessorInspector>(*this, plan);
  issuer_.probes.report(&devices::Probe::begin, *inspector_);
}

void Processor::set_up(const ProcessorPlan& plan) {
  const Geometry& geometry = core_.chip.geometry();
  const uint32_t core = issuer_.who.core;
  abi::Context& out = issuer_.context;
  out.processor = static_cast<abi::Processor>(issuer_.who.processor);
  out.noc[0] = geometry.noc_x(core);
  out.noc[1] = geometry.noc_y(core);
  out.logical[0] = core % geometry.width();
  out.logical[1] = core / geometry.width();
  std::ranges::copy(std::as_bytes(std::span(binary_.globals)),
                    hart_.memory().find(abi::kGlobals, 0));
  // Nothing lies below the stack, so an overflow is an access to no memory.
  hart_.x[Hart::kStackPointer] = abi::kLocalMemory + stack_bytes();
  // A kernel of ttnn reads the rest from its launch message.
  if (peripherals_) return;

  const uint32_t kernel = std::min<uint32_t>(issuer_.who.processor, abi::kUnpack);
  const RuntimeArguments::Kernel& given = core_.arguments.kernels(plan.kernel);
  const auto& own = given.instances(plan.instance).arguments();
  const auto& common = given.common_arguments();
  out.arguments = abi::kArguments + kernel * abi::kArgumentWords * sizeof(uint32_t);
  out.common_arguments = out.arguments + own.size() * sizeof(uint32_t);
  std::ranges::copy(plan.relative, out.relative);
  core_.buffers.set_up(out);
  l1_.put(out.arguments, std::as_bytes(std::span(own.data(), own.size())));
  l1_.put(out.common_arguments, std::as_bytes(std::span(common.data(), common.size())));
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
  uint32_t site = binary_.sites[pc];
  const std::span<const uint32_t> callers = hart_.callers();
  for (size_t i = callers.size(); site == 0 && i-- > 0;) site = binary_.sites[callers[i]];
  return site;
}

// That of the innermost call into the low-level library.
std::string_view Processor::operation() const {
  std::string_view name = binary_.operations[hart_.pc];
  const std::span<const uint32_t> callers = hart_.callers();
  for (size_t i = callers.size(); name.empty() && i-- > 0;) name = binary_.operations[callers[i]];
  return name;
}

int64_t Processor::progress() const {
  return hart_.retired + (peripherals_ ? peripherals_->executed() : 0);
}

void Processor::flush() {
  scalar_accesses_.flush();
  if (peripherals_) peripherals_->flush();
}

void Processor::note_effect() {
  since_effect_ = 0;
  next_spin_check_ = kFirstSpinCheck;
}

void Processor::report_instructions() {
  issuer_.work({Issuer::Work::Kind::kInstructions, hart_.retired - reported_});
  reported_ = hart_.retired;
}

Call Processor::pending_call() const { return static_cast<Call>(hart_.x[Hart::kCallNumber]); }

CallArguments Processor::arguments() const {
  CallArguments values;
  std::copy_n(hart_.x.begin() + Hart::kFirstArgument, values.size(), values.begin());
  return values;
}

bool Processor::on_access(uint32_t address, uint32_t bytes, bool is_store) {
  if (address < l1_.low().first_shared) return true;
  issuer_.site = site_at(hart_.pc);
  issuer_.report_access(address, bytes, is_store);
  if (peripherals_) peripherals_->flush();
  scalar_accesses_.add(hart_.pc, address, bytes, is_store, binary_.polls[hart_.pc]);
  if (is_store) l1_.written().add(address, bytes);
  if (is_store || !l1_.written().has_none(address, bytes)) return true;
  // A tile program may poll a word that nothing has written yet, since its L1 starts as zeros.
  if (binary_.polls[hart_.pc] && !peripherals_) return true;
  undefined_.add(hart_.next().rd, address);
  return false;
}

Processor::Outcome Processor::on_register(uint32_t address, bool is_store, uint32_t& value) {
  if (!peripherals_) return Outcome::kAbsent;
  scalar_accesses_.flush();
  issuer_.site = site_at(hart_.pc);
  return is_store ? peripherals_->store(address, value, operation())
                  : peripherals_->load(address, value);
}

void Processor::on_misaligned(uint32_t address, uint32_t bytes) {
  issuer_.site = site_at(hart_.pc);
  issuer_.report({FindingKind::kMisaligned, "a load or store is not aligned to its size",
                  fmt::format("accesses {} bytes at {:#x}", bytes, address),
                  "the processor rounds the address down"});
}

int64_t Processor::run(int64_t budget) {
  if (state_ == State::kEnded || pauses()) return 0;
  if (state_ == State::kSpinning) {
    if (spin_.holds(hart_.memory()) && spin_version_ == core_.version()) return 0;
    state_ = State::kRunning;
  }
  try {
    if (state_ == State::kWaiting && !make_call()) return 0;
    if (state_ != State::kStalled) return 1 + interpret(budget);
    state_ = State::kRunning;
    return interpret(budget);
  } catch (const Fault& fault) {
    scalar_accesses_.flush();
    issuer_.findings.halt(issuer_.where(), fault);
    state_ = State::kEnded;
    is_halted_ = true;
    if (peripherals_) peripherals_->abandon();
    return 1;
  }
}

// Runs at most this many instructions: only one, if a probe or an undefined value is followed.
Stop Processor::execute(int64_t instructions) {
  if (undefined_.is_following()) {
    issuer_.site = site_at(hart_.pc);
    undefined_.follow(hart_);
    instructions = 1;
  }
  if (issuer_.probes.granularity() == devices::Probe::Granularity::kNone)
    return hart_.run(instructions);
  issuer_.probes.report(&devices::Probe::reach, hart_.pc, site_at(hart_.pc));
  return hart_.run(1);
}

int64_t Processor::interpret(int64_t budget) {
  int64_t used = 0;
  while (state_ == State::kRunning && used < budget && !pauses()) {
    const int64_t before = progress();
    const Stop stop =
        execute(std::clamp<int64_t>(next_spin_check_ - since_effect_, 1, budget - used));
    used += progress() - before;
    since_effect_ += progress() - before;
    if (peripherals_ && peripherals_->take_effect()) note_effect();
    if (stop == Stop::kCall) {
      used += kCallCost;
      make_call();
    } else if (stop == Stop::kMustWait) {
      state_ = State::kStalled;
    } else if (stop != Stop::kTimeUp) {
      fail(stop);
    }
    if (state_ == State::kRunning && since_effect_ >= next_spin_check_) look_for_spin();
  }
  flush();
  return used;
}

void Processor::fail(Stop reason) {
  flush();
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
  if (peripherals_) {
    peripherals_->polled_words.clear();
    peripherals_->wait = {};
  }
  std::optional<riscv::Spin> spin = riscv::find_spin(hart_, [&] {
    if (pauses()) return false;
    if (hart_.next().op != riscv::Op::kCall) {
      return execute(1) == Stop::kTimeUp && !(peripherals_ && peripherals_->take_effect());
    }
    return is_query(pending_call()) && execute(1) == Stop::kCall && make_call();
  });
  if (!spin) return;
  spin_ = std::move(*spin);
  if (peripherals_) spin_.words.merge(peripherals_->polled_words);
  spin_version_ = core_.version();
  state_ = State::kSpinning;
  note_effect();
  reported_ = hart_.retired;
}

bool Processor::make_call() {
  const Call call = pending_call();
  const bool is_vector = call == Call::kVector && peripherals_;
  if (state_ == State::kRunning) issuer_.site = site_at(hart_.pc);
  if (state_ == State::kRunning && !is_vector) {
    flush();
    report_instructions();
  }
  state_ = State::kRunning;
  const std::optional<uint32_t> result = is_vector ? call_vector() : dispatch(call, arguments());
  if (!result) {
    state_ = State::kWaiting;
    return false;
  }
  hart_.x[Hart::kFirstArgument] = *result;
  ++hart_.pc;
  if (!is_query(call)) note_effect();
  return true;
}

std::optional<uint32_t> Processor::dispatch(Call call, const CallArguments& a) {
  if (call >= Call::kLibrary) {
    return call_library(static_cast<uint32_t>(call) - static_cast<uint32_t>(Call::kLibrary), a);
  }
  if (call == Call::kDeclareFormat && peripherals_) {
    peripherals_->declare_format(a[0], a[1]);
    return 0;
  }
  if (peripherals_ ? call > Call::kWaitFront : call >= Call::kVector) fail(Stop::kIllegal);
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
  if (address < l1_.low().first || !hart_.memory().is_l1(address)) {
    throw wild_pointer(fmt::format("waits on {:#x}", address));
  }
  // The kernels that come with ttnn are spared the time that this takes.
  if (is_minimum && core_.options.checks != CheckMode::kOff && !issuer_.is_shipped) {
    if (!held_in_ && l1_.has_counted_to(address, value))
      held_in_ = core_.held_waits.hold(core_.number);
    const bool is_stepped = inspector_ && inspector_->is_stepped;
    if (held_in_ && !core_.held_waits.has_ended(*held_in_) && !is_stepped) return std::nullopt;
    held_in_.reset();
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

uint32_t Processor::call_vector() {
  const uint32_t used = abi::kLocalMemory + stack_bytes() - hart_.x[Hart::kStackPointer];
  const uint32_t words = std::min(used, stack_bytes()) / sizeof(uint32_t);
  const auto* const end = reinterpret_cast<const uint32_t*>(hart_.memory().local + stack_bytes());
  return peripherals_->call_vector(arguments(), {hart_.x, {end - words, words}});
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
  if (state_ == State::kSpinning) return is_compute() && peripherals_ && spin_.words.empty();
  if (state_ == State::kStalled) return is_compute();
  return state_ == State::kWaiting && pending_call() >= Call::kAcquireDst;
}

std::optional<int32_t> Processor::awaited_counter() const {
  if (state_ == State::kSpinning && !spin_.words.empty()) return spin_.words.begin()->first;
  if (state_ != State::kWaiting) return std::nullopt;
  const uint32_t first = arguments()[0];
  if (pending_call() == Call::kWaitWord) return first;
  if (pending_call() == Call::kReserve) return counter_id(CounterKind::kFreed, first);
  if (pending_call() == Call::kWaitFront) return counter_id(CounterKind::kFilled, first);
  return std::nullopt;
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
  } else if (state_ == State::kStalled || (state_ == State::kSpinning && spin_.words.empty() &&
                                           peripherals_ && !peripherals_->wait.empty())) {
    action = peripherals_->wait;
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
  Site site = issuer_.findings.site_of(where, action);
  site.witness.semaphore = awaited_counter();
  return {.wait = std::move(site),
          .semaphore = {{issuer_.chip, issuer_.who.core}, issuer_.who.processor},
          .hint = "a push, pop or signal is missing, goes elsewhere, or is smaller than the wait"};
}

void Processor::finish(devices::Outcome& outcome, std::string& trace) {
  if (printer_) printer_->flush();
  issuer_.probes.finish(outcome, trace);
}

}  // namespace drypod::tile
