#pragma once

#include <array>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "drypod/scheduler/call.h"

namespace drypod::launcher {

// One of XLA's collectives, as a built-in kernel that each group of partitions runs together. It
// sees a call's operands as one run of bytes, and so its results. Immutable, so thread-safe.
class Collective {
 public:
  // A partition's place in its group.
  struct Member {
    int group = -1;
    int position = 0;
    std::array<int32_t, 2> partners{-1,
                                    -1};  // of a permutation: where it sends, and who sends here
  };

  // `json` has "movement" (all_gather, all_to_all or permute), the "bytes" of the operands,
  // "groups" of partitions, and the "pairs" of a permutation. `source` gives the kernel's name and
  // stack. Throws InputError.
  Collective(const scheduler::CallSink& calls, const KernelSpec& source, std::string_view json);

  const std::shared_ptr<const scheduler::Kernel>& kernel() const { return kernel_; }
  int group_size() const { return group_size_; }
  // Throws InputError if the partition is in no group.
  const Member& member(int partition) const;

  // Returns the kernel's bindings. They borrow an array that is alone, and copy several.
  std::vector<Payload> bind(const Member& member, std::span<const Payload> operands,
                            std::span<const Payload> results) const;
  // Once the kernel has run, copies its result to `results`, unless it was borrowed from them.
  static void write_results(const Payload& result, std::span<const Payload> results);

 private:
  std::shared_ptr<const scheduler::Kernel> kernel_;
  std::vector<Member> members_;  // by partition
  int group_size_ = 0;
};

}  // namespace drypod::launcher
