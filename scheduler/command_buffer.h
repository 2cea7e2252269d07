#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "drypod/core/base/files.h"
#include "drypod/core/tensor/region.h"
#include "drypod/scheduler/recording.h"

namespace drypod::scheduler {

// A place in the binding table, which each submission fills with a buffer of that device.
struct Slot {
  int index = 0;
  ChipId device = 0;
};

// Some bytes of a buffer, or of the one that will be bound to a slot.
class Range {
 public:
  using Memory = std::variant<Buffer, Slot>;

  // NOLINTNEXTLINE(google-explicit-constructor): a buffer stands for all of its bytes.
  Range(const Buffer& buffer) : Range(buffer, 0, buffer.size()) {}
  Range(Memory memory, int64_t offset, int64_t size)
      : memory_(std::move(memory)), span_{.offset = offset, .size = size} {}
  // A strided range. Only `copy`, `send` and `receive` accept one.
  Range(Memory memory, const Region& region);

  ChipId device() const;

 private:
  friend class CommandBuffer;

  Memory memory_;
  Span span_;
};

// Records work for any number of devices. Each device runs its own commands one at a time, in the
// order recorded, so no barrier is needed. Devices wait for one another only in a receive, and in a
// dispatch whose kernels communicate; since all follow one order, that cannot deadlock. After a
// command fails, its device skips the rest, and so does each that was to get data from it.
//
// A method throws InputError, and records nothing, if its arguments do not fit each other. Only
// one thread may use it at a time; the Recording that it gives may be shared.
class CommandBuffer {
 public:
  struct Member {
    ChipId chip = 0;
    std::shared_ptr<const Kernel> kernel;
    std::vector<Range> bindings;    // as those of a `Part`
    std::string runtime_arguments;  // as `devices::Launch::Local` describes them
  };
  struct DispatchOptions {
    int first_position = 0;  // the logical device id of the first member
    // Barrier semaphores keep their counts only between dispatches of one submission and number.
    int32_t execution = 0;
  };
  // Data that has been sent, and must be received once.
  enum class Parcel : uint32_t {};

  enum class Label : uint32_t {};

  // Findings and profiles name this place for the commands that follow.
  Label label(Frame place);
  void label(Label earlier);

  // Repeats a pattern whose length divides the target's.
  void fill(std::span<const std::byte> pattern, const Range& target);
  // The bytes are copied now.
  void update(std::span<const std::byte> bytes, const Range& target);
  // Between any two devices. Ranges of one buffer must not overlap.
  void copy(const Range& source, const Range& target);
  // The halves of a copy between devices. The sender goes on at once; the receiver waits. A source
  // that `is_constant` does not change until the submission is over.
  Parcel send(const Range& source, ChipId to, bool is_constant = false);
  void receive(Parcel parcel, const Range& target);
  // Members are by logical device id; if their kernels communicate, they are a whole mesh.
  void dispatch(const std::vector<Member>& members, DispatchOptions options);
  void dispatch(const std::vector<Member>& members) { dispatch(members, {}); }

  // On the host device. `function` runs on that device's thread and may block, but a cluster cannot
  // close before it returns. An exception fails the submission.
  void call(std::string name, const std::vector<Range>& memory, command::Call::Function function);
  void read(std::shared_ptr<const File> file, int64_t offset, const Range& target);
  void write(const Range& source, std::shared_ptr<const File> file, int64_t offset);

  std::shared_ptr<const Recording> finish() &&;

 private:
  static void require_valid(const Range& range, ChipId device, bool may_be_strided = false);
  static void require_valid(const Member& member);
  Span span_of(const Range& range);
  void add(ChipId device, Command::Action action);

  Recording recording_;
  std::vector<Command> commands_;
  std::unordered_map<const void*, uint32_t> slots_of_buffers_;
  std::map<std::pair<int, ChipId>, uint32_t> slots_of_table_;
  std::set<Parcel> unreceived_;
};

}  // namespace drypod::scheduler
