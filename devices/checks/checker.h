#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "drypod/core/findings/finding.h"
#include "drypod/devices/checks/inputs.h"
#include "drypod/devices/checks/replay.h"

namespace drypod::checks {

// Turns the outcomes of communicating dispatches into findings. It keeps the last few logs of an
// execution, since a later kernel that reuses a barrier semaphore can send a signal that an earlier
// one takes. Not thread-safe.
class Checker {
 public:
  // Returns the findings of one dispatch, and of the previous execution if this begins another.
  // Dispatches must come in the order in which they ran. `dispatch.cores` is taken from the
  // outcome.
  std::vector<Finding> check(int64_t execution, DispatchLog dispatch, Outcome outcome);

  // Call when a kernel that is checked alone uses this barrier semaphore, since it may have taken
  // the counts that would be reported as leaks.
  void forget_barrier(int collective_id) { barrier_leaks_.erase(collective_id); }

  // Call when no more kernels can send what the execution's waits have borrowed. Returns a deadlock
  // unless the kernels since the first such wait, run without loans, all reach their ends.
  std::vector<Finding> settle_loans(int64_t execution);

  // Ends the current execution, and returns its unpaid loans and the counts that it left on barrier
  // semaphores.
  std::vector<Finding> end_execution();

 private:
  struct Recent {
    DispatchLog log;
    std::vector<Finding> races;
  };

  void add_loans(std::vector<BlockedCore> loans);
  std::vector<Finding> find_races_across_kernels();

  int64_t execution_ = 0;
  std::deque<Recent> recent_;
  std::vector<BlockedCore> loans_;                     // one for each core and line
  std::vector<DispatchLog> since_loan_;                // without their accesses
  std::map<int, std::vector<Finding>> barrier_leaks_;  // by collective id
};

// The findings of a dispatch by itself. Moves the outcome's logs to `dispatch.cores`.
std::vector<Finding> check_alone(DispatchLog& dispatch, Outcome& outcome);

}  // namespace drypod::checks
