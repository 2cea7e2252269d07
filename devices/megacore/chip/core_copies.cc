#include "drypod/devices/megacore/chip/core_copies.h"

#include <algorithm>
#include <ranges>

namespace drypod::megacore {
namespace {

// Calls `visit(buffer, binding)` for each array that every core has a copy of.
template <typename Visit>
void for_each_array(const Executable& executable, const Visit& visit) {
  for (int32_t buffer = 0; buffer < std::ssize(executable.placements); ++buffer) {
    const std::optional<int> binding = executable.placements[buffer].binding;
    if (binding && executable.debug.buffers[buffer].is_on_core()) visit(buffer, *binding);
  }
}

// The cores that have a copy of their own, besides the one that holds the binding.
std::vector<Core*> other_owners(std::span<Core* const> cores, int32_t buffer) {
  std::vector<Core*> owners;
  std::ranges::copy_if(cores, std::back_inserter(owners), [&](Core* core) {
    const CoreId id = core->port().id();
    const devices::BufferInfo& info = core->port().executable().debug.buffers[buffer];
    return info.owner_for(id) == id && info.owner_for({id.chip}) != id;
  });
  return owners;
}

}  // namespace

const CoreCopies::Array* CoreCopies::find(const ArrayMark& mark) const {
  const Array* newest = nullptr;
  for (const Array& array : arrays_) {
    if (array.mark == mark) return &array;
    if (array.mark.contents == mark.contents) newest = &array;
  }
  return newest;
}

void CoreCopies::restore(const devices::Launch::Local& chip, std::span<Core* const> cores) {
  current_.clear();
  const Executable& executable = cores.front()->port().executable();
  for_each_array(executable, [&](int32_t buffer, int binding) {
    if (!executable.kernel.is_operand(binding)) return;
    const bool may_differ = !arrays_.empty() && !executable.placements[buffer].is_computed;
    Copies& copies = current_[buffer];
    if (const Array* const known = may_differ ? find(ArrayMark::of(chip, binding)) : nullptr) {
      copies = known->copies;
    }
    for (Core* const core : other_owners(cores, buffer)) {
      std::span<const std::byte> bytes = chip.bindings[binding].bytes();
      const auto own = copies.find(core->port().id());
      if (own != copies.end() && own->second.size() == bytes.size()) bytes = own->second;
      memory::Buffer& memory = core->port().buffer(buffer);
      std::ranges::copy(bytes, memory.data());
      memory.rebind(memory.data(), std::nullopt);
      if (core->fabric().is_checked()) memory.find_poison();
    }
  });
}

void CoreCopies::save(const devices::Launch::Local& chip, std::span<Core* const> cores) {
  const Executable& executable = cores.front()->port().executable();
  for_each_array(executable, [&](int32_t buffer, int binding) {
    if (!executable.placements[buffer].is_wanted) return;
    Copies copies = std::move(current_[buffer]);
    for (Core* const core : other_owners(cores, buffer)) {
      memory::Buffer& memory = core->port().buffer(buffer);
      memory.poison_unwritten();
      copies[core->port().id()].assign(memory.data(), memory.data() + memory.size());
    }
    const uint64_t home = ArrayMark::home_of(chip, binding);
    std::erase_if(arrays_, [&](const Array& array) { return array.mark.home == home; });
    if (!copies.empty()) arrays_.push_back({ArrayMark::of(chip, binding), std::move(copies)});
  });
}

}  // namespace drypod::megacore
