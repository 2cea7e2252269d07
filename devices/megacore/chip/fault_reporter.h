#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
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
  void note_write(int32_t buffer) {
    last_write_[buffer] = site_;
    if (executable_.is_lent(buffer)) report_write_to_operand(buffer);
    if (overhangs_[buffer]) report_write_to_overhang(buffer);
  }
  // Says whether a window holds a block that overhangs an input which XLA may keep in VMEM.
  void note_overhang(int32_t buffer, bool overhangs) { overhangs_[buffer] = overhangs; }
  uint32_t last_write(int32_t buffer) const { return last_write_[buffer]; }

  // Records an error at the current site, and throws Halt.
  [[noreturn]] void halt(FindingKind kind, std::string message, std::string action,
                         std::string hint = "");
  // `verb` is what the core does to `name`, such as "reads".
  [[noreturn]] void halt_out_of_bounds(const memory::Violation& violation, std::string_view verb,
                                       std::string_view name);
  // For a store or DMA that is out of bounds. Halts, unless the kernel has turned that check off.
  void report_overrun(const memory::Ref& ref, std::string_view verb);
  // `decision` is what an undefined value decides here, such as "a branch".
  void report_undefined(const memory::Taint& taint, std::string_view decision);
  // Records a finding that lets the core go on.
  void report(Finding finding) { merge_into(findings_, std::move(finding)); }

  // Moves the findings to `outcome`.
  void collect(devices::Outcome& outcome);

 private:
  // Two sites, and what is wrong between them.
  using Key = std::tuple<uint32_t, uint32_t, uint8_t>;

  // Counts a repeat, or else records `describe()`.
  template <typename Describe>
  void count_or_record(Key key, const Describe& describe);
  void report_write_to_operand(int32_t buffer);
  void report_write_to_overhang(int32_t buffer);

  const Fabric& fabric_;
  const Executable& executable_;
  const devices::DebugInfo& kernel_;
  CoreId core_;
  uint32_t site_ = 0;
  std::vector<uint32_t> last_write_;  // sites, by buffer
  std::vector<bool> overhangs_;       // by buffer

  std::vector<Finding> findings_;
  std::map<Key, Finding> repeated_;
  std::map<std::pair<ChipId, uint32_t>, Site> used_racy_reads_;
};

}  // namespace drypod::megacore
