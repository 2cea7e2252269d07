#include "drypod/devices/megacore/chip/undefined_values.h"

#include <fmt/format.h>

namespace drypod::megacore {
namespace {

using memory::Origin;
using enum Origin::Reason;

// In `action` and `promise`, {0} is the buffer, {1} the value and {2} its supposed factor.
struct Wording {
  const char* action;
  const char* hint;
  const char* promise = "";
};

Wording wording_of(Origin::Reason reason) {
  switch (reason) {
    case kOutput:
      return {"uses a part of {0} that was never written",
              "an output's block starts undefined, even if it is aliased or was visited before; "
              "write all of it, and before reading it"};
    case kOperand:
      return {
          "uses a part of {0} that was never written",
          "lax.empty or an earlier kernel left this operand undefined; start from jnp.zeros, or "
          "mask it with jnp.where"};
    case kOverhang:
      return {"uses the part of a block of {0} that overhangs its array",
              "mask the overhang with jnp.where, pad the array, or choose a block that divides it"};
    case kTilePadding:
      return {"uses the padding past the end of {0}", "mask the padding with jnp.where"};
    case kMaskedOff:
      return {"uses a lane that the mask left out of a load from {0}",
              "such lanes are undefined; replace them with jnp.where"};
    case kLeftOver:
      return {"uses a part of {0} that only another parallel step wrote",
              "steps of a parallel axis cannot share scratch; write or mask all of it in each"};
    case kFalseMultiple:
      return {"calls {1} a multiple of {2}",
              "the compiler may drop the low bits; round the value, or promise less",
              "a value is no multiple of {2}, as pl.multiple_of promised"};
    case kOtherGroup:
      return {"reads {0}", "the groups share memory; read one only until another is written",
              "{0} is read while another group of its union holds the memory"};
    case kOtherIteration:
      return {"reads what another parallel step left in {0}",
              "they may run in any order, or on either core; make the axis \"arbitrary\", or fill "
              "the scratch in each step",
              "steps of a parallel axis depend on each other through {0}"};
    default:
      return {"uses a part of {0} that was never written",
              "scratch starts undefined; write it, or wait for the DMA that fills it, first"};
  }
}

std::string fill_in(const char* pattern, const Fabric& fabric, const Origin& origin) {
  const devices::DebugInfo& kernel = fabric.executable(origin.core.chip).debug;
  return fmt::format(fmt::runtime(pattern),
                     origin.reason == kFalseMultiple ? "" : kernel.buffers[origin.buffer].name,
                     origin.violation.start, origin.violation.extent);
}

// `consequence` is the message for a value that was never written.
Finding describe(const Fabric& fabric, const Origin& origin, std::string consequence) {
  const Wording wording = wording_of(origin.reason);
  Finding finding{.kind = FindingKind::kUninitializedRead,
                  .message = std::move(consequence),
                  .hint = wording.hint,
                  .sites = {describe_origin(fabric, origin)}};
  if (origin.load_site) {
    finding.message = "an undefined value decides an address";
    finding.sites.push_back(
        site_on(origin.core, "uses it for an address",
                fabric.executable(origin.core.chip).debug.sites[*origin.load_site]));
  } else if (origin.reason == kPastTheEnd) {
    finding = describe_out_of_bounds(origin.violation, "reads", fill_in("{0}", fabric, origin),
                                     finding.sites.front());
    finding.hint += "; such a load is harmless only if jnp.where discards its value";
    finding.core_went_on = true;
  } else if (origin.cause() == memory::kBrokenPromise) {
    finding.kind = FindingKind::kBrokenPromise;
    finding.message = fill_in(wording.promise, fabric, origin);
  }
  return finding;
}

}  // namespace

Finding describe_decision(const Fabric& fabric, const Origin& origin, std::string_view decides,
                          Site use) {
  Finding finding = describe(fabric, origin, fmt::format("an undefined value decides {}", decides));
  if (!origin.load_site) finding.sites.push_back(std::move(use));
  return finding;
}

Finding describe_output(const Fabric& fabric, const std::optional<Origin>& origin, ChipId chip,
                        const std::string& part) {
  const std::string message = "undefined values reach the output " + part;
  if (!origin) {
    return {.kind = FindingKind::kUninitializedRead,
            .severity = Severity::kWarning,
            .message = message,
            .hint = "write all of the output, or alias it with an input that holds the rest",
            .sites = {
                {chip, 0, "never writes some of " + part, fabric.executable(chip).debug.sites[0]}}};
  }
  Finding finding = describe(fabric, *origin, message);
  if (origin->cause() == memory::kUnwritten) finding.severity = Severity::kWarning;
  return finding;
}

Site describe_origin(const Fabric& fabric, const Origin& origin) {
  return site_on(origin.core, fill_in(wording_of(origin.reason).action, fabric, origin),
                 fabric.executable(origin.core.chip).debug.sites[origin.site]);
}

Finding describe_out_of_bounds(const memory::Violation& violation, std::string_view verb,
                               std::string_view name, Site site) {
  const std::string range = violation.stop == violation.start + 1
                                ? fmt::format("index {}", violation.start)
                                : fmt::format("{}:{}", violation.start, violation.stop);
  site.action = fmt::format("{} {} at {} of axis {}, whose size is {}", verb, name, range,
                            violation.dim, violation.extent);
  const char* hint = "clamp the index, or guard the access with pl.when";
  if (violation.start < 0)
    hint = "a negative index that is known only at run time does not wrap around";
  if (violation.stop < violation.start) hint = "the size is negative; clamp it at zero";
  return {.kind = FindingKind::kOutOfBounds,
          .message = fmt::format("an access to {} is out of bounds", name),
          .hint = hint,
          .sites = {std::move(site)}};
}

}  // namespace drypod::megacore
