#include "drypod/devices/tile/machine/noc_registers.h"

#include <algorithm>
#include <bit>

#include "drypod/devices/tile/machine/stream_registers.h"

namespace drypod::tile {
namespace {

using abi::Call;
using enum abi::Channel;

// The words of a command. The first is where a read comes from and a write's own source; the second
// is where the data goes. Each has three words.
enum Word : uint32_t { kTarget = 0, kReturn = 3, kTag = 6, kControl, kLength, kExcluded = 11 };
enum Control : uint32_t {
  kIsAtomic = 1 << 0,
  kIsWrite = 1 << 1,
  kHasByteEnables = 1 << 2,
  kIsInline = 1 << 3,
  kIsAnswered = 1 << 4,
  kIsMulticast = 1 << 5,
  kIncludesSender = 1 << 17,
  kAccumulates = 1U << 31,
};
enum Status : uint32_t {
  kAtomicsAnswered = 0,
  kWritesAnswered = 1,
  kReadsAnswered = 2,
  kWritesSent = 10,
  kPostedWritesSent = 11,
  kUnansweredByTransaction = 16,
  kUnsentByTransaction = 32,
};
constexpr uint32_t kSettings = 0x100;
constexpr uint32_t kStatus = 0x200;
constexpr uint32_t kStatusEnd = 0x400;
// An atomic's length holds its kind, and from which bit a count wraps round.
constexpr uint32_t kPlainIncrement = 1 << 12 | 31 << 2;

[[noreturn]] void refuse(const std::string& what) {
  throw Fault{FindingKind::kIllegalInstruction, what + " is not emulated", "starts one"};
}

}  // namespace

NocRegisters::NocRegisters(Issuer& issuer, const Chip& chip, Noc& noc, NocCounters& counters)
    : issuer_(issuer),
      chip_(chip),
      noc_(noc),
      counters_(counters),
      is_wormhole_(is_wormhole(chip.geometry())),
      layout_(is_wormhole_ ? Layout{0x400, 9, 10, 0x138} : Layout{0x800, 10, 16, 0x148}) {}

uint32_t NocRegisters::load(uint32_t address) {
  const uint32_t noc = (address - kFirst) / kNocBytes;
  const uint32_t offset = address % layout_.command_bytes;
  if (offset >= kStatus && offset < kStatusEnd) return read_status(noc, (offset - kStatus) / 4);
  if (offset == layout_.coordinates || offset / 4 == layout_.start + 1) {
    return issuer_.context.noc[1] << abi::kCoordinateBits | issuer_.context.noc[0];
  }
  if (offset >= kSettings || offset / 4 >= layout_.start) return 0;
  return commands_[noc][address / layout_.command_bytes % 4][offset / 4];
}

void NocRegisters::store(uint32_t address, uint32_t value) {
  const uint32_t noc = (address - kFirst) / kNocBytes;
  const uint32_t word = address % layout_.command_bytes / 4;
  Command& command = commands_[noc][address / layout_.command_bytes % 4];
  if (word < layout_.start) command[word] = value;
  if (word == layout_.start) start(noc, command);
}

uint32_t NocRegisters::read_status(uint32_t noc, uint32_t index) {
  const auto await = [&](abi::Channel channel, bool is_posted) {
    const abi::NocOptions options{.noc = noc,
                                  .transaction = index % 16,
                                  .by_transaction = index >= kUnansweredByTransaction,
                                  .posted = is_posted};
    noc_.call(Call::kBarrier, {static_cast<uint32_t>(channel), std::bit_cast<uint32_t>(options)});
  };
  const bool is_unanswered = index / 16 * 16 == kUnansweredByTransaction;
  const bool is_unsent = index / 16 * 16 == kUnsentByTransaction;
  if (index == kReadsAnswered || is_unanswered) await(kReads, false);
  if (index == kWritesAnswered || is_unanswered) await(kArrivals, false);
  if (index == kAtomicsAnswered || is_unanswered) await(kAtomics, false);
  if (index == kWritesSent || is_unsent) await(kDepartures, false);
  if (index == kPostedWritesSent || is_unsent) await(kDepartures, true);
  return index < kUnansweredByTransaction ? counters_.counts[noc][index] : 0;
}

uint64_t NocRegisters::remote_address(uint32_t noc, const Command& command,
                                      uint32_t first_word) const {
  const uint64_t middle = command[first_word + 1];
  if (is_wormhole_ ? middle % 16 != 0 : middle != 0) refuse("a transfer with the host's memory");
  const uint64_t upper =
      is_wormhole_ ? middle << 32 : uint64_t{command[first_word + 2]} << abi::kLocalAddressBits;
  return as_on_first_noc(chip_.geometry(), upper | command[first_word], noc);
}

void NocRegisters::call(Call which, uint64_t remote, abi::NocOptions options, uint32_t local,
                        uint32_t bytes, uint32_t receivers) {
  noc_.call(which, {static_cast<uint32_t>(remote), static_cast<uint32_t>(remote >> 32),
                    std::bit_cast<uint32_t>(options), local, bytes, receivers});
}

void NocRegisters::start(uint32_t noc, const Command& command) {
  const uint32_t control = command[kControl];
  if ((control & (kHasByteEnables | kAccumulates)) != 0 || command[kExcluded] != 0) {
    refuse("a write with byte enables, a sum or an excluded corner");
  }
  const abi::NocOptions options{.noc = noc,
                                .virtual_channel = control >> 13 & 7,
                                .transaction = command[kTag] >> 10 & 15,
                                .multicast = (control & kIsMulticast) != 0,
                                .loopback = (control & kIncludesSender) != 0,
                                .posted = (control & kIsAnswered) == 0,
                                .one_packet = true};
  auto& counts = counters_.counts[noc];
  ++counters_.version;
  if ((control & (kIsAtomic | kIsWrite)) == 0) {
    ++counts[kReadsAnswered];
    return call(Call::kRead, remote_address(noc, command, kTarget), options, command[kReturn],
                command[kLength], 0);
  }

  const bool has_source = (control & (kIsAtomic | kIsInline)) == 0;
  const uint64_t target = remote_address(noc, command, has_source ? kReturn : kTarget);
  uint32_t receivers = 1;
  if (options.multicast) {
    const std::vector<uint32_t> cores = chip_.cores_in(target, noc);
    receivers = cores.size() - (options.loopback ? 0 : std::ranges::count(cores, issuer_.who.core));
  }
  if ((control & kIsAtomic) != 0) {
    if ((command[kLength] & 0xF07C) != kPlainIncrement) refuse("an atomic other than an increment");
    if (!options.posted) counts[kAtomicsAnswered] += receivers;
    return call(Call::kIncrement, target / 16 * 16 + command[kLength] % 4 * 4, options,
                command[layout_.data], 0, receivers);
  }
  ++counts[options.posted ? kPostedWritesSent : kWritesSent];
  if (!options.posted) counts[kWritesAnswered] += receivers;
  if (!has_source) return write_inline(command, target, options, receivers);
  call(Call::kWrite, target, options, command[kTarget], command[kLength], receivers);
}

void NocRegisters::write_inline(const Command& command, uint64_t target, abi::NocOptions options,
                                uint32_t receivers) {
  constexpr uint32_t kWholeWord = 0xF;
  const uint32_t value = command[layout_.data];
  const auto address = static_cast<uint32_t>(target);
  if (const auto credit = StreamRegisters::credit_for(chip_.geometry(), address, value)) {
    options.is_write = true;
    return call(credit->adds ? Call::kIncrement : Call::kWriteWord,
                target - address + credit->address, options, credit->value, kWholeWord, receivers);
  }
  // The value is repeated through a line, and the length has a bit for each byte of several lines.
  uint32_t enabled = command[kLength] | (is_wormhole_ ? 0 : command[kLength + 1]);
  enabled |= enabled >> 16;
  for (uint32_t offset = 0; offset < 16; offset += 4) {
    if ((enabled >> offset & kWholeWord) == 0) continue;
    call(Call::kWriteWord, target / 16 * 16 + offset, options, value, enabled >> offset, receivers);
  }
}

}  // namespace drypod::tile
