#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "drypod/devices/megacore/mosaic/ir.h"

namespace drypod::megacore {

using Replacements = std::unordered_map<mosaic::ValueId, mosaic::ValueId>;

// Marks a lanewise op whose only use is the plain store that follows it.
inline constexpr std::string_view kFeedsStore = "drypod.feeds_store";

// An op of our own: `arith.select` between references.
inline constexpr const char* kSelectRef = "drypod.select_ref";

// A chain is a run of lanewise ops on vectors of one shape. This counts the chain's ops on each
// side of one.
struct ChainPlace {
  int32_t before;
  int32_t after;
};
std::optional<ChainPlace> chain_place(const mosaic::Op& op);

// Applies `replacements`, folds ops that only rename a value, and drops unused ones. Afterwards a
// loop's results are its own block arguments, and a scope's are the values that it yields.
void simplify(mosaic::Block& body, const std::vector<mosaic::Type>& types,
              Replacements replacements);
// Moves the lanewise ops of a simplified body into chains, and next to their stores.
void arrange_for_fusion(mosaic::Block& body, const std::vector<mosaic::Type>& types);

}  // namespace drypod::megacore
