#pragma once

#include <array>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "drypod/core/findings/finding.h"
#include "drypod/devices/interface/device.h"
#include "drypod/devices/tile/order/shadow_memory.h"

namespace drypod::tile {

inline constexpr std::array<std::string_view, abi::kProcessors> kProcessorNames{
    "BRISC", "NCRISC", "unpack", "math", "pack"};

// Something wrong that one processor does. Thrown if the processor cannot go on.
struct Fault {
  FindingKind kind;
  std::string message;  // the same each time that it happens at one line
  std::string action;
  std::string hint;
  Severity severity = Severity::kError;
};

// A processor, and a site in the kernel that it runs.
struct ProcessorSite {
  ProcessorIndex who;
  uint32_t site = 0;
};

// Gathers the findings of a run. Thread-safe.
class FindingCollector {
 public:
  // `launch` outlives it.
  FindingCollector(const devices::Launch& launch, CheckMode checks)
      : launch_(launch), checks_(checks) {}

  Site site_of(ProcessorSite where, const std::string& action) const;

  // Records a fault that stops its processor.
  void halt(ProcessorSite where, Fault fault);
  // `report` drops the fault if the checks are off, and this does not.
  void report_always(ProcessorSite where, Fault fault, std::vector<Site> others = {});
  void report(ProcessorSite where, Fault fault, std::vector<Site> others = {});
  // `name_place` is called only for the first race of a pair of lines. With an `excuse`, the race
  // is a warning, and that is its hint.
  void report_race(const Access& earlier, const Access& later,
                   const std::function<std::string()>& name_place, std::string_view excuse = {});

  // For a debugger: those that have come up since the last call, without their repeats.
  std::vector<Finding> take_new();

  // Call these two only once no core can run.
  bool is_halted() const { return is_halted_; }
  void collect(devices::Outcome& outcome);

 private:
  using RaceKey = std::tuple<uint32_t, Access::Kind, uint32_t, Access::Kind, bool>;

  const devices::Launch& launch_;
  CheckMode checks_;

  std::mutex mutex_;
  std::vector<Finding> findings_;
  std::map<RaceKey, Finding> races_;
  bool is_halted_ = false;
  size_t taken_ = 0;  // of `findings_`
  std::vector<const Finding*> new_races_;
};

}  // namespace drypod::tile
