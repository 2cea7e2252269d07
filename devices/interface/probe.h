#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "drypod/devices/interface/dma.h"
#include "drypod/devices/interface/outcome.h"
#include "drypod/devices/memory/ref.h"

namespace drypod::devices {

class Inspector;

// Observes one instruction stream, and never changes what it does. The race checker, the timing
// model and tools such as a debugger are probes. Each overrides the events that concern it.
//
// Events come in program order, on whichever thread runs the core, and never two at once. Their
// arguments are valid only during the call. Sites, buffers and semaphores are indices into the
// kernel's DebugInfo; tile/machine/issuer.h says how a tile chip numbers the last two.
class Probe {
 public:
  enum class Granularity : uint8_t { kNone, kBasicBlocks, kInstructions };
  // A wait that has passed, or a read of a semaphore: it held at least `amount`.
  struct Wait {
    int32_t semaphore = 0;  // of the core's own
    int64_t amount = 0;
    std::optional<int64_t> taken;  // what it then lost; absent for a read
    uint32_t site = 0;
    std::string_view label;  // as a DMA's
  };
  // Work whose cost depends on more than the code that was reached.
  struct Work {
    enum class Kind : uint8_t {
      kDelay,         // `amount` nanoseconds
      kInstructions,  // `amount` RISC-V instructions
      // On one tile, for which `amount` bytes move from or to L1.
      kMatmul,
      kElementwise,
      kSpecialFunction,
      kPack,
    };
    Kind kind;
    int64_t amount = 0;
    int phases = 0;  // of a matmul
  };
  // A grid's pipeline starts to fetch a block of an array into a window's buffer, or to write it
  // back.
  struct BlockCopy {
    const memory::Ref& array;
    const memory::Ref& window;
    bool is_fetch = false;
    bool is_discarded = false;  // a write-back that takes time, but whose data nothing reads
    uint32_t site = 0;
  };

  enum class PipelineStage : uint8_t { kStepReady, kDrained };
  enum class LoopStage : uint8_t { kEntered, kEnteredWithCarry, kNextIteration, kLeft };

  virtual ~Probe() = default;

  // Asked once, when the probe is attached. It gets at least the calls of `reach` and `access` that
  // it asks for, and also those that another probe of the core does.
  virtual Granularity granularity() const { return Granularity::kNone; }
  virtual bool watches(int32_t /*buffer*/) const { return false; }

  // Before all else, if the launch has probes of its own.
  virtual void begin(Inspector& /*stream*/) {}
  // Asked before each instruction, at the granularity of kInstructions, and perhaps several times.
  // If it says yes, the stream ends its time slice there.
  virtual bool pauses() { return false; }

  // Before the stream runs: a semaphore that keeps its count from kernel to kernel under `key`.
  virtual void carry(int32_t /*semaphore*/, int32_t /*key*/, int64_t /*count*/) {}
  // The instruction at `pc` is about to run. A wait that blocks is reached again when it is
  // retried.
  virtual void reach(size_t /*pc*/, uint32_t /*site*/) {}
  // A load or store of the core itself.
  virtual void access(const memory::Ref& /*ref*/, bool /*writes*/, uint32_t /*site*/) {}
  // Some of what the last load gave is undefined.
  virtual void load_undefined() {}
  // The part of a load that may be masked which a select has let through.
  virtual void use(const memory::Ref& /*ref*/, uint32_t /*site*/) {}
  // The core adds to an element in the memory of `owner`, atomically.
  virtual void fetch_and_add(CoreId /*owner*/, const memory::Ref& /*ref*/, uint32_t /*site*/) {}
  // A DMA starts.
  virtual void transfer(const Dma& /*dma*/) {}
  virtual void signal(Address /*semaphore*/, int64_t /*amount*/, uint32_t /*site*/) {}
  virtual void wait(const Wait& /*wait*/) {}
  // The next wait passes on a count that a later kernel is to send.
  virtual void borrow(int32_t /*semaphore*/, int64_t /*amount*/, uint32_t /*site*/) {}
  // A scope ends, or another group of a union takes the memory.
  virtual void release_buffer(int32_t /*buffer*/, uint32_t /*site*/) {}
  virtual void release_semaphores(int32_t /*array*/, uint32_t /*site*/) {}
  virtual void work(const Work& /*work*/) {}
  virtual void copy_block(const BlockCopy& /*copy*/) {}
  // The pipeline waits for the copy into or out of a window's buffer.
  virtual void await_block(int32_t /*buffer*/) {}
  virtual void pipeline(PipelineStage /*stage*/) {}
  // The grid moves to other indices on its parallel axes, which `number` stands for.
  virtual void begin_iteration(int64_t /*number*/) {}
  // A window shows a block for the first time in this iteration.
  virtual void visit_block(const memory::Ref& /*array*/, bool /*is_output*/, uint32_t /*site*/) {}
  // Of a subcore's `parallel_loop`. These nest.
  virtual void parallel_loop(LoopStage /*stage*/) {}
  // The user's named scopes, which nest.
  virtual void enter_scope(std::string_view /*name*/) {}
  virtual void leave_scope() {}
  // The last call, once no core can run. The probe appends its results to either argument.
  virtual void finish(Outcome& /*outcome*/, std::string& /*trace*/) {}
};

// The probes of one instruction stream, to which it reports each event once. With none attached, an
// event costs a comparison. Only the thread that runs the core may call it.
class ProbeSet {
 public:
  explicit ProbeSet(size_t buffers) : is_watched_(buffers) {}

  // Ignores null.
  void attach(std::unique_ptr<Probe> probe) {
    if (!probe) return;
    granularity_ = std::max(granularity_, probe->granularity());
    for (int32_t i = 0; i < std::ssize(is_watched_); ++i) {
      if (probe->watches(i)) is_watched_[i] = 1;
    }
    probes_.push_back(std::move(probe));
  }

  // A hot path tests these before it builds an event.
  bool empty() const { return probes_.empty(); }
  Probe::Granularity granularity() const { return granularity_; }
  bool watches(int32_t buffer) const { return is_watched_[buffer] != 0; }
  bool pauses() const {
    return granularity_ == Probe::Granularity::kInstructions &&
           std::ranges::any_of(probes_, &Probe::pauses);
  }

  // As in `probes.report(&Probe::signal, semaphore, amount, site)`.
  template <typename... Parameters>
  void report(void (Probe::*event)(Parameters...),
              std::type_identity_t<Parameters>... arguments) const {
    for (const std::unique_ptr<Probe>& probe : probes_) (*probe.*event)(arguments...);
  }

  // Calls `Probe::finish`, and destroys the probes. Later events go nowhere.
  void finish(Outcome& outcome, std::string& trace) {
    report(&Probe::finish, outcome, trace);
    probes_.clear();
  }

 private:
  std::vector<std::unique_ptr<Probe>> probes_;
  std::vector<uint8_t> is_watched_;  // by buffer
  Probe::Granularity granularity_ = Probe::Granularity::kNone;
};

}  // namespace drypod::devices
