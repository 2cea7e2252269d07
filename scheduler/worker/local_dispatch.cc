#include "drypod/scheduler/worker/local_dispatch.h"

#include <utility>

namespace drypod::scheduler {
namespace {

struct NoRun final : devices::Run {
  int cores() const override { return 0; }
  ChipId chip_of(int /*core*/) const override { return 0; }
  Status resume(int /*core*/) override { return Status::kFinished; }
  void deliver(const devices::Packet& /*packet*/) override {}
  devices::Outcome finish() override { return {}; }
};

}  // namespace

Job::Job(const Context& context, DispatchId id, devices::Device* device, devices::Launch launch,
         Executor::Task on_idle)
    : context_(context),
      is_doomed_(device == nullptr),
      counts_{id, std::vector<uint64_t>(context.outbox.hosts()),
              std::vector<uint64_t>(context.outbox.hosts())},
      run_(is_doomed_ ? std::make_unique<NoRun>() : device->start(std::move(launch), *this)),
      crew_{*run_, RunQueue(*run_, context.seed), std::move(on_idle)} {
  context.executor.add(crew_);
}

Job::~Job() { context_.executor.cancel(crew_); }

void Job::deliver(HostId from, const devices::Packet& packet) {
  run_->deliver(packet);
  count_received(from);
}

void Job::count_received(HostId from) {
  const std::scoped_lock lock(mutex_);
  ++counts_.received[from];
  is_reported_ = false;
}

void Job::on_drained(HostId peer) {
  std::unique_lock lock(mutex_);
  const auto cores = held_back_.extract(peer);
  lock.unlock();
  if (!cores) return;
  for (const int core : cores.mapped()) wake(core);
}

Executor::Progress Job::progress() {
  Executor::Progress progress = context_.executor.progress(crew_);
  const std::scoped_lock lock(mutex_);
  progress.is_idle &= held_back_.empty();
  return progress;
}

void Job::send_done(HostId to) {
  {
    const std::scoped_lock lock(mutex_);
    ++counts_.sent[to];
    is_reported_ = false;
  }
  context_.outbox.send(to, Done{counts_.dispatch, is_doomed_});
}

std::optional<Idle> Job::report() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(is_reported_, true)) return std::nullopt;
  return counts_;
}

Finished Job::finish(Completed& completed) {
  completed.packets_sent += packets_sent_;
  completed.dma_bytes_sent += dma_bytes_sent_;
  return {counts_.dispatch, run_->finish(), is_doomed_, run_->take_trace()};
}

void Job::wake(int core) { context_.executor.wake(crew_, core); }

void Job::send(devices::Packet packet) {
  const HostId to = context_.hosting.host_of(packet.semaphore.owner.chip);
  {
    const std::scoped_lock lock(mutex_);
    ++counts_.sent[to];
    ++packets_sent_;
    dma_bytes_sent_ += packet.data.size();
    is_reported_ = false;
  }
  context_.outbox.send(to, Forward{counts_.dispatch, std::move(packet)});
}

// The lock makes the link's next `on_drained` come after the core is noted.
bool Job::must_hold_back(ChipId chip, int core) {
  const HostId host = context_.hosting.host_of(chip);
  const std::scoped_lock lock(mutex_);
  if (!context_.outbox.congested(host)) return false;
  held_back_[host].insert(core);
  return true;
}

void Job::print(std::string text) {
  context_.outbox.send(kCoordinatorHost, Print{std::move(text)});
}

}  // namespace drypod::scheduler
