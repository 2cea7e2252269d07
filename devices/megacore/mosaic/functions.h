#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string_view>

#include "drypod/devices/megacore/mosaic/ir.h"

// The functions of a module: an entry for each kind of core, and the index maps of its windows.
namespace drypod::megacore::mosaic {

// One for each kind of core that has code. Throws InputError.
std::map<CoreKind, Op*> find_entries(Module& module);

// Null if there is none.
template <typename AnyModule>
auto* find_function(AnyModule& module, std::string_view symbol) {
  const auto found = std::ranges::find_if(module.functions, [&](const Op& op) {
    return op.attributes.has("sym_name") && op.attributes.at("sym_name").text == symbol;
  });
  return found == module.functions.end() ? nullptr : &*found;
}

// Those of the entry's reference at `position`. Empty if it has no window.
const Attributes& window_params(const Op& entry, int64_t position);

// Gives site 0, which stands for the kernel as a whole, the stack of its call or else its first op.
void place_kernel(Module& module, const Stack& call);

}  // namespace drypod::megacore::mosaic
