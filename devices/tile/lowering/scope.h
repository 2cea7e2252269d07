#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "drypod/core/base/error.h"
#include "drypod/core/proto/tile.pb.h"
#include "drypod/devices/tile/hardware/geometry.h"
#include "drypod/devices/tile/lowering/expression.h"

namespace drypod::tile {

using Texts = google::protobuf::RepeatedPtrField<std::string>;
using Cores = std::vector<uint32_t>;

// The names that hold throughout a program.
struct Definitions {
  std::map<std::string, Numbers, std::less<>> values;
  std::map<std::string, std::string, std::less<>> formulas;
};

// Evaluates a program's expressions, perhaps for one chip or core. Everything throws InputError.
class Scope {
 public:
  // Both outlive it.
  Scope(const Geometry& geometry, const Definitions& definitions)
      : geometry_(&geometry), definitions_(&definitions) {}

  Scope on_chip(int position) const;
  // `cores` outlives the result.
  Scope among(const Cores& cores) const;
  Scope on_core(size_t index) const;

  // What the names in an expression stand for.
  Numbers value(std::string_view name) const;
  int64_t call(std::string_view name, std::span<const int64_t> arguments) const;

  // One number, from `least` to `most`.
  int64_t number(std::string_view text, int64_t least, int64_t most) const;
  // Negative numbers wrap round.
  std::vector<uint32_t> words(std::string_view text) const;
  std::vector<uint32_t> words(const Texts& texts) const;
  // Range by range, each along its rows or else down its columns.
  Cores cores(const Texts& ranges, bool column_major = false) const;
  // Replaces each ${EXPRESSION}.
  std::string interpolate(std::string_view text) const;

 private:
  std::optional<int64_t> own_value(std::string_view name) const;

  const Geometry* geometry_;
  const Definitions* definitions_;
  std::optional<int> chip_;
  const Cores* cores_ = nullptr;
  std::optional<int64_t> core_;
  int depth_ = 0;  // of formulas within formulas
};

// Both sides of "NAME = TEXT", trimmed.
std::pair<std::string, std::string> parse_assignment(std::string_view text);
void require_identifier(std::string_view name);

// Runs `action`, and puts `subject` before the message of any InputError.
template <typename Action>
auto within(std::string_view subject, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", subject, error.what()));
  }
}

}  // namespace drypod::tile
