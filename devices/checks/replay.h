#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "drypod/devices/checks/inputs.h"
#include "drypod/devices/checks/ordering.h"

namespace drypod::checks {

// The merged logs of one dispatch.
struct DispatchLog {
  std::vector<CoreLog> cores;  // sorted; each chip's core 0 is there
  Symbols symbols;
  std::optional<int> collective_id;  // names its barrier semaphore
  bool starts_with_barrier = false;
  // If set, it is given each log that has been unpacked, and throws if that is malformed.
  std::function<void(const CoreLog&)> validate;
  std::vector<std::string> histories;  // as in Outcome
};

// Call before a replay. Throws ClusterError.
void unpack_logs(DispatchLog& dispatch);

// The logs of consecutive dispatches of one execution, as an Ordering. Not thread-safe.
//
// Each core becomes a timeline with a step for each event, so an epoch is a position on it. A
// wait's amount becomes the running total that its semaphore must have received. Semaphores are
// distinct in each dispatch, except that dispatches with one collective id share their barrier
// semaphores, and those with one handle that semaphore. Extra steps make a chip's cores enter and
// leave each kernel together.
struct LogReplay {
  Ordering ordering;
  std::map<CoreId, uint32_t> timelines;
  std::vector<uint32_t> starts;    // by timeline: its position in epoch 0 of the first dispatch
  bool has_lowered_waits = false;  // another core lowers a semaphore that is waited on

  // Where a core is in an epoch of the first dispatch.
  Ordering::Point at(CoreId core, uint32_t epoch) const {
    const uint32_t timeline = timelines.at(core);
    return {timeline, starts[timeline] + epoch};
  }
  // Where a chip is about to enter the first dispatch.
  Ordering::Point entry(ChipId chip) const { return {timelines.at({chip, 0}), 0}; }
};

// A core that lowers its own semaphore raises the total of its later waits. Other negative signals
// count as nothing, which is the least that they can prove.
struct ReplayOptions {
  bool lowers_first = false;  // they raise the total of every wait instead, as far as it can be met
  bool repays_loans = false;  // a wait that borrowed needs the later kernels' signals themselves
};

// Returns nothing if some wait can never pass.
std::optional<LogReplay> replay_logs(std::span<const DispatchLog* const> dispatches,
                                     ReplayOptions options);

}  // namespace drypod::checks
