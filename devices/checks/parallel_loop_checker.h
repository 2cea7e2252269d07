#pragma once

#include <map>
#include <vector>

#include "drypod/devices/checks/access_set.h"
#include "drypod/devices/checks/inputs.h"
#include "drypod/devices/interface/probe.h"

namespace drypod::checks {

// The probe that holds the iterations of a subcore's `parallel_loop` apart. The compiler may
// interleave them, so none may read or write what another writes, unless both only add to it.
//
// Iterations are numbered in the order in which they start, through all levels of nesting. So an
// access is another iteration's if its number lies between the first and the current iteration of
// some loop that is still running.
class ParallelLoopChecker final : public devices::Probe {
 public:
  // `kernel` must outlive it.
  ParallelLoopChecker(const DebugInfo& kernel, CoreId core) : kernel_(kernel), core_(core) {}

  bool watches(int32_t buffer) const override {
    return kernel_.buffers[buffer].is_in_parallel_loop;
  }
  void parallel_loop(LoopStage stage) override;
  void access(const memory::Ref& ref, bool writes, uint32_t site) override;
  void transfer(const devices::Dma& dma) override;
  void release_buffer(int32_t buffer, uint32_t /*site*/) override { uses_.erase(buffer); }
  void finish(Outcome& outcome, std::string& trace) override;

 private:
  enum Kind : uint8_t { kRead, kWrite, kAdd };

  struct Loop {
    int64_t first;
    int64_t current;
    bool has_carry;
  };
  struct Use {
    int64_t iteration;
    uint32_t site;
  };
  using Uses = AccessSet<Use>;

  // The running loop in one of whose earlier iterations this one lies, if any.
  const Loop* loop_past(int64_t iteration) const;
  void add(const memory::Ref& ref, Kind kind, uint32_t site);

  const DebugInfo& kernel_;
  CoreId core_;
  int64_t iteration_ = 0;
  std::vector<Loop> loops_;
  std::map<int32_t, std::array<Uses, 3>> uses_;                // by buffer and kind
  std::map<std::pair<uint32_t, uint32_t>, Finding> findings_;  // by their sites
};

}  // namespace drypod::checks
