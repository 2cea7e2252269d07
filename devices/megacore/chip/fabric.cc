#include "drypod/devices/megacore/chip/fabric.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/devices/checks/core_prover.h"

namespace drypod::megacore {

Fabric::Fabric(const ChipSpec& chip, const timing::Spec* timing, const devices::Launch& launch,
               devices::RunOptions options, devices::Environment& environment)
    : chip_(chip), timing_(timing), launch_(launch), options_(options), environment_(environment) {
  for (const devices::Launch::Member& member : launch.mesh) {
    const auto& executable = static_cast<const Executable&>(*member.executable);
    members_[member.chip].executable = &executable;
    has_several_kernels_ |= member.executable != launch.mesh.front().executable;
    for (const std::unique_ptr<const CoreProgram>& program : executable.programs) {
      if (timing != nullptr && !prices_.contains(program.get())) {
        prices_[program.get()] = program->price(*timing);
      }
      const CoreCount used = program->cores_used(chip);
      CoreCount& most = counts_[static_cast<int>(program->kind)];
      most = {std::max(most.cores, used.cores), std::max(most.subcores, used.subcores)};
    }
  }
  if (!is_checked() || (launch.mesh.size() == 1 && !has_several_cores())) return;
  for (const devices::Launch::Local& local : launch.chips) {
    const ChipId id = launch.mesh[local.position].chip;
    const devices::DebugInfo& kernel = executable(id).debug;
    if (launch.mesh.size() > 1 ||
        std::ranges::any_of(kernel.semaphores, &devices::SemaphoreInfo::shared)) {
      provers_.try_emplace(id, kernel);
    }
  }
}

int Fabric::streams_of_chip() const {
  int streams = 0;
  for (const CoreCount& count : counts_) streams += count.cores * count.subcores;
  return streams;
}

int Fabric::threads_to_share() const {
  const auto streams = static_cast<int>(launch_.chips.size()) * streams_of_chip();
  return std::max(launch_.threads / std::max(streams, 1) - 1, 0);
}

Port* Fabric::find(CoreId core) const {
  const auto member = members_.find(core.chip);
  if (member == members_.end()) return nullptr;
  const auto port = std::ranges::find(member->second.ports, core, &Port::id);
  return port != member->second.ports.end() ? *port : nullptr;
}

void Fabric::signal(devices::Address semaphore, int64_t amount, Semaphores::Signaller from,
                    devices::Stamp stamp) const {
  if (Port* port = find(semaphore.owner)) return port->signal(semaphore.index, amount, from);
  environment_.send({.from = from.core,
                     .site = from.site,
                     .semaphore = semaphore,
                     .amount = amount,
                     .stamp = stamp});
}

void Fabric::deliver(const devices::Packet& packet) const {
  const auto is_site = [&](ChipId chip, uint32_t site) {
    return has_chip(chip) && site < executable(chip).debug.sites.size();
  };
  Port* const port = find(packet.semaphore.owner);
  const memory::Ref* const ref = packet.destination ? &*packet.destination : nullptr;
  bool fits = port != nullptr && is_site(packet.from.chip, packet.site) &&
              has_target(port->executable(), packet.semaphore.index, ref);
  const int64_t elements = fits && ref != nullptr ? ref->shape.product() : 0;
  const int element_bytes = ref != nullptr ? storage_bytes(ref->type) : 0;
  fits &= std::cmp_equal(packet.data.size(),
                         elements * (element_bytes + (packet.undefined.empty() ? 0 : 1)));
  for (const memory::Origin& origin : packet.undefined) {
    const ChipId chip = origin.core.chip;
    fits = fits && is_site(chip, origin.site) && is_site(chip, origin.load_site.value_or(0)) &&
           origin.buffer >= 0 && origin.buffer < std::ssize(executable(chip).debug.buffers);
  }
  if (!fits) {
    throw ClusterError(fmt::format("a packet from chip {} does not fit its target on chip {}",
                                   packet.from.chip, packet.semaphore.owner.chip));
  }

  if (const auto prover = provers_.find(port->id().chip); prover != provers_.end()) {
    checks::prove_packet(prover->second, port->executable().debug, packet.from, packet.stamp,
                         {packet.semaphore, packet.amount}, ref);
  }
  if (ref != nullptr) {
    memory::Taint taint;
    if (!packet.undefined.empty()) {
      const auto* mask = reinterpret_cast<uint8_t*>(packet.data.data()) + elements * element_bytes;
      taint = {{mask, mask + elements}, packet.undefined};
    }
    port->note_transfer(packet.semaphore.index, packet.amount, {packet.from, packet.site}, nullptr,
                        ref);
    port->write(*ref, memory::View::dense(packet.data.data(), ref->shape, element_bytes), &taint);
  }
  port->signal(packet.semaphore.index, packet.amount, {packet.from, packet.site});
}

Payload Fabric::place(const devices::Packet& packet, size_t bytes) const {
  Port* const port = find(packet.semaphore.owner);
  if (port == nullptr || !packet.destination || !packet.undefined.empty()) return {};
  const memory::Ref& ref = *packet.destination;
  if (!has_target(port->executable(), packet.semaphore.index, &ref) || !ref.is_plain()) return {};
  memory::Buffer& buffer = port->buffer(ref.buffer);
  const int element_bytes = storage_bytes(ref.type);
  const memory::View target = ref.view(buffer.data());
  if (std::cmp_not_equal(bytes, ref.shape.product() * element_bytes) ||
      !is_dense(ref.shape, element_bytes, target)) {
    return {};
  }
  Payload memory = owned_.share(target.data, bytes);
  if (memory.empty()) return {};
  // Otherwise a deferred copy, or the poison of unwritten bytes, could be put over the data.
  buffer.data_to_write(ref);
  buffer.prepare_write(ref, nullptr);
  return memory;
}

bool has_target(const Executable& executable, int32_t semaphore, const memory::Ref* destination) {
  if (semaphore < 0 || semaphore >= executable.debug.semaphore_count()) return false;
  if (destination == nullptr) return true;
  const std::vector<devices::BufferInfo>& buffers = executable.debug.buffers;
  return destination->buffer >= 0 && destination->buffer < std::ssize(buffers) &&
         buffers[destination->buffer].type == destination->stored &&
         memory::fits(*destination, buffers[destination->buffer].bytes());
}

}  // namespace drypod::megacore
