#include "execution.h"

#include "drypod/devices/checks/checker.h"

namespace drypod::fuzz {
namespace {

constexpr int64_t kMostBytes = 1 << 20;
constexpr int kMostRounds = 8;

struct NullEnvironment final : devices::Environment {
  void wake(int /*core*/) override {}
  void send(devices::Packet /*packet*/) override {}
  bool must_hold_back(ChipId /*chip*/, int /*core*/) override { return false; }
  void print(std::string /*text*/) override {}
};

}  // namespace

void execute(devices::Device& device, const std::shared_ptr<const devices::Executable>& kernel) {
  const KernelSpec& spec = kernel->spec();
  devices::Launch launch;
  for (ChipId chip = 0; chip < (spec.has_communication ? 4 : 1); ++chip) {
    std::vector<Payload> arrays;
    for (int i = 0; i < spec.bindings(); ++i) {
      if (spec.array(i).bytes() > kMostBytes) return;
      const int owner = spec.owner_of(i);
      arrays.push_back(owner == i ? Payload::zeroed(spec.array(i).bytes()) : arrays[owner]);
    }
    launch.mesh.push_back({chip, kernel});
    launch.chips.push_back({chip, std::move(arrays)});
  }
  NullEnvironment environment;
  const std::unique_ptr<devices::Run> started = device.start(std::move(launch), environment);
  bool is_moving = true;
  for (int round = 0; round < kMostRounds; ++round) {
    is_moving = false;
    for (int core = 0; core < started->cores(); ++core) {
      is_moving |= started->resume(core) == devices::Run::Status::kRunnable;
    }
  }
  if (is_moving) return;
  devices::Outcome outcome = started->finish();
  checks::DispatchLog log{.symbols = [&](ChipId) -> auto& { return kernel->debug_info(); }};
  checks::check_alone(log, outcome);
}

}  // namespace drypod::fuzz
