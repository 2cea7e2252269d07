#include "drypod/core/pod/chip_spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/core/proto/chip.pb.h"
#include "drypod/core/proto/text.h"

namespace drypod {
namespace {

constexpr int64_t kMostCores = 1024;
constexpr int64_t kMostChips = 1 << 16;
constexpr int64_t kMostBytes = int64_t{1} << 50;

int64_t within(std::string_view field, int64_t value, int64_t least, int64_t most) {
  if (value < least || value > most) {
    throw InputError(fmt::format("{} is {}, but must be {} to {}", field, value, least, most));
  }
  return value;
}

int count(std::string_view field, int value, int64_t most) {
  return static_cast<int>(within(field, value, 1, most));
}

SparseCoreSpec sparse_cores_of(const proto::Chip& chip) {
  constexpr int64_t kMostOfAnything = 128;
  if (!chip.has_sparse_cores()) return {};
  const proto::Chip::SparseCores& given = chip.sparse_cores();
  return {count("sparse_cores.cores_per_device", given.cores_per_device(), kMostOfAnything),
          count("sparse_cores.vector_subcores", given.vector_subcores(), kMostOfAnything),
          count("sparse_cores.lanes", given.lanes(), kMostOfAnything),
          within("sparse_cores.vmem_bytes", given.vmem_bytes(), 0, kMostBytes),
          within("sparse_cores.smem_bytes", given.smem_bytes(), 0, kMostBytes),
          count("sparse_cores.dma_granule_bytes", given.dma_granule_bytes(), 1 << 16)};
}

proto::Chip parse_message(const std::string& message) {
  proto::Chip chip;
  if (!chip.ParseFromString(message)) throw InputError("a chip's description cannot be parsed");
  return chip;
}

ChipSpec from_proto(const proto::Chip& chip) {
  constexpr std::string_view kNameLetters = "abcdefghijklmnopqrstuvwxyz0123456789_";
  const std::string name = lower_case(chip.name());
  if (name.empty() || name.find_first_not_of(kNameLetters) != std::string::npos) {
    throw InputError("a chip's name is made of letters, digits and underscores");
  }
  const std::string& kind = chip.device_kind();
  if (printable(kind, "") != kind || kind.find_first_of("\"\\") != std::string::npos) {
    throw InputError("a device_kind has no quotes, backslashes or control characters");
  }
  std::vector<std::string> aliases(chip.aliases_size());
  std::ranges::transform(chip.aliases(), aliases.begin(), lower_case);
  return {
      .name = name,
      .family = chip.has_tile() ? Family::kTile : Family::kMegacore,
      .aliases = std::move(aliases),
      .device_kind = kind,
      .devices_per_chip = count("devices_per_chip", chip.devices_per_chip(), 2),
      .cores_per_device = count("cores_per_device", chip.cores_per_device(), kMostCores),
      .cloud_units_per_chip =
          count("cloud_units_per_chip", chip.cloud_units_per_chip(), kMostCores),
      .topology_rank = static_cast<int>(within("topology_rank", chip.topology_rank(), 2, 3)),
      .largest_pod_chips = count("largest_pod_chips", chip.largest_pod_chips(), kMostChips),
      .hbm_bytes_per_device =
          within("hbm_bytes_per_device", chip.hbm_bytes_per_device(), 1, kMostBytes),
      .vmem_bytes_per_core =
          within("vmem_bytes_per_core", chip.vmem_bytes_per_core(), 0, kMostBytes),
      .smem_bytes_per_core =
          within("smem_bytes_per_core", chip.smem_bytes_per_core(), 0, kMostBytes),
      .semaphores_per_core =
          within("semaphores_per_core", chip.semaphores_per_core(), 0, kMostBytes),
      .sparse_cores = sparse_cores_of(chip),
      .generation = static_cast<int>(within("generation", chip.generation(), 0, INT32_MAX)),
      .scoped_vmem_bytes =
          chip.has_scoped_vmem_bytes()
              ? std::optional(within("scoped_vmem_bytes", chip.scoped_vmem_bytes(), 0, kMostBytes))
              : std::nullopt,
      .message = chip.SerializeAsString(),
  };
}

}  // namespace

std::vector<ChipSpec> known_chips() {
  std::vector<ChipSpec> chips;
  for (const char* text : {
#include "chip_files.inc"
       }) {
    chips.push_back(parse_chip(text, "a built-in chip file"));
  }
  return chips;
}

std::string describe_unknown_chip(std::string_view name, const std::vector<ChipSpec>& chips) {
  std::vector<std::string_view> names;
  names.reserve(chips.size());
  for (const ChipSpec& chip : chips) names.emplace_back(chip.name);
  return fmt::format("there is no chip named {}{}", in_quotes(name), suggestion(name, names));
}

ChipSpec parse_chip(const std::string& text, const std::string& file_name) {
  proto::Chip chip;
  merge_text(text, file_name, chip);
  try {
    if (!chip.base().empty()) {
      const std::vector<ChipSpec> chips = known_chips();
      const auto base = std::ranges::find(chips, lower_case(chip.base()), &ChipSpec::name);
      if (base == chips.end()) throw InputError(describe_unknown_chip(chip.base(), chips));
      const bool is_renamed = !chip.name().empty() && lower_case(chip.name()) != base->name;
      chip = parse_message(base->message);
      if (is_renamed) chip.clear_aliases();
      merge_text(text, file_name, chip);
    }
    return from_proto(chip);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", file_name, error.what()));
  }
}

ChipSpec chip_from_message(const std::string& message) {
  return from_proto(parse_message(message));
}

}  // namespace drypod
