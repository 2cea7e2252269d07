#include "drypod/scheduler/coordinator/loader.h"

#include <optional>
#include <utility>

namespace drypod::scheduler {

template <typename Key, typename Entry>
template <typename Forget>
void Loader::WeakCache<Key, Entry>::sweep(const Forget& forget) {
  if (entries.size() < 2 * size_after_sweep) return;
  std::erase_if(entries, [&](const auto& entry) {
    if (!entry.first.expired()) return false;
    forget(entry.second);
    return true;
  });
  size_after_sweep = entries.size();
}

const Loader::Shares& Loader::load(const std::shared_ptr<const Recording>& recording) {
  if (const auto known = recordings_.entries.find(recording); known != recordings_.entries.end()) {
    return known->second;
  }
  recordings_.sweep([&](const Shares& shares) {
    for (const auto& [host, share] : shares.by_host) {
      outbox_.send(host, with_id<wire::Discard>(std::get<uint64_t>(share.commands)));
    }
  });
  Shares shares = partition(*recording);
  const uint64_t id = next_recording_++;
  for (auto& [host, share] : shares.by_host) {
    outbox_.send(host, Record{id, std::get<HostCommands>(std::exchange(share.commands, id))});
  }
  return recordings_.entries[recording] = std::move(shares);
}

Loader::Shares Loader::partition(const Recording& recording) {
  Shares shares;
  const auto slots = static_cast<uint32_t>(recording.slots.size());
  for (const Command& command : *recording.commands) {
    if (std::holds_alternative<command::Dispatch>(command.action)) ++shares.dispatches;
    command.for_each_device([&](ChipId device) {
      if (hosting_.is_inline(device)) return;
      const HostId host = hosting_.host_of(device);
      const auto [share, is_new] = shares.by_host.try_emplace(host);
      if (is_new) share->second.commands = HostCommands{recording.commands, {}, slots};
      std::vector<uint32_t>& chosen = std::get<HostCommands>(share->second.commands).chosen;
      if (!chosen.empty() && chosen.back() == command.number) return;
      chosen.push_back(command.number);
      load_kernels(recording, command, host);
    });
  }
  for (uint32_t slot = 0; slot < slots; ++slot) {
    const ChipId device = recording.slots[slot].device;
    if (!hosting_.is_inline(device))
      shares.by_host.at(hosting_.host_of(device)).slots.push_back(slot);
  }
  return shares;
}

void Loader::load_kernels(const Recording& recording, const Command& command, HostId host) {
  const auto* const dispatch = std::get_if<command::Dispatch>(&command.action);
  if (dispatch == nullptr) return;
  std::optional<ExecutableId> last;
  for (const command::Dispatch::Member& member : dispatch->members) {
    if (std::exchange(last, member.kernel) == member.kernel) continue;
    const std::shared_ptr<const Kernel>& kernel = recording.kernels.at(member.kernel);
    auto entry = kernels_.entries.find(kernel);
    if (entry == kernels_.entries.end()) {
      kernels_.sweep([&](const LoadedKernel& old) {
        for (const HostId holder : old.hosts) outbox_.send(holder, with_id<wire::Unload>(old.id));
      });
      entry = kernels_.entries.emplace(kernel, LoadedKernel{kernel->id}).first;
    }
    if (entry->second.hosts.insert(host).second) {
      outbox_.send(host, Load{kernel->id, kernel->example_chip, kernel->executable});
    }
  }
}

}  // namespace drypod::scheduler
