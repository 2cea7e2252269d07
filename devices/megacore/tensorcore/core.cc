#include "drypod/devices/megacore/tensorcore/core.h"

#include <utility>

#include "drypod/devices/simd/float_mode.h"

namespace drypod::megacore {
namespace {

using Status = devices::Run::Status;

// In the units of an instruction's cost.
constexpr int64_t kTimeSlice = 500'000;
constexpr int64_t kRehearsalTime = 2'000'000;
constexpr size_t kMostRehearsedSignals = 64;

}  // namespace

Core::Core(const Fabric& fabric, Setup setup)
    : fabric_(fabric),
      position_(setup.position),
      port_(fabric.program(setup.id.chip), setup.id, setup.number, std::move(setup.buffers),
            fabric.environment()),
      registers_(program(), setup.arena),
      witness_(fabric, setup.id),
      dma_(port_, fabric),
      sync_(port_, fabric, witness_, dma_),
      pipeline_(port_, fabric, witness_, dma_),
      grid_(program(), setup.grid_bounds, setup.id.core, fabric.cores_per_chip()) {}

template <typename Condition>
void Core::run_while(const Condition& condition) {
  Timekeeper* const timekeeper = witness_.timekeeper();
  if (timekeeper == nullptr) return interpret_while(condition);
  interpret_while([&] {
    if (!condition()) return false;
    timekeeper->reach(pc_);
    return true;
  });
}

template <typename Condition>
void Core::interpret_while(const Condition& condition) {
  const simd::FloatMode mode;
  const Instruction* const code = program().code.data();
  try {
    while (state_ == State::kRunning && condition()) {
      const Instruction& instruction = code[pc_++];
      witness_.set_site(instruction.site);
      time_left_ -= instruction.cost;
      if (registers_.is_tracking() && instruction.track) instruction.track(*this);
      instruction.run(*this);
    }
  } catch (const Halt&) {
    state_ = State::kHalted;
  }
}

void Core::enter() {
  run_while([&] { return pc_ < program().body_start; });
}

Status Core::resume() {
  dma_.advance();
  if (state_ == State::kBlocked) state_ = State::kRunning;
  time_left_ = kTimeSlice;
  run_while([&] { return time_left_ > 0; });
  if (state_ == State::kRunning) return Status::kRunnable;
  if (!dma_.is_idle()) return dma_.advance() ? Status::kRunnable : Status::kBlocked;
  return state_ == State::kBlocked ? Status::kBlocked : Status::kFinished;
}

void Core::testify(devices::Outcome& outcome, std::string& trace) {
  witness_.testify(outcome, trace);
  outcome.halted |= state_ == State::kHalted;
  if (state_ != State::kBlocked) return;

  // Running on as if the wait had passed shows who is waiting for this core.
  devices::BlockedCore blocked = sync_.describe_wait();
  sync_.start_rehearsal(blocked.would_signal);
  state_ = State::kRunning;
  time_left_ = kRehearsalTime;
  run_while([&] { return time_left_ > 0 && blocked.would_signal.size() < kMostRehearsedSignals; });
  outcome.blocked.push_back(std::move(blocked));
}

void Core::next_step() {
  registers_.stop_tracking();
  sync_.note_progress();
  if (!grid_.next()) {
    pipeline_.close();
    state_ = State::kFinished;
    return;
  }
  const std::vector<Register>& indices = program().grid.indices;
  for (int axis = 0; axis < std::ssize(indices); ++axis) {
    registers_.scalar(indices[axis]) = static_cast<int32_t>(grid_.index(axis));
  }
  pipeline_.open();
}

void Core::synchronised(bool passed) {
  if (!passed) {
    --pc_;
    state_ = State::kBlocked;
  }
  if (fabric_.options().seed && !sync_.is_rehearsing()) yield();
}

memory::View Core::load(const memory::Ref& ref, std::byte* spare, const Register& result) {
  witness_.check_bounds(ref, "reads");
  witness_.access(ref, false, devices::Actor::kCore, witness_.site());
  const memory::View elements =
      port_.read(ref, spare, witness_.site(), fabric_.is_checked() ? &loaded_ : nullptr);
  if (loaded_.any()) registers_.start_tracking();
  if (registers_.is_tracking()) std::swap(registers_.taint(result), loaded_);
  return elements;
}

void Core::store(const memory::Ref& ref, const memory::View& value, const memory::Taint* taint) {
  witness_.check_bounds(ref, "writes");
  witness_.access(ref, true, devices::Actor::kCore, witness_.site());
  sync_.note_progress();
  port_.write(ref, value, taint);
}

// What another core can reach counts as existing for the whole kernel.
void Core::enter_scope(int32_t index) {
  const devices::BufferInfo& info = program().debug.buffers[index];
  if (info.exposed || !info.per_core || fabric_.has_several_kernels()) return;
  memory::Buffer& buffer = port_.buffer(index);
  buffer.rebind(buffer.data(), false);
}

void Core::require_defined(const Register& value, std::string_view decision) {
  if (!value || !registers_.taint(value).any()) return;
  witness_.report_undefined(registers_.taint(value).origin, decision);
}

void Core::print(std::string text) {
  sync_.note_progress();
  if (!sync_.is_rehearsing()) fabric_.environment().print(std::move(text));
}

}  // namespace drypod::megacore
