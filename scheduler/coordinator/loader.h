#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "drypod/scheduler/recording.h"
#include "drypod/scheduler/runtime/hosting.h"
#include "drypod/scheduler/wire/messages.h"

namespace drypod::scheduler {

// Sends each host the kernels and command buffers that it needs, once, and has it forget them some
// time after their last handle is gone. Only the control loop may call it.
class Loader {
 public:
  // One host's part of a command buffer, without that of its inline devices.
  struct Share {
    std::variant<uint64_t, HostCommands> commands;  // as in Submit
    std::vector<uint32_t> slots;
  };
  struct Shares {
    std::map<HostId, Share> by_host;
    uint64_t dispatches = 0;
  };

  // The references outlive it.
  Loader(const Hosting& hosting, Outbox& outbox) : hosting_(hosting), outbox_(outbox) {}

  // Has the hosts keep the commands, and returns shares that name them by id. The reference is
  // valid until the next call.
  const Shares& load(const std::shared_ptr<const Recording>& recording);
  // Returns shares that hold the commands themselves. Only the kernels are kept.
  Shares partition(const Recording& recording);
  void load_kernels(const Recording& recording, const Command& command, HostId host);

 private:
  template <typename Key, typename Entry>
  struct WeakCache {
    std::map<std::weak_ptr<const Key>, Entry, std::owner_less<>> entries;
    size_t size_after_sweep = 0;

    // Calls `forget` for each entry whose key has expired, and removes it. It looks only when the
    // map has doubled, so that the cost for each entry is constant.
    template <typename Forget>
    void sweep(const Forget& forget);
  };
  struct LoadedKernel {
    ExecutableId id = 0;
    std::set<HostId> hosts;
  };

  const Hosting& hosting_;
  Outbox& outbox_;
  WeakCache<Kernel, LoadedKernel> kernels_;
  WeakCache<Recording, Shares> recordings_;
  uint64_t next_recording_ = 0;
};

}  // namespace drypod::scheduler
