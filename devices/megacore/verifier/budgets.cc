#include "drypod/devices/megacore/verifier/budgets.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drypod/core/base/text.h"
#include "drypod/devices/megacore/verifier/footprint.h"
#include "drypod/devices/megacore/verifier/reporter.h"
#include "drypod/devices/megacore/verifier/tiling.h"

namespace drypod::megacore::verifier {
namespace {

using mosaic::Space;

constexpr size_t kListedBuffers = 6;
// A TensorCore's kernel with tables of exactly its SMEM is reported to miss by about this much.
constexpr int64_t kReservedSmemBytes = 1024;

struct Limit {
  int64_t size;
  std::string origin;  // as in "its vmem_limit_bytes is 1 MiB"
  std::string repair;
};

class BudgetCheck {
 public:
  BudgetCheck(const Compilation& compilation, std::vector<Finding>& findings)
      : of_(compilation), is_main_(compilation.kind == CoreKind::kMain), findings_(findings) {}

  // The compiler gives up before it allocates registers if the buffers alone do not fit.
  VmemUse check_vmem(const Spills& spills) const {
    const Footprint buffers = footprint(Space::kVmem);
    const Limit limit = vmem_limit(0);
    const int64_t likely = buffers.size + spills.likely_bytes;
    if (likely > limit.size) {
      const bool is_by_spills = buffers.size <= limit.size;
      Finding& finding =
          report(buffers.size + spills.least_bytes > limit.size,
                 is_by_spills ? "about " + describe_bytes(likely) : describe_bytes(buffers.size),
                 "of VMEM", vmem_limit(buffers.size), buffers);
      if (spills.likely_bytes > 0) {
        finding.sites.insert(
            is_by_spills ? finding.sites.begin() : finding.sites.end(),
            site(spills.largest->site,
                 fmt::format("spills about {} of values from its registers{}",
                             describe_bytes(spills.likely_bytes), is_by_spills ? "" : " too")));
      }
    }
    return {buffers.size, spills.likely_bytes, limit.size};
  }

  // An array of several dimensions may be padded to tiles as in VMEM, which no report confirms.
  void check_smem() const {
    const Footprint tables = footprint(Space::kSmem);
    const int64_t capacity =
        is_main_ ? of_.chip.smem_bytes_per_core : of_.chip.sparse_cores.smem_bytes;
    const int64_t least = tables.size + (is_main_ && tables.size > 0 ? kReservedSmemBytes : 0);
    Footprint padded;
    for (Allocation table : tables.allocations) {
      if (is_main_) table.size = table.copies * tiled_bytes(table.type.element, table.type.shape);
      padded.add(std::move(table));
    }
    if (least > capacity) {
      report(true, describe_bytes(least), "of SMEM",
             {capacity, core_has(describe_bytes(capacity)),
              "keep the table in HBM, and copy in the part that a step needs"},
             tables);
    } else if (padded.size > capacity) {
      report(false, "about " + describe_bytes(padded.size), "of SMEM",
             {capacity, core_has(describe_bytes(capacity)),
              "flatten the table, so that its rows are not padded to 128"},
             padded);
    }
  }

  void check_semaphores() const {
    const Footprint arrays = footprint(Space::kSemaphores);
    const int64_t capacity = of_.chip.semaphores_per_core;
    if (arrays.size < capacity) return;
    report(true, fmt::to_string(arrays.size + 1), "semaphores",
           {capacity, core_has(fmt::to_string(capacity)),
            "reuse a semaphore once it has been waited for"},
           arrays);
  }

 private:
  Footprint footprint(Space space) const {
    return footprint_of(of_.module, of_.entry, of_.kind, of_.kernel, space);
  }

  std::string core_has(const std::string& amount) const {
    return fmt::format("a {} {} has {}", of_.chip.name, is_main_ ? "core" : "subcore", amount);
  }

  // The core's own size is what to tell of a need that no setting could meet.
  Limit vmem_limit(int64_t need) const {
    const int64_t capacity =
        is_main_ ? of_.chip.vmem_bytes_per_core : of_.chip.sparse_cores.vmem_bytes;
    const std::optional<int64_t> own = of_.kernel.vmem_limit_bytes;
    const std::optional<int64_t> flag = of_.settings.scoped_vmem_bytes;
    const int64_t scoped =
        own.value_or(flag.value_or(of_.chip.scoped_vmem_bytes.value_or(capacity)));
    const std::string shrink =
        "use smaller blocks, or give a window one buffer with pl.Buffered(1)";
    if (!is_main_ || std::max(scoped, need) >= capacity)
      return {capacity, core_has(describe_bytes(capacity)), shrink};
    const std::string origin = own    ? "its vmem_limit_bytes"
                               : flag ? "xla_tpu_scoped_vmem_limit_kib"
                                      : fmt::format("the default limit on {}", of_.chip.name);
    return {scoped, fmt::format("{} is {}", origin, describe_bytes(scoped)),
            fmt::format("{}; or raise vmem_limit_bytes in pltpu.CompilerParams, since {}", shrink,
                        core_has(describe_bytes(capacity)))};
  }

  Site site(uint32_t number, std::string action) const {
    return {.action = std::move(action), .stack = of_.module.sites[number], .kind = of_.kind};
  }

  // A window is described in the compiler's own terms too, for which JAX's tests look.
  std::string describe_allocation(const Allocation& allocation) const {
    if (allocation.type.space == Space::kSemaphores) {
      return fmt::format("holds {} in {}", allocation.size, allocation.name);
    }
    const std::string held =
        fmt::format("holds {} for {}", describe_bytes(allocation.size), allocation.name);
    if (!allocation.binding) return fmt::format("{}, {}", held, describe(allocation.type));
    const KernelSpec& kernel = of_.kernel;
    const bool is_input = kernel.is_operand(*allocation.binding);
    const ArraySpec& array = kernel.array(*allocation.binding);
    return fmt::format(
        "{0}, the {1} window allocation for operator {1} {2}. The window shape is {3}, while the "
        "full shape is {4}. This allocation {5}.",
        held, is_input ? "input" : "output",
        is_input ? allocation.operand : *allocation.binding - std::ssize(kernel.operands),
        describe(allocation.type), describe(array.type, array.shape),
        allocation.copies == 1 ? "is single buffered" : "has 2 buffering levels");
  }

  Finding& report(bool is_certain, const std::string& amount, std::string_view unit,
                  const Limit& limit, Footprint footprint) const {
    Finding& finding = findings_.emplace_back(Finding{
        .kind = FindingKind::kMemoryExhausted,
        .severity = is_certain ? Severity::kError : Severity::kWarning,
        .message = fmt::format("the kernel needs {} {}, and {}", amount, unit, limit.origin),
        .hint = limit.repair,
        .is_at_compile_time = true});
    std::vector<Allocation>& largest = footprint.allocations;
    std::ranges::stable_sort(largest, std::greater(), &Allocation::size);
    largest.resize(std::min(largest.size(), kListedBuffers));
    for (const Allocation& allocation : largest) {
      finding.sites.push_back(site(allocation.site, describe_allocation(allocation)));
    }
    return finding;
  }

  const Compilation& of_;
  bool is_main_;
  std::vector<Finding>& findings_;
};

}  // namespace

VmemUse check_budgets(const Compilation& compilation, const Spills& spills,
                      std::vector<Finding>& findings) {
  // The run reports a SparseCore that the chip lacks.
  if (compilation.kind != CoreKind::kMain && compilation.chip.sparse_cores.cores_per_device == 0)
    return {};
  const BudgetCheck check(compilation, findings);
  check.check_smem();
  check.check_semaphores();
  return compilation.kind == CoreKind::kSparseScalar ? VmemUse() : check.check_vmem(spills);
}

}  // namespace drypod::megacore::verifier
