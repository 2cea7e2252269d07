#include "drypod/devices/megacore/chip/open_transfers.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

namespace drypod::megacore {
namespace {

using memory::Ref;

// Compares one core's accesses with the DMAs of earlier kernels, until it has waited for them.
class OpenTransferChecker final : public devices::Probe {
 public:
  struct Open {
    std::optional<int32_t> semaphore;  // if this kernel can wait for it
    int64_t amount;
    std::vector<std::pair<int32_t, OpenTransfers::End>> ends;  // with their buffers
  };

  OpenTransferChecker(const devices::DebugInfo& kernel, CoreId core, std::vector<Open> open)
      : kernel_(kernel), core_(core), open_(std::move(open)) {}

  bool watches(int32_t buffer) const override {
    return std::ranges::any_of(open_, [&](const Open& open) {
      return std::ranges::count(open.ends | std::views::keys, buffer) > 0;
    });
  }

  void access(const Ref& ref, bool writes, uint32_t site) override {
    compare(ref, writes, "", site);
  }

  void transfer(const devices::Dma& dma) override {
    dma.for_each_part(false, [&](const Ref& part) { compare(part, false, "DMA ", dma.site); });
    if (dma.destination.core.chip == core_.chip)
      dma.for_each_part(true, [&](const Ref& part) { compare(part, true, "DMA ", dma.site); });
  }

  void copy_block(const BlockCopy& copy) override {
    if (!copy.is_discarded) compare(copy.array, !copy.is_fetch, "pipeline ", copy.site);
  }

  void wait(const Wait& wait) override {
    int64_t left = wait.taken.value_or(0);
    for (Open& open : open_) {
      if (open.semaphore != wait.semaphore) continue;
      const int64_t part = std::min(left, open.amount);
      open.amount -= part;
      left -= part;
    }
    std::erase_if(open_, [](const Open& open) { return open.amount <= 0; });
  }

  void finish(devices::Outcome& outcome, std::string& /*trace*/) override {
    for (Finding& race : races_) merge_into(outcome.findings, std::move(race));
  }

 private:
  void compare(const Ref& ref, bool writes, std::string_view actor, uint32_t site) {
    for (const Open& open : open_) {
      for (const auto& [buffer, end] : open.ends) {
        for (int i = 0; buffer == ref.buffer && (writes || end.writes) && i < plane_count(ref);
             ++i) {
          const Region region = plane_of(ref, i).region();
          if (!overlaps(region, end.region)) continue;
          const std::string action = fmt::format("{}{} {}", actor, writes ? "writes" : "reads",
                                                 kernel_.slice_name(buffer, region));
          merge_into(races_,
                     {.message = fmt::format("a DMA of an earlier kernel may still be using {}",
                                             kernel_.buffers[buffer].name),
                      .hint = "use the array that the kernel which waits for the DMA returns",
                      .sites = {end.site, site_on(core_, action, kernel_.sites[site])}});
        }
      }
    }
  }

  const devices::DebugInfo& kernel_;
  CoreId core_;
  std::vector<Open> open_;
  std::vector<Finding> races_;
};

}  // namespace

void OpenTransfers::watch(const devices::Launch::Local& chip, std::span<Core* const> cores,
                          const Handles& handles) {
  buffers_.clear();
  if (transfers_.empty()) return;
  const Executable& executable = cores.front()->port().executable();
  for (int32_t buffer = 0; buffer < std::ssize(executable.placements); ++buffer) {
    const std::optional<int> binding = executable.placements[buffer].binding;
    if (!binding || !executable.kernel.is_operand(*binding)) continue;
    const auto mark = marks_.find(ArrayMark::home_of(chip, *binding));
    if (mark == marks_.end() || mark->second != ArrayMark::of(chip, *binding)) continue;
    buffers_[mark->first].push_back(buffer);
  }
  if (buffers_.empty()) return;

  for (Core* const core : cores) {
    const CoreId id = core->port().id();
    std::vector<OpenTransferChecker::Open> open;
    for (const Transfer& transfer : transfers_) {
      const auto handle = std::ranges::find(handles, transfer.handle, &Handles::value_type::second);
      // Another core may learn of the owner's wait through a semaphore.
      if (handle != handles.end() && transfer.owner != id) continue;
      open.push_back(
          {handle != handles.end() ? std::optional(handle->first) : std::nullopt, transfer.amount});
      for (const End& end : transfer.ends) {
        for (const int32_t buffer : buffers_[end.home]) {
          if (!executable.debug.buffers[buffer].is_on_core() || transfer.owner == id) {
            open.back().ends.emplace_back(buffer, end);
          }
        }
      }
    }
    core->attach(std::make_unique<OpenTransferChecker>(executable.debug, id, std::move(open)));
  }
}

void OpenTransfers::update(const devices::Launch::Local& chip, std::span<Core* const> cores,
                           const Handles& handles) {
  for (Core* const core : cores) {
    for (const Port::Transfer& transfer : core->port().transfers()) {
      if (core->port().semaphores().state(transfer.semaphore).count <= 0) continue;
      add(chip, *core, transfer, handles.at(transfer.semaphore));
    }
    for (const auto& [semaphore, handle] : handles) drop_awaited(*core, semaphore, handle);
  }
  if (transfers_.empty()) return marks_.clear();
  const Executable& executable = cores.front()->port().executable();
  for (const auto& [home, buffers] : buffers_) {
    if (buffers.empty()) continue;
    marks_[home] = ArrayMark::of(chip, executable.placements[buffers.front()].binding.value_or(0));
  }
}

void OpenTransfers::add(const devices::Launch::Local& chip, Core& core,
                        const Port::Transfer& transfer, int32_t handle) {
  const Executable& executable = core.port().executable();
  const CoreId from = transfer.from.core;
  Transfer& added = transfers_.emplace_back(Transfer{core.port().id(), handle, transfer.amount});
  for (const bool writes : {false, true}) {
    const std::optional<Ref>& ref = writes ? transfer.destination : transfer.source;
    const std::optional<int> binding =
        ref ? executable.placements[ref->buffer].binding : std::nullopt;
    if (!ref || !binding) continue;
    const uint64_t home = ArrayMark::home_of(chip, *binding);
    buffers_[home] = {ref->buffer};
    for (int i = 0; i < plane_count(*ref); ++i) {
      const Region region = plane_of(*ref, i).region();
      const std::string action = fmt::format("DMA {} {}", writes ? "writes" : "reads",
                                             executable.debug.slice_name(ref->buffer, region));
      added.ends.push_back(
          {home, region, writes,
           site_on(from, action,
                   core.fabric().executable(from.chip).debug.sites[transfer.from.site])});
    }
  }
}

// What the semaphore still holds belongs to its newest DMAs.
void OpenTransfers::drop_awaited(Core& core, int32_t semaphore, int32_t handle) {
  int64_t left = std::max<int64_t>(core.port().semaphores().state(semaphore).count, 0);
  for (Transfer& transfer : transfers_ | std::views::reverse) {
    if (transfer.handle != handle || transfer.owner != core.port().id()) continue;
    transfer.amount = std::min(transfer.amount, left);
    left -= transfer.amount;
  }
  std::erase_if(transfers_, [](const Transfer& transfer) { return transfer.amount == 0; });
}

}  // namespace drypod::megacore
