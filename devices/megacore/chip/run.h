#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "drypod/devices/megacore/chip/chip_state.h"
#include "drypod/devices/megacore/chip/split_grid.h"
#include "drypod/devices/memory/pool.h"

namespace drypod::megacore {

// One dispatch on the chips of one host: their memory and their cores.
class Run final : public devices::Run {
 public:
  // `states` has an entry for each of the launch's chips. They, the references and `timing` outlive
  // the run. `timing` is null unless the launch is traced.
  Run(const ChipSpec& chip, const timing::Spec* timing, devices::RunOptions options,
      devices::Launch launch, std::span<ChipState* const> states, memory::Pool& pool,
      devices::Environment& environment);

  // The workers of a split grid count as further cores.
  int cores() const override { return real_cores() + (split_ ? split_->workers() : 0); }
  ChipId chip_of(int core) const override {
    return cores_[std::min(core, real_cores() - 1)]->port().id().chip;
  }
  Status resume(int core) override;
  void deliver(const devices::Packet& packet) override { fabric_.deliver(packet); }
  Payload place(const devices::Packet& packet, size_t bytes) override {
    return fabric_.place(packet, bytes);
  }
  Standstill standstill() const override;
  void lend() override;
  devices::Outcome finish() override;
  std::string take_trace() override { return std::move(trace_); }
  bool rewind() override;

 private:
  struct Chip {
    const devices::Launch::Local& local;
    ChipState& state;
    std::vector<ChipState::Persistent> persistent;
    std::vector<Core*> cores;
  };

  // One copy of a memory: its scratch, and the buffers that have been made in it.
  struct Memory {
    std::byte* scratch = nullptr;
    Buffers buffers;
  };
  // A chip's, by the first of the cores that share each.
  using Memories = std::map<std::pair<CoreId, devices::MemoryScope>, Memory>;

  int real_cores() const { return static_cast<int>(cores_.size()); }
  void add_chip(const devices::Launch::Local& local, ChipState& state);
  void add_core(const CoreProgram& program, CoreId id, const devices::Launch::Local& local,
                Memories& memories);
  std::shared_ptr<memory::Buffer> make_buffer(int32_t index, CoreId owner,
                                              const devices::Launch::Local& local, Memory& memory);
  std::byte* allocate(int64_t bytes);

  devices::Launch launch_;
  Fabric fabric_;
  std::vector<Chip> chips_;
  std::vector<ChipState> first_states_;  // by chip, if it is debugged
  memory::Pool& pool_;
  std::vector<Payload> memory_;
  std::vector<std::unique_ptr<Core>> cores_;  // chip by chip
  std::unique_ptr<SplitGrid> split_;
  std::vector<Finding> over_budget_;  // if there is any, no core runs
  std::string trace_;
};

}  // namespace drypod::megacore
