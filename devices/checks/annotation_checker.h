#pragma once

#include <map>

#include "drypod/devices/checks/access_set.h"
#include "drypod/devices/checks/inputs.h"
#include "drypod/devices/interface/probe.h"

namespace drypod::checks {

// The probe that holds one core to the annotations of its references. What is loaded under
// `no_store` must never be stored to. Under `no_hazard_no_deps`, a load must not need an earlier
// store; any synchronisation between the two is taken to order them.
class AnnotationChecker final : public devices::Probe {
 public:
  // `kernel` must outlive it.
  AnnotationChecker(const DebugInfo& kernel, CoreId core) : kernel_(kernel), core_(core) {}

  bool watches(int32_t buffer) const override { return kernel_.buffers[buffer].is_annotated; }
  void access(const memory::Ref& ref, bool writes, uint32_t site) override;
  void transfer(const devices::Dma& /*dma*/) override { unordered_stores_.clear(); }
  void signal(Address /*semaphore*/, int64_t /*amount*/, uint32_t /*site*/) override {
    unordered_stores_.clear();
  }
  void wait(const Wait& /*wait*/) override { unordered_stores_.clear(); }
  void pipeline(PipelineStage /*stage*/) override { unordered_stores_.clear(); }
  void finish(Outcome& outcome, std::string& trace) override;

 private:
  using Sites = AccessSet<uint32_t>;

  void add(bool is_no_store, int32_t buffer, const Sites::Entry& store, const Sites::Entry& load);

  const DebugInfo& kernel_;
  CoreId core_;
  // By buffer.
  std::map<int32_t, Sites> stores_;
  std::map<int32_t, Sites> constant_loads_;
  std::map<int32_t, Sites> unordered_stores_;
  std::map<std::pair<uint32_t, uint32_t>, Finding> findings_;  // by their sites
};

}  // namespace drypod::checks
