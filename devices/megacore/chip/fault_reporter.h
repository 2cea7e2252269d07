#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "drypod/devices/megacore/chip/fabric.h"

namespace drypod::megacore {

// Thrown at a fault that a core cannot go on from.
struct Halt {};

// Turns one core's faults into findings, and keeps them until the run ends. Only the core's thread
// may call it.
class FaultReporter {
 public:
  FaultReporter(const Fabric& fabric, CoreId core);

  // The site of the current instruction.
  uint32_t site() const { return site_; }
  void set_site(uint32_t site) { site_ = site; }
  Site here(std::string action) const;

  // The site that last wrote a buffer, which a finding gives for the pipeline's write-back.
  void note_write(int32_t buffer) { last_write_[buffer] = site_; }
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

  // Moves the findings to `outcome`.
  void collect(devices::Outcome& outcome);

 private:
  const Fabric& fabric_;
  const devices::DebugInfo& kernel_;
  CoreId core_;
  uint32_t site_ = 0;
  std::vector<uint32_t> last_write_;  // sites, by buffer

  std::vector<Finding> findings_;
};

// Describes the first read of an undefined value, for a finding.
Site describe_origin(const Fabric& fabric, const memory::Origin& origin);

}  // namespace drypod::megacore
