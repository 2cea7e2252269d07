#include "drypod/devices/tile/tensix/unpacker.h"

#include <bit>
#include <cstring>

#include "drypod/devices/simd/tensix_rows.h"

namespace drypod::tile::tensix {
namespace {

using enum AddressCounters::Axis;
using enum DataFormat;

constexpr uint32_t kLineBytes = 16;
// The first unpacker's addresses start four rows before SrcA, and before Dst.
constexpr uint32_t kHiddenCells = 4 * kColumns;
constexpr uint32_t kMostElements = Source::kRows * kColumns;

uint32_t further_for(const State& state, uint32_t unit) {
  return unit * (state.architecture == kWormhole ? 40 : 48);
}

// A code of eight bits has a sign, and a magnitude whose top bit stands for the shared exponent.
uint32_t from_block(uint32_t code, uint32_t exponent) {
  const auto magnitude = static_cast<uint8_t>(code << 1);
  const uint32_t sign = (code & 0x80) << 24;
  if (magnitude == 0) return sign != 0 ? sign | kExponent : 0;
  const int shift = std::countl_zero(magnitude);
  return sign | ((exponent - shift) & 0xFF) << 23 | (magnitude << shift & 0x7E) << 16;
}

uint32_t from_e4m3(uint32_t code) {
  const uint32_t exponent = bits_of(code, 3, 4);
  const uint32_t padding = (code & 0x7F) == 0x7F ? 0x7F : 0;
  return (code & 0x80) << 8 | (exponent != 0 ? exponent + 8 : 0) << 10 | (code & 7) << 7 | padding;
}

// One instruction's work, as the configuration describes it.
class Unpacking {
 public:
  Unpacking(State& state, Thread& thread, Instruction instruction)
      : state_(state),
        thread_(thread),
        settings_(state.settings(thread)),
        unit_(instruction.field(23, 1)),
        further_(further_for(state, unit_)),
        has_context_(instruction.bit(7)),
        context_(has_context_ ? (instruction.field(10, 3) +
                                 (thread.configuration.get(own::kUnpackContexts) >> 8 * unit_)) %
                                    (unit_ == kA ? 4 : 2)
                              : 0),
        counters_(thread.addresses[unit_]),
        input_(settings_.format(shared::kUnpackInputFormat, further_)),
        output_(settings_.format(shared::kUnpackOutputFormat, further_)),
        count_(counters_.output(kX) + 1 - counters_.input(kX)) {
    if (count_ > kMostElements) throw Unsupported{"an unpack of more elements than a bank holds"};
    if (settings_.has(shared::kUpsampling, further_)) throw Unsupported{"upsampling"};
    to_dst_ =
        unit_ == kA && (has_context_ ? (settings_.get(shared::kContextsToDst) >> context_ & 1) != 0
                                     : settings_.has(shared::kUnpacksToDst));
  }

  DataFormat output_format() const { return output_; }

  void run(bool writes_zeros) {
    const uint32_t first = first_cell() % (to_dst_ ? Dst::kRows * kColumns : kMostElements);
    const bool transposes = unit_ == kA && settings_.has(shared::kUnpackTransposes);
    Source::Bank& bank = state_.sources[unit_].filling();
    const bool is_direct = !to_dst_ && !transposes && first + count_ <= kMostElements;
    alignas(64) std::array<uint32_t, kMostElements> spare;
    uint32_t* const cells = is_direct ? bank.rows[0].data() + first : spare.data();
    bool is_undefined = false;
    if (writes_zeros) {
      std::fill_n(cells, count_, 0);
    } else {
      is_undefined = read(cells);
    }

    if (to_dst_) return write_dst(first, cells, is_undefined);
    (is_undefined ? bank.is_undefined : bank.is_defined) = true;
    for (uint32_t i = 0; !is_direct && i < count_; ++i) {
      const uint32_t row = (first + i) / kColumns % Source::kRows;
      const uint32_t column = (first + i) % kColumns;
      (transposes ? bank.rows[row / 16 * 16 + column][row % 16] : bank.rows[row][column]) =
          cells[i];
    }
  }

 private:
  uint32_t of_context(Field halves) const {
    return bits_of(settings_.get(halves, context_ / 2), context_ % 2 * 16, 16);
  }

  uint32_t first_cell() const {
    const uint32_t strides = 2 * unit_;
    uint32_t cell = (counters_.output(kY) * settings_.get(shared::kUnpackYStride, strides) +
                     counters_.output(kZ) * settings_.get(shared::kUnpackZStride, strides) +
                     counters_.output(kW) * settings_.get(shared::kUnpackWStride, strides)) /
                    std::max(element_bits(output_) / 8, 1U);
    if (unit_ == kB) return cell;
    if (has_context_) {
      const bool adds = to_dst_ || settings_.has(shared::kAddsUnpackCounters);
      cell = (adds ? cell : 0) + of_context(shared::kContextTargets);
    }
    return cell - kHiddenCells;
  }

  // Returns whether nothing had written any of the elements.
  bool read(uint32_t* cells) {
    const uint32_t width = has_context_ && unit_ == kA
                               ? of_context(shared::kContextWidths)
                               : settings_.get(shared::kTileWidth, further_);
    const uint32_t height = settings_.get(shared::kTileHeight, further_);
    const uint32_t depth = std::max(settings_.get(shared::kTileDepth, further_), 1U);
    const uint32_t first =
        ((counters_.input(kW) * depth + counters_.input(kZ)) * height + counters_.input(kY)) *
            width +
        counters_.input(kX);
    // The address skips a header that tiles no longer have.
    uint32_t address = (settings_.get(shared::kUnpackAddress, further_ + context_) +
                        settings_.get(shared::kUnpackOffset, further_ + context_) + 1) *
                       kLineBytes;
    if (count_ == 0) return false;

    const std::byte* exponents = nullptr;
    if (is_block(input_) && !settings_.has(shared::kForcesExponent, further_)) {
      const uint32_t blocks = (first % 16 + count_ + 15) / 16;
      exponents = state_.core.read(address + first / 16, blocks, input_).data;
      address += (width * height * depth + 16 * kLineBytes - 1) / (16 * kLineBytes) * kLineBytes;
    }

    const uint32_t bits = element_bits(input_);
    const bool tilizes = settings_.has(shared::kUnpackTilizes, further_);
    const uint32_t run =
        !tilizes ? count_ : (state_.architecture == kBlackhole && bits > 8 ? 32 : 16);
    const uint32_t pitch = settings_.get(shared::kRowPitch, further_) * kLineBytes;
    address += first * bits / 8;
    bool is_undefined = true;
    for (uint32_t done = 0; done < count_; done += run, address += pitch) {
      const uint32_t count = std::min(run, count_ - done);
      const uint32_t bytes = (first * bits % 8 + count * bits + 7) / 8;
      const Surroundings::Bytes found = state_.core.read(address, bytes, input_);
      is_undefined &= found.is_undefined;
      thread_.usage.bytes += bytes;
      if (is_block(input_)) {
        convert_blocks(found.data, exponents, first % 16 + done, count, cells + done);
      } else {
        convert(found.data, count, cells + done);
      }
    }
    return is_undefined;
  }

  // `index` counts from the first element of the first of `exponents`.
  void convert_blocks(const std::byte* data, const std::byte* exponents, uint32_t index,
                      uint32_t count, uint32_t* cells) const {
    if (is_half(input_)) throw Unsupported{"block floats with exponents of five bits"};
    const uint32_t bits = element_bits(input_);
    const uint32_t forced =
        settings_.get(unit_ == kA ? shared::kForcedExponentA : shared::kForcedExponentB);
    for (uint32_t i = 0, position = index * bits % 8; i < count; ++i, position += bits) {
      const uint32_t code = (static_cast<uint32_t>(data[position / 8]) >> position % 8)
                            << (8 - bits);
      cells[i] = from_block(code & 0xFF, exponents != nullptr
                                             ? static_cast<uint32_t>(exponents[(index + i) / 16])
                                             : forced);
    }
  }

  void convert(const std::byte* data, uint32_t count, uint32_t* cells) const {
    const auto each = [&]<typename Element>(Element element, const auto& to_cell) {
      for (uint32_t i = 0; i < count; ++i) {
        std::memcpy(&element, data + i * sizeof element, sizeof element);
        cells[i] = to_cell(element);
      }
    };
    switch (input_) {
      case kBFloat16:
        return simd::widen_halves(data, count, cells);
      case kFloat16:
        return each(uint16_t{}, half_to_source);
      case kInt16:
        return each(uint16_t{}, raw_to_cell);
      case kFloat8:
        if (!settings_.has(shared::kUnpacksE4M3, further_)) {
          return each(uint8_t{}, [](uint32_t code) { return half_to_source(code << 8); });
        }
        return each(uint8_t{}, [](uint32_t code) { return half_to_source(from_e4m3(code)); });
      case kInt8: {
        // It becomes a 16-bit float whose mantissa is the magnitude.
        const uint32_t sign =
            (settings_.get(shared::kUnsignedSources) >> unit_ & 1) != 0 ? 0 : 0x80;
        return each(uint8_t{}, [sign](uint32_t code) {
          const uint32_t magnitude = code & ~sign;
          return half_to_source((code & sign) << 8 | (magnitude != 0 ? 16 << 10 : 0) | magnitude);
        });
      }
      default:
        break;
    }
    if (output_ == kFloat16) {
      return each(0U, [](uint32_t bits) { return half_to_source(narrow_to_half(bits)); });
    }
    if (output_ == kBFloat16) {
      return each(0U, [](uint32_t bits) { return without_subnormal(bits) & kBFloat16Bits; });
    }
    each(0U, [kept = to_dst_ ? ~0U : kTf32Bits](uint32_t bits) { return bits & kept; });
  }

  void write_dst(uint32_t first, const uint32_t* cells, bool is_undefined) const {
    const bool is_wide = element_bits(output_) == 32;
    const bool holds_halves = is_half(output_);
    for (uint32_t done = 0; done < count_;) {
      const uint32_t row = (first + done) / kColumns % Dst::kRows;
      Row& to = *state_.dst.rows(is_wide, row);
      state_.dst.set_undefined(is_wide, row, 1, is_undefined);
      for (uint32_t i = (first + done) % kColumns; i < kColumns && done < count_; ++i, ++done) {
        to[i] = holds_halves ? half_to_cell(source_to_half(cells[done])) : cells[done];
      }
    }
  }

  State& state_;
  Thread& thread_;
  const Configuration& settings_;
  uint32_t unit_;
  uint32_t further_;  // in words, than the first unpacker's settings
  bool has_context_;
  uint32_t context_;
  const AddressCounters& counters_;
  DataFormat input_;
  DataFormat output_;
  uint32_t count_;
  bool to_dst_ = false;
};

}  // namespace

bool unpack(State& state, Thread& thread, Instruction instruction) {
  // These flush a cache of compressed rows, and step a counter of contexts that no kernel reads.
  if (instruction.bit(1) || instruction.bit(13)) return true;
  if (instruction.field(2, 2) != 0) throw Unsupported{"unpacking by row search or context counter"};
  const uint32_t unit = instruction.field(23, 1);
  if (!state.await_free(thread, unit, state.sources[unit].unpacker_bank)) return false;

  Unpacking unpacking(state, thread, instruction);
  unpacking.run(instruction.bit(4));
  for (int channel = 0; channel < 2; ++channel) {
    AddressCounters::Channel& counters = thread.addresses[unit].channels[channel];
    counters[kZ].value += instruction.field(15 + 4 * channel, 2);
    counters[kY].value += instruction.field(17 + 4 * channel, 2);
  }
  if (instruction.bit(6)) state.hand_over(unit, unpacking.output_format());
  return true;
}

bool unpack_nothing(State& state, Thread& thread, Instruction instruction) {
  const uint32_t unit = instruction.field(23, 1);
  Source& source = state.sources[unit];
  const bool is_wormhole = state.architecture == kWormhole;
  const bool clears = instruction.field(0, 2) == 1;
  const bool hands_over = is_wormhole ? instruction.field(0, 3) == 7 : instruction.bit(8);
  // The chip may wait for the other bank, or not at all. Kernels count on math being quick enough.
  if ((clears || hands_over) && !state.await_free(thread, unit, source.unpacker_bank)) return false;
  if (clears) {
    const uint32_t filling = instruction.field(2, is_wormhole ? 1 : 2);
    if (filling > 1) throw Unsupported{"filling a source register with a constant"};
    const bool clears_both = instruction.bit(is_wormhole ? 3 : 4);
    for (Source::Bank& bank : source.banks) {
      if (&bank != &source.filling() && !clears_both) continue;
      for (Row& row : bank.rows) row.fill(filling == 1 && unit == kA ? kTf32Bits : 0);
    }
  }
  if (hands_over) {
    state.hand_over(
        unit, state.settings(thread).format(shared::kUnpackOutputFormat, further_for(state, unit)));
  }
  return true;
}

}  // namespace drypod::tile::tensix
