#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "drypod/scheduler/call.h"
#include "drypod/scheduler/coordinator/coordinator.h"
#include "drypod/scheduler/journal.h"
#include "drypod/scheduler/runtime/executor.h"

namespace drypod::scheduler {

// Gathers calls into dispatches. Only the control loop may call it.
//
// Devices may reach kernels in different orders. So a communicating call joins a gang, and takes
// its place in the global order only when the whole mesh has come. When a call fails, its execution
// is marked: later calls in it are skipped, and the failure is raised on every chip at the next
// checkpoint, so that no chip is left waiting in one of XLA's own collectives.
class Rendezvous {
 public:
  // A gang that is still incomplete when no kernel has been called or has run for `timeout` is
  // reported as a deadlock. The references outlive it.
  Rendezvous(Coordinator& coordinator, Executor& executor, Journal& journal,
             std::chrono::milliseconds timeout);

  // The call must have been validated.
  void arrive(Call call);
  // Whether a call from this host waits for its gang. Other hosts' clients may be running ahead, so
  // their calls do not count.
  bool has_waiting_kernels() const;
  // Fails the executions that are under way, whose later calls are then skipped.
  void interrupt();

  // Fails the calls that are waiting, checkpoints too, and all that come later.
  void close(const Failure& failure);

 private:
  struct Gang {
    int64_t execution;
    int64_t key;
    int mesh_size;
    bool is_checkpoint;
    std::map<int, Call> calls;  // by position
  };
  struct FailedExecution {
    int64_t execution;
    Failure failure;
    int64_t key;              // of the call that failed first
    std::set<int> positions;  // that have failed, or skipped a call
    int64_t skipped_calls = 0;

    // Chips that have yet to make the failed call still do, so that its report is whole.
    bool lets_run(const Call& call) const {
      return call.key == key && !positions.contains(call.position);
    }
  };

  void launch(std::vector<Call> calls);
  void pass_checkpoint(std::vector<Call> calls);
  void fail_execution(const Call& call, const Failure& failure);
  FailedExecution* find_failed(int64_t execution);
  void skip(const Call& call, FailedExecution& failed);
  void release(const FailedExecution& failed, bool with_checkpoints);
  void watch();
  Finding describe_absence(const Gang& gang) const;

  Coordinator& coordinator_;
  Executor& executor_;
  Journal& journal_;
  std::chrono::milliseconds timeout_;

  std::list<Gang> gangs_;               // incomplete, oldest first
  std::deque<FailedExecution> failed_;  // the latest few
  std::optional<int64_t> last_execution_;
  Executor::Clock::time_point last_activity_;
  std::optional<Failure> closing_;
  bool is_watching_ = false;
};

}  // namespace drypod::scheduler
