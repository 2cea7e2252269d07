#pragma once

#include "drypod/devices/tile/machine/issuer.h"
#include "drypod/devices/timing/tensix_costs.h"
#include "drypod/devices/timing/tracer.h"

namespace drypod::tile {

// The probe that writes one processor's trace for the timing model. Only its core's thread may
// call it.
class TimingProbe final : public devices::Probe {
 public:
  // `costs` outlives it.
  TimingProbe(const timing::TensixCosts& costs, CoreId processor)
      : costs_(costs), tracer_({processor.chip, processor.core, processor.subcore}) {}

  void transfer(const devices::Dma& dma) override;
  void signal(devices::Address semaphore, int64_t amount, uint32_t site) override;
  void wait(const Wait& wait) override;
  void work(const Work& work) override;
  void finish(devices::Outcome& /*outcome*/, std::string& trace) override { tracer_.finish(trace); }

 private:
  const timing::TensixCosts& costs_;
  timing::Tracer tracer_;
};

}  // namespace drypod::tile
