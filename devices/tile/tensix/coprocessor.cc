#include "drypod/devices/tile/tensix/coprocessor.h"

#include <fmt/format.h>

#include <bit>

#include "drypod/devices/tile/tensix/unpacker.h"

namespace drypod::tile::tensix {
namespace {

using enum Opcode;

constexpr uint32_t kDstSemaphore = 1;
constexpr uint32_t kLargestCount = 15;
constexpr uint32_t kRegisterSpace = 0xFFB00000;

[[noreturn]] void refuse(Instruction instruction) {
  throw Unsupported{fmt::format("the instruction {:#010x}", instruction.word)};
}

void change_addresses(Instruction instruction, AddressCounters& counters) {
  const Opcode opcode = instruction.opcode();
  if (opcode == kSetAddressCounter) {
    return counters.channels[instruction.field(20, 1)][instruction.field(18, 2)].set(
        instruction.field(0, 18));
  }
  if (opcode == kSetXRange) {
    counters.channels[0][AddressCounters::kX].set(instruction.field(0, 10));
    counters.channels[1][AddressCounters::kX].set(instruction.field(10, 10));
    return;
  }
  for (int i = 0; i < 4; ++i) {
    Counter& counter = counters.channels[i / 2][(opcode >= kSetZw ? 2 : 0) + i % 2];
    const uint32_t amount = instruction.field(6 + 3 * i, 3);
    if (opcode == kAdvanceXy || opcode == kAdvanceZw) {
      counter.value += amount;
    } else if (instruction.bit(i)) {
      counter.set((opcode == kReturnXy || opcode == kReturnZw ? counter.saved : 0) + amount);
    }
  }
}

}  // namespace

Coprocessor::Coprocessor(Architecture architecture, Surroundings& core)
    : state_(architecture, core),
      threads_{Thread(architecture), Thread(architecture), Thread(architecture)},
      matrix_unit_(state_),
      vector_unit_(state_),
      packer_(state_) {}

bool Coprocessor::issue(uint32_t thread, Instruction instruction) {
  queues_[thread].expander.expand(instruction, queues_[thread].instructions);
  return resume(thread);
}

bool Coprocessor::resume(uint32_t thread) {
  Queue& queue = queues_[thread];
  for (; queue.next < queue.instructions.size(); ++queue.next, ++executed_) {
    if (!execute(threads_[thread], queue.instructions[queue.next])) return false;
  }
  queue.instructions.clear();
  queue.next = 0;
  return true;
}

uint32_t Coprocessor::call_vector(uint32_t thread, Instruction instruction,
                                  std::span<const uint32_t, 4> operands,
                                  const VectorValues::Roots& roots) {
  matrix_unit_.settle(threads_[thread]);
  return queues_[thread].values.call(vector_unit_, threads_[thread], instruction, operands, roots);
}

bool Coprocessor::execute(Thread& thread, Instruction instruction) {
  const Opcode opcode = instruction.opcode();
  if (opcode >= kMoveDstToA && opcode <= kAdvanceRowCounters) {
    return matrix_unit_.execute(thread, instruction);
  }
  if (opcode == kNothing) return true;
  matrix_unit_.settle(thread);
  if (opcode == kUnpack) return unpack(state_, thread, instruction);
  if (opcode == kUnpackNothing) return unpack_nothing(state_, thread, instruction);
  if (opcode >= kLock && opcode <= kAwaitSemaphores) return synchronise(thread, instruction);
  if (opcode == kPack) {
    packer_.pack(thread, instruction);
  } else if (opcode >= kWriteConfiguration) {
    configure(thread, instruction);
  } else if (opcode >= kLoad) {
    vector_unit_.execute(thread, instruction);
  } else {
    execute_scalar(thread, instruction);
  }
  return true;
}

void Coprocessor::execute_scalar(Thread& thread, Instruction instruction) {
  const Opcode opcode = instruction.opcode();
  if ((opcode >= kSetAddressCounter && opcode <= kReturnZw) || opcode == kSetXRange) {
    for (int unit = 0; unit < 3; ++unit) {
      if (instruction.bit(21 + unit)) change_addresses(instruction, thread.addresses[unit]);
    }
    return;
  }
  auto& registers = thread.registers;
  const uint32_t a = registers[instruction.field(0, 6)];
  const uint32_t b =
      instruction.bit(23) ? instruction.field(6, 6) : registers[instruction.field(6, 6)];
  uint32_t& result = registers[instruction.field(12, 6)];
  switch (opcode) {
    case kSetRegister: {
      if (instruction.bit(7)) refuse(instruction);
      uint32_t& whole = registers[instruction.field(1, 6)];
      const int lowest = instruction.bit(0) ? 16 : 0;
      whole = (whole & ~(0xFFFFU << lowest)) | instruction.field(8, 16) << lowest;
      return;
    }
    case kRegisterToUnit: {
      if (instruction.field(20, 2) != 0) refuse(instruction);
      const uint32_t first =
          shared::kUnpackInputFormat.places[state_.architecture].word + instruction.field(6, 7);
      for (uint32_t i = 0; i < (instruction.field(22, 2) != 0 ? 1 : 4); ++i) {
        set_setting(thread.configuration.get(own::kBank), first + i,
                    registers[(instruction.field(0, 6) + i) % registers.size()]);
      }
      return;
    }
    case kHandOverSources:
      for (const SourceName source : {kA, kB}) {
        if (instruction.bit(source))
          state_.hand_over(source, state_.sources[source].filling().format);
      }
      return;
    case kAddRegisters:
      result = a + b;
      return;
    case kSubtractRegisters:
      result = a - b;
      return;
    case kMultiplyRegisters:
      result = (a & 0xFFFF) * (b & 0xFFFF);
      return;
    case kStoreRegister:
      return state_.core.store(kRegisterSpace | instruction.field(0, 18) << 2,
                               registers[instruction.field(18, 6)]);
    case kScalarNothing:
      return;
    default:
      refuse(instruction);
  }
}

bool Coprocessor::synchronise(Thread& thread, Instruction instruction) {
  const Opcode opcode = instruction.opcode();
  if (opcode == kAwaitSemaphores) return await_semaphores(thread, instruction);
  if (opcode == kStall) {
    // The other conditions wait for units to finish, which they have.
    const int first = state_.architecture == kWormhole ? 8 : 5;
    for (const SourceName source : {kA, kB}) {
      if (instruction.bit(first + source) &&
          !state_.await_free(thread, source, state_.sources[source].unpacker_bank)) {
        return false;
      }
      if (instruction.bit(first + 2 + source) && !state_.await_full(thread, source)) return false;
    }
    return true;
  }
  if (opcode == kLock || opcode == kUnlock) {
    const Thread*& holder = lock_holders_[instruction.field(0, 3)];
    if (holder == nullptr || holder == &thread) {
      holder = opcode == kLock ? &thread : nullptr;
      return true;
    }
    thread.wait = "waits for a mutex of the coprocessor";
    return opcode == kUnlock;
  }
  for (uint32_t index = 0; index < kSemaphores; ++index) {
    if (!instruction.bit(2 + index)) continue;
    if (opcode == kPost) post(index);
    if (opcode == kTake) take(index);
    if (opcode != kSetSemaphores) continue;
    semaphores_[index] = {instruction.field(16, 4), instruction.field(20, 4)};
    ++version_;
  }
  return true;
}

bool Coprocessor::await_semaphores(Thread& thread, Instruction instruction) {
  const bool needs_count = instruction.bit(0);
  const bool needs_room = instruction.bit(1);
  for (uint32_t rest = instruction.field(2, 8); rest != 0; rest &= rest - 1) {
    const uint32_t index = std::countr_zero(rest);
    const auto [value, most] = semaphores_[index];
    if ((needs_count && value == 0) || (needs_room && value >= most)) {
      thread.wait =
          index == kDstSemaphore ? "waits for Dst" : "waits for another of the compute processors";
      return false;
    }
    if (needs_count) state_.core.await(kPosted + index, value - 1);
    if (needs_room) state_.core.await(kTaken + index, most - value - 1);
  }
  return true;
}

uint32_t Coprocessor::read_semaphore(uint32_t index) {
  state_.core.await(kPosted + index, 0);
  state_.core.await(kTaken + index, 0);
  return semaphores_[index].value;
}

void Coprocessor::post(uint32_t semaphore) {
  uint32_t& value = semaphores_[semaphore].value;
  value = std::min(value + 1, kLargestCount);
  ++version_;
  state_.core.signal(kPosted + semaphore);
}

void Coprocessor::take(uint32_t semaphore) {
  uint32_t& value = semaphores_[semaphore].value;
  value = std::max(value, 1U) - 1;
  ++version_;
  state_.core.signal(kTaken + semaphore);
}

void Coprocessor::configure(Thread& thread, Instruction instruction) {
  const uint32_t bank = thread.configuration.get(own::kBank);
  const Configuration& settings = state_.banks[bank];
  const uint32_t word = instruction.field(0, 8);
  const uint32_t index = instruction.field(16, 6);
  switch (const Opcode opcode = instruction.opcode()) {
    case kWriteConfiguration:
      if (!instruction.bit(15)) return set_setting(bank, word, thread.registers[index]);
      for (uint32_t i = 0; i < 4; ++i) {
        set_setting(bank, word / 4 * 4 + i, thread.registers[index / 4 * 4 + i]);
      }
      return;
    case kReadConfiguration:
      thread.registers[index] = settings.word(word);
      return;
    case kWriteThreadConfiguration:
      if (instruction.field(16, 8) == 0) ++state_.version;
      return thread.configuration.set_word(instruction.field(16, 8), instruction.field(0, 16));
    case kModifyByte0:
    case kModifyByte1:
    case kModifyByte2:
    case kModifyByte3: {
      const int lowest = 8 * (static_cast<int>(opcode) - static_cast<int>(kModifyByte0));
      const uint32_t mask = instruction.field(16, 8) << lowest;
      return set_setting(
          bank, word, (settings.word(word) & ~mask) | (instruction.field(8, 8) << lowest & mask));
    }
    case kCombineConfiguration: {
      const uint32_t choice = instruction.field(8, 2);
      const uint32_t scratch =
          settings.get(shared::kScratch, choice == 3 ? &thread - threads_.data() : choice);
      const uint32_t mask = bits_of(~0U, 0, instruction.field(15, 5) + 1);
      const auto places = static_cast<int>(instruction.field(10, 5));
      const uint32_t x = std::rotr(scratch & mask, places);
      const uint32_t old =
          settings.word(word) & (instruction.bit(23) ? ~0U : ~std::rotr(mask, places));
      const std::array results{old | x,  old & x,  old ^ x,  old + x,
                               old | ~x, old & ~x, old ^ ~x, old - x};
      return set_setting(bank, word, results[instruction.field(20, 3)]);
    }
    default:
      refuse(instruction);
  }
}

uint32_t Coprocessor::read_configuration(uint32_t word) const {
  return state_.banks[word / words_in_bank() % 2].word(word % words_in_bank());
}

void Coprocessor::write_configuration(uint32_t word, uint32_t value) {
  set_setting(word / words_in_bank() % 2, word % words_in_bank(), value);
}

void Coprocessor::set_setting(uint32_t bank, uint32_t word, uint32_t value) {
  const Architecture architecture = state_.architecture;
  state_.banks[bank].set_word(word, value);
  // The last words exist only once.
  if (word >= shared::kPackRow.places[architecture].word)
    state_.banks[1 - bank].set_word(word, value);
  if (word == shared::kRandomSeed.places[architecture].word) vector_unit_.arithmetic().seed(value);
  ++state_.version;
}

}  // namespace drypod::tile::tensix
