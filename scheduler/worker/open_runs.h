#pragma once

#include <mutex>
#include <unordered_map>

#include "drypod/core/base/ids.h"
#include "drypod/devices/interface/device.h"

namespace drypod::scheduler {

// The runs that take packets from other hosts, for the thread that polls the transport to find.
// Thread-safe.
class OpenRuns {
 public:
  void add(DispatchId id, devices::Run& run) {
    const std::scoped_lock lock(mutex_);
    runs_[id] = &run;
  }

  // Afterwards the run is not called.
  void remove(DispatchId id) {
    const std::scoped_lock lock(mutex_);
    runs_.erase(id);
  }

  // As `Run::place`.
  Payload place(DispatchId id, const devices::Packet& packet, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto run = runs_.find(id);
    return run != runs_.end() ? run->second->place(packet, bytes) : Payload();
  }

 private:
  std::mutex mutex_;
  std::unordered_map<DispatchId, devices::Run*> runs_;
};

}  // namespace drypod::scheduler
