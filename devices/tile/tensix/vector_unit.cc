#include "drypod/devices/tile/tensix/vector_unit.h"

#include <utility>

namespace drypod::tile::tensix {
namespace {

// How a load or a store converts.
enum CellFormat : uint32_t {
  kAsSourceB,
  kHalf,
  kBFloat,
  kFloat,
  kWord,
  kSignedByte,
  kShort,
  kHighShort,
  kSignedShort,
  kLowShort,
  kWordInAllLanes,
  kZero,
  kSignedWord,
  kComplementedByte,
  kOnlyLowShort,
  kOnlyHighShort,
};

constexpr uint32_t kFirstProgrammable = 11;
constexpr std::array<uint32_t, 4> kFirstValues{0xBF800000, 0x3B000000, 0xBF2CC4C7, 0xBEB08FF9};

// Bits of the lanes' settings.
constexpr uint32_t kSwapsIndices = 1 << 2;
constexpr uint32_t kLoadsIndices = 1 << 3;
constexpr uint32_t kSwapsTheOtherWay = 1 << 8;

// By a swap's mode, the lanes in which its destination gets the lesser value.
constexpr std::array<LaneMask, 10> kLesserLanes{0,    kAllLanes, 0xFFFF,   0xFF00FF,   0xFF0000FF,
                                                0xFF, 0xFF00,    0xFF0000, 0xFF000000, 0};

}  // namespace

VectorUnit::VectorUnit(State& state)
    : state_(state), arithmetic_(state.architecture), unset_constants_(0x7000) {
  registers_[8] = splat(0x3F56594B);
  registers_[10] = splat(0x3F800000);
  for (uint32_t i = 0; i < kFirstValues.size(); ++i) {
    registers_[kFirstProgrammable + i] = splat(kFirstValues[i]);
  }
  registers_[15] = each_lane([](uint32_t i) { return 2 * i; });
}

const Lanes& VectorUnit::read(uint32_t index) const {
  if ((unset_constants_ >> index % 16 & 1) != 0) state_.core.miss_constant();
  return registers_[index % 16];
}

void VectorUnit::write(uint32_t index, const Lanes& value) {
  if (index < kVariables) {
    registers_[index] = select(enabled(), value, registers_[index]);
  } else if (index - kFirstProgrammable < kFirstValues.size()) {
    registers_[index] = each_lane([&](uint32_t i) { return value[i % 8]; });
    unset_constants_ &= ~(1U << index);
  }
}

void VectorUnit::execute(Thread& thread, Instruction instruction) {
  ++thread.usage.vector;
  const uint32_t moved = instruction.field(20, 4);
  switch (instruction.opcode()) {
    using enum Opcode;
    case kLoad: {
      const uint32_t row = state_.dst_row(thread, instruction.field(0, 10));
      const Lanes value = load(thread, instruction, registers_[moved]);
      if (moved < kVariables) write(moved, value);
      if (moved < 4 && (~lane_settings_ & (kSwapsIndices | kLoadsIndices)) == 0) {
        write(moved + 4, each_lane([&](uint32_t i) { return row / 4 * 64 + 2 * i + row / 2 % 2; }));
      }
      return;
    }
    case kStore:
      return store(thread, instruction, read(moved));
    case kLoadImmediate:
      if (moved >= kVariables) return;
      return write(moved, arithmetic_.compute(instruction, {{}, {}, {}, registers_[moved]}));
    case kSetFlags:
    case kPushFlags:
    case kPopFlags:
    case kEnableFlags:
    case kInvertFlags:
      return change_flags(instruction);
    case kConfigureLanes:
      return configure(instruction);
    case kSwap:
      return swap(instruction);
    case kTranspose:
      return transpose();
    case kVectorNothing:
      return;
    default:
      return compute(instruction);
  }
}

void VectorUnit::compute(Instruction instruction) {
  using enum Opcode;
  const Opcode opcode = instruction.opcode();
  const uint32_t target = instruction.field(4, 4);
  const bool multiplies = opcode >= kMultiplyAdd && opcode <= kMultiplyFloats;
  const bool has_immediate = opcode == kMultiplyImmediate || opcode == kAddImmediate;
  if ((multiplies || has_immediate) && instruction.field(2, 2) != 0) {
    throw Unsupported{"choosing a vector register by lane"};
  }
  // In other instructions these fields are parts of an immediate.
  const auto operand = [&](bool is_register, int lowest) -> const Lanes& {
    const uint32_t index = instruction.field(lowest, 4);
    return is_register ? read(index) : registers_[index];
  };
  const Lanes& c = operand(!has_immediate, 8);
  const Lanes result = arithmetic_.compute(
      instruction, {operand(multiplies, 16), operand(multiplies, 12), c, registers_[target]});

  const bool compares = opcode == kGreater || opcode == kAtMost;
  const bool is_inverted = instruction.bit(3) && !compares;
  bool sets_flags = false;
  if (opcode == kAddIntegers) sets_flags = !instruction.bit(2);
  if (opcode == kExtractExponent || opcode == kLeadingZeros) sets_flags = instruction.bit(1);
  if (compares) sets_flags = instruction.bit(0);
  if (compares && instruction.bit(1)) throw Unsupported{"a comparison into the stack of flags"};

  if (target < kVariables && opcode == kMove && instruction.field(0, 4) == 2) {
    registers_[target] = result;
  } else if (target < kVariables && (!compares || instruction.bit(3))) {
    write(target, result);
  }
  if (!sets_flags) return;
  const LaneMask holds = lanes_where([&](uint32_t i) {
    return opcode == kLeadingZeros ? result[i] != 32 : (result[i] & kSign) != 0;
  });
  set_flags(is_inverted ? ~holds : holds);
}

void VectorUnit::change_flags(Instruction instruction) {
  using enum Opcode;
  const Opcode opcode = instruction.opcode();
  if (opcode == kSetFlags) {
    if (instruction.bit(3)) return set_flags(0);
    if (instruction.bit(0)) return set_flags(instruction.bit(12) ? kAllLanes : 0);
    const Lanes& value = read(instruction.field(8, 4));
    const uint32_t tested = instruction.bit(1) ? ~0U : kSign;
    const LaneMask holds = lanes_where([&](uint32_t i) { return (value[i] & tested) != 0; });
    set_flags(instruction.bit(2) ? ~holds : holds);
  } else if (opcode == kEnableFlags) {
    flags_.are_used =
        instruction.bit(1) ? instruction.bit(12) : flags_.are_used != instruction.bit(0);
    flags_.set = !instruction.bit(3) || instruction.bit(13) ? kAllLanes : 0;
  } else if (opcode == kInvertFlags) {
    flags_.set = (stack_.empty() ? kAllLanes : stack_.back().enabled()) & ~flags_.set;
  } else if (instruction.field(0, 4) != 0) {
    throw Unsupported{"combining flags with their stack"};
  } else if (opcode == kPushFlags) {
    if (stack_.size() == 64) throw Unsupported{"conditions that are nested so deeply"};
    stack_.push_back(flags_);
  } else {
    if (stack_.empty()) throw Unsupported{"popping flags that were never pushed"};
    flags_ = stack_.back();
    stack_.pop_back();
  }
}

void VectorUnit::configure(Instruction instruction) {
  const uint32_t target = instruction.field(4, 4);
  const bool has_immediate = instruction.bit(0);
  if (const uint32_t constant = target - kFirstProgrammable; constant < kFirstValues.size()) {
    write(target, has_immediate ? splat(kFirstValues[constant]) : registers_[0]);
  } else if (target == 15) {
    const uint32_t value = has_immediate ? instruction.field(8, 16) : registers_[0][0];
    const uint32_t old = lane_settings_;
    lane_settings_ =
        std::array{value, old | value, old & value, old ^ value}[instruction.field(1, 2)];
  }
}

void VectorUnit::swap(Instruction instruction) {
  const uint32_t mode = instruction.field(0, 4);
  if (mode >= kLesserLanes.size()) throw Unsupported{"that kind of swap"};
  const uint32_t c = instruction.field(8, 4);
  const uint32_t d = instruction.field(4, 4);
  LaneMask lanes = kAllLanes;
  if (mode != 0) {
    const Lanes& from = read(c);
    lanes = ~kLesserLanes[mode] ^
            lanes_where([&](uint32_t i) { return rank_of(from[i]) < rank_of(registers_[d][i]); });
    if ((lane_settings_ & kSwapsTheOtherWay) != 0) lanes = ~lanes;
  }
  const auto exchange = [&](uint32_t first, uint32_t second) {
    const Lanes before = registers_[first];
    if (first < kVariables) write(first, select(lanes, registers_[second], before));
    if (second < kVariables) write(second, select(lanes, before, registers_[second]));
  };
  exchange(c, d);
  if ((lane_settings_ & kSwapsIndices) != 0) exchange(4 + c % 4, 4 + d % 4);
}

// In each group of four registers, row i of register j changes places with row j of register i.
void VectorUnit::transpose() {
  const auto before = registers_;
  for (uint32_t index = 0; index < kVariables; ++index) {
    write(index, each_lane([&](uint32_t i) {
            return before[index / 4 * 4 + i / 8][index % 4 * 8 + i % 8];
          }));
  }
}

VectorUnit::Cells VectorUnit::cells_for(Thread& thread, Instruction instruction) const {
  const Configuration& settings = state_.settings(thread);
  uint32_t format = instruction.field(16, 4);
  if (format == kAsSourceB && settings.has(shared::kWideVectors)) {
    format = kFloat;
  } else if (format == kAsSourceB) {
    const DataFormat source = settings.format(shared::kSourceBFormat, shared::kSourceBOverride);
    format = is_half(source) ? kHalf : kBFloat;
  }
  const bool stores = instruction.opcode() == Opcode::kStore;
  const uint32_t address = state_.dst_row(thread, instruction.field(0, 10));
  state_.step(
      thread,
      state_.architecture == kWormhole ? instruction.field(14, 2) : instruction.field(13, 3),
      false);
  return {address & ~3U, address / 2 % 2, format,
          format == kFloat || format == kWord || format == kWordInAllLanes ||
              format == kSignedWord || (stores && (format == kHighShort || format == kLowShort))};
}

Lanes VectorUnit::load(Thread& thread, Instruction instruction, const Lanes& old) {
  const Cells cells = cells_for(thread, instruction);
  const uint32_t* const from =
      state_.dst.rows(cells.is_wide, cells.first_row, 4)->data() + cells.first_column;
  (state_.dst.is_undefined(cells.is_wide, cells.first_row) ? has_loaded_undefined_
                                                           : has_loaded_defined_) = true;
  const Lanes value = each_lane([&](uint32_t i) { return from[2 * i]; });
  const auto each = [&](const auto& convert) {
    return each_lane([&](uint32_t i) { return convert(value[i]); });
  };
  const auto byte_of = [](uint32_t cell) { return (cell & kSign) | (cell_to_half(cell) & 0x3FF); };
  const bool is_wormhole = state_.architecture == kWormhole;
  switch (cells.format) {
    case kHalf:
      return each([](uint32_t cell) { return widen_half(cell_to_half(cell)); });
    case kSignedWord:
      return is_wormhole ? each(integer_of) : value;
    case kSignedByte:
      return each([&](uint32_t cell) { return byte_of(cell) & (kSign | 0xFF); });
    case kComplementedByte:
      return each([&](uint32_t cell) -> uint32_t {
        return is_wormhole ? integer_of(byte_of(cell)) : byte_of(cell);
      });
    case kShort:
    case kLowShort:
      return each(cell_to_raw);
    case kHighShort:
      return each([](uint32_t cell) { return cell_to_raw(cell) << 16; });
    case kSignedShort:
      return each([](uint32_t cell) { return (cell & kSign) | (cell_to_raw(cell) & 0x7FFF); });
    case kZero:
      return {};
    case kOnlyLowShort:
      return each_lane(
          [&](uint32_t i) { return (old[i] & kBFloat16Bits) | cell_to_raw(value[i]); });
    case kOnlyHighShort:
      return each_lane([&](uint32_t i) { return cell_to_raw(value[i]) << 16 | (old[i] & 0xFFFF); });
    default:
      return value;
  }
}

void VectorUnit::store(Thread& thread, Instruction instruction, const Lanes& value) {
  const Cells cells = cells_for(thread, instruction);
  const auto each = [&](const auto& convert) {
    return each_lane([&](uint32_t i) { return convert(value[i]); });
  };
  const auto from_raw_word = [](uint32_t raw) { return raw_to_cell(raw >> 16) | (raw & 0xFFFF); };
  const auto from_byte = [](uint32_t x) {
    return half_to_cell((x >> 16 & 0x8000) | 16 << 10 | (x & 0x3FF));
  };
  const bool is_wormhole = state_.architecture == kWormhole;
  const Lanes converted = [&] {
    switch (cells.format) {
      case kHalf:
        return each([](uint32_t x) { return half_to_cell(narrow_to_half(x)); });
      case kBFloat:
        return each([](uint32_t x) { return without_subnormal(x) & kBFloat16Bits; });
      case kFloat:
        return each(without_subnormal);
      case kSignedWord:
        return is_wormhole ? each(swap_integer_form) : value;
      case kSignedByte:
        return each(from_byte);
      case kComplementedByte:
        return each([&](uint32_t x) { return from_byte(is_wormhole ? swap_integer_form(x) : x); });
      case kShort:
      case kOnlyLowShort:
        return each(raw_to_cell);
      case kOnlyHighShort:
        return each([](uint32_t x) { return raw_to_cell(x >> 16); });
      case kSignedShort:
        return each([](uint32_t x) { return (x & kSign) | raw_to_cell(x & 0x7FFF); });
      case kHighShort:
        return each(from_raw_word);
      case kLowShort:
        return each([&](uint32_t x) { return from_raw_word(x << 16 | x >> 16); });
      case kZero:
        return Lanes{};
      default:
        return value;
    }
  }();
  uint32_t* const to =
      state_.dst.rows(cells.is_wide, cells.first_row, 4)->data() + cells.first_column;
  const LaneMask lanes = cells.format == kWordInAllLanes ? kAllLanes : enabled();
  for (uint32_t i = 0; i < kLanes; ++i) {
    if (lanes == kAllLanes || (lanes >> i & 1) != 0) to[2 * i] = converted[i];
  }
  // A row stays undefined only if it is computed from nothing else, since kernels mask such rows.
  const bool is_undefined = has_loaded_undefined_ && !has_loaded_defined_;
  has_loaded_undefined_ = has_loaded_defined_ = false;
  state_.dst.set_undefined(cells.is_wide, cells.first_row, 4, is_undefined);
}

}  // namespace drypod::tile::tensix
