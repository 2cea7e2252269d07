#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "drypod/devices/interface/device.h"
#include "drypod/scheduler/debugger/agent.h"
#include "drypod/scheduler/runtime/executor.h"
#include "drypod/scheduler/runtime/hosting.h"
#include "drypod/scheduler/wire/messages.h"
#include "drypod/scheduler/worker/open_runs.h"

namespace drypod::scheduler {

// A dispatch that is running on this host. It connects the run to the executor and to other hosts,
// and counts its packets. Only the control loop may call it; its cores call it as their
// Environment, from any thread.
class LocalDispatch final : private devices::Environment {
 public:
  struct Context {
    const Hosting& hosting;
    devices::RunOptions options;
    Executor& executor;
    Outbox& outbox;
    OpenRuns& open_runs;
    DebugAgent* debugger = nullptr;
  };

  // Starts the cores. `on_idle` is posted whenever none of them can run. `device` is null if
  // earlier work has failed: then nothing runs, and it serves only to let the other hosts' parts
  // end.
  LocalDispatch(const Context& context, DispatchId id, devices::Device* device,
                devices::Launch launch, Executor::Task on_idle);
  // Blocks until none of its cores is running.
  ~LocalDispatch() override;

  void deliver(HostId from, const devices::Packet& packet);
  // Call once it has had every packet that has come so far. Later ones may be received in place.
  void open();
  void count_received(HostId from);
  void on_drained(HostId peer);

  // Not idle while a core holds data back for a congested link, or the transport reads its memory.
  Executor::Progress progress();
  // Only while it is idle.
  devices::Run::Standstill standstill() const { return run_->standstill(); }
  // As `Run::lend`, if it is idle. Either way, it will report again.
  void lend();
  // Stops the cores where they are, which may take a time slice. It then counts as finished.
  void interrupt();

  // For a dispatch that runs again: its lines have been printed, and its traffic counted.
  void silence() { is_silent_ = true; }
  // After `finish`, as `Run::rewind`.
  bool rewind() { return run_->rewind(); }

  void send_done(HostId to);
  // Makes the next `report_idle` count as a change.
  void forget_report();
  // Sends the coordinator its packet counts, if they have changed. Only while it is idle.
  void report_idle();
  // Called once, while it is idle for good. Adds its traffic to `completed`.
  Finished finish(wire::Completed& completed);

 private:
  // How a payload that the transport drops finds the dispatch, which may have ended.
  struct Handle {
    std::mutex mutex;
    LocalDispatch* dispatch = nullptr;
  };

  std::unique_ptr<devices::Run> start(devices::Device* device, devices::Launch launch);
  void on_sent(int core);

  void wake(int core) override;
  void send_in_place(devices::Packet packet, int core,
                     const std::shared_ptr<std::atomic<bool>>& is_free) override;
  void send(devices::Packet packet) override;
  bool must_hold_back(ChipId chip, int core) override;
  void print(std::string text) override;
  void offer(const std::function<void()>& task) override { context_.executor.post_to_pool(task); }

  Context context_;
  const DispatchId id_;
  const bool upstream_failed_;
  bool is_interrupted_ = false;
  bool is_open_ = false;
  bool is_silent_ = false;
  const std::shared_ptr<Handle> handle_ = std::make_shared<Handle>();
  std::mutex mutex_;
  wire::Idle counts_;
  bool is_reported_ = false;
  int sending_in_place_ = 0;
  uint64_t packets_sent_ = 0;
  uint64_t dma_bytes_sent_ = 0;
  std::map<HostId, std::set<int>> held_back_;  // the cores that wait for each congested link

  std::unique_ptr<devices::Run> run_;
  Executor::CoreGroup cores_;
};

}  // namespace drypod::scheduler
