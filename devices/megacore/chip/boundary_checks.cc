#include "drypod/devices/megacore/chip/boundary_checks.h"

#include <fmt/format.h>

#include <algorithm>

#include "drypod/core/base/text.h"
#include "drypod/devices/megacore/chip/undefined_values.h"

namespace drypod::megacore {
namespace {

std::string name_largest_buffer(const Executable& executable) {
  const auto size = [](const devices::BufferInfo& info) {
    return info.is_on_core() ? info.bytes() : 0;
  };
  const auto largest = std::ranges::max_element(executable.debug.buffers, {}, size);
  return fmt::format("the largest buffer is {}, of {}; a pipelined block is held twice",
                     largest->name, describe_bytes(largest->bytes()));
}

Finding describe_leak(const Fabric& fabric, Port& core, int32_t semaphore) {
  const devices::DebugInfo& kernel = core.executable().debug;
  const Semaphores::State& state = core.semaphores().state(semaphore);
  const devices::SemaphoreInfo& array = kernel.semaphore_array(semaphore);
  const std::string name = kernel.semaphore_name(semaphore);
  const bool is_barrier = array.lifetime == devices::Lifetime::kExecution;
  Finding leak{
      .kind = FindingKind::kSemaphoreLeak,
      .severity = is_barrier || kernel.allows_leaks ? Severity::kWarning : Severity::kError,
      .message = fmt::format("{} still holds {} when the {} ends", name,
                             kernel.semaphore_amount(semaphore, state.count),
                             is_barrier ? "execution" : "kernel"),
      .hint = array.counts_bytes
                  ? "a DMA is still in flight: wait for each one, with refs of its size"
                  : "a signal is too large or repeated, or a wait is missing"};
  for (const Semaphores::Signaller& from : state.signallers) {
    std::string action = (array.counts_bytes ? "starts a DMA on " : "signals ") + name;
    if (from.core.chip != core.id().chip) action += fmt::format(" on chip {}", core.id().chip);
    leak.sites.push_back(
        site_on(from.core, action, fabric.executable(from.core.chip).debug.sites[from.site]));
  }
  if (state.last_wait) {
    leak.sites.push_back(
        site_on(core.id(), "last waits on " + name, kernel.sites[*state.last_wait]));
  }
  return leak;
}

}  // namespace

std::optional<Finding> check_budgets(const Fabric& fabric, ChipId chip) {
  const Executable& executable = fabric.executable(chip);
  const ChipSpec& spec = fabric.chip();
  const auto exhausted = [&](const std::string& need, const std::string& limit, std::string hint) {
    return Finding{
        .kind = FindingKind::kMemoryExhausted,
        .message = fmt::format("the kernel needs {}, and {}", need, limit),
        .hint = std::move(hint),
        .sites = {{chip, 0, "calls " + executable.kernel.name, executable.debug.sites[0]}}};
  };
  for (const std::unique_ptr<const CoreProgram>& program : executable.programs) {
    const CoreProgram::Needs& needs = program->needs;
    const SparseCoreSpec& sparse = spec.sparse_cores;
    const bool is_main = program->kind == CoreKind::kMain;
    const auto core_has = [&](const std::string& amount) {
      return fmt::format("a {} {} has {}", spec.name, is_main ? "core" : "subcore", amount);
    };
    if (const CoreCount used = program->cores_used(spec);
        !is_main &&
        (used.cores > sparse.cores_per_device || used.subcores > sparse.vector_subcores)) {
      Finding finding =
          exhausted(fmt::format("{} SparseCore(s) of {} subcore(s)", used.cores, used.subcores),
                    fmt::format("a {} device has {} of {}", spec.name, sparse.cores_per_device,
                                sparse.vector_subcores),
                    "choose a chip that has them, or give its file `sparse_cores`");
      finding.kind = FindingKind::kBadDevice;
      return finding;
    }
    const int64_t vmem = is_main ? spec.vmem_bytes_per_core : sparse.vmem_bytes;
    const int64_t smem = is_main ? spec.smem_bytes_per_core : sparse.smem_bytes;
    const int64_t vmem_limit =
        std::min(vmem, is_main ? executable.kernel.vmem_limit_bytes.value_or(vmem) : vmem);
    if (needs.vmem_bytes > vmem_limit) {
      return exhausted(describe_bytes(needs.vmem_bytes) + " of VMEM",
                       vmem_limit == vmem ? core_has(describe_bytes(vmem_limit))
                                          : "its vmem_limit_bytes is " + describe_bytes(vmem_limit),
                       name_largest_buffer(executable));
    }
    if (const int64_t left = (vmem - needs.vmem_bytes) * sparse.vector_subcores;
        needs.shared_vmem_bytes > left) {
      return exhausted(
          describe_bytes(needs.shared_vmem_bytes) + " of shared VMEM",
          fmt::format("the subcores of a {} SparseCore leave {}", spec.name, describe_bytes(left)),
          name_largest_buffer(executable));
    }
    // A TPU works through a value a register at a time, so VMEM is no bound on these.
    constexpr int64_t kMostValueBytes = int64_t{1} << 30;
    if (program->arena_bytes > kMostValueBytes) {
      return exhausted(describe_bytes(program->arena_bytes) + " for its values",
                       "drypod gives a core " + describe_bytes(kMostValueBytes),
                       "compute on smaller blocks, in a loop");
    }
    if (needs.smem_bytes > smem) {
      return exhausted(describe_bytes(needs.smem_bytes) + " of SMEM",
                       core_has(describe_bytes(smem)),
                       "keep the table in HBM, and copy in the part that a step needs");
    }
    if (needs.semaphores >= spec.semaphores_per_core) {
      return exhausted(fmt::format("{} semaphores", needs.semaphores + 1),
                       core_has(fmt::to_string(spec.semaphores_per_core)),
                       "reuse a semaphore once it has been waited for");
    }
  }
  int64_t hbm_bytes = 0;
  for (const devices::BufferInfo& buffer : executable.debug.buffers) {
    if (!buffer.is_on_core()) hbm_bytes += buffer.shape.product() * bit_width(buffer.type) / 8;
  }
  if (hbm_bytes > spec.hbm_bytes_per_device) {
    return exhausted(
        describe_bytes(hbm_bytes) + " of HBM",
        fmt::format("a {} device has {}", spec.name, describe_bytes(spec.hbm_bytes_per_device)),
        "shard its arrays over more chips");
  }
  return std::nullopt;
}

void check_leaks(const Fabric& fabric, Port& core, devices::Outcome& outcome) {
  if (!fabric.is_checked()) return;
  const devices::DebugInfo& kernel = core.executable().debug;
  for (int32_t semaphore = 0; semaphore < kernel.semaphore_count(); ++semaphore) {
    if (core.semaphores().state(semaphore).count == 0) continue;
    const devices::Lifetime lifetime = kernel.semaphore_array(semaphore).lifetime;
    if (lifetime == devices::Lifetime::kHandle) continue;
    // What was borrowed from later kernels is the checker's to settle.
    if (lifetime == devices::Lifetime::kExecution && core.semaphores().state(semaphore).count < 0)
      continue;
    merge_into(
        lifetime == devices::Lifetime::kKernel ? outcome.findings_at_exit : outcome.barrier_leaks,
        describe_leak(fabric, core, semaphore));
  }
}

void seal_results(const Fabric& fabric, Port& core, devices::Outcome& outcome) {
  const Executable& executable = core.executable();
  for (int32_t index = 0; index < std::ssize(executable.placements); ++index) {
    if (!executable.placements[index].is_wanted) continue;
    for (const auto& [bytes, origin] : core.buffer(index).seal()) {
      if (!fabric.is_checked()) continue;
      if (origin && origin->cause() == memory::kRace) {
        outcome.used_racy_reads.push_back(describe_origin(fabric, *origin));
        continue;
      }
      const std::string part = executable.debug.slice_name(
          index, {.offset = bytes.first, .run = bytes.end - bytes.first});
      merge_into(outcome.findings_at_exit, describe_output(fabric, origin, core.id().chip, part));
    }
  }
}

}  // namespace drypod::megacore
