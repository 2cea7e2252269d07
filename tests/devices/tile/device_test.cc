#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "drypod/core/proto/text.h"
#include "drypod/core/proto/tile.pb.h"
#include "drypod/devices/interface/probe.h"
#include "drypod/devices/tile/factory.h"

namespace drypod::tile {
namespace {

using testing::ElementsAre;

// Adds its argument to a word of L1 and to a word of DRAM, and prints both.
constexpr const char* kAccumulate = R"(
void kernel_main() {
  const uint32_t in_l1 = 0x80000, copy = 0x90000;
  const uint64_t in_dram = get_noc_addr_from_bank_id<true>(3, 0x100000);
  const auto add = [](uint32_t address) {
    auto* const word = reinterpret_cast<uint32_t*>(address);
    return *word += get_arg_val<uint32_t>(0);
  };
  DPRINT << add(in_l1) << " ";
#ifdef USES_DRAM
  noc_async_read(in_dram, copy, 32);
  noc_async_read_barrier();
  DPRINT << add(copy);
  noc_async_write(copy, in_dram, 32);
  noc_async_write_barrier();
#endif
})";

class EventLog final : public devices::Probe {
 public:
  explicit EventLog(std::vector<std::string>& events) : events_(events) {}

  void transfer(const devices::Dma& dma) override { events_.emplace_back(dma.label); }
  void wait(const Wait& wait) override { events_.emplace_back(wait.label); }
  void finish(devices::Outcome& /*outcome*/, std::string& /*trace*/) override {
    events_.emplace_back("finish");
  }

 private:
  std::vector<std::string>& events_;
};

class TileDevice : public testing::Test, private devices::Environment {
 protected:
  TileDevice() {
    setenv("DRYPOD_CACHE_DIR", "", 1);
    const std::vector<ChipSpec> chips = known_chips();
    const ChipSpec& chip = *std::ranges::find(chips, "wormhole", &ChipSpec::name);
    target_ = make_target(chip);
    device_ = make_device(chip, {});
  }

  // Returns the kernel's runtime arguments. The kernel itself is kept for `run`.
  std::string specialize(const std::string& fields) {
    proto::tile::Program program;
    merge_text("kernels { reader {} " + fields + " }", "test", program);
    program.mutable_kernels(0)->set_source(kAccumulate);
    devices::Specialization made =
        target_->specialize({.family = Family::kTile, .module = program.SerializeAsString()}, "/");
    executable_ = device_->compile(std::move(made.kernel));
    return made.runtime_arguments.at(0);
  }

  // Returns what the kernel printed, or else the first finding.
  std::string run(const std::string& arguments, devices::Launch launch = {}, ChipId chip = 0) {
    launch.mesh = {{chip, executable_}};
    launch.chips = {{.position = 0, .runtime_arguments = arguments}};
    const std::unique_ptr<devices::Run> started = device_->start(std::move(launch), *this);
    for (int core = 0; core < started->cores(); ++core) {
      while (started->resume(core) == devices::Run::Status::kRunnable) continue;
    }
    const devices::Outcome outcome = started->finish();
    trace_ = started->take_trace();
    if (!outcome.findings.empty()) return outcome.findings[0].message;
    return printed_.substr(printed_.find(' ') + 1);
  }

  std::shared_ptr<const devices::Executable> executable_;
  std::string trace_;

 private:
  void wake(int /*core*/) override {}
  void send(devices::Packet /*packet*/) override {}
  bool must_hold_back(ChipId /*chip*/, int /*core*/) override { return false; }
  void print(std::string text) override { printed_ = std::move(text); }

  std::unique_ptr<devices::Target> target_;
  std::unique_ptr<devices::Device> device_;
  std::string printed_;
};

TEST_F(TileDevice, OneExecutableTakesTheArgumentsOfEachDispatch) {
  const std::string five = specialize("runtime_args: '5'");
  const std::string first_module = executable_->spec().module;
  const std::string seven = specialize("runtime_args: '7'");
  EXPECT_EQ(executable_->spec().module, first_module);
  EXPECT_EQ(run(five), "5 \n");
  EXPECT_EQ(run(seven), "7 \n");
}

TEST_F(TileDevice, ArgumentsForAnotherProgramAreAFinding) {
  const std::string for_two_cores = specialize("core_ranges: '0..1, 0' runtime_args: '5'");
  specialize("runtime_args: '5'");
  EXPECT_EQ(run(for_two_cores), "the runtime arguments do not fit the program");
  EXPECT_EQ(run("\xFF"), "the runtime arguments do not fit the program");
}

TEST_F(TileDevice, EachChipKeepsItsMemoryUntilALaunchDoesNotAskForIt) {
  const std::string five = specialize("defines: 'USES_DRAM' runtime_args: '5'");
  EXPECT_EQ(run(five, {.keeps_memory = true}), "5 5\n");
  EXPECT_EQ(run(five, {.keeps_memory = true}), "10 10\n");
  EXPECT_EQ(run(five, {.keeps_memory = true}, 1), "5 5\n");
  EXPECT_EQ(run(five), "a DRAM address lies in no tensor");
  EXPECT_EQ(run(five, {.keeps_memory = true}), "5 5\n");
}

TEST_F(TileDevice, AProbeSeesEachEventAndChangesNoTrace) {
  const std::string five = specialize("defines: 'USES_DRAM' runtime_args: '5'");
  run(five, {.is_traced = true, .keeps_memory = true});
  const std::string trace_alone = trace_;
  std::vector<std::string> events;
  const auto make_probe = [&](CoreId /*core*/) { return std::make_unique<EventLog>(events); };
  run(five, {.is_traced = true, .keeps_memory = true, .make_probe = make_probe});
  EXPECT_THAT(events, ElementsAre("read", "read barrier", "write", "write barrier", "write barrier",
                                  "finish"));
  EXPECT_FALSE(trace_.empty());
  EXPECT_EQ(trace_, trace_alone);
}

}  // namespace
}  // namespace drypod::tile
