#include "drypod/devices/megacore/chip/core.h"

#include <memory>

#include "drypod/devices/checks/access_logger.h"
#include "drypod/devices/checks/annotation_checker.h"
#include "drypod/devices/checks/parallel_loop_checker.h"
#include "drypod/devices/megacore/chip/timing_probe.h"

namespace drypod::megacore {

Core::Core(const Fabric& fabric, const CoreProgram& program, const CoreSetup& setup)
    : fabric_(fabric),
      position_(setup.position),
      port_(fabric.executable(setup.id.chip), setup.id, setup.number, setup.buffers,
            fabric.constants(), fabric.environment()),
      faults_(fabric, setup.id),
      prover_(!setup.steps && fabric.provers().contains(setup.id.chip)
                  ? std::make_unique<checks::CoreProver>(setup.id, fabric.provers())
                  : nullptr),
      probes_(port_.executable().debug.buffers.size()),
      dma_(port_, fabric),
      sync_(port_, fabric, faults_, probes_, dma_, prover_.get()) {
  if (const auto& make = fabric.launch().make_first_probe) probes_.attach(make(setup.id));
  if (fabric.timing() != nullptr) {
    probes_.attach(std::make_unique<TimingProbe>(fabric, program, setup.id));
  }
  if (fabric.is_checked()) {
    const devices::DebugInfo& kernel = port_.executable().debug;
    auto logger = std::make_unique<checks::AccessLogger>(
        kernel, setup.id,
        checks::AccessLogger::Sharing{fabric.has_several_cores(), fabric.has_several_kernels()},
        prover_.get());
    logger_ = logger.get();
    probes_.attach(std::move(logger));
    if (std::ranges::any_of(kernel.buffers, &devices::BufferInfo::is_annotated)) {
      probes_.attach(std::make_unique<checks::AnnotationChecker>(kernel, setup.id));
    }
    if (std::ranges::any_of(kernel.buffers, &devices::BufferInfo::is_in_parallel_loop)) {
      probes_.attach(std::make_unique<checks::ParallelLoopChecker>(kernel, setup.id));
    }
  }
  if (fabric.launch().make_probe) probes_.attach(fabric.launch().make_probe(setup.id));
}

uint32_t Core::epoch() const {
  return logger_ == nullptr || probes_.empty() ? 0 : logger_->epoch();
}

void Core::follow_racy_transfers() {
  if (logger_ == nullptr || probes_.empty()) return;
  for (const auto& [buffer, region, site] : logger_->racy_bytes()) {
    port_.buffer(buffer).mark(region, {port_.id(), site, buffer, memory::Origin::Reason::kRace});
  }
  logger_->racy_bytes().clear();
}

void Core::follow_racy_load(const memory::Ref& ref, memory::Taint& taint) {
  if (logger_ == nullptr || probes_.empty() || logger_->racy_bytes().empty()) return;
  memory::ByteSet racy(port_.buffer(ref.buffer).size());
  for (const auto& bytes : std::exchange(logger_->racy_bytes(), {}))
    racy.assign(bytes.region, true);
  const memory::Origin origin{port_.id(), faults_.site(), ref.buffer,
                              memory::Origin::Reason::kRace};
  if (!ref.in_bounds()) {
    taint.mark_all(ref.shape.product(), origin);
  } else if (mark_elements(ref, racy, true, memory::kRace, taint.mask)) {
    taint.add_origin(origin);
  }
}

void Core::evict_rivals(int32_t buffer) {
  claimed_.insert(buffer);
  for (const int32_t rival : port_.executable().placements[buffer].rivals) {
    if (claimed_.erase(rival) == 0) continue;
    probes_.report(&devices::Probe::release_buffer, rival, faults_.site());
    // Another core may already be filling it again.
    if (port_.executable().debug.buffers[rival].exposed) continue;
    dma_.flush();
    port_.buffer(rival).rebind(port_.buffer(rival).data(), memory::Origin::Reason::kOtherGroup);
  }
}

}  // namespace drypod::megacore
