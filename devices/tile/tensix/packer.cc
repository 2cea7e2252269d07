#include "drypod/devices/tile/tensix/packer.h"

#include <bit>
#include <cstring>
#include <utility>

namespace drypod::tile::tensix {
namespace {

using enum AddressCounters::Axis;
using enum DataFormat;

constexpr uint32_t kLineBytes = 16;
constexpr uint32_t kMostElements = 4096;
// In words, from the first packer's settings to each one's.
constexpr std::array<uint32_t, 4> kFurther{0, 28, 40, 68};

// Keeps the top `bits` of the mantissa. Ties go away from zero, a NaN becomes an infinity, and a
// subnormal or a zero becomes +0.
constexpr uint32_t round_to(uint32_t value, int bits) {
  const uint32_t unit = 1U << (23 - bits);
  const auto magnitude = static_cast<uint32_t>(
      std::min(static_cast<int32_t>(value & ~kSign), static_cast<int32_t>(kExponent)));
  const uint32_t rounded = (magnitude + unit / 2) & ~(unit - 1);
  return (rounded & kExponent) == 0 ? 0 : (value & kSign) | rounded;
}

uint32_t add_floats(uint32_t a, uint32_t b) {
  const float sum = std::bit_cast<float>(a) + std::bit_cast<float>(b);
  return sum != sum ? 0x7FC00000 : std::bit_cast<uint32_t>(sum);
}

uint32_t to_e4m3(uint32_t half) {
  const uint32_t sign = half >> 8 & 0x80;
  const uint32_t exponent = bits_of(half, 10, 5);
  if (exponent <= 8) return sign;
  return sign | (exponent >= 24 ? 0x7F : (exponent - 8) << 3 | bits_of(half, 7, 3));
}

// Returns the shared exponent.
uint8_t write_block(const Row& values, uint32_t bits, std::byte* to) {
  uint32_t shared = 0;
  for (const uint32_t value : values) shared = std::max(shared, bits_of(value, 23, 8));
  uint32_t pending = 0;
  for (uint32_t i = 0; i < kColumns; ++i) {
    const uint32_t exponent = bits_of(values[i], 23, 8);
    const uint32_t shift = shared - exponent;
    uint32_t code = 0;
    if (exponent != 0 && shift < 8) {
      code = std::min((128 + bits_of(values[i], 16, 7) + (1U << shift)) >> (shift + 1), 127U);
      code >>= 8 - bits;
    }
    // A negative zero would stand for an infinity.
    if (code != 0) code |= values[i] >> 31 << (bits - 1);
    pending |= code << i * bits % 8;
    if ((i + 1) * bits % 8 == 0) *to++ = static_cast<std::byte>(std::exchange(pending, 0));
  }
  return shared;
}

}  // namespace

void Packer::configure(const Configuration& settings) {
  Conversion& to = conversion_;
  to = {.intermediate = settings.format(shared::kDstFormat, shared::kDstOverride),
        .output = settings.format(shared::kPackOutputFormat),
        .reads_wide = settings.has(shared::kPackReadsWide),
        .reads_raw = settings.has(shared::kPackReadsRaw),
        .reads_unsigned = settings.has(shared::kPackReadsUnsigned),
        .rounds_to_tf32 = settings.has(shared::kPackRoundsToTf32),
        .accumulates = settings.has(shared::kPackAccumulates),
        .writes_e4m3 = settings.has(shared::kPacksE4M3),
        .relu = settings.get(shared::kRelu),
        .threshold = settings.get(shared::kReluThreshold),
        .masked_value = settings.has(shared::kMasksToLeast) ? kSign | kExponent : 0,
        .rows_in_face = settings.get(shared::kRowsInFace)};
  const bool has_half_threshold = is_half(to.intermediate) && !to.reads_wide;
  to.threshold = has_half_threshold ? widen_half(to.threshold) : to.threshold << 16;
  if (to.rows_in_face == 0) to.rows_in_face = 256;
  for (uint32_t unit = 0; unit < kUnits; ++unit) {
    const uint32_t table = bits_of(settings.get(shared::kRowMaskChoice), 2 * unit, 2);
    to.has_masks |=
        settings.get(shared::kRowMasks, table) != 0 || settings.get(shared::kEdgeMask) != 0xFFFF;
  }
  version_ = state_.version;
  if (is_block(to.output) && is_half(to.output)) {
    throw Unsupported{"block floats with exponents of five bits"};
  }
  if (settings.has(shared::kMasksByFace)) throw Unsupported{"edge masks that vary by face"};
}

void Packer::pack(Thread& thread, Instruction instruction) {
  const Configuration& settings = state_.settings(thread);
  if (version_ != state_.version) configure(settings);
  AddressCounters& counters = thread.addresses[Thread::kPacker];
  const bool flushes = instruction.bit(1);
  const uint32_t count = flushes ? 0 : counters.output(kX) + 1 - counters.input(kX);
  if (count > kMostElements) throw Unsupported{"a pack of so many elements"};
  const uint32_t element_bytes =
      std::max(element_bits(settings.format(shared::kPackInputFormat)) / 8, 1U);
  const uint32_t row = (counters.input(kY) * settings.get(shared::kPackYStride) +
                        counters.input(kZ) * settings.get(shared::kPackZStride) +
                        counters.input(kW) * settings.get(shared::kPackWStride)) /
                       (element_bytes * kColumns);

  const bool is_wormhole = state_.architecture == kWormhole;
  uint32_t chosen = instruction.field(8, 4);
  if (chosen == 0) chosen = is_wormhole ? 1 : 0xF;
  const uint32_t row_step = is_wormhole ? 0 : (instruction.bit(17) ? 16 : 1);
  for (uint32_t i = 0; i < kUnits; ++i) {
    if ((chosen >> i & 1) == 0) continue;
    const uint32_t unit = is_wormhole ? i : 0;
    if (!progress_[unit].has_begun) begin(thread, unit);
    pack_rows(thread, unit, row + i * row_step + settings.get(shared::kPackRow, unit), count,
              instruction.bit(12));
  }
  for (uint32_t unit = 0; (flushes || instruction.bit(0)) && unit < kUnits; ++unit) end(unit);

  const uint32_t steps = thread.configuration.get(own::kPackSteps, instruction.field(15, 2));
  for (int channel = 0; channel < 2; ++channel) {
    const Instruction y{steps >> 6 * channel};
    const Instruction z{steps >> (12 + 2 * channel)};
    AddressCounters::Channel& axes = counters.channels[channel];
    axes[kY].advance(y.field(0, 4), y.bit(4));
    if (y.bit(5)) axes[kY].set(0);
    axes[kZ].value += z.field(0, 1);
    if (z.bit(1)) axes[kZ].set(0);
  }
}

void Packer::begin(const Thread& thread, uint32_t unit) {
  const Configuration& settings = state_.settings(thread);
  const auto line_of = [&](uint32_t which) {
    return settings.get(shared::kPackAddress, kFurther[which]) +
           (settings.has(shared::kPackSkipsHeader, kFurther[which]) ? 0 : 1);
  };
  uint32_t line = line_of(unit);
  // The top bit of the first packer's address makes the others' relative to it.
  if (unit != 0 && (line_of(0) & kSign) != 0) line += line_of(0);
  const AddressCounters& counters = thread.addresses[Thread::kPacker];
  line += (counters.output(kY) * settings.get(shared::kPackYStride, 2) +
           counters.output(kZ) * settings.get(shared::kPackZStride, 2) +
           counters.output(kW) * settings.get(shared::kPackWStride, 2)) /
          kLineBytes;
  const uint32_t exponents = element_bits(conversion_.output) <= 8
                                 ? settings.get(shared::kExponentSection, kFurther[unit])
                                 : 0;
  const auto address_of = [](uint32_t lines) { return bits_of(lines, 0, 17) * kLineBytes; };
  progress_[unit] = {true, address_of(line + exponents), address_of(line), 0};
}

void Packer::pack_rows(Thread& thread, uint32_t unit, uint32_t first_row, uint32_t count,
                       bool is_zero) {
  Progress& progress = progress_[unit];
  const DataFormat format = conversion_.output;
  const uint32_t bits = element_bits(format);
  for (uint32_t done = 0, row = first_row; done < count; done += kColumns, ++row) {
    const uint32_t columns = std::min(count - done, kColumns);
    Row values = is_zero ? Row{} : read_row(row % Dst::kRows);
    if (conversion_.relu != 0) apply_relu(values);
    if (conversion_.has_masks) apply_mask(state_.settings(thread), unit, values);

    const bool is_undefined = state_.dst.is_undefined(conversion_.reads_wide, row % Dst::kRows);
    const uint32_t bytes = columns * bits / 8;
    std::byte* const to = state_.core.write(progress.address, bytes, format, is_undefined);
    if (!is_block(format)) {
      write_elements(values, columns, to);
    } else if (columns == kColumns && !conversion_.accumulates) {
      *state_.core.write(progress.exponent_address++, 1, format, is_undefined) =
          static_cast<std::byte>(write_block(values, bits, to));
    } else {
      throw Unsupported{"packing a part of a block of floats, or adding to one"};
    }
    progress.address += bytes;
    progress.elements += columns;
    thread.usage.bytes += bytes;
  }
}

// The packer writes whole lines.
void Packer::end(uint32_t unit) {
  Progress& progress = progress_[unit];
  if (!std::exchange(progress.has_begun, false)) return;
  const auto pad = [&](uint32_t address) {
    const uint32_t bytes = (0 - address) % kLineBytes;
    if (bytes != 0)
      std::memset(state_.core.write(address, bytes, conversion_.output, false), 0, bytes);
  };
  pad(progress.address);
  pad(progress.exponent_address);
}

Row Packer::read_row(uint32_t row) const {
  const Conversion& how = conversion_;
  Row values = *state_.dst.rows(how.reads_wide, row);
  const auto each = [&](const auto& convert) {
    for (uint32_t& value : values) value = convert(value);
  };
  if (how.intermediate == kInt16) {
    each(cell_to_raw);
  } else if (how.intermediate == kInt8) {
    if (!how.reads_wide) {
      each([](uint32_t cell) { return (cell & kSign) | (cell_to_half(cell) & 0x3FF); });
    }
    each([&](uint32_t value) {
      const uint32_t most = how.reads_unsigned ? 255 : 127;
      const uint32_t magnitude = how.reads_raw ? value & most : std::min(value & ~kSign, most);
      if (!how.reads_unsigned) return value >> 31 << 7 | magnitude;
      return (value & kSign) != 0 && !how.reads_raw ? 0 : magnitude;
    });
  } else if (is_half(how.intermediate) && !how.reads_wide) {
    if (!how.rounds_to_tf32) each([](uint32_t cell) { return widen_half(cell_to_half(cell)); });
  } else if (how.intermediate == kBFloat16 || is_block(how.intermediate)) {
    const int bits = how.intermediate == kBFloat16 ? 7 : 6;
    if (!how.reads_raw) each([bits](uint32_t value) { return round_to(value, bits); });
  } else if (how.intermediate != kInt32 && (how.intermediate != kFloat32 || how.rounds_to_tf32)) {
    each([](uint32_t value) { return round_to(value, 10); });
  }
  return values;
}

void Packer::apply_relu(Row& values) const {
  const uint32_t threshold = conversion_.threshold;
  for (uint32_t& value : values) {
    if ((value & kSign) != 0 || (conversion_.relu == 2 && value <= threshold)) value = 0;
    if (conversion_.relu == 3) value = std::min(value, threshold);
  }
}

// A reduction leaves its result in one row or column, and the mask blanks the others.
void Packer::apply_mask(const Configuration& settings, uint32_t unit, Row& values) const {
  const uint32_t row = progress_[unit].elements / kColumns % conversion_.rows_in_face % 16;
  const uint32_t table = bits_of(settings.get(shared::kRowMaskChoice), 2 * unit, 2);
  const uint32_t mask =
      settings.get(shared::kEdgeMask, bits_of(settings.get(shared::kRowMasks, table), 2 * row, 2));
  if (mask == 0xFFFF) return;
  for (uint32_t i = 0; i < kColumns; ++i) {
    if ((mask >> i & 1) == 0) values[i] = conversion_.masked_value;
  }
}

void Packer::write_elements(const Row& values, uint32_t count, std::byte* to) const {
  const bool accumulates = conversion_.accumulates;
  // `convert` takes a value, and the element that it replaces if it is to be added to that.
  const auto each = [&]<typename Element>(Element, const auto& convert) {
    std::array<Element, kColumns> elements{};
    const auto copy = [&](void* target, const void* source) {
      if (count == kColumns) return std::memcpy(target, source, sizeof elements);
      return std::memcpy(target, source, count * sizeof(Element));
    };
    if (accumulates) copy(elements.data(), to);
    for (uint32_t i = 0; i < kColumns; ++i) elements[i] = convert(values[i], elements[i]);
    copy(to, elements.data());
  };
  switch (conversion_.output) {
    case kBFloat16:
      if (!accumulates) {
        return each(uint16_t{},
                    [](uint32_t value, auto) { return without_subnormal(value) >> 16; });
      }
      return each(uint16_t{}, [](uint32_t value, uint32_t old) {
        const uint32_t sum = add_floats(value & kBFloat16Bits, old << 16);
        return (sum + 0x7FFF + (sum >> 16 & 1)) >> 16;
      });
    case kFloat16:
      return each(uint16_t{}, [](uint32_t value, uint32_t old) {
        return narrow_to_half(add_floats(value, widen_half(old)));
      });
    case kInt16:
      return each(uint16_t{}, [](uint32_t value, uint32_t old) { return value + old; });
    case kInt8:
      return each(uint8_t{}, [](uint32_t value, uint32_t old) { return value + old; });
    case kFloat8:
      return each(uint8_t{}, [&](uint32_t value, auto) {
        const uint32_t half = narrow_to_half(value);
        return conversion_.writes_e4m3 ? to_e4m3(half) : half >> 8;
      });
    default:
      break;
  }
  if (!accumulates) return each(0U, [](uint32_t value, auto) { return value; });
  if (conversion_.output != kInt32) return each(0U, add_floats);
  each(0U, [](uint32_t value, uint32_t old) {
    return swap_integer_form(static_cast<uint32_t>(integer_of(value)) + integer_of(old));
  });
}

}  // namespace drypod::tile::tensix
