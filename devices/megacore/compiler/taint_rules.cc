#include "drypod/devices/megacore/compiler/taint_rules.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "drypod/devices/megacore/tensorcore/tensor_core.h"

namespace drypod::megacore {
namespace {

using memory::Taint;
using memory::View;

std::vector<uint8_t> expanded_mask(Registers& registers, const Register& value, size_t size) {
  std::vector<uint8_t> mask(size);
  add_taint(registers, value, mask);
  return mask;
}

// A value's elements in row-major order, extended with zeros, and broadcast to `shape`.
std::vector<uint32_t> bits_of(Registers& registers, const Register& value, const Dims& shape) {
  std::vector<uint32_t> bits(shape.product());
  copy(shape, value.type.element_bytes(), View::dense(bits.data(), shape, sizeof(uint32_t)),
       registers.view(value));
  return bits;
}

// These two take plain pointers and do not branch, so that the compiler vectorises them.
void mark_undecided(std::span<uint8_t> mask, const uint8_t* undefined,
                    const uint8_t* other_undefined, const uint32_t* other_bits, uint32_t decisive) {
  for (size_t i = 0; i < mask.size(); ++i) {
    mask[i] |= undefined[i] & (other_undefined[i] | (other_bits[i] != decisive ? 1 : 0));
  }
}

void mark_chosen(std::span<uint8_t> mask, const uint32_t* chosen, const uint8_t* if_true,
                 const uint8_t* if_false) {
  for (size_t i = 0; i < mask.size(); ++i) {
    const uint8_t is_true = chosen[i] != 0 ? 1 : 0;
    mask[i] = (if_true[i] & is_true) | (if_false[i] & (is_true ^ 1));
  }
}

}  // namespace

View mask_of(Registers& registers, const Register& value) {
  static constexpr uint8_t kDefined = 0;
  Taint& taint = registers.taint(value);
  auto* const data = reinterpret_cast<std::byte*>(taint.any() ? taint.mask.data()
                                                              : const_cast<uint8_t*>(&kDefined));
  if (taint.any() && !value.type.is_scalar()) return View::dense(data, value.type.shape, 1);
  return {data, Dims::filled(kMaxRank, 0)};
}

Action taint_with(const Register& result, std::vector<Register> sources, FillMask fill) {
  return [result, sources = std::move(sources), fill = std::move(fill)](TensorCore& core) {
    Registers& registers = core.registers();
    Taint& taint = registers.taint(result);
    taint.mask.clear();
    const auto undefined = std::ranges::find_if(
        sources, [&](const Register& source) { return registers.taint(source).any(); });
    if (undefined == sources.end()) return;
    taint.origin = registers.taint(*undefined).origin;
    taint.mask.resize(result.type.shape.product());
    fill(registers, taint.mask);
    if (std::memchr(taint.mask.data(), 1, taint.mask.size()) == nullptr) taint.mask.clear();
  };
}

void add_taint(Registers& registers, const Register& source, std::span<uint8_t> mask) {
  const std::vector<uint8_t>& undefined = registers.taint(source).mask;
  if (undefined.empty()) return;
  if (undefined.size() != mask.size()) return void(std::ranges::fill(mask, 1));
  std::transform(mask.begin(), mask.end(), undefined.begin(), mask.begin(), std::bit_or<uint8_t>());
}

Action taint_lanewise(const Register& result, const std::vector<Register>& sources) {
  return taint_with(result, sources, [sources](Registers& registers, std::span<uint8_t> mask) {
    for (const Register& source : sources) add_taint(registers, source, mask);
  });
}

Action taint_unless_decided(const Register& result, const Register& a, const Register& b,
                            uint32_t decisive) {
  return taint_with(result, {a, b}, [=](Registers& registers, std::span<uint8_t> mask) {
    for (const auto& [source, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
      if (!registers.taint(*source).any()) continue;
      const std::vector<uint8_t> undefined = expanded_mask(registers, *source, mask.size());
      const std::vector<uint8_t> other_undefined = expanded_mask(registers, *other, mask.size());
      const std::vector<uint32_t> other_bits = bits_of(registers, *other, result.type.shape);
      mark_undecided(mask, undefined.data(), other_undefined.data(), other_bits.data(), decisive);
    }
  });
}

Action taint_selected(const Register& result, const Register& condition, const Register& if_true,
                      const Register& if_false) {
  return taint_with(
      result, {condition, if_true, if_false}, [=](Registers& registers, std::span<uint8_t> mask) {
        const std::vector<uint32_t> chosen = bits_of(registers, condition, result.type.shape);
        const std::vector<uint8_t> a = expanded_mask(registers, if_true, mask.size());
        const std::vector<uint8_t> b = expanded_mask(registers, if_false, mask.size());
        mark_chosen(mask, chosen.data(), a.data(), b.data());
        add_taint(registers, condition, mask);
      });
}

Action require_defined(std::vector<Register> values, std::string_view decision) {
  return [values = std::move(values), decision](TensorCore& core) {
    for (const Register& value : values) {
      if (!value || !core.registers().taint(value).any()) continue;
      core.faults().report_undefined(core.registers().taint(value).origin, decision);
    }
  };
}

}  // namespace drypod::megacore
