#pragma once

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>

#include "drypod/scheduler/wire/messages.h"

namespace drypod::scheduler {

// Finds when a dispatch over several hosts can never run again. Only the control loop may call it.
//
// A host whose cores are all blocked or finished reports how many packets it has sent to each host
// and received from each. Only a packet can wake it. Suppose that every host has reported, and that
// for each pair, the count sent equals the count received. Links keep order, so a packet that came
// after its receiver's report was also sent after its sender's, who must have been woken by an
// earlier such packet. There can be no first one, so the reports still hold, however old they are.
class QuiescenceDetector {
 public:
  // Takes the latest report of `from`, which is one of the dispatch's `hosts`. Returns whether the
  // dispatch is now quiescent. Each report has a count for every host of the job.
  bool add(HostId from, wire::Idle report, const std::set<HostId>& hosts) {
    std::map<HostId, wire::Idle>& reports = reports_[report.dispatch()];
    reports[from] = std::move(report);
    if (reports.size() < hosts.size()) return false;
    for (const auto& [sender, at_sender] : reports) {
      for (const auto& [receiver, at_receiver] : reports) {
        if (at_sender.sent(receiver) != at_receiver.received(sender)) return false;
      }
    }
    return true;
  }

  // Of a quiescent dispatch: whether a wait may pass on what a finished chip will send later.
  bool can_lend(DispatchId id) const {
    const auto any = [&](bool (wire::Idle::*holds)() const) {
      return std::ranges::any_of(reports_.at(id) | std::views::values, holds);
    };
    return any(&wire::Idle::has_finished_chip) && any(&wire::Idle::can_borrow);
  }

  void forget(DispatchId id) { reports_.erase(id); }

 private:
  std::unordered_map<DispatchId, std::map<HostId, wire::Idle>> reports_;
};

}  // namespace drypod::scheduler
