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
// time after their last handle is gone. Lives on the control loop.
class Loader {
 public:
  // One host's part of a command buffer, but for its inline devices.
  struct Share {
    std::variant<uint64_t, Script> script;
    std::vector<uint32_t> slots;
  };
  struct Shares {
    std::map<HostId, Share> by_host;
    uint64_t dispatches = 0;
  };

  // The references outlive it.
  Loader(const Hosting& hosting, Outbox& outbox) : hosting_(hosting), outbox_(outbox) {}

  // The hosts keep it, and the result, good until the next call, names it by number.
  const Shares& load(const std::shared_ptr<const Recording>& recording);
  // Loads only its kernels.
  Shares share_out(const Recording& recording);
  void load_kernels(const Recording& recording, const Command& command, HostId host);

 private:
  template <typename Key, typename Entry>
  struct Residents {
    std::map<std::weak_ptr<const Key>, Entry, std::owner_less<>> entries;
    size_t size_after_sweep = 0;

    // Calls `forget` for those that have expired, but only so often as keeps the cost constant.
    template <typename Forget>
    void sweep(const Forget& forget);
  };
  struct LoadedKernel {
    ExecutableId id = 0;
    std::set<HostId> hosts;
  };

  const Hosting& hosting_;
  Outbox& outbox_;
  Residents<Kernel, LoadedKernel> kernels_;
  Residents<Recording, Shares> recordings_;
  uint64_t next_recording_ = 0;
};

}  // namespace drypod::scheduler
