#include "drypod/devices/megacore/compiler/taint_rules.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "drypod/devices/megacore/interpreter/interpreter.h"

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
    mask[i] |= undefined[i] &
               ((other_undefined[i] != 0 ? 0xFF : 0) | (other_bits[i] != decisive ? 0xFF : 0));
  }
}

void mark_where(std::span<uint8_t> mask, const uint8_t* condition, bool is_set,
                const uint8_t* undefined) {
  const uint8_t flip = is_set ? 0 : 0xFF;
  for (size_t i = 0; i < mask.size(); ++i) {
    mask[i] |= undefined[i] & ((condition[i] != 0 ? 0xFF : 0) ^ flip);
  }
}

// The entries of a reference's mask.
constexpr size_t kAddress = 0;
constexpr size_t kSize = 1;

Taint part_of(const Taint& ref, size_t entry) {
  Taint part{{ref.mask[entry]}, ref.origins};
  part.trim();
  return part;
}

// Garbage that steers the core would only cause further faults, or a very long loop.
void replace_garbage(Registers& registers, const Register& value) {
  if (value.type.is_scalar() && (registers.taint(value).causes() & kGarbage) != 0) {
    registers.scalar(value) = 0;
  }
}

// Whether a dimension of that dynamic size runs to the end of one of its buffer's.
bool ends_its_array(Interpreter& core, const Register& value, int64_t size) {
  const memory::Ref& ref = core.registers().ref(value);
  const Dims& array = core.port().executable().debug.buffers[ref.buffer].shape;
  const Dims strides = dense_strides(array, storage_bytes(ref.stored));
  for (int d = ref.shape.size() - 1, own = array.size() - 1; d >= 0 && own >= 0; --d, --own) {
    if (value.type.shape[d] == mosaic::kDynamic && ref.shape[d] == size &&
        ref.strides[d] == strides[own] && size > 0 &&
        ref.offset / strides[own] % array[own] + size == array[own]) {
      return true;
    }
  }
  return false;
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
  return [result, sources = std::move(sources), fill = std::move(fill)](Interpreter& core) {
    Registers& registers = core.registers();
    Taint& taint = registers.taint(result);
    taint.clear();
    for (const Register& source : sources) {
      if (source) taint.add_origins(registers.taint(source));
    }
    if (taint.origins.empty()) return;

    taint.mask.resize(result.type.shape.product());
    fill(registers, taint.mask);
    taint.trim();
  };
}

void add_taint(Registers& registers, const Register& source, std::span<uint8_t> mask) {
  const std::vector<uint8_t>& undefined = registers.taint(source).mask;
  if (undefined.empty()) return;
  if (undefined.size() != mask.size()) {
    const uint8_t causes = registers.taint(source).causes();
    for (uint8_t& element : mask) element |= causes;
    return;
  }
  std::transform(mask.begin(), mask.end(), undefined.begin(), mask.begin(), std::bit_or<uint8_t>());
}

Action taint_lanewise(const Register& result, const std::vector<Register>& sources) {
  return [=, size = static_cast<size_t>(result.type.shape.product())](Interpreter& core) {
    Registers& registers = core.registers();
    Taint& taint = registers.taint(result);
    taint.clear();
    for (const Register& source : sources) {
      if (!source || !registers.taint(source).any()) continue;
      if (!taint.any() && registers.taint(source).mask.size() == size) {
        taint = registers.taint(source);
        continue;
      }
      taint.mask.resize(size);
      add_taint(registers, source, taint.mask);
      taint.add_origins(registers.taint(source));
    }
  };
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
  Action mark = taint_with(
      result, {condition, if_true, if_false}, [=](Registers& registers, std::span<uint8_t> mask) {
        std::vector<uint8_t> chosen(mask.size());
        copy_dense(result.type.shape, 1, chosen.data(), registers.view(condition));
        for (const auto& [side, is_set] :
             {std::pair(&if_true, true), std::pair(&if_false, false)}) {
          const std::vector<uint8_t>& undefined = registers.taint(*side).mask;
          if (undefined.size() == mask.size()) {
            mark_where(mask, chosen.data(), is_set, undefined.data());
          } else if (!undefined.empty()) {
            mark_where(mask, chosen.data(), is_set,
                       expanded_mask(registers, *side, mask.size()).data());
          }
        }
        add_taint(registers, condition, mask);
      });
  if (!result.type.is_scalar()) return mark;
  // The origin must be that of the side that was chosen.
  return [=](Interpreter& core) {
    Registers& registers = core.registers();
    if (registers.taint(condition).any()) return mark(core);
    registers.taint(result) =
        registers.taint(registers.scalar(condition) != 0 ? if_true : if_false);
  };
}

Action taint_ref(const Register& result, const Register& source, std::vector<Register> starts,
                 std::vector<Register> sizes) {
  return
      [result, source, parts = std::array{std::move(starts), std::move(sizes)}](Interpreter& core) {
        Registers& registers = core.registers();
        Taint& taint = registers.taint(result) = registers.taint(source);
        for (const size_t part : {kAddress, kSize}) {
          for (const Register& value : parts[part]) {
            if (!registers.taint(value).any()) continue;
            taint.mask.resize(2);
            taint.mask[part] |= registers.taint(value).causes();
            taint.add_origins(registers.taint(value));
            replace_garbage(registers, value);
          }
        }
      };
}

void taint_by_address(Interpreter& core, const Register& result, const ElementAddress& address) {
  Registers& registers = core.registers();
  Taint causes;
  causes.add_origins(registers.taint(address.ref));
  for (const Register& index : address.indices) causes.add_origins(registers.taint(index));
  if (causes.origins.empty()) return;

  Taint& taint = registers.taint(result);
  taint.clear();
  for (memory::Origin origin : causes.origins) {
    if (origin.cause() == memory::kUnwritten && origin.core.chip != core.port().id().chip) {
      core.faults().report_undefined({.origins = {origin}}, "an address");
      continue;
    }
    if (origin.cause() == memory::kUnwritten) origin.load_site = core.faults().site();
    taint.mark_all(result.type.shape.product(), origin);
  }
}

void check_defined(Interpreter& core, const Register& value, std::string_view decision) {
  if (!value || !core.registers().taint(value).any()) return;
  const Taint& taint = core.registers().taint(value);
  if (value.type.is_ref())
    return core.faults().report_undefined(part_of(taint, kAddress), decision);
  core.faults().report_undefined(taint, decision);
  replace_garbage(core.registers(), value);
}

void check_defined_size(Interpreter& core, const Register& ref, std::span<const Register> ends) {
  const Taint& taint = core.registers().taint(ref);
  if (!taint.any()) return;
  Taint size = part_of(taint, kSize);
  // `emit_pipeline` calls the size of an array's last block a multiple of the tile, even if it is
  // not. The chip moves the rest of that tile too, which is padding.
  std::erase_if(size.origins, [&](const memory::Origin& origin) {
    const auto is_last = [&](const Register& end) {
      return ends_its_array(core, end, origin.violation.start);
    };
    return origin.reason == memory::Origin::Reason::kFalseMultiple &&
           (ends.empty() || std::ranges::any_of(ends, is_last));
  });
  core.faults().report_undefined(size, "a DMA's size");
}

Action require_defined(std::vector<Register> values, std::string_view decision) {
  return [values = std::move(values), decision](Interpreter& core) {
    for (const Register& value : values) check_defined(core, value, decision);
  };
}

}  // namespace drypod::megacore
