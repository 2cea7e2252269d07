#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "drypod/devices/megacore/compiler/address.h"
#include "drypod/devices/megacore/interpreter/registers.h"

// The rules by which ops pass on undefined elements; memory/taint.h gives the scheme. Each rule
// makes an instruction's `track`.
namespace drypod::megacore {

// The causes that leave a value meaningless, rather than only in doubt.
inline constexpr uint8_t kGarbage =
    memory::kUnwritten | memory::kWildAddress | memory::kOutOfBounds;

// A value's mask as an array of bytes. A scalar's, or one with nothing undefined, is a broadcast.
memory::View mask_of(Registers& registers, const Register& value);

// If some source is undefined anywhere, `fill` is given the result's mask, dense and zeroed.
using FillMask = std::function<void(Registers&, std::span<uint8_t> mask)>;
Action taint_with(const Register& result, std::vector<Register> sources, FillMask fill);

// Sets in `mask` what is undefined in a value of its size, or all of it for an undefined scalar.
void add_taint(Registers& registers, const Register& source, std::span<uint8_t> mask);

// An element is undefined if it is in any source.
Action taint_lanewise(const Register& result, const std::vector<Register>& sources);
// As lanewise, but defined where either source is defined and has the bits `decisive`.
Action taint_unless_decided(const Register& result, const Register& a, const Register& b,
                            uint32_t decisive);
Action taint_selected(const Register& result, const Register& condition, const Register& if_true,
                      const Register& if_false);

// A reference is undefined in its address, in its size, or both, from its source and from the
// scalars that slice it.
Action taint_ref(const Register& result, const Register& source, std::vector<Register> starts = {},
                 std::vector<Register> sizes = {});

// Call after a load, while tracking. A load from an undefined address is undefined as a whole.
void taint_by_address(Interpreter& core, const Register& result, const ElementAddress& address);

// Call these while tracking. They report a value that is undefined; an absent one is skipped.
// `decision` is what it decides, such as "a branch". A scalar that is garbage then becomes zero.
void check_defined(Interpreter& core, const Register& value, std::string_view decision);
// `ends` are those of the DMA that starts, and none for a wait.
void check_defined_size(Interpreter& core, const Register& ref,
                        std::span<const Register> ends = {});
Action require_defined(std::vector<Register> values, std::string_view decision);

}  // namespace drypod::megacore
