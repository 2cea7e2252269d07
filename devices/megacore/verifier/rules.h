#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "drypod/core/findings/finding.h"

namespace drypod::megacore::verifier {

// JAX's major, minor and patch numbers. Each release pins one of the TPU's compiler.
using JaxVersion = std::array<int, 3>;

// Something that the TPU's compiler refuses.
struct Rule {
  enum class Standing : uint8_t { kLifted, kUnconfirmed, kConfirmed };

  std::string_view name;
  std::string_view statement;
  std::string_view repair;
  std::string_view source;
  Standing standing = Standing::kConfirmed;
  // The generations of chip on which it holds.
  int from_chip = 0;
  int to_chip = INT32_MAX;
  // From this version on, it has the standing `later`.
  JaxVersion changed_in = {INT32_MAX};
  Standing later = Standing::kLifted;
  // The part of the compiler's own message that people and tests search for.
  std::string_view compiler_says;

  // Nothing where it does not hold. A chip of no known generation has only the rules of all chips.
  std::optional<Severity> severity(int generation, JaxVersion jax) const;
};

// The rule must exist.
const Rule& rule_named(std::string_view name);

}  // namespace drypod::megacore::verifier
