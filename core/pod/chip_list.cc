#include "drypod/core/pod/chip_list.h"

#include <fmt/format.h>

#include <optional>
#include <set>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"

namespace drypod {
namespace {

std::pair<int64_t, int64_t> parse_range(std::string_view item, const Pod& pod) {
  const std::string word = lower_case(item);
  if (word == "host") return {kHostDevice, kHostDevice};
  if (word == "all") return {0, pod.devices() - 1};
  const std::vector<std::string_view> ends = split(item, '-');
  const std::optional<int64_t> first = ends.empty() ? std::nullopt : parse_count(ends.front());
  const std::optional<int64_t> last = ends.empty() ? std::nullopt : parse_count(ends.back());
  if (!first || !last || ends.size() > 2 || *first > *last) {
    throw InputError(
        fmt::format("{} is not a chip, a range such as 0-3, all or host", in_quotes(item)));
  }
  if (*last >= pod.devices()) throw InputError(fmt::format("{} has no chip {}", pod.name(), *last));
  return {*first, *last};
}

}  // namespace

std::vector<ChipId> parse_chip_list(std::string_view text, const Pod& pod) {
  std::vector<ChipId> chips;
  std::set<int64_t> seen;
  for (const std::string_view item : split(text, ',')) {
    const auto [first, last] = parse_range(item, pod);
    for (int64_t chip = first; chip <= last; ++chip) {
      if (!seen.insert(chip).second) throw InputError(in_quotes(text) + " names a chip twice");
      chips.push_back(static_cast<ChipId>(chip));
    }
  }
  if (chips.empty()) throw InputError("a list of chips is empty");
  return chips;
}

}  // namespace drypod
