#include "drypod/devices/megacore/chip/witness.h"

#include <fmt/format.h>

#include <utility>

namespace drypod::megacore {

using devices::Actor;

Witness::Witness(const Fabric& fabric, CoreId core)
    : fabric_(fabric),
      kernel_(fabric.program(core.chip).debug),
      core_(core),
      last_write_(kernel_.buffers.size()) {
  if (fabric.timing() != nullptr) timekeeper_ = std::make_unique<Timekeeper>(fabric, core);
  if (fabric.is_checked()) {
    recorder_.emplace(kernel_, core,
                      checks::Recorder::Company{.other_cores = fabric.cores_per_chip() > 1,
                                                .other_kernels = fabric.has_several_kernels()});
  }
}

Site Witness::here(std::string action) const {
  return {core_.chip, core_.core, std::move(action), kernel_.sites[site_]};
}

void Witness::start_write_back(const memory::Ref& ref, uint32_t site) {
  if (recorder_ && recorder_->watches(ref.buffer)) record(ref, true, Actor::kPipeline, site, true);
}

void Witness::transfer(const Transfer& transfer) {
  last_write_[transfer.destination.buffer] = transfer.site;
  if (timekeeper_) timekeeper_->transfer(transfer);
  if (!recorder_) return;
  const Actor actor = transfer.departure ? Actor::kRemoteDma : Actor::kLocalDma;
  accesses_.clear();
  const auto add = [&](const memory::Ref& ref, CoreId owner, bool writes) {
    if (!recorder_->watches(ref.buffer)) return;
    for (int i = 0; i < plane_count(ref); ++i) {
      accesses_.push_back(
          {address_of(owner, ref.buffer), plane_of(ref, i).region(), writes, actor, transfer.site});
    }
  };
  add(transfer.source, core_, false);
  add(transfer.destination, transfer.arrival.semaphore.owner, true);
  recorder_->transfer(accesses_, transfer.site, transfer.arrival, transfer.departure);
}

void Witness::halt(FindingKind kind, std::string message, std::string action, std::string hint) {
  findings_.push_back({.kind = kind,
                       .message = std::move(message),
                       .hint = std::move(hint),
                       .sites = {here(std::move(action))}});
  throw Halt{};
}

void Witness::halt_out_of_bounds(const memory::Violation& violation, std::string_view verb,
                                 std::string_view name) {
  const std::string range = violation.stop == violation.start + 1
                                ? fmt::format("index {}", violation.start)
                                : fmt::format("{}:{}", violation.start, violation.stop);
  halt(FindingKind::kOutOfBounds, fmt::format("an access to {} is out of bounds", name),
       fmt::format("{} {} at {} of axis {}, whose size is {}", verb, name, range, violation.dim,
                   violation.extent),
       violation.start < 0 ? "a negative index that is known only at run time does not wrap around"
                           : "clamp the index, or guard the access with pl.when");
}

void Witness::report_undefined(const memory::Origin& origin, std::string_view decision) {
  merge_into(findings_, {.kind = FindingKind::kUninitializedRead,
                         .message = fmt::format("an undefined value decides {}", decision),
                         .hint = "write the memory, or wait for the DMA that fills it, first",
                         .sites = {describe_origin(fabric_, origin),
                                   here(fmt::format("uses it for {}", decision))}});
}

void Witness::testify(devices::Outcome& outcome, std::string& trace) {
  if (timekeeper_) std::exchange(timekeeper_, nullptr)->finish(trace);
  for (Finding& finding : findings_) merge_into(outcome.findings, std::move(finding));
  findings_.clear();
  if (!recorder_) return;
  const auto symbols = [&](ChipId chip) -> const auto& { return fabric_.program(chip).debug; };
  for (Finding& race : recorder_->races().findings(symbols)) {
    merge_into(outcome.findings, std::move(race));
  }
  outcome.logs.push_back(recorder_->take_log());
  recorder_.reset();
}

void Witness::record(const memory::Ref& ref, bool writes, Actor actor, uint32_t site,
                     bool stays_in_flight) {
  for (int i = 0; i < plane_count(ref); ++i) {
    const devices::Access access{address_of(core_, ref.buffer), plane_of(ref, i).region(), writes,
                                 actor, site};
    if (stays_in_flight) {
      recorder_->start_pipeline_copy(access);
    } else {
      recorder_->access(access);
    }
  }
}

devices::Address Witness::address_of(CoreId core, int32_t buffer) const {
  return {{core.chip, kernel_.buffers[buffer].per_core ? core.core : 0}, buffer};
}

Site describe_origin(const Fabric& fabric, const memory::Origin& origin) {
  const devices::DebugInfo& kernel = fabric.program(origin.chip).debug;
  const std::string& name = kernel.buffers[origin.buffer].name;
  return {origin.chip, origin.core, fmt::format("uses a part of {} that was never written", name),
          kernel.sites[origin.site]};
}

}  // namespace drypod::megacore
