#include "drypod/core/program/upgrade.h"

#include <fmt/format.h>

#include <array>

#include "drypod/core/base/error.h"
#include "drypod/core/base/versions.h"

namespace drypod::program {
namespace {

// The first is for a program that gives no version, which is written as version 1 is. Version 2
// only adds the launches of ttnn.
constexpr auto kRules = std::to_array<UpgradeRule>({
    {1, [](schema::Program& /*program*/) {}},
    {2, [](schema::Program& /*program*/) {}},
});
static_assert(kRules.size() == kProgramVersion && kRules.back().version == kProgramVersion);

}  // namespace

std::span<const UpgradeRule> upgrade_rules() { return kRules; }

void require_known_version(uint32_t version, const std::filesystem::path& file) {
  if (version <= kProgramVersion) return;
  throw InputError(
      fmt::format("{}: the program is of format version {}, and this drypod reads up to version "
                  "{}; update drypod",
                  file.string(), version, kProgramVersion));
}

void upgrade(schema::Program& program, std::span<const UpgradeRule> rules) {
  for (const UpgradeRule& rule : rules) {
    if (rule.version <= program.version()) continue;
    rule.apply(program);
    program.set_version(rule.version);
  }
}

}  // namespace drypod::program
