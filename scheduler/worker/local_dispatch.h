#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include "drypod/devices/interface/device.h"
#include "drypod/scheduler/runtime/executor.h"
#include "drypod/scheduler/runtime/hosting.h"
#include "drypod/scheduler/wire/messages.h"

namespace drypod::scheduler {

// A dispatch that is running on this host. It connects the run to the executor and to other
// hosts, and counts its packets. Only the control loop calls its own methods.
class Job final : private devices::Environment {
 public:
  struct Context {
    const Hosting& hosting;
    std::optional<uint64_t> seed;
    Executor& executor;
    Outbox& outbox;
  };

  // Starts the cores. `on_idle` is posted whenever none of them can run. With no device it is
  // doomed: it runs nothing, and only lets the other hosts' parts come to an end.
  Job(const Context& context, DispatchId id, devices::Device* device, devices::Launch launch,
      Executor::Task on_idle);
  // Stops the cores first.
  ~Job() override;

  void deliver(HostId from, const devices::Packet& packet);
  void count_received(HostId from);
  void on_drained(HostId peer);

  // Not idle while a core holds data back for a congested link.
  Executor::Progress progress();
  void send_done(HostId to);
  // While idle. Returns nothing if the last report still holds.
  std::optional<Idle> report();
  // Adds its traffic to `completed`.
  Finished finish(Completed& completed);

 private:
  void wake(int core) override;
  void send(devices::Packet packet) override;
  bool must_hold_back(ChipId chip, int core) override;
  void print(std::string text) override;

  Context context_;
  const bool is_doomed_;
  std::mutex mutex_;
  Idle counts_;
  bool is_reported_ = false;
  uint64_t packets_sent_ = 0;
  uint64_t dma_bytes_sent_ = 0;
  std::map<HostId, std::set<int>> held_back_;  // cores

  std::unique_ptr<devices::Run> run_;
  Executor::Crew crew_;
};

}  // namespace drypod::scheduler
