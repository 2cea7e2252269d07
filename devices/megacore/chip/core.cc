#include "drypod/devices/megacore/chip/core.h"

#include <memory>

#include "drypod/devices/checks/access_logger.h"
#include "drypod/devices/megacore/chip/timing_probe.h"

namespace drypod::megacore {

Core::Core(const Fabric& fabric, const CoreProgram& program, const CoreSetup& setup)
    : fabric_(fabric),
      position_(setup.position),
      port_(fabric.executable(setup.id.chip), setup.id, setup.number, setup.buffers,
            fabric.environment()),
      faults_(fabric, setup.id),
      probes_(port_.executable().debug.buffers.size()),
      dma_(port_, fabric),
      sync_(port_, fabric, faults_, probes_, dma_) {
  if (fabric.timing() != nullptr) {
    probes_.attach(std::make_unique<TimingProbe>(fabric, program, setup.id));
  }
  if (fabric.is_checked()) {
    probes_.attach(std::make_unique<checks::AccessLogger>(
        port_.executable().debug, setup.id,
        checks::AccessLogger::Sharing{fabric.has_several_cores(), fabric.has_several_kernels()}));
  }
  if (fabric.launch().make_probe) probes_.attach(fabric.launch().make_probe(setup.id));
}

}  // namespace drypod::megacore
