#include "drypod/devices/tile/machine/peripherals.h"

#include <fmt/format.h>

namespace drypod::tile {
namespace {

using enum Peripherals::Outcome;

struct Window {
  uint32_t first;
  uint32_t words;

  bool holds(uint32_t address) const { return address - first < 4 * words; }
  uint32_t word(uint32_t address) const { return (address - first) / 4; }
};

// Clock gates, performance counters and the like, of which only the wall clock has an effect.
constexpr Window kControls{0xFFB11000, 0x800};
constexpr uint32_t kWallClock = 0xFFB121F0;
constexpr Window kMacroTemplate{0xFFB80000, tensix::Expander::kTemplateWords};
constexpr Window kScalarRegisters{0xFFE00000, 64};
// A load waits until the thread is idle, which it always is by then.
constexpr Window kIdleChecks{0xFFE80004, 2};
constexpr Window kSemaphores{0xFFE80020, tensix::Coprocessor::kSemaphores};
// A page for each peer: the first data mover, and the three compute processors.
constexpr Window kMailboxes{0xFFEC0000, 0x1000};
constexpr Window kConfiguration{0xFFEF0000, 0x200};

constexpr size_t kMailboxDepth = 4;
constexpr uint32_t kCyclesBetweenClockReads = 64;

Fault unsupported(const tensix::Unsupported& error) {
  return {FindingKind::kIllegalInstruction, error.what + " is not emulated",
          "gives it to the coprocessor"};
}

}  // namespace

SharedUnits::SharedUnits(const Geometry& geometry, const CorePlan& plan, CircularBuffers& buffers,
                         L1& l1)
    : streams(geometry, buffers, l1) {
  if (plan.processors[abi::kMath].binary == nullptr) return;
  port = std::make_unique<CoprocessorPort>(geometry, plan, l1, streams, handoffs);
}

Peripherals::Peripherals(Issuer& issuer, const Chip& chip, SharedUnits& units, Noc* noc)
    : issuer_(issuer), units_(units), port_(noc == nullptr ? units.port.get() : nullptr) {
  if (noc != nullptr) noc_.emplace(issuer, chip, *noc, units.noc_counters);
}

tensix::Coprocessor& Peripherals::coprocessor() {
  if (port_ != nullptr) return port_->for_issuer(issuer_);
  throw Fault{FindingKind::kIllegalInstruction, "a call is for another kind of processor",
              "uses the coprocessor", "only a compute kernel can"};
}

uint32_t Peripherals::mailbox_index(uint32_t address, bool sends) const {
  if (issuer_.who.processor == abi::kNcrisc) {
    throw Fault{FindingKind::kIllegalInstruction, "a call is for another kind of processor",
                "uses a mailbox", "the second data mover has none"};
  }
  const uint32_t self = std::max<uint32_t>(issuer_.who.processor, 1) - 1;
  const uint32_t peer = kMailboxes.word(address) / 0x400;
  return tensix::kEvents + (sends ? 4 * self + peer : 4 * peer + self);
}

Peripherals::Outcome Peripherals::load(uint32_t address, uint32_t& value) {
  value = 0;
  if (NocRegisters::holds(address) && noc_) {
    wait = "waits for the NoC to answer as many transfers as it has counted, which it has not sent";
    value = noc_->load(address);
  } else if (kIdleChecks.holds(address)) {
    coprocessor();
  } else if (kSemaphores.holds(address)) {
    wait = "waits for another of the compute processors";
    value = coprocessor().read_semaphore(kSemaphores.word(address));
  } else if (StreamRegisters::holds(address)) {
    wait = "polls the counts of a circular buffer or a stream";
    flush();
    value = units_.streams.load(issuer_, address, polled_words);
  } else if (kScalarRegisters.holds(address)) {
    value = coprocessor().thread(thread()).registers[kScalarRegisters.word(address)];
  } else if (kConfiguration.holds(address)) {
    value = coprocessor().read_configuration(kConfiguration.word(address));
  } else if (kMailboxes.holds(address)) {
    const uint32_t index = mailbox_index(address, false);
    std::deque<uint32_t>& letters = units_.mailboxes[index];
    wait = "waits for its mailbox";
    if ((address & 4) != 0) {
      value = letters.empty() ? 0 : 1;
      return kDone;
    }
    if (letters.empty()) return kMustWait;
    flush();
    value = letters.front();
    letters.pop_front();
    units_.handoffs.await(issuer_, index, letters.size());
    has_effect_ = true;
  } else if (address == kWallClock) {
    value = time_ += kCyclesBetweenClockReads;
    has_effect_ = true;
  } else if (!kControls.holds(address)) {
    return kAbsent;
  }
  return kDone;
}

Peripherals::Outcome Peripherals::store(uint32_t address, uint32_t value,
                                        std::string_view operation) {
  has_effect_ = true;
  if (address == abi::kInstructionPort) return issue(value, operation);
  if (NocRegisters::holds(address)) {
    if (!noc_) {
      throw Fault{FindingKind::kIllegalInstruction, "a call is for another kind of processor",
                  "uses the NoC", "only a data mover's kernel can"};
    }
    noc_->store(address, value);
  } else if (kConfiguration.holds(address)) {
    coprocessor().write_configuration(kConfiguration.word(address), value);
  } else if (kSemaphores.holds(address)) {
    const uint32_t index = kSemaphores.word(address);
    value % 2 == 0 ? coprocessor().post(index) : coprocessor().take(index);
  } else if (StreamRegisters::holds(address)) {
    flush();
    units_.streams.store(issuer_, address, value);
  } else if (kMacroTemplate.holds(address)) {
    coprocessor().expander(thread()).set_template(kMacroTemplate.word(address), value);
    prepared_ = operation;
    prepared_at_ = issuer_.site;
  } else if (kScalarRegisters.holds(address)) {
    coprocessor().thread(thread()).registers[kScalarRegisters.word(address)] = value;
  } else if (kMailboxes.holds(address)) {
    const uint32_t index = mailbox_index(address, true);
    wait = "waits for room in a mailbox";
    if (units_.mailboxes[index].size() == kMailboxDepth) return kMustWait;
    flush();
    units_.mailboxes[index].push_back(value);
    units_.handoffs.signal(issuer_, index);
    ++units_.letters;
  } else if (!kIdleChecks.holds(address) && !kControls.holds(address)) {
    return kAbsent;
  }
  return kDone;
}

Peripherals::Outcome Peripherals::issue(uint32_t instruction, std::string_view operation) {
  tensix::Coprocessor& unit = coprocessor();
  try {
    const bool is_new = !unit.is_stalled(thread());
    if (is_new && tensix::Instruction{instruction}.opcode() == tensix::Opcode::kMacro) {
      check_macro(operation);
    }
    if (is_new ? unit.issue(thread(), {instruction}) : unit.resume(thread())) return kDone;
  } catch (const tensix::Unsupported& error) {
    throw unsupported(error);
  }
  wait = unit.thread(thread()).wait;
  return kMustWait;
}

// An operation's init writes the template, and the operation runs it.
void Peripherals::check_macro(std::string_view operation) {
  const std::string hint = "call the operation's init first, and again after any other init";
  if (!prepared_) {
    throw Fault{FindingKind::kBrokenPromise, "an operation has had no init", "runs it", hint};
  }
  if (prepared_->data() == operation.data() || operation.empty() || prepared_->empty()) return;
  issuer_.findings.report(
      issuer_.where(),
      {FindingKind::kBrokenPromise, fmt::format("{} follows the init of {}", operation, *prepared_),
       "runs it", hint},
      {issuer_.findings.site_of({issuer_.who, prepared_at_}, "makes that init")});
}

uint32_t Peripherals::call_vector(const CallArguments& a,
                                  const tensix::VectorValues::Roots& roots) {
  try {
    return coprocessor().call_vector(thread(), {a[0]}, std::span(a).subspan<1, 4>(), roots);
  } catch (const tensix::Unsupported& error) {
    throw unsupported(error);
  }
}

void Peripherals::declare_format(uint32_t buffer, uint32_t format) {
  if (port_ != nullptr) port_->declare_format(buffer, format);
}

}  // namespace drypod::tile
