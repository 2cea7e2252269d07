#pragma once

#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "drypod/devices/history/visit_counter.h"
#include "drypod/scheduler/debugger/control.h"
#include "drypod/scheduler/debugger/ledger.h"

namespace drypod::scheduler {

// One instruction stream under the debugger. It follows the stream through a probe, and decides
// before each instruction whether the stream must pause.
//
// A breakpoint or a step stops the stream before the first instruction of a line. A write, a NaN or
// a finding stops it after the instruction, and the stop names that instruction's line.
class Tracee {
 public:
  // `control` outlives it.
  Tracee(Control& control, std::string place) : control_(control), place_(std::move(place)) {}

  // For `Launch::make_probe`. The tracee must outlive the probe.
  std::unique_ptr<devices::Probe> make_probe();
  // Call once the run has been set up. Until then the stream never pauses.
  void attach() { is_attached_ = true; }

  // While a dispatch runs again, it passes all that has stopped it before. With a visit, the stream
  // goes no further than that until `release`, unless it is stepped.
  void mute() { is_muted_ = true; }
  void hold_before(const proto::evidence::Visit& visit) { hold_ = {visit.site(), visit.number()}; }
  void release();
  bool is_held() const;

  // Call when its core returns. Stops at what leaves the stream with no next instruction.
  void end_slice();

  devices::Inspector& inspector() const { return *inspector_; }
  const Ledger& ledger() const { return ledger_; }
  void describe(debug::Stream& out) const;

 private:
  class Follower;

  Stack stack_at(uint32_t site, const std::vector<uint32_t>& call_sites) const;
  bool pauses();
  bool stops_after_instruction();
  bool stops_at_line();
  bool stops_at_findings();
  bool is_stepping() const { return control_.stepper() == this; }
  bool is_quiet() const { return is_muted_ && !is_stepping(); }
  void note_write(CoreId core, const memory::Ref& ref, uint32_t site);
  void stop(debug::Stop why, const char* reason, std::optional<uint32_t> site = {});

  Control& control_;
  std::string place_;
  devices::Inspector* inspector_ = nullptr;
  Ledger ledger_;
  history::VisitCounter visits_;
  bool is_attached_ = false;
  bool is_muted_ = false;
  std::optional<std::pair<uint32_t, uint64_t>> hold_;

  // The last that were looked at.
  uint32_t site_ = 0;
  std::vector<uint32_t> call_sites_;
  // Where lines are mixed: the breakpoints that have been hit since the last effect or loop.
  std::set<uint32_t> spent_;

  // Of the last instruction, until it has been looked at.
  size_t pc_ = 0;
  bool has_run_ = false;
  std::vector<devices::Inspector::Touch> touched_;
  std::optional<std::pair<debug::Stop, uint32_t>> write_;
};

}  // namespace drypod::scheduler
