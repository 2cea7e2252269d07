#pragma once

#include "drypod/devices/tile/machine/issuer.h"
#include "drypod/devices/timing/spec.h"
#include "drypod/devices/timing/tracer.h"

namespace drypod::tile {

// The probe that writes one processor's trace for the timing model. Only its core's thread may
// call it.
class TimingProbe final : public devices::Probe {
 public:
  // `tensix` outlives it.
  TimingProbe(const timing::Spec::Tensix& tensix, CoreId processor)
      : tensix_(tensix), tracer_({processor.chip, processor.core, processor.subcore}) {}

  void transfer(const devices::Dma& dma) override;
  void signal(devices::Address semaphore, int64_t amount, uint32_t site) override;
  void wait(const Wait& wait) override;
  void work(const Work& work) override { tracer_.work(cost_of(work)); }
  void finish(devices::Outcome& /*outcome*/, std::string& trace) override { tracer_.finish(trace); }

 private:
  timing::Work cost_of(const Work& work) const;

  const timing::Spec::Tensix& tensix_;
  timing::Tracer tracer_;
};

}  // namespace drypod::tile
