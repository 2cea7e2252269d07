#include "drypod/devices/layouts/adapter.h"

#include <algorithm>
#include <utility>

#include "drypod/devices/layouts/relayout.h"
#include "drypod/devices/memory/pool.h"

namespace drypod::devices {
namespace {

bool is_row_major(const ArraySpec& array) { return array.layout == Layout::kRowMajor; }

struct AdaptedExecutable final : Executable {
  AdaptedExecutable(KernelSpec laid_out, std::shared_ptr<const Executable> plain)
      : laid_out(std::move(laid_out)), plain(std::move(plain)) {}

  const KernelSpec& spec() const override { return laid_out; }
  const DebugInfo& debug_info() const override { return plain->debug_info(); }
  bool starts_with_barrier() const override { return plain->starts_with_barrier(); }

  KernelSpec laid_out;
  std::shared_ptr<const Executable> plain;
};

// Gives the device row-major copies of the arrays, and lays the results out again at the end.
class AdaptedRun final : public Run {
 public:
  AdaptedRun(Device& device, memory::Pool& pool, Launch launch, Environment& environment) {
    for (Launch::Local& local : launch.chips) {
      adapt(launch.mesh[local.position].executable->spec(), local.bindings, pool);
    }
    for (Launch::Member& member : launch.mesh) {
      if (const auto* kernel = dynamic_cast<const AdaptedExecutable*>(member.executable.get())) {
        member.executable = std::shared_ptr(kernel->plain);
      }
    }
    run_ = device.start(std::move(launch), environment);
  }

  int cores() const override { return run_->cores(); }
  ChipId chip_of(int core) const override { return run_->chip_of(core); }
  Status resume(int core) override { return run_->resume(core); }
  void deliver(const Packet& packet) override { run_->deliver(packet); }
  Payload place(const Packet& packet, size_t bytes) override { return run_->place(packet, bytes); }
  Standstill standstill() const override { return run_->standstill(); }
  void lend() override { run_->lend(); }
  std::string take_trace() override { return run_->take_trace(); }
  bool rewind() override { return run_->rewind(); }

  Outcome finish() override {
    Outcome outcome = run_->finish();
    for (Result& result : results_) {
      const Layout layout = std::exchange(result.array.layout, Layout::kRowMajor);
      relayout(result.array, result.plain.data(), layout, result.laid_out.data());
    }
    return outcome;
  }

 private:
  struct Result {
    ArraySpec array;
    Payload plain;
    Payload laid_out;
  };

  void adapt(const KernelSpec& kernel, std::vector<Payload>& bindings, memory::Pool& pool) {
    for (int i = 0; i < kernel.bindings(); ++i) {
      const ArraySpec& array = kernel.array(i);
      if (is_row_major(array)) continue;
      const int64_t bytes = bytes_in(Layout::kRowMajor, array.type, array.shape);
      const int owner = kernel.owner_of(i);
      const Payload plain = owner != i ? bindings[owner] : pool.take(bytes);
      if (kernel.is_operand(i)) {
        relayout(array, bindings[i].data(), Layout::kRowMajor, plain.data());
      } else if (!array.is_unused) {
        results_.push_back({array, plain, bindings[i]});
      }
      bindings[i] = plain;
    }
  }

  std::vector<Result> results_;
  std::unique_ptr<Run> run_;
};

class Adapter final : public Device {
 public:
  explicit Adapter(std::unique_ptr<Device> device) : device_(std::move(device)) {}

  std::shared_ptr<const Executable> compile(KernelSpec spec) const override {
    if (std::ranges::all_of(spec.operands, is_row_major) &&
        std::ranges::all_of(spec.results, is_row_major)) {
      return device_->compile(std::move(spec));
    }
    KernelSpec plain = spec;
    for (ArraySpec& array : plain.operands) array.layout = Layout::kRowMajor;
    for (ArraySpec& array : plain.results) array.layout = Layout::kRowMajor;
    return std::make_shared<AdaptedExecutable>(std::move(spec), device_->compile(std::move(plain)));
  }

  std::unique_ptr<Run> start(Launch launch, Environment& environment) override {
    const auto is_adapted = [](const Launch::Member& member) {
      return dynamic_cast<const AdaptedExecutable*>(member.executable.get()) != nullptr;
    };
    if (std::ranges::none_of(launch.mesh, is_adapted)) {
      return device_->start(std::move(launch), environment);
    }
    return std::make_unique<AdaptedRun>(*device_, pool_, std::move(launch), environment);
  }

 private:
  std::unique_ptr<Device> device_;
  memory::Pool pool_;
};

}  // namespace

std::unique_ptr<Device> with_any_layout(std::unique_ptr<Device> device) {
  return std::make_unique<Adapter>(std::move(device));
}

}  // namespace drypod::devices
