#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "drypod/core/base/ids.h"
#include "drypod/core/base/payload.h"
#include "drypod/core/findings/finding.h"
#include "drypod/core/kernel/kernel_spec.h"
#include "drypod/devices/interface/debug_info.h"
#include "drypod/devices/interface/outcome.h"
#include "drypod/devices/memory/ref.h"
#include "drypod/devices/memory/taint.h"

// What a worker knows of an emulated device, and a device of its worker.
namespace drypod::devices {

// A compiled kernel. Immutable, so any number of runs may share it.
class Executable {
 public:
  virtual ~Executable() = default;

  virtual const KernelSpec& spec() const = 0;
  virtual const DebugInfo& debug_info() const = 0;
  // Whether every chip of the mesh has entered before any of them acts.
  virtual bool starts_with_barrier() const = 0;
};

// A signal, or a DMA with the signal that it ends in, on its way to a core.
struct Packet {
  CoreId from;
  uint32_t site = 0;
  Address semaphore;  // its owner is the target
  int64_t amount = 0;

  std::optional<memory::Ref> destination;
  // The elements, dense. If `undefined` is set, their mask follows.
  Payload data;
  std::optional<memory::Origin> undefined;
  // What a tile chip is to do with the data, in that device's own form.
  std::string command;
};

// A run's way to the worker. Thread-safe; no call blocks or calls back into the run.
class Environment {
 public:
  virtual ~Environment() = default;

  // Has `Run::resume` called for the core, again if it is being called now.
  virtual void wake(int core) = 0;
  // Sends to a chip of another host. Packets from one thread to one host stay in order.
  virtual void send(Packet packet) = 0;
  // Whether data for `chip` should be held back. If so, `core` is woken when it need not be.
  virtual bool must_hold_back(ChipId chip, int core) = 0;
  virtual void print(std::string text) = 0;
};

struct RunOptions {
  CheckMode checks = CheckMode::kOn;
  std::optional<uint64_t> seed;  // delays DMAs at random, and yields at every synchronisation
};

struct Launch {
  struct Member {
    ChipId chip;
    std::shared_ptr<const Executable> executable;
  };
  struct Local {
    int position;  // in `mesh`
    // One for each operand, then each result, of the size that the kernel's spec gives. A result
    // and the operand that it aliases are the same memory. All live until the run is destroyed.
    std::vector<Payload> bindings;
    // Values that may differ between dispatches of one executable, in the device's own encoding.
    std::string runtime_arguments;
  };

  int64_t execution = 0;
  // By logical device id. A kernel that does not communicate may run on any part of its mesh.
  std::vector<Member> mesh;
  int first_position = 0;    // the logical device id of mesh[0]
  std::vector<Local> chips;  // the members on this host
  bool is_traced = false;    // for the timing model
};

// One dispatch on the chips of one host. Its cores are numbered from 0, and all begin runnable.
// Once all of them have finished, it sends no more packets, whatever is delivered.
class Run {
 public:
  enum class Status : uint8_t { kRunnable, kBlocked, kFinished };

  virtual ~Run() = default;

  virtual int cores() const = 0;
  virtual ChipId chip_of(int core) const = 0;

  // Runs a core for a short while. Different cores may be resumed at the same time.
  virtual Status resume(int core) = 0;

  // Lands a packet from another host, at any time before `finish`. Throws ClusterError if it is
  // for no core of this run.
  virtual void deliver(const Packet& packet) = 0;

  // Called once, when nothing can run and nothing is in flight on any host. Results are final
  // after it.
  virtual Outcome finish() = 0;
  // After `finish`, if the launch is traced: what the cores did, as the timing model reads it.
  virtual std::string take_trace() { return {}; }
};

// The chips of one kind on one host, with the state that outlives a kernel. Thread-safe.
class Device {
 public:
  virtual ~Device() = default;

  // Throws InputError, naming the user's line where it can.
  virtual std::shared_ptr<const Executable> compile(KernelSpec spec) const = 0;

  // The launch's executables come from a device of this kind, and none of its chips is in another
  // run. `environment` outlives the run, and is not used before this returns.
  virtual std::unique_ptr<Run> start(Launch launch, Environment& environment) = 0;
};

}  // namespace drypod::devices
