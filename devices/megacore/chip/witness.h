#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "drypod/core/findings/finding.h"
#include "drypod/devices/checks/recorder.h"
#include "drypod/devices/interface/outcome.h"
#include "drypod/devices/megacore/chip/dma_engine.h"
#include "drypod/devices/megacore/chip/fabric.h"
#include "drypod/devices/megacore/chip/timekeeper.h"

namespace drypod::megacore {

// Thrown at a fault that a core cannot go on from.
struct Halt {};

// Follows one core for the checks and the timing model, and words its faults.
class Witness {
 public:
  Witness(const Fabric& fabric, CoreId core);

  // The site of the current instruction.
  uint32_t site() const { return site_; }
  void set_site(uint32_t site) { site_ = site; }
  Site here(std::string action) const;

  // Null unless the launch is traced.
  Timekeeper* timekeeper() { return timekeeper_.get(); }
  // Null if checks are off.
  checks::Recorder* recorder() { return recorder_ ? &*recorder_ : nullptr; }
  void access(const memory::Ref& ref, bool writes, devices::Actor actor, uint32_t site) {
    if (writes) last_write_[ref.buffer] = site;
    if (recorder_ && recorder_->watches(ref.buffer)) record(ref, writes, actor, site, false);
  }
  // A pipeline's write that the next fetch may overtake.
  void start_write_back(const memory::Ref& ref, uint32_t site);
  void transfer(const Transfer& transfer);
  uint32_t last_write(int32_t buffer) const { return last_write_[buffer]; }

  // Records an error at the current site, and throws Halt.
  [[noreturn]] void halt(FindingKind kind, std::string message, std::string action,
                         std::string hint = "");
  // `verb` is what the core does to `name`, such as "reads".
  [[noreturn]] void halt_out_of_bounds(const memory::Violation& violation, std::string_view verb,
                                       std::string_view name);
  void check_bounds(const memory::Ref& ref, std::string_view verb) {
    if (!ref.in_bounds()) halt_out_of_bounds(ref.violation, verb, kernel_.buffers[ref.buffer].name);
  }
  // `decision` is what an undefined value decides here, such as "a branch".
  void report_undefined(const memory::Origin& origin, std::string_view decision);

  // Adds what it has seen to `outcome` and `trace`, and stops recording.
  void testify(devices::Outcome& outcome, std::string& trace);

 private:
  void record(const memory::Ref& ref, bool writes, devices::Actor actor, uint32_t site,
              bool stays_in_flight);
  devices::Address address_of(CoreId core, int32_t buffer) const;

  const Fabric& fabric_;
  const devices::DebugInfo& kernel_;
  CoreId core_;
  uint32_t site_ = 0;
  std::optional<checks::Recorder> recorder_;
  std::unique_ptr<Timekeeper> timekeeper_;
  std::vector<uint32_t> last_write_;  // sites, by buffer
  std::vector<devices::Access> accesses_;
  std::vector<Finding> findings_;
};

// The first read of an undefined value, in words.
Site describe_origin(const Fabric& fabric, const memory::Origin& origin);

}  // namespace drypod::megacore
