#pragma once

#include <string>
#include <vector>

#include "drypod/core/findings/finding.h"
#include "drypod/devices/interface/event_log.h"

namespace drypod::devices {

// A core that still waits when its dispatch ends.
struct BlockedCore {
  Site wait;
  Address semaphore;
  std::vector<Address> would_signal;  // found by running on as if its waits passed
  std::string hint;                   // what is probably missing, if the device can tell
};

// What the cores of one host, or of all, report once a dispatch can go no further.
struct Outcome {
  std::vector<Finding> findings;
  // These hold only if every core of every host ran to its end.
  std::vector<Finding> findings_at_exit;
  // These hold only if no later kernel of the execution takes the counts.
  std::vector<Finding> barrier_leaks;

  bool halted = false;  // a core stopped at a fault, which explains any blocked ones
  std::vector<BlockedCore> blocked;
  std::vector<CoreLog> logs;

  // Races whose second site is a read that was followed as an undefined value. Such a race is an
  // error only if its read is among the used ones, on any host.
  std::vector<Finding> racy_reads;
  std::vector<Site> used_racy_reads;
  // Waits that passed only because they borrowed from a later kernel.
  std::vector<BlockedCore> loans;
  // One for each stream, if they are kept. devices/history/history.h reads them.
  std::vector<std::string> histories;

  void append(Outcome other);
};

}  // namespace drypod::devices
