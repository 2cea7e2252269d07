#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "drypod/devices/interface/probe.h"
#include "drypod/devices/megacore/chip/fabric.h"
#include "drypod/devices/timing/tracer.h"

namespace drypod::megacore {

// The probe that writes one core's trace for the timing model. Only the core's thread may call it.
class TimingProbe final : public devices::Probe {
 public:
  // The launch must be traced. The references outlive it.
  TimingProbe(const Fabric& fabric, const CoreProgram& program, CoreId core);

  Granularity granularity() const override { return Granularity::kBasicBlocks; }
  void carry(int32_t semaphore, int32_t key, int64_t count) override;
  void reach(size_t pc, uint32_t site) override;
  void transfer(const devices::Dma& dma) override;
  void signal(devices::Address semaphore, int64_t amount, uint32_t site) override;
  void wait(const Wait& wait) override;
  void work(const Work& work) override;
  void copy_block(const BlockCopy& copy) override;
  void await_block(int32_t buffer) override;
  void pipeline(PipelineStage stage) override;
  void enter_scope(std::string_view name) override { tracer_.enter_scope(tracer_.name(name)); }
  void leave_scope() override { tracer_.leave_scope(); }
  void finish(devices::Outcome& /*outcome*/, std::string& trace) override { tracer_.finish(trace); }

 private:
  void copy_kept_operands();
  int64_t bytes_moved(const memory::Ref& ref) const;
  int64_t bytes_moved(const devices::Dma& dma) const;
  timing::Place place_of(CoreId core, int32_t buffer) const;
  timing::Name name_transfer(const devices::Dma& dma);
  timing::Name name_of(int32_t buffer, const char* prefix);
  void spend(double cycles);

  const Fabric& fabric_;
  const Executable& executable_;
  const timing::Spec& spec_;
  std::span<const int32_t> block_at_;
  std::span<const timing::Work> prices_;
  CoreId core_;
  double issue_cycles_;  // of a DMA or signal
  timing::Tracer tracer_;

  std::vector<std::optional<timing::Name>> semaphore_names_;              // by array
  std::map<std::pair<int32_t, const char*>, timing::Name> buffer_names_;  // by buffer and prefix

  std::map<int32_t, timing::Wait> block_copies_;  // the latest, by the buffer of a window
  std::vector<timing::Wait> due_;  // before the next step, once its copies have started
};

}  // namespace drypod::megacore
