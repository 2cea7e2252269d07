#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "drypod/devices/timing/trace.h"

namespace drypod::timing {

// Records what one processor does, in program order. Record a wait once, when it has passed.
// Only the thread that is running the processor may call it.
class Tracer {
 public:
  explicit Tracer(ProcessorId id) : trace_{.id = id} {}

  ProcessorId id() const { return trace_.id; }
  // Searches the names so far, so a hot path should keep the result.
  Name name(std::string_view text);

  // Consecutive work is merged, so this is cheap enough for every instruction.
  void work(const Work& work) { pending_ += work; }
  void signal(const Signal& signal);
  void transfer(const TracedTransfer& transfer);
  void wait(const Wait& wait);
  // Scopes nest. Those that are left open end with the kernel.
  void enter_scope(Name name) { add(Step::kEnterScope, name); }
  void leave_scope() { add(Step::kLeaveScope, 0); }
  void persist(PersistentCounter counter) { trace_.persistent.push_back(counter); }

  // Adds the trace to `bytes`, as `encode` does.
  void finish(std::string& bytes);

 private:
  // Maps the bytes of each entry of a table to its index there. It is flat, since a node for each
  // entry would cost more than a small kernel does.
  template <typename Entry>
  using Index = boost::unordered_flat_map<std::array<char, sizeof(Entry)>, uint32_t>;

  template <typename Entry>
  static uint32_t intern(const Entry& entry, std::vector<Entry>& table, Index<Entry>& index);
  void flush();
  void add(Step::Kind kind, uint32_t index);

  ProcessorTrace trace_;
  Work pending_;
  Index<Work> works_;
  Index<Signal> signals_;
  Index<TracedTransfer> transfers_;
  Index<Wait> waits_;
};

}  // namespace drypod::timing
