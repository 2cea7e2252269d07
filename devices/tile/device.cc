#include <map>
#include <mutex>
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
        pool_(std::make_shared<MemoryPool>(ChipMemory::bytes_for_cores(geometry_))),
        dram_pool_(std::make_shared<MemoryPool>(ChipMemory::bytes_for_rest(geometry_))) {}

  std::shared_ptr<const devices::Executable> compile(KernelSpec spec) const override {
    return std::make_shared<Program>(std::move(spec), geometry_);
  }

  std::unique_ptr<devices::Run> start(devices::Launch launch,
                                      devices::Environment& environment) override {
    std::shared_ptr<const timing::Spec> costs;
    if (launch.is_traced) costs = std::make_shared<timing::Spec>(timing::Spec::of(chip_));
    std::vector<ChipMemory> memories;
    memories.reserve(launch.chips.size());
    for (const devices::Launch::Local& local : launch.chips) {
      const devices::MeshMember& member = launch.mesh[local.position];
      const bool is_launch = static_cast<const Program&>(*member.executable).is_launch();
      memories.push_back(memory_of(member.chip, launch.keeps_memory || is_launch));
    }
    return std::make_unique<Run>(geometry_, std::move(memories), options_, std::move(launch),
                                 std::move(costs), environment);
  }

 private:
  // A launch that does not keep memory frees what the chip had kept, and its run owns the new.
  ChipMemory memory_of(ChipId chip, bool is_kept) {
    std::unique_lock lock(mutex_);
    if (!is_kept) {
      kept_.erase(chip);
      lock.unlock();
      return {geometry_, pool_->take()};
    }
    if (const auto found = kept_.find(chip); found != kept_.end()) return found->second;
    return kept_.try_emplace(chip, geometry_, pool_->take(), dram_pool_->take()).first->second;
  }

  ChipSpec chip_;
  Geometry geometry_;
  devices::RunOptions options_;
  std::shared_ptr<MemoryPool> pool_;
  std::shared_ptr<MemoryPool> dram_pool_;
  std::mutex mutex_;
  std::map<ChipId, ChipMemory> kept_;
};

}  // namespace

std::unique_ptr<devices::Device> make_device(ChipSpec chip, devices::RunOptions options) {
  return std::make_unique<Device>(std::move(chip), options);
}

}  // namespace drypod::tile
