#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "drypod/devices/timing/op_order.h"
#include "drypod/devices/timing/task.h"

namespace drypod::timing {

// What each chip does in one run of an XLA module, with its loops unrolled. Immutable.
class ModulePlan {
 public:
  // One action. A long loop is unrolled to fewer turns, each of which stands for several.
  struct Item {
    Action action;
    float repeats = 1;
    int32_t start = 0;  // of an await: the item that started the transfer
  };

  // `kernels` has, for each kernel of a module without data, the tasks of one call. Throws
  // InputError if the message makes no sense.
  ModulePlan(const Hardware& hardware, proto::Module message,
             const std::vector<std::vector<Task>>& kernels);
  ModulePlan(const ModulePlan&) = delete;
  ModulePlan& operator=(const ModulePlan&) = delete;

  const proto::Module& message() const { return message_; }
  std::span<const ChipId> simulated_chips() const {
    return {message_.chips().data(), static_cast<size_t>(message_.simulated_partitions())};
  }
  // Of all its computations, one after another.
  const std::vector<PricedOp>& ops() const { return ops_; }
  const std::vector<Item>& items() const { return items_; }

  // Without data, its kernels are replayed at each call if that is little work, and these are the
  // tasks. Otherwise each was replayed once, by itself, and has that price ever after.
  const std::vector<Task>& tasks() const { return tasks_; }
  bool has_priced_kernels() const { return !priced_kernels_.empty(); }
  const proto::timing::Prediction& priced_kernel(int32_t kernel) const {
    return priced_kernels_[kernel];
  }

 private:
  struct Computation {
    int32_t first_op;
    std::vector<Action> actions;
    int64_t items = 0;
    double seconds = 0;  // a rough figure, for the order of the ops around its loop
  };

  int64_t turns_of(const proto::Module::Loop& loop) const;
  void unroll(const Computation& computation, int64_t turns, double repeats);
  void take_kernels(const Hardware& hardware, const std::vector<std::vector<Task>>& kernels);
  bool can_replay(const std::vector<std::vector<Task>>& kernels) const;

  proto::Module message_;
  std::vector<PricedOp> ops_;
  std::vector<Computation> computations_;
  std::vector<Item> items_;
  std::vector<Task> tasks_;
  std::vector<proto::timing::Prediction> priced_kernels_;
};

}  // namespace drypod::timing
