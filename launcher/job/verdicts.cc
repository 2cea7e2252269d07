#include "drypod/launcher/job/verdicts.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/findings/messages.h"
#include "drypod/core/kernel/messages.h"
#include "drypod/core/proto/report.pb.h"
#include "drypod/core/proto/text.h"
#include "drypod/core/proto/verdict.pb.h"
#include "drypod/devices/megacore/verifier/verify.h"

namespace drypod::launcher {

namespace verifier = megacore::verifier;

std::string verify(const std::string& compilation) {
  proto::Compilation given;
  parse_json(compilation, "a kernel's description", given);
  verifier::CompilerSettings settings;
  std::copy_n(given.jax_version().begin(), std::min(given.jax_version_size(), 3),
              settings.jax.begin());
  if (given.has_scoped_vmem_bytes()) settings.scoped_vmem_bytes = given.scoped_vmem_bytes();
  const KernelSpec kernel = from_proto(given.kernel());
  verifier::Verdict verdict;
  try {
    verdict = verifier::verify_kernel(kernel, chip_from_message(given.chip()), settings);
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("drypod cannot read the kernel {}: {}", kernel.name, error.what()));
  }
  proto::Verdict out;
  findings_to_proto(verdict.findings, *out.mutable_findings());
  out.set_buffer_bytes(static_cast<double>(verdict.vmem.buffer_bytes));
  out.set_spill_bytes(static_cast<double>(verdict.vmem.spill_bytes));
  out.set_limit_bytes(static_cast<double>(verdict.vmem.limit_bytes));
  return to_json(out);
}

std::string record_verdict(const std::string& report, CheckMode checks,
                           scheduler::Journal& journal) {
  proto::Report given;
  parse_json(report, "a verdict", given);
  std::vector<Finding> findings = findings_from_proto(given.findings());
  if (checks == CheckMode::kOff) {
    std::erase_if(findings,
                  [](const Finding& each) { return each.severity == Severity::kWarning; });
  }
  proto::Report errors;
  findings_to_proto(journal.record(std::move(findings)), *errors.mutable_findings());
  journal.show_new_warnings();
  return to_json(errors);
}

}  // namespace drypod::launcher
