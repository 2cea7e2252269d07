#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "drypod/core/base/ids.h"
#include "drypod/core/base/payload.h"
#include "drypod/devices/interface/debug_info.h"
#include "drypod/devices/interface/executable.h"
#include "drypod/devices/interface/outcome.h"
#include "drypod/devices/interface/run_options.h"
#include "drypod/devices/memory/ref.h"
#include "drypod/devices/memory/taint.h"

// The interface between a worker and an emulated device.
namespace drypod::devices {

class Probe;

// A signal, or a DMA with the signal that it ends in, on its way to a core.
struct Packet {
  CoreId from;
  uint32_t site = 0;
  Address semaphore;  // its owner is the target
  int64_t amount = 0;

  std::optional<memory::Ref> destination;
  // The elements, dense. If `undefined` has the origins of a mask, that follows.
  Payload data;
  std::vector<memory::Origin> undefined;
  // What a tile chip is to do with the data, in that device's own form.
  std::string command;
  Stamp stamp;
};

// The services that a worker gives a run. Any thread may call them. None blocks or calls back into
// the run.
class Environment {
 public:
  virtual ~Environment() = default;

  // Schedules `Run::resume` for the core. If that is running now, it is called once more
  // afterwards.
  virtual void wake(int core) = 0;
  // Sends to a chip of another host. Packets from one thread to one host stay in order.
  virtual void send(Packet packet) = 0;
  // As `send`, for data that is the core's own memory. When nothing will read that any more,
  // `is_free` is set and `core` is woken. Until then the run does not count as blocked.
  virtual void send_in_place(Packet packet, int /*core*/,
                             const std::shared_ptr<std::atomic<bool>>& is_free) {
    packet.data = Payload::copy_of(packet.data.bytes());
    send(std::move(packet));
    is_free->store(true);
  }

  // Whether the link to `chip` is congested. If so, the caller keeps its data, and `core` is woken
  // when the link has drained.
  virtual bool must_hold_back(ChipId chip, int core) = 0;
  virtual void print(std::string text) = 0;

  // Offers a short task to a thread that has nothing else to do. It may run late, or never.
  virtual void offer(const std::function<void()>& /*task*/) {}
};

// What a device needs to start one dispatch.
struct Launch {
  using Member = MeshMember;
  struct Local {
    int position;  // in `mesh`
    // One for each operand, then each result, of the size that the kernel's spec gives. A result
    // and the operand that it aliases are the same memory. All live until the run is destroyed.
    std::vector<Payload> bindings;
    // Values that may differ between dispatches of one executable, in the device's own encoding.
    std::string runtime_arguments;
    // For each binding, or for none: its address where the caller keeps it. A later dispatch that
    // is given the same array has the same number, even if each works on a copy.
    std::vector<uint64_t> homes;
  };

  int64_t execution = 0;
  // By logical device id. A kernel that does not communicate may run on any part of its mesh.
  std::vector<Member> mesh;
  int first_position = 0;    // the logical device id of mesh[0]
  std::vector<Local> chips;  // the members on this host
  bool is_traced = false;    // for the timing model
  int threads = 1;           // of this host, that other work leaves for it
  // If set, each tile chip starts with the L1 and DRAM that the last such launch left, and keeps
  // them afterwards. Otherwise it discards what it had kept, starts from zeros, and holds no memory
  // once the run is destroyed.
  bool keeps_memory = false;
  // If set, `Device::start` calls it for each instruction stream, and attaches the probe that it
  // returns, if any. The run destroys its probes, at the latest when it is destroyed.
  std::function<std::unique_ptr<Probe>(CoreId)> make_probe;
  // The same, for a probe that must see each event before the checks do.
  std::function<std::unique_ptr<Probe>(CoreId)> make_first_probe;

  bool has_probes() const { return make_probe || make_first_probe; }
};

// One dispatch on the chips of one host. Its cores are numbered from 0, and all begin runnable.
// Once all have finished it sends no more packets, whatever is delivered.
//
// Any thread may call it. `deliver` and the `resume` of different cores may run at the same time;
// one core is resumed by one thread at a time, and `finish` overlaps no other call.
class Run {
 public:
  enum class Status : uint8_t { kRunnable, kBlocked, kFinished };

  virtual ~Run() = default;

  virtual int cores() const = 0;
  virtual ChipId chip_of(int core) const = 0;

  // Runs a core for one time slice, or until it blocks or ends. Never blocks the thread.
  virtual Status resume(int core) = 0;

  // Lands a packet from another host, at any time before `finish`. Throws ClusterError if it is
  // for no core of this run.
  virtual void deliver(const Packet& packet) = 0;

  // May return the memory that a packet's data is meant for, so that it is received there. The
  // packet has no data yet, and is the next that its sender's host delivers. Any thread may call it
  // at any time before `finish`.
  virtual Payload place(const Packet& /*packet*/, size_t /*bytes*/) { return {}; }

  // A dispatch ends on all of its chips together, but on hardware a chip that has finished goes on,
  // and may send what another still waits for. Such a wait can borrow its count from later kernels.
  struct Standstill {
    bool has_finished_chip = false;
    bool can_borrow = false;  // some core does wait for what a later kernel may signal
  };
  // These are called only while no core can run. `lend` lets each such wait pass.
  virtual Standstill standstill() const { return {}; }
  virtual void lend() {}

  // Called once, when nothing can run and nothing is in flight on any host, or after the caller has
  // stopped resuming the cores. It lists each unfinished core as blocked. Results are final after
  // it.
  virtual Outcome finish() = 0;
  // After `finish`, if the launch is traced: what the cores did, as the timing model reads it.
  virtual std::string take_trace() { return {}; }
  // After `finish`, on a device that is debugged: puts back what the chips keep between dispatches,
  // so that the launch can be started again. If it cannot, it returns false, and its inspectors
  // still show the state that the run ended in.
  virtual bool rewind() { return false; }
};

// Owns the chips of one kind on one host, and all their state that outlives a run. Thread-safe.
class Device {
 public:
  virtual ~Device() = default;

  // Throws InputError, naming the user's line where it can.
  virtual std::shared_ptr<const Executable> compile(KernelSpec spec) const = 0;

  // The launch's executables must come from a device of this kind, and each earlier run on its
  // chips must have finished. `environment` outlives the run, and is not used before this returns.
  // A launch that the chips cannot run gives a run that ends with a finding.
  virtual std::unique_ptr<Run> start(Launch launch, Environment& environment) = 0;
};

}  // namespace drypod::devices
