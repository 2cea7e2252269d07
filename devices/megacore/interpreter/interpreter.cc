#include "drypod/devices/megacore/interpreter/interpreter.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "drypod/core/base/share_work.h"
#include "drypod/devices/checks/iteration_checker.h"
#include "drypod/devices/megacore/interpreter/core_inspector.h"
#include "drypod/devices/simd/float_mode.h"

namespace drypod::megacore {
namespace {

using devices::Probe;
using Status = devices::Run::Status;

// In the units of an instruction's cost.
constexpr int64_t kTimeSlice = 500'000;
constexpr int64_t kLookaheadTime = 2'000'000;
constexpr double kShortestRange = 50'000;
constexpr size_t kMostLookaheadSignals = 64;

// The dynamic bounds are the first operands.
Dims grid_bounds(const Program& program, std::span<const Payload> bindings) {
  Dims bounds;
  size_t next = 0;
  for (const int64_t bound : program.grid.bounds) {
    int32_t given = 0;
    if (bound == mosaic::kDynamic) std::memcpy(&given, bindings[next++].data(), sizeof given);
    bounds.push_back(std::max<int64_t>({bound, given, 0}));
  }
  return bounds;
}

}  // namespace

CoreCount Program::cores_used(const ChipSpec& chip) const {
  if (kind == CoreKind::kMain) {
    return {is_idle || names_cores || grid.leading_parallel_axes > 0 ? chip.cores_per_device : 1,
            1};
  }
  const auto count = [&](std::optional<int> axis, int all) {
    return axis ? static_cast<int>(grid.bounds[*axis]) : is_idle ? std::max(all, 1) : 1;
  };
  return {count(grid.core_axis, chip.sparse_cores.cores_per_device),
          count(grid.subcore_axis,
                kind == CoreKind::kSparseVector ? chip.sparse_cores.vector_subcores : 1)};
}

// Two cores are compared with each other, which needs no doing if their blocks differ anyway.
std::vector<StepRange> Program::cut_grid(std::span<const Payload> bindings, int cores,
                                         int64_t most) const {
  const int axes = grid.independent_axes;
  if (axes == 0 || (cores > 1 && grid.leading_parallel_axes > axes)) return {};
  const Dims bounds = grid_bounds(*this, bindings);
  double steps = 1;
  for (const int64_t bound : bounds) steps *= static_cast<double>(bound);
  if (steps == 0 || steps > 0x1p40) return {};
  double cost = 0;
  for (const Instruction& instruction : code) cost += steps * instruction.cost;
  int64_t units = 1;
  for (int axis = 0; axis < axes; ++axis) units *= bounds[axis];
  const int64_t steps_of_unit = bounds.product() / units;
  const auto count = static_cast<int64_t>(
      std::min(static_cast<double>(std::min(units, most)), cost / kShortestRange));
  std::vector<StepRange> ranges;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = units * i / count;
    ranges.push_back({first * steps_of_unit, (units * (i + 1) / count - first) * steps_of_unit});
  }
  return ranges;
}

std::unique_ptr<Core> Program::make_core(const Fabric& fabric, const CoreSetup& setup) const {
  return std::make_unique<Interpreter>(fabric, *this, setup);
}

Interpreter::Interpreter(const Fabric& fabric, const Program& program, const CoreSetup& setup)
    : Core(fabric, program, setup),
      program_(program),
      registers_(program, setup.arena),
      pipeline_(program, *this),
      grid_(setup.steps ? GridWalk(grid_bounds(program, setup.bindings), *setup.steps)
                        : GridWalk(program, grid_bounds(program, setup.bindings), setup.id,
                                   fabric.count(program.kind).cores)),
      threads_to_share_(setup.steps ? 0 : fabric.threads_to_share()) {
  const devices::DebugInfo& kernel = port_.executable().debug;
  if (fabric.is_checked() && grid_.varies_on(program.grid.parallel_axes) &&
      checks::IterationChecker::applies_to(kernel)) {
    attach(std::make_unique<checks::IterationChecker>(kernel, setup.id));
  }
  if (!fabric.launch().has_probes()) return;
  inspector_ = std::make_unique<CoreInspector>(*this);
  probes_.report(&Probe::begin, *inspector_);
}

// The loop is instantiated twice, so that it tests nothing extra when no probe follows `reach`.
template <typename Condition>
void Interpreter::run_while(const Condition& condition) {
  if (probes_.granularity() == Probe::Granularity::kNone) return interpret_while(condition);
  const bool reports_all = probes_.granularity() == Probe::Granularity::kInstructions;
  interpret_while([&] {
    if (!condition() || probes_.pauses()) return false;
    if (program_.block_at[pc_] != Program::kNoBlock || reports_all) {
      probes_.report(&Probe::reach, pc_, program_.code[pc_].site);
    }
    return true;
  });
}

template <typename Condition>
void Interpreter::interpret_while(const Condition& condition) {
  const simd::FloatMode mode;
  const Instruction* const code = program_.code.data();
  try {
    while (state_ == State::kRunning && condition()) {
      const Instruction& instruction = code[pc_++];
      faults_.set_site(instruction.site);
      time_left_ -= instruction.cost;
      if (registers_.is_tracking() && instruction.track) instruction.track(*this);
      instruction.run(*this);
    }
  } catch (const Halt&) {
    state_ = State::kHalted;
  }
}

// A remote DMA into an input's window must not land before the first fetch, which it is ordered
// after. Where that could happen, the core runs up to the body of its first step now.
void Interpreter::enter() {
  const auto is_exposed = [&](const Window& window) {
    return !window.is_output && port_.executable().debug.buffers[window.buffer].exposed;
  };
  if (!fabric_.has_several_kernels() && std::ranges::none_of(program_.windows, is_exposed)) return;
  run_while([&] { return pc_ < program_.body_start; });
}

Status Interpreter::resume() {
  dma_.advance();
  if (state_ == State::kBlocked) state_ = State::kRunning;
  time_left_ = kTimeSlice;
  run_while([&] { return time_left_ > 0; });
  if (state_ == State::kRunning) return Status::kRunnable;
  if (!dma_.is_idle()) return dma_.advance() ? Status::kRunnable : Status::kBlocked;
  return state_ == State::kBlocked || dma_.is_sending() ? Status::kBlocked : Status::kFinished;
}

void Interpreter::collect(devices::Outcome& outcome, std::string& trace) {
  faults_.collect(outcome);
  probes_.finish(outcome, trace);
  outcome.halted |= state_ == State::kHalted;
  if (state_ == State::kRunning) {
    outcome.blocked.push_back({.wait = faults_.here("runs this line"), .semaphore = {port_.id()}});
  }
  if (state_ != State::kBlocked) return;

  // Running on as if the wait had passed shows who is waiting for this core.
  devices::BlockedCore blocked = sync_.describe_wait();
  sync_.start_lookahead(blocked.would_signal);
  state_ = State::kRunning;
  time_left_ = kLookaheadTime;
  run_while([&] { return time_left_ > 0 && blocked.would_signal.size() < kMostLookaheadSignals; });
  outcome.blocked.push_back(std::move(blocked));
}

void Interpreter::look_ahead() {
  registers_.stop_tracking();
  sync_.note_progress();
  is_ahead_ = grid_.next();
  if (!is_ahead_) return jump(program_.body_start - 1);
  const Dims index = grid_.index();
  for (int axis = 0; axis < index.size(); ++axis) {
    registers_.scalar(program_.grid.indices_ahead[axis]) = static_cast<int32_t>(index[axis]);
  }
  pipeline_.open();
}

void Interpreter::next_step() {
  const std::optional<Dims> index =
      std::exchange(next_index_, is_ahead_ ? std::optional(grid_.index()) : std::nullopt);
  if (index) return begin_step(*index);
  if (is_ahead_) {
    pipeline_.prefetch_first_step();
    return jump(program_.head);
  }
  pipeline_.close();
  state_ = State::kFinished;
}

// A core never returns to its earlier indices on the leading parallel axes, and another core could
// have run those steps. So what they left in scratch is not this step's.
void Interpreter::begin_step(const Dims& index) {
  const Grid& grid = program_.grid;
  for (int axis = 0; axis < index.size(); ++axis) {
    registers_.scalar(grid.indices[axis]) = static_cast<int32_t>(index[axis]);
  }
  const int64_t share =
      number_on(std::span(grid.parallel_axes).first(grid.leading_parallel_axes), index);
  if (std::exchange(share_, share).value_or(share) != share && fabric_.is_checked()) {
    for (const int32_t buffer : program_.scratch) {
      const devices::BufferInfo& info = port_.executable().debug.buffers[buffer];
      if (info.moved) dma_.flush();
      if (!info.exposed && !info.is_shared_vmem() && !fabric_.has_several_kernels())
        port_.buffer(buffer).begin_iteration();
    }
  }
  pipeline_.begin_step(number_on(grid.parallel_axes, index), is_ahead_, registers_);
}

int64_t Interpreter::number_on(std::span<const int> axes, const Dims& index) const {
  uint64_t number = 0;
  for (const int axis : axes) number = number * grid_.bounds()[axis] + index[axis];
  return static_cast<int64_t>(number);
}

void Interpreter::end_sync(bool passed) {
  if (!passed) {
    --pc_;
    state_ = State::kBlocked;
  }
  follow_racy_transfers();
  if (fabric_.options().seed && !sync_.is_looking_ahead()) yield();
}

memory::View Interpreter::load(const memory::Ref& ref, std::byte* spare, const Register& result) {
  const memory::View elements =
      port_.read(ref, spare, faults_.site(), fabric_.is_checked() ? &loaded_ : nullptr);
  if (probes_.watches(ref.buffer)) {
    if (ref.in_bounds()) {
      probes_.report(&Probe::access, ref, false, faults_.site());
    } else if (const std::optional<memory::Ref> part = ref.existing_part()) {
      probes_.report(&Probe::access, *part, false, faults_.site());
    }
    follow_racy_load(ref, loaded_);
  }
  if (loaded_.any()) {
    registers_.start_tracking();
    probes_.report(&Probe::load_undefined);
  }
  if (registers_.is_tracking()) std::swap(registers_.taint(result), loaded_);
  return elements;
}

void Interpreter::store(const memory::Ref& ref, const memory::View& value,
                        const memory::Taint* taint) {
  if (!ref.in_bounds()) return store_existing_part(ref, value);
  announce_store(ref);
  port_.write(ref, value, taint);
}

void Interpreter::add(memory::Ref ref, const memory::View& addends, memory::Taint& taint) {
  if (!ref.in_bounds()) return faults_.report_overrun(ref, "adds to");
  ref.assumed.adds = true;
  announce_store(ref);
  port_.add(ref, addends, faults_.site(), fabric_.is_checked() ? &taint : nullptr);
}

void Interpreter::announce_store(const memory::Ref& ref) {
  claim(ref.buffer);
  faults_.note_write(ref.buffer);
  if (probes_.watches(ref.buffer)) probes_.report(&Probe::access, ref, true, faults_.site());
  sync_.note_progress();
}

// The call fails in any case, so what is undefined in the value is not followed.
void Interpreter::store_existing_part(const memory::Ref& ref, const memory::View& value) {
  faults_.report_overrun(ref, "writes");
  if (const std::optional<memory::Ref> part = ref.existing_part()) {
    store(*part, {value.data + dot(ref.existing_start(), value.strides), value.strides}, nullptr);
  }
}

// A buffer that another core can reach keeps its contents, since that core may already have written
// it.
void Interpreter::reset_buffer(int32_t index) {
  const devices::BufferInfo& info = port_.executable().debug.buffers[index];
  if (info.exposed || !info.is_on_core() || info.is_shared_vmem() || fabric_.has_several_kernels())
    return;
  memory::Buffer& buffer = port_.buffer(index);
  buffer.rebind(buffer.data(), memory::Origin::Reason::kScratch);
}

void Interpreter::share(int64_t parts, const std::function<void(int64_t)>& work) const {
  share_work(
      parts, threads_to_share_,
      [&](const std::function<void()>& task) { fabric_.environment().offer(task); },
      [&](int64_t part) {
        const simd::FloatMode mode;
        work(part);
      });
}

void Interpreter::print(std::string text) {
  sync_.note_progress();
  if (sync_.is_looking_ahead()) return;
  const std::string place = port_.executable().debug.place_in_mesh(position_);
  std::string who = place.empty() ? "" : fmt::format("chip {} ({})", port_.id().chip, place);
  if (program_.kind != CoreKind::kMain) who += (who.empty() ? "" : " ") + describe_core(port_.id());
  if (!who.empty()) text = who + ": " + text;
  fabric_.environment().print(std::move(text));
}

}  // namespace drypod::megacore
