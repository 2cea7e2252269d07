#include "drypod/devices/tile/tensix/matrix_unit.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace drypod::tile::tensix {

using enum Opcode;

bool MatrixUnit::execute(Thread& thread, Instruction instruction) {
  const Opcode opcode = instruction.opcode();
  if (opcode == kMatrixProduct || opcode == kAveragePool) return compute(thread, instruction);
  // The chip frees a bank without waiting for it. Kernels count on the unpacker being quick enough.
  if (opcode == kSetRowCounters || (opcode == kReleaseSources && !instruction.bit(0))) {
    const uint32_t kept =
        opcode == kSetRowCounters ? thread.configuration.get(own::kKeepsSources) : 0;
    for (const SourceName source : {kA, kB}) {
      const bool frees = instruction.bit(22 + source) && (kept >> source & 1) == 0;
      if (frees && !state_.await_full(thread, source)) return false;
    }
  }
  if (opcode == kSetRowCounters || opcode == kAdvanceRowCounters) {
    set_counters(thread, instruction);
    return true;
  }
  settle(thread);
  switch (opcode) {
    case kMultiply:
    case kAdd:
    case kSubtract:
    case kMaximumPool:
      return compute(thread, instruction);
    case kClearDst:
      clear_dst(thread, instruction);
      return true;
    case kClearSources:
      clear_sources(instruction);
      return true;
    case kResetGates:
      return true;
    case kReleaseSources:
      for (const SourceName name : {kA, kB}) {
        Source& source = state_.sources[name];
        if (instruction.bit(0)) {
          for (Source::Bank& bank : source.banks) bank.is_full = false;
          source.unpacker_bank = source.matrix_bank = 0;
        } else if (instruction.bit(22 + name)) {
          state_.release(name);
          if (!instruction.bit(1)) source.matrix_bank ^= 1;
        }
      }
      return true;
    default:
      return move(thread, instruction);
  }
}

// Blackhole takes the format from the unpacker that filled the bank, unless it is told not to.
DataFormat MatrixUnit::format_of(const Thread& thread, SourceName which, SourceName bank) const {
  if (state_.architecture == kBlackhole &&
      !thread.configuration.has(which == kA ? own::kIgnoresFormatOfA : own::kIgnoresFormatOfB)) {
    return state_.sources[bank].in_use().format;
  }
  const Configuration& settings = state_.settings(thread);
  return which == kA ? settings.format(shared::kSourceAFormat, shared::kSourceAOverride)
                     : settings.format(shared::kSourceBFormat, shared::kSourceBOverride);
}

Arithmetic MatrixUnit::arithmetic_of(const Thread& thread) const {
  const Configuration& settings = state_.settings(thread);
  const auto bits_in = [&](SourceName source) {
    const DataFormat format = format_of(thread, source, source);
    return format == DataFormat::kTf32 || is_half(format) ? kTf32Bits : kBFloat16Bits;
  };
  const bool is_integer = settings.has(shared::kIntegerMath);
  return {.kind = is_integer ? Arithmetic::kIntegers
                             : (is_half(format_of(thread, kA, kA)) ? Arithmetic::kHalves
                                                                   : Arithmetic::kFloats),
          .is_wide = is_integer || settings.has(shared::kWideDst),
          .bits_of_a = bits_in(kA),
          .bits_of_b = bits_in(kB)};
}

uint32_t MatrixUnit::mode_of(Instruction instruction) const {
  if (state_.architecture == kWormhole) return instruction.field(15, 2);
  const bool pools = instruction.opcode() == kMaximumPool || instruction.opcode() == kAveragePool;
  return instruction.field(pools ? 15 : 14, 3);
}

uint32_t MatrixUnit::phase_of(const Thread& thread) const {
  return (thread.phase + thread.configuration.get(own::kFirstPhase)) % 4;
}

// A run of rows starts at a multiple of its length, or of eight.
Row* MatrixUnit::source_rows(const Thread& thread, SourceName source, uint32_t offset,
                             uint32_t count) {
  const uint32_t row =
      (thread.source_rows[source].value + offset) % Source::kRows & ~(std::min(count, 8U) - 1);
  if (row + count > Source::kRows) throw Unsupported{"reading past the last row of SrcA"};
  return &state_.sources[source].in_use().rows[row];
}

bool MatrixUnit::compute(Thread& thread, Instruction instruction) {
  if (!state_.await_full(thread, kA) || !state_.await_full(thread, kB)) return false;
  const Opcode opcode = instruction.opcode();
  if (opcode == kMatrixProduct || opcode == kAveragePool) {
    add_product(thread, instruction, opcode == kMatrixProduct ? 8 : 4);
  } else if (opcode == kMaximumPool) {
    pool_maximum(thread, instruction);
  } else {
    combine(thread, instruction);
  }
  if (opcode != kMatrixProduct) ++thread.usage.elementwise;
  state_.step(thread, mode_of(instruction), true);
  release(thread, instruction.field(22, 2));
  return true;
}

void MatrixUnit::release(const Thread& thread, uint32_t sources) {
  if (sources == 0) return;
  finish_products();
  const uint32_t kept = thread.configuration.get(own::kKeepsSources);
  for (const SourceName source : {kA, kB}) {
    if ((sources >> source & 1) == 0) continue;
    if ((kept >> source & 1) == 0) state_.release(source);
    state_.sources[source].matrix_bank ^= 1;
  }
}

void MatrixUnit::add_product(Thread& thread, Instruction instruction, uint32_t rows) {
  if (rows == 8 && instruction.bit(19)) throw Unsupported{"a product with one row of SrcB"};
  const Product next{source_rows(thread, kA, 0, 16), source_rows(thread, kB, 0, rows),
                     state_.dst_row(thread, instruction.field(0, 10)) & ~(rows - 1), rows,
                     1U << phase_of(thread)};
  if (rows == 8) {
    ++thread.usage.products;
    thread.usage.first_phases += next.phases & 1;
  }
  if (waiting_thread_ != &thread || waiting_ == products_.size()) {
    finish_products();
    waiting_thread_ = &thread;
    arithmetic_ = arithmetic_of(thread);
  }
  // Each phase goes over the rows in the same order.
  for (uint32_t tried = 0; next.phases != 1 && tried < waiting_; ++tried) {
    if (likely_next_ >= waiting_) likely_next_ = 0;
    Product& other = products_[likely_next_++];
    if (other.dst_row == next.dst_row && other.a == next.a && other.b == next.b &&
        other.rows == rows && (other.phases & next.phases) == 0) {
      other.phases |= next.phases;
      return;
    }
  }
  products_[waiting_++] = next;
}

void MatrixUnit::finish_products() {
  const bool is_undefined =
      state_.sources[kA].in_use().is_undefined || state_.sources[kB].in_use().is_undefined;
  for (uint32_t i = 0; i < waiting_; ++i) {
    const Product& product = products_[i];
    arithmetic_.multiply(
        product.a, product.b, product.phases,
        {state_.dst.rows(arithmetic_.is_wide, product.dst_row, product.rows), product.rows});
    if (is_undefined) {
      state_.dst.set_undefined(arithmetic_.is_wide, product.dst_row, product.rows, true);
    }
  }
  waiting_ = likely_next_ = 0;
  waiting_thread_ = nullptr;
}

void MatrixUnit::combine(Thread& thread, Instruction instruction) {
  constexpr uint32_t kRows = 8;
  const bool repeats_column = instruction.bit(19);
  const bool repeats_row = instruction.bit(20);
  const Row* const from = source_rows(thread, kB, 0, repeats_row ? 1 : kRows);
  const uint32_t sign = instruction.opcode() == kSubtract ? kSign : 0;
  std::array<Row, kRows> b;
  for (uint32_t row = 0; row < kRows; ++row) {
    b[row] = from[repeats_row ? 0 : row];
    if (repeats_column) b[row].fill(uint32_t{b[row][0]});
    for (uint32_t& cell : b[row]) cell ^= sign;
  }

  const Arithmetic arithmetic = arithmetic_of(thread);
  const uint32_t first = state_.dst_row(thread, instruction.field(0, 10)) & ~(kRows - 1);
  const std::span out(state_.dst.rows(arithmetic.is_wide, first, kRows), kRows);
  const Row* const a = source_rows(thread, kA, 0, kRows);
  const bool accumulates = instruction.opcode() == kMultiply || instruction.bit(21);
  if (instruction.opcode() == kMultiply) {
    arithmetic.multiply_cells(a, b.data(), phase_of(thread), out);
  } else {
    arithmetic.add_cells(a, b.data(), accumulates, out);
  }
  const bool is_undefined =
      state_.sources[kA].in_use().is_undefined || state_.sources[kB].in_use().is_undefined;
  if (is_undefined || !accumulates) {
    state_.dst.set_undefined(arithmetic.is_wide, first, kRows, is_undefined);
  }
}

// Each column's maximum goes to the first of four rows. SrcB scales by its exponents alone.
void MatrixUnit::pool_maximum(const Thread& thread, Instruction instruction) {
  const Arithmetic arithmetic = arithmetic_of(thread);
  if (arithmetic.kind != Arithmetic::kFloats || instruction.bit(14)) {
    throw Unsupported{"a maximum of integers or 16-bit floats, or with its index"};
  }
  const uint32_t first = state_.dst_row(thread, instruction.field(0, 10)) & ~3U;
  const bool is_clear = state_.dst.is_clear(arithmetic.is_wide, first);
  Row* const out = state_.dst.rows(arithmetic.is_wide, first, 4);
  Row best = *out;
  for (uint32_t& cell : best) cell = is_clear ? kTf32Bits : cell & kTf32Bits;

  const Row* const a = source_rows(thread, kA, 0, 16);
  const Row& scales = *source_rows(thread, kB, 0, 8);
  for (uint32_t row = 0; row < 16; ++row) {
    const auto scale = static_cast<int32_t>(bits_of(scales[row], 23, 8));
    for (uint32_t i = 0; scale != 0 && i < kColumns; ++i) {
      const uint32_t cell = a[row][i] & arithmetic.bits_of_a;
      const int32_t exponent =
          std::min(static_cast<int32_t>(bits_of(cell, 23, 8)) + scale - 127, 255);
      const uint32_t value =
          (cell & kExponent) == 0 || exponent <= 0 ? 0 : (cell & ~kExponent) | exponent << 23;
      best[i] = rank_of(value) > rank_of(best[i]) ? value : best[i];
    }
  }
  if (!arithmetic.is_wide) {
    for (uint32_t& cell : best) cell &= kBFloat16Bits;
  }
  std::fill_n(out, 4, Row{});
  *out = best;
  if (state_.sources[kA].in_use().is_undefined) {
    state_.dst.set_undefined(arithmetic.is_wide, first, 1, true);
  }
}

bool MatrixUnit::move(Thread& thread, Instruction instruction) {
  const Opcode opcode = instruction.opcode();
  if (opcode == kMoveAToDst && !state_.await_full(thread, kA)) return false;
  const bool reads_b =
      opcode == kMoveBToDst || opcode == kMoveBToA || opcode == kTransposeB || opcode == kShiftB;
  if (reads_b && !state_.await_full(thread, kB)) return false;

  if (opcode == kTransposeB) {
    Row* const rows = &state_.sources[kB].in_use().rows[16];
    for (uint32_t row = 1; row < 16; ++row) {
      for (uint32_t column = 0; column < row; ++column) {
        std::swap(rows[row][column], rows[column][row]);
      }
    }
    return true;
  }
  if (opcode == kMoveAToDst || opcode == kMoveAToDstAtOnce || opcode == kMoveBToDst) {
    move_to_dst(thread, instruction, opcode == kMoveBToDst ? kB : kA);
  } else if (opcode == kMoveDstToA || opcode == kMoveDstToB) {
    move_from_dst(thread, instruction, opcode == kMoveDstToA ? kA : kB);
  } else if (opcode == kMoveBToA) {
    const uint32_t count = instruction.bit(13) ? 4 : 1;
    Row* const to = source_rows(thread, kA, instruction.field(17, 6), count);
    std::copy_n(source_rows(thread, kB, instruction.field(0, 6), count), count, to);
    for (uint32_t i = 0; i < count && !state_.settings(thread).has(shared::kKeepsSubnormals); ++i) {
      for (uint32_t& cell : to[i]) cell = (cell & kExponent) == 0 ? 0 : cell;
    }
  } else if (opcode == kShiftB) {
    Row& row = *source_rows(thread, kB, instruction.field(0, 6), 1);
    std::rotate(row.begin(), row.begin() + 1, row.end());
    if (instruction.bit(10)) row.back() = 0;
  } else {
    throw Unsupported{fmt::format("the instruction {:#010x}", instruction.word)};
  }
  ++thread.usage.elementwise;
  state_.step(thread, mode_of(instruction), true);
  return true;
}

void MatrixUnit::move_to_dst(const Thread& thread, Instruction instruction, SourceName source) {
  const Instruction shape{
      instruction.field(source == kB && state_.architecture == kBlackhole ? 11 : 12, 3)};
  const bool repeats_column = source == kB && shape.bit(0);
  const bool repeats_row = source == kB && shape.bit(1);
  const uint32_t count = shape.bit(1) ? 8 : (source == kB && shape.bit(2) ? 4 : 1);
  const Row* const from =
      source_rows(thread, source, instruction.field(17, 6), repeats_row ? 1 : count);

  // SrcA's format decides, whichever register is moved.
  const DataFormat format = format_of(thread, kA, source);
  const DataFormat own = format_of(thread, source, source);
  const uint32_t kept = own == DataFormat::kTf32 || is_half(own) ? kTf32Bits : kBFloat16Bits;
  const bool is_low_half = instruction.bit(23) && format != DataFormat::kTf32;
  const bool is_wide = format == DataFormat::kTf32 || is_low_half;
  const bool flushes = !state_.settings(thread).has(shared::kKeepsSubnormals);
  const uint32_t first = state_.dst_row(thread, instruction.field(0, 10)) & ~(count - 1);
  Row* const to = state_.dst.rows(is_wide, first, count);
  for (uint32_t row = 0; row < count; ++row) {
    Row cells = from[repeats_row ? 0 : row];
    if (repeats_column) cells.fill(uint32_t{cells[0]});
    for (uint32_t& cell : cells) cell = flushes && (cell & kExponent) == 0 ? 0 : cell & kept;
    if (is_half(format)) {
      for (uint32_t& cell : cells) cell = half_to_cell(source_to_half(cell));
    }
    if (format != DataFormat::kTf32) {
      for (uint32_t& cell : cells) cell &= kBFloat16Bits;
    }
    for (uint32_t i = 0; is_low_half && i < kColumns; ++i) {
      cells[i] = (to[row][i] & kBFloat16Bits) | cell_to_raw(cells[i]);
    }
    to[row] = cells;
  }
  state_.dst.set_undefined(is_wide, first, count, state_.sources[source].in_use().is_undefined);
}

void MatrixUnit::move_from_dst(const Thread& thread, Instruction instruction, SourceName source) {
  const uint32_t count = instruction.bit(13) ? 4 : 1;
  const Configuration& settings = state_.settings(thread);
  const bool is_wide = settings.has(shared::kWideDst) || settings.has(shared::kIntegerMath);
  const DataFormat format = format_of(thread, kA, source);
  const Row* const from = state_.dst.rows(
      is_wide, state_.dst_row(thread, instruction.field(0, 10)) & ~(count - 1), count);
  Row* const to = source_rows(thread, source, instruction.field(17, 6), count);
  for (uint32_t row = 0; row < count; ++row) {
    for (uint32_t i = 0; i < kColumns; ++i) {
      uint32_t cell = from[row][i];
      if (is_wide && instruction.bit(23)) cell = raw_to_cell(cell & 0xFFFF) | (cell & 0xFFFF);
      to[row][i] = is_half(format)
                       ? half_to_source(cell_to_half(cell))
                       : cell & (format == DataFormat::kTf32 ? kTf32Bits : kBFloat16Bits);
    }
  }
}

void MatrixUnit::clear_dst(Thread& thread, Instruction instruction) {
  const bool is_blackhole = state_.architecture == kBlackhole;
  const Configuration& settings = state_.settings(thread);
  const uint32_t index = instruction.field(0, 10);
  const uint32_t extent = instruction.field(19, 2);
  if (extent == 3) return state_.dst.clear(0, Dst::kRows);
  if (extent == 2) return state_.dst.clear(index % 2 * Dst::kRows / 2, Dst::kRows / 2);

  // Blackhole has a form that only undoes a clearing, after the unpacker has written the rows.
  const bool does_nothing = is_blackhole && instruction.bit(17);
  if (extent == 0) {
    state_.dst.clear_row(settings.has(shared::kWideDst) || settings.has(shared::kIntegerMath),
                         state_.dst_row(thread, index));
  } else if (!does_nothing) {
    const bool is_wide = instruction.bit(is_blackhole ? 18 : 21);
    const uint32_t rows = is_wide ? 32 : 16;
    const bool is_in_upper_half = is_blackhole && !settings.has(shared::kClearsAbsoluteRows) &&
                                  state_.dst_row(thread, 0) >= Dst::kRows * 8 / rows;
    state_.dst.clear(index * rows + (is_in_upper_half ? Dst::kRows / 2 : 0), rows);
  }
  state_.step(thread, mode_of(instruction), true);
}

void MatrixUnit::clear_sources(Instruction instruction) {
  for (const SourceName name : {kA, kB}) {
    Source& source = state_.sources[name];
    const Source::Bank& chosen = instruction.bit(3) ? source.in_use() : source.filling();
    for (Source::Bank& bank : source.banks) {
      if (!instruction.bit(name) || (&bank != &chosen && !instruction.bit(2))) continue;
      for (Row& row : bank.rows) row.fill(name == kA && instruction.bit(4) ? kTf32Bits : 0);
    }
  }
}

void MatrixUnit::set_counters(Thread& thread, Instruction instruction) {
  const bool advances = instruction.opcode() == kAdvanceRowCounters;
  const std::array counters{&thread.source_rows[kA], &thread.source_rows[kB], &thread.dst_row};
  for (int i = 0; i < 3; ++i) {
    Counter& counter = *counters[i];
    const uint32_t amount = instruction.field(6 + 4 * i, 4);
    if (advances) {
      counter.advance(amount, instruction.bit(18 + i));
    } else if (i == 2 && instruction.bit(21)) {
      counter.set(counter.value + amount);
    } else if (instruction.bit(i)) {
      counter.set((instruction.bit(18 + i) ? counter.saved : 0) + amount);
    }
  }
  if (advances) return;
  if (instruction.bit(3)) thread.phase = 0;
  release(thread, instruction.field(22, 2));
}

}  // namespace drypod::tile::tensix
