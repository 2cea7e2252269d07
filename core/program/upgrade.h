#pragma once

#include <cstdint>
#include <span>

#include "drypod/core/program/contents.h"

namespace drypod::program {

// Turns a program of `version - 1` into one of `version`. For this, the schema keeps every field
// that a release has had.
struct UpgradeRule {
  uint32_t version;
  void (*apply)(schema::Program& program);
};

// One for each version, in rising order.
std::span<const UpgradeRule> upgrade_rules();

// Throws InputError if the version is newer than ours.
void require_known_version(uint32_t version, const std::filesystem::path& file);
void upgrade(schema::Program& program, std::span<const UpgradeRule> rules = upgrade_rules());

}  // namespace drypod::program
