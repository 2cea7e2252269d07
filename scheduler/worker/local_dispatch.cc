#include "drypod/scheduler/worker/local_dispatch.h"

#include <utility>

#include "drypod/devices/history/history_probe.h"

namespace drypod::scheduler {
namespace {

// Stands in for a run that is skipped.
struct NoRun final : devices::Run {
  int cores() const override { return 0; }
  ChipId chip_of(int /*core*/) const override { return 0; }
  Status resume(int /*core*/) override { return Status::kFinished; }
  void deliver(const devices::Packet& /*packet*/) override {}
  devices::Outcome finish() override { return {}; }
};

// Turns the cores that have not finished into one finding. What they would have done is unknown.
void report_interruption(devices::Outcome& outcome) {
  outcome.halted = true;
  outcome.loans.clear();
  if (outcome.blocked.empty()) return;
  Finding finding{.kind = FindingKind::kInterrupted, .message = "the kernel was interrupted"};
  for (devices::BlockedCore& core : std::exchange(outcome.blocked, {})) {
    finding.sites.push_back(std::move(core.wait));
  }
  outcome.findings.push_back(std::move(finding));
}

}  // namespace

LocalDispatch::LocalDispatch(const Context& context, DispatchId id, devices::Device* device,
                             devices::Launch launch, Executor::Task on_idle)
    : context_(context),
      id_(id),
      upstream_failed_(device == nullptr),
      run_(start(device, std::move(launch))),
      cores_{*run_, RunQueue(*run_, context.options.seed), std::move(on_idle)} {
  handle_->dispatch = this;
  counts_.set_dispatch(id);
  counts_.mutable_sent()->Resize(context.outbox.hosts(), 0);
  counts_.mutable_received()->Resize(context.outbox.hosts(), 0);
  context.executor.add(cores_);
}

LocalDispatch::~LocalDispatch() {
  if (is_open_) context_.open_runs.remove(id_);
  context_.executor.cancel(cores_);
  const std::scoped_lock lock(handle_->mutex);
  handle_->dispatch = nullptr;
}

std::unique_ptr<devices::Run> LocalDispatch::start(devices::Device* device,
                                                   devices::Launch launch) {
  if (device == nullptr) return std::make_unique<NoRun>();
  if (context_.options.keeps_history && !launch.mesh.front().executable->spec().is_xla_collective)
    launch.make_first_probe = history::HistoryProbe::factory(context_.options.is_debugged);
  if (context_.debugger == nullptr) return device->start(std::move(launch), *this);
  return context_.debugger->start(id_, *device, std::move(launch), *this);
}

void LocalDispatch::open() {
  is_open_ = true;
  context_.open_runs.add(id_, *run_);
}

void LocalDispatch::deliver(HostId from, const devices::Packet& packet) {
  run_->deliver(packet);
  count_received(from);
}

void LocalDispatch::count_received(HostId from) {
  const std::scoped_lock lock(mutex_);
  ++counts_.mutable_received()->at(from);
  is_reported_ = false;
}

void LocalDispatch::on_drained(HostId peer) {
  std::unique_lock lock(mutex_);
  const auto cores = held_back_.extract(peer);
  lock.unlock();
  if (!cores) return;
  for (const int core : cores.mapped()) wake(core);
}

Executor::Progress LocalDispatch::progress() {
  if (is_interrupted_) return {.is_idle = true, .is_finished = true};
  Executor::Progress progress = context_.executor.progress(cores_);
  const std::scoped_lock lock(mutex_);
  progress.is_idle &= held_back_.empty() && sending_in_place_ == 0;
  return progress;
}

void LocalDispatch::lend() {
  if (!is_interrupted_ && progress().is_idle) run_->lend();
  forget_report();
}

void LocalDispatch::forget_report() {
  const std::scoped_lock lock(mutex_);
  is_reported_ = false;
}

void LocalDispatch::interrupt() {
  if (progress().is_finished) return;
  is_interrupted_ = true;
  context_.executor.cancel(cores_);
  context_.executor.post(cores_.on_idle);
}

void LocalDispatch::send_done(HostId to) {
  {
    const std::scoped_lock lock(mutex_);
    ++counts_.mutable_sent()->at(to);
    is_reported_ = false;
  }
  wire::Done done;
  done.set_dispatch(id_);
  done.set_upstream_failed(upstream_failed_);
  context_.outbox.send(to, std::move(done));
}

void LocalDispatch::report_idle() {
  const devices::Run::Standstill now = standstill();
  const std::scoped_lock lock(mutex_);
  counts_.set_has_finished_chip(now.has_finished_chip);
  counts_.set_can_borrow(now.can_borrow);
  if (!std::exchange(is_reported_, true)) context_.outbox.send(kCoordinatorHost, counts_);
}

Finished LocalDispatch::finish(wire::Completed& completed) {
  if (!is_silent_) {
    completed.set_packets_sent(completed.packets_sent() + packets_sent_);
    completed.set_dma_bytes_sent(completed.dma_bytes_sent() + dma_bytes_sent_);
  }
  if (std::exchange(is_open_, false)) context_.open_runs.remove(id_);
  devices::Outcome outcome = run_->finish();
  if (is_interrupted_) report_interruption(outcome);
  return {id_, std::move(outcome), upstream_failed_, run_->take_trace()};
}

void LocalDispatch::wake(int core) { context_.executor.wake(cores_, core); }

void LocalDispatch::send(devices::Packet packet) {
  const HostId to = context_.hosting.host_of(packet.semaphore.owner.chip);
  {
    const std::scoped_lock lock(mutex_);
    ++counts_.mutable_sent()->at(to);
    ++packets_sent_;
    dma_bytes_sent_ += packet.data.size();
    is_reported_ = false;
  }
  context_.outbox.send(to, Forward{id_, std::move(packet)});
}

// The transport may drop the payload on any thread, and under its own locks.
void LocalDispatch::send_in_place(devices::Packet packet, int core,
                                  const std::shared_ptr<std::atomic<bool>>& is_free) {
  {
    const std::scoped_lock lock(mutex_);
    ++sending_in_place_;
  }
  const auto on_dropped = [handle = handle_, core, is_free, memory = packet.data](void* /*data*/) {
    is_free->store(true);
    const std::scoped_lock lock(handle->mutex);
    if (handle->dispatch == nullptr) return;
    handle->dispatch->context_.executor.post([handle, core] {
      if (handle->dispatch != nullptr) handle->dispatch->on_sent(core);
    });
  };
  packet.data = Payload::adopt({packet.data.data(), on_dropped}, packet.data.bytes());
  send(std::move(packet));
}

void LocalDispatch::on_sent(int core) {
  wake(core);
  {
    const std::scoped_lock lock(mutex_);
    --sending_in_place_;
  }
  if (progress().is_idle) context_.executor.post(cores_.on_idle);
}

// Holding the lock across the test means that the link's next `on_drained` finds the core listed.
bool LocalDispatch::must_hold_back(ChipId chip, int core) {
  const HostId host = context_.hosting.host_of(chip);
  const std::scoped_lock lock(mutex_);
  if (!context_.outbox.congested(host)) return false;
  held_back_[host].insert(core);
  return true;
}

void LocalDispatch::print(std::string text) {
  if (!is_silent_) context_.outbox.print(std::move(text));
}

}  // namespace drypod::scheduler
