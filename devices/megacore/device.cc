#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "drypod/devices/megacore/chip/run.h"
#include "drypod/devices/megacore/compiler/compile.h"
#include "drypod/devices/megacore/factory.h"
#include "drypod/devices/timing/spec.h"

namespace drypod::megacore {
namespace {

class Device final : public devices::Device {
 public:
  Device(ChipSpec chip, devices::RunOptions options) : chip_(std::move(chip)), options_(options) {}

  std::shared_ptr<const devices::Executable> compile(KernelSpec spec) const override {
    return compile_kernel(std::move(spec), options_.is_debugged);
  }

  std::unique_ptr<devices::Run> start(devices::Launch launch,
                                      devices::Environment& environment) override {
    std::vector<ChipState*> states;
    for (const devices::Launch::Local& local : launch.chips) {
      const std::scoped_lock lock(mutex_);
      states.push_back(&states_[launch.mesh[local.position].chip]);
    }
    const timing::Spec* const spec = launch.is_traced ? &timing_spec() : nullptr;
    return std::make_unique<Run>(chip_, spec, options_, std::move(launch), states, pool_,
                                 environment);
  }

 private:
  // A chip that is never profiled needs no timing constants.
  const timing::Spec& timing_spec() {
    const std::scoped_lock lock(mutex_);
    if (!timing_spec_) timing_spec_ = timing::Spec::of(chip_);
    return *timing_spec_;
  }

  ChipSpec chip_;
  devices::RunOptions options_;
  memory::Pool pool_;
  std::mutex mutex_;
  std::optional<timing::Spec> timing_spec_;
  std::map<ChipId, ChipState> states_;  // of the chips that have run
};

}  // namespace

std::unique_ptr<devices::Device> make_device(ChipSpec chip, devices::RunOptions options) {
  return std::make_unique<Device>(std::move(chip), options);
}

}  // namespace drypod::megacore
