#include "drypod/devices/timing/op_order.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "drypod/core/base/error.h"

namespace drypod::timing {
namespace {

// A list scheduler. A transfer starts as soon as its operands exist, and queues for its carriers.
// The core takes the first op that is ready, and prefers those that a transfer is waiting for. It
// awaits a transfer when that should have ended, or when it has nothing else to do.
class Scheduler {
 public:
  explicit Scheduler(std::span<const PricedOp> ops) : ops_(ops), states_(ops.size()) {
    for (int32_t op = 0; op < std::ssize(ops); ++op) {
      for (const int32_t earlier : ops[op].message->after()) {
        if (earlier < 0 || earlier >= op) throw InputError("a module's ops are out of order");
        states_[earlier].users.push_back(op);
        states_[earlier].feeds_transfer |= ops[op].is_async();
        ++states_[op].missing;
      }
    }
  }

  std::vector<Action> order() && {
    for (int32_t op = 0; op < std::ssize(ops_); ++op) {
      if (ops_[op].message->after().empty()) make_ready(op);
    }
    while (!ready_.empty() || !in_flight_.empty()) {
      if (!in_flight_.empty() && (ready_.empty() || in_flight_.begin()->first <= now_)) {
        const auto [end, op] = in_flight_.extract(in_flight_.begin()).value();
        now_ = std::max(now_, end);
        states_[op].is_unawaited = true;
        release_users(op);
      } else {
        run(ready_.extract(ready_.begin()).value().second);
      }
    }
    for (int32_t op = 0; op < std::ssize(ops_); ++op) await(op);
    return std::move(actions_);
  }

 private:
  struct State {
    std::vector<int32_t> users;
    int missing = 0;
    bool feeds_transfer = false;
    bool is_unawaited = false;
  };

  void make_ready(int32_t op) {
    if (!ops_[op].is_async()) {
      ready_.emplace(!states_[op].feeds_transfer, op);
      return;
    }
    await_operands(op);
    actions_.push_back({Action::kStart, op});
    const Price& price = ops_[op].price;
    double start = now_;
    for (int carrier = 0; carrier < kCarriers; ++carrier) {
      if ((price.carriers >> carrier & 1U) != 0) start = std::max(start, free_at_[carrier]);
    }
    for (int carrier = 0; carrier < kCarriers; ++carrier) {
      if ((price.carriers >> carrier & 1U) != 0) free_at_[carrier] = start + price.load.seconds;
    }
    in_flight_.emplace(ops_[op].message->is_pipelined() ? now_ : start + price.load.seconds, op);
  }

  void run(int32_t op) {
    await_operands(op);
    if (ops_[op].is_transfer()) actions_.push_back({Action::kStart, op});
    actions_.push_back({ops_[op].is_transfer() ? Action::kAwait : Action::kRun, op});
    // A kernel's time is not known yet if it runs with its data, so the order never depends on it.
    if (!ops_[op].message->has_kernel()) now_ += ops_[op].price.load.seconds;
    release_users(op);
  }

  void await_operands(int32_t op) {
    for (const int32_t earlier : ops_[op].message->after()) await(earlier);
  }

  void await(int32_t op) {
    if (std::exchange(states_[op].is_unawaited, false)) actions_.push_back({Action::kAwait, op});
  }

  void release_users(int32_t op) {
    for (const int32_t user : states_[op].users) {
      if (--states_[user].missing == 0) make_ready(user);
    }
  }

  std::span<const PricedOp> ops_;
  std::vector<State> states_;
  std::set<std::pair<bool, int32_t>> ready_;
  std::set<std::pair<double, int32_t>> in_flight_;  // by the time at which each should end
  std::array<double, kCarriers> free_at_{};
  double now_ = 0;
  std::vector<Action> actions_;
};

}  // namespace

std::vector<Action> order_ops(std::span<const PricedOp> ops) { return Scheduler(ops).order(); }

}  // namespace drypod::timing
