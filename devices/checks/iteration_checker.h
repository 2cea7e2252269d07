#pragma once

#include <map>

#include "drypod/devices/checks/access_set.h"
#include "drypod/devices/checks/inputs.h"
#include "drypod/devices/interface/probe.h"

namespace drypod::checks {

// The probe that holds one core's parallel iterations apart in HBM. They may run in any order, so
// none may read or write what another writes, whether by a DMA or through an aliased window.
class IterationChecker final : public devices::Probe {
 public:
  // Whether the kernel has an array that it concerns.
  static bool applies_to(const DebugInfo& kernel);

  // `kernel` must outlive it.
  IterationChecker(const DebugInfo& kernel, CoreId core) : kernel_(kernel), core_(core) {}

  void begin_iteration(int64_t number) override { iteration_ = number; }
  void transfer(const devices::Dma& dma) override;
  void visit_block(const memory::Ref& array, bool is_output, uint32_t site) override {
    add(array, is_output, site, 0);
  }
  void finish(Outcome& outcome, std::string& trace) override;

 private:
  static constexpr int64_t kSeveral = -1;

  struct Use {
    int64_t iteration;
    uint32_t site;
    uint64_t copy_key;
  };
  using Uses = AccessSet<Use>;

  void add(const memory::Ref& ref, bool writes, uint32_t site, uint64_t copy_key);

  const DebugInfo& kernel_;
  CoreId core_;
  int64_t iteration_ = 0;
  // By buffer.
  std::map<int32_t, Uses> reads_;
  std::map<int32_t, Uses> writes_;
  std::map<std::pair<uint32_t, uint32_t>, Finding> findings_;  // by their sites
};

}  // namespace drypod::checks
