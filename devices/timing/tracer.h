#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "drypod/devices/timing/trace.h"

namespace drypod::timing {

// Writes down what one processor does, in program order. Record a wait once, when it has passed.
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
  void transfer(const Transfer& transfer);
  void wait(const Wait& wait);
  // Scopes nest. Those that are left open end with the kernel.
  void enter_scope(Name name);
  void leave_scope();
  void keep(Lasting counter) { trace_.lasting.push_back(counter); }

  // For hardware that starts a transfer sooner than the emulator learns of it. Inserting at a
  // position moves every later position up by one.
  size_t position();
  void insert(size_t position, const Transfer& transfer);

  // Adds the trace to `bytes`, as `encode` does.
  void finish(std::string& bytes);

 private:
  // Finds the entries of a table by value.
  class Index {
   public:
    template <typename Entry>
    uint32_t find_or_add(std::vector<Entry>& table, const Entry& entry);

   private:
    std::vector<uint32_t> slots_;  // an entry's index plus one, by hash
  };

  void flush();
  void add(Step::Kind kind, uint32_t index);

  ProcessorTrace trace_;
  Work pending_;
  Index works_;
  Index signals_;
  Index transfers_;
  Index waits_;
};

}  // namespace drypod::timing
