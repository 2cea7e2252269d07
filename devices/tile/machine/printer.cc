#include "drypod/devices/tile/machine/printer.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>

namespace drypod::tile {
namespace {

constexpr uint32_t kWidest = 255;
constexpr size_t kLongestLine = 1 << 16;

std::string in_base(uint64_t value, uint32_t base) {
  if (base == 16) return fmt::format("{:x}", value);
  return base == 8 ? fmt::format("{:o}", value) : fmt::to_string(value);
}

}  // namespace

uint32_t Printer::print(const riscv::AddressSpace& memory, abi::Printed kind, uint32_t low,
                        uint32_t high) {
  using enum abi::Printed;
  const uint64_t wide = uint64_t{high} << 32 | low;
  if (kind == kText || kind == kField) return copy_text(memory, low, kind == kField);
  if (kind == kCharacter) {
    put(static_cast<char>(low));
  } else if (kind == kSigned && base_ == 10) {
    put_padded(fmt::to_string(static_cast<int64_t>(wide)));
  } else if (kind == kSigned || kind == kUnsigned) {
    put_padded(in_base(wide, base_));
  } else if (kind == kFloat) {
    const auto value = std::bit_cast<float>(low);
    put_padded(is_fixed_ ? fmt::format("{:.{}f}", value, precision_)
                         : fmt::format("{:.{}g}", value, precision_));
  } else if (const auto style = static_cast<abi::Style>(low); style == abi::Style::kFixed) {
    is_fixed_ = high != 0;
  } else {
    (style == abi::Style::kBase ? base_ : (style == abi::Style::kWidth ? width_ : precision_)) =
        std::min(high, kWidest);
  }
  return 0;
}

// Returns the address after a format's first field, or else of the text's end.
uint32_t Printer::copy_text(const riscv::AddressSpace& memory, uint32_t address, bool is_format) {
  const auto at = [&](uint32_t place) {
    const std::byte* const byte = memory.find(place, 1);
    return byte == nullptr ? '\0' : static_cast<char>(*byte);
  };
  if (is_format) take_style("");
  for (; at(address) != '\0'; ++address) {
    const char next = at(address);
    if (is_format && (next == '{' || next == '}') && at(address + 1) == next) {
      ++address;
    } else if (is_format && next == '{') {
      std::string field;
      for (++address; at(address) != '}' && at(address) != '\0'; ++address) field += at(address);
      take_style(field);
      return at(address) == '\0' ? address : address + 1;
    }
    put(next);
  }
  return address;
}

// Takes such as ":#010x" and ":.3f".
void Printer::take_style(std::string_view field) {
  const auto number_from = [&](size_t position, uint32_t otherwise) {
    if (position < field.size()) std::from_chars(field.begin() + position, field.end(), otherwise);
    return std::min(otherwise, kWidest);
  };
  field.remove_prefix(std::min(field.find(':'), field.size()));
  const size_t point = std::min(field.find('.'), field.size());
  const size_t digits = field.substr(0, point).find_first_of("0123456789");
  base_ = field.ends_with('x') ? 16 : (field.ends_with('o') ? 8 : 10);
  is_fixed_ = field.ends_with('f');
  width_ = number_from(digits, 0);
  precision_ = number_from(point + 1, 6);
  fill_ = digits < field.size() && field[digits] == '0' ? '0' : ' ';
  if (base_ == 16 && field.find('#') < field.size()) {
    line_ += "0x";
    width_ -= std::min(width_, 2U);
  }
}

void Printer::put_padded(const std::string& text) {
  line_.append(std::max<size_t>(std::exchange(width_, 0), text.size()) - text.size(), fill_);
  for (const char character : text) put(character);
}

void Printer::put(char character) {
  if (character != '\n') line_ += character;
  if (character == '\n' || line_.size() >= kLongestLine) {
    environment_.print(prefix_ + std::exchange(line_, "") + '\n');
  }
}

void Printer::flush() {
  if (!line_.empty()) put('\n');
}

}  // namespace drypod::tile
