#include <utility>

#include "drypod/devices/tile/factory.h"
#include "drypod/devices/tile/machine/run.h"
#include "drypod/devices/timing/spec.h"

namespace drypod::tile {
namespace {

class Device final : public devices::Device {
 public:
  Device(ChipSpec chip, devices::RunOptions options)
      : chip_(std::move(chip)),
        geometry_(Geometry::of(chip_)),
        options_(options),
        pool_(std::make_shared<MemoryPool>(Chip::bytes_per_core(geometry_) * geometry_.cores())) {}

  std::shared_ptr<const devices::Executable> compile(KernelSpec spec) const override {
    return std::make_shared<Program>(std::move(spec), geometry_);
  }

  std::unique_ptr<devices::Run> start(devices::Launch launch,
                                      devices::Environment& environment) override {
    std::optional<timing::TensixCosts> costs;
    if (launch.is_traced) costs.emplace(timing::Spec::of(chip_));
    return std::make_unique<Run>(geometry_, *pool_, options_, std::move(launch), costs,
                                 environment);
  }

 private:
  ChipSpec chip_;
  Geometry geometry_;
  devices::RunOptions options_;
  std::shared_ptr<MemoryPool> pool_;
};

}  // namespace

std::unique_ptr<devices::Device> make_device(ChipSpec chip, devices::RunOptions options) {
  return std::make_unique<Device>(std::move(chip), options);
}

}  // namespace drypod::tile
