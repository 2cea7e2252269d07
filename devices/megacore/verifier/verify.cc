#include "drypod/devices/megacore/verifier/verify.h"

#include "drypod/devices/megacore/mosaic/functions.h"
#include "drypod/devices/megacore/mosaic/import.h"
#include "drypod/devices/megacore/mosaic/upgrade.h"
#include "drypod/devices/megacore/verifier/budgets.h"
#include "drypod/devices/megacore/verifier/reporter.h"

namespace drypod::megacore::verifier {

Verdict verify_kernel(const KernelSpec& kernel, const ChipSpec& chip,
                      const CompilerSettings& settings) {
  mosaic::Module module = mosaic::import_module(kernel.module);
  mosaic::upgrade(module);
  mosaic::place_kernel(module, kernel.call_stack);
  Verdict verdict;
  Reporter reporter(module, chip.generation, settings.jax, verdict.findings);
  for (const auto& [kind, entry] : mosaic::find_entries(module)) {
    Spills spills;
    if (kind == CoreKind::kMain) {
      const Dataflow flow(module, *entry);
      for (const mosaic::Op* const op : flow.ops()) {
        check_addressing(*op, flow, reporter);
        check_types(*op, flow, reporter);
        check_shapes(*op, flow, reporter);
      }
      spills = spills_of(flow);
    }
    const VmemUse vmem =
        check_budgets({module, *entry, kind, kernel, chip, settings}, spills, verdict.findings);
    if (verdict.vmem.limit_bytes == 0) verdict.vmem = vmem;
  }
  return verdict;
}

}  // namespace drypod::megacore::verifier
