#include "drypod/scheduler/runtime/kernel_compiler.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/base/machine.h"
#include "drypod/core/base/text.h"
#include "drypod/devices/factory.h"

namespace drypod::scheduler {

int64_t capacity_of(const Pod& pod, ChipId device) {
  if (device != kHostDevice) return pod.spec(device).hbm_bytes_per_device;
  static const int64_t memory = machine_memory();
  return memory;
}

KernelCompiler::KernelCompiler(const Pod& pod, devices::RunOptions options)
    : pod_(pod), devices_(devices::make_devices(pod, options)) {}

std::shared_ptr<const Kernel> KernelCompiler::compile(KernelSpec spec,
                                                      std::optional<ChipId> chip) const {
  spec.check_aliases();
  if (!chip) {
    const auto island = std::ranges::find(pod_.islands(), spec.family,
                                          [](const Island& each) { return each.spec.family; });
    chip = island != pod_.islands().end() ? island->first : kHostDevice;
  }
  require_device(*chip);
  if (family_of(*chip) != spec.family) {
    throw InputError(fmt::format("the kernel {} is for another kind of chip than {}", spec.name,
                                 describe_device(*chip)));
  }
  const devices::Device& device =
      *(*chip == kHostDevice ? devices_.back() : devices_[pod_.island_of(*chip)]);
  const std::scoped_lock lock(mutex_);
  const size_t hash = std::hash<std::string>()(spec.module);
  for (auto [known, end] = kernels_.equal_range(hash); known != end;) {
    std::shared_ptr<const Kernel> kernel = known->second.lock();
    if (kernel && suits(kernel->example_chip, *chip) && kernel->spec() == spec) return kernel;
    known = kernel ? std::next(known) : kernels_.erase(known);
  }
  auto kernel = std::make_shared<Kernel>(device.compile(std::move(spec)), this, next_id_++, *chip);
  kernels_.emplace(hash, kernel);
  return kernel;
}

void KernelCompiler::require_device(ChipId device) const {
  if (device < kHostDevice || device >= pod_.devices()) {
    throw InputError(fmt::format("{} has no chip {}", pod_.name(), device));
  }
}

void KernelCompiler::require_own(const Kernel& kernel) const {
  if (kernel.compiler != this) {
    throw InputError(
        fmt::format("the kernel {} was compiled for another cluster", kernel.spec().name));
  }
}

void KernelCompiler::require_runs_on(const Kernel& kernel, ChipId device) const {
  require_device(device);
  require_own(kernel);
  const KernelSpec& spec = kernel.spec();
  if (!suits(kernel.example_chip, device) || (device == kHostDevice && spec.has_communication)) {
    throw InputError(
        fmt::format("the kernel {} cannot run on {}", spec.name, describe_device(device)));
  }
}

void KernelCompiler::require_valid(const Part& part) const {
  if (!part.kernel) throw InputError("a part of a dispatch has no kernel");
  require_runs_on(*part.kernel, part.chip);
  if (part.first_buffer != kNoBuffer) return;
  const KernelSpec& spec = part.kernel->spec();
  bool fits = std::ssize(part.bindings) == spec.bindings();
  for (int i = 0; fits && i < spec.bindings(); ++i) {
    const Payload& data = part.bindings[i];
    fits = std::ssize(data.bytes()) == spec.array(i).bytes() &&
           (data.empty() || data.data() == part.bindings[spec.owner_of(i)].data());
  }
  if (!fits) throw InputError(fmt::format("the arrays do not fit the kernel {}", spec.name));
}

void KernelCompiler::require_valid(const Call& call) const {
  require_device(call.part.chip);
  if (call.part.kernel) require_valid(call.part);
  if (call.position < 0 || call.position >= call.mesh_size || call.mesh_size > pod_.devices()) {
    throw InputError("a call's position is outside its mesh, or its mesh larger than the pod");
  }
}

void KernelCompiler::require_mesh(std::vector<ChipId> chips, bool communicates) const {
  std::ranges::sort(chips);
  if (chips.empty() || std::ranges::adjacent_find(chips) != chips.end()) {
    throw InputError("a dispatch needs at least one chip, and none twice");
  }
  if (communicates && (chips.front() == kHostDevice ||
                       pod_.island_of(chips.front()) != pod_.island_of(chips.back()))) {
    throw InputError("kernels that communicate must run on chips of one island");
  }
}

// A TPU's kernel suits every TPU. A tile chip's is built for one grid of cores.
bool KernelCompiler::suits(ChipId example, ChipId device) const {
  return family_of(example) == family_of(device) &&
         (family_of(device) == Family::kMegacore ||
          pod_.spec(example).name == pod_.spec(device).name);
}

Family KernelCompiler::family_of(ChipId device) const {
  return device == kHostDevice ? Family::kMegacore : pod_.spec(device).family;
}

}  // namespace drypod::scheduler
