#include "schedule_search.h"

#include <algorithm>
#include <bit>
#include <unordered_set>
#include <vector>

namespace drypod::checks::test {
namespace {

class Search {
 public:
  Search(const Program& program, bool in_order) : program_(program), in_order_(in_order) {
    for (const auto& [id, ops] : program.cores) cores_.push_back({.id = id, .ops = &ops});
    counts_.resize(cores_.size() * (kLanded + program.landed));
    for (Core& core : cores_) {
      for (const Op& op : *core.ops) add_op(core, op);
    }
    entered_.assign(cores_.back().id.chip + 1, program.starts_with_barrier ? 1 : 0);
  }

  Faults run() {
    visit();
    faults_.states = static_cast<int64_t>(seen_.size());
    return faults_;
  }

 private:
  // An access. Sets of them are masks of bits.
  struct Touch {
    Address buffer;
    uint64_t elements;
    bool writes;
    uint32_t line;
    uint64_t conflicts = 0;  // the earlier touches that it has not yet been seen to race with
  };
  struct Core {
    CoreId id;
    const std::vector<Op>* ops;
    std::vector<uint64_t> touches;  // by op
    std::vector<size_t> counts;     // by op: the semaphore that it names
    int64_t next = 0;
  };
  struct Dma {
    const Core* core;
    const Op* op;
    int64_t position;
    uint64_t read;
    uint64_t write;
    int64_t arrived;
    int64_t departed;
  };

  size_t count_of(CoreId owner, int32_t semaphore) const {
    const size_t core = std::ranges::find(cores_, owner, &Core::id) - cores_.begin();
    return core * (kLanded + program_.landed) + semaphore;
  }

  uint64_t add_touch(CoreId owner, const Slice& slice, bool writes, uint32_t line) {
    Touch touch{buffer_of(owner, slice), 0, writes, line};
    for (int64_t r = 0; r < slice.rows.size; ++r) {
      for (int64_t c = 0; c < slice.columns.size; ++c) {
        touch.elements |= uint64_t{1}
                          << ((slice.rows.start + r * slice.rows.step) * program_.shape[1] +
                              slice.columns.start + c * slice.columns.step);
      }
    }
    for (size_t i = 0; i < touches_.size(); ++i) {
      const Touch& other = touches_[i];
      if (other.buffer == touch.buffer && (other.elements & touch.elements) != 0 &&
          (other.writes || writes)) {
        touch.conflicts |= uint64_t{1} << i;
      }
    }
    touches_.push_back(touch);
    return uint64_t{1} << (touches_.size() - 1);
  }

  void add_op(Core& core, const Op& op) {
    const bool is_remote = op.kind == Op::Kind::kRemoteDma;
    const CoreId target = is_remote || op.kind == Op::Kind::kSignal ? op.target : core.id;
    uint64_t touch = 0;
    if (op.kind == Op::Kind::kLoad) touch = add_touch(core.id, op.source, false, op.line);
    if (op.kind == Op::Kind::kStore) touch = add_touch(core.id, op.destination, true, op.line);
    if (is_remote || op.kind == Op::Kind::kLocalDma) {
      dmas_.push_back({&core, &op, std::ssize(core.touches),
                       add_touch(core.id, op.source, false, op.line),
                       add_touch(target, op.destination, true, op.line), 0, 0});
    }
    core.touches.push_back(touch);
    core.counts.push_back(count_of(target, op.semaphore));
  }

  uint64_t state() const {
    uint64_t key = 0;
    for (const int64_t entered : entered_) key = 2 * key + entered;
    for (const Core& core : cores_) key = 16 * key + core.next;
    for (const Dma& dma : dmas_) key = 16 * key + 4 * dma.arrived + dma.departed;
    return key;
  }

  // Visits the state in which `progress` has gone up by one and a semaphore by `amount`.
  void move(int64_t& progress, size_t count, int64_t amount) {
    ++progress;
    counts_[count] += amount;
    visit();
    counts_[count] -= amount;
    --progress;
  }

  bool is_held_up(const Dma& dma, int64_t Dma::* progress) const {
    if (!in_order_ || dma.op->kind != Op::Kind::kRemoteDma) return false;
    return std::any_of(dmas_.data(), &dma, [&](const Dma& other) {
      return other.core == dma.core && other.op->kind == Op::Kind::kRemoteDma &&
             other.op->target.chip == dma.op->target.chip && other.*progress < other.op->amount;
    });
  }

  // These two add what is under way to `active`, and return whether they could move.
  bool move_core(Core& core, uint64_t& active) {
    if (entered_[core.id.chip] == 0) {
      move(entered_[core.id.chip], 0, 0);
      return true;
    }
    if (core.next == std::ssize(*core.ops)) return false;
    const Op& op = (*core.ops)[core.next];
    const size_t count = core.counts[core.next];
    active |= core.touches[core.next];
    const bool needs_entry = op.kind == Op::Kind::kRemoteDma ||
                             (op.kind == Op::Kind::kSignal && op.semaphore != kBarrier);
    if (needs_entry && entered_[op.target.chip] == 0) faults_.races.insert({0, op.line});
    const bool blocks = op.kind == Op::Kind::kWait || op.kind == Op::Kind::kPoll;
    if (blocks && counts_[count] < op.amount) return false;
    const int sign = op.kind == Op::Kind::kSignal ? 1 : op.kind == Op::Kind::kWait ? -1 : 0;
    move(core.next, count, sign * op.amount);
    return true;
  }

  bool move_dma(Dma& dma, uint64_t& active) {
    if (dma.core->next <= dma.position) return false;
    const Op& op = *dma.op;
    const bool is_landing = dma.arrived < op.amount;
    const bool is_leaving = dma.departed < op.amount;
    if (is_landing && is_leaving) active |= dma.read;
    const bool lands = is_landing && !is_held_up(dma, &Dma::arrived);
    const bool leaves =
        is_leaving && op.kind == Op::Kind::kRemoteDma && !is_held_up(dma, &Dma::departed);
    if (lands) {
      active |= dma.write;
      move(dma.arrived, dma.core->counts[dma.position], 1);
    }
    if (leaves) move(dma.departed, count_of(dma.core->id, op.sent), 1);
    return lands || leaves;
  }

  void visit() {
    if (!seen_.insert(state()).second) return;
    uint64_t active = 0;
    bool moved = false;
    for (Core& core : cores_) moved |= move_core(core, active);
    for (Dma& dma : dmas_) moved |= move_dma(dma, active);
    for (uint64_t left = active; left != 0; left &= left - 1) {
      Touch& touch = touches_[std::countr_zero(left)];
      for (uint64_t others = touch.conflicts & active; others != 0; others &= others - 1) {
        faults_.races.insert(std::minmax(touch.line, touches_[std::countr_zero(others)].line));
      }
      touch.conflicts &= ~active;
    }
    if (moved) return;
    const bool finished =
        std::ranges::all_of(cores_, [](const Core& c) { return c.next == std::ssize(*c.ops); });
    (finished ? faults_.can_finish : faults_.can_hang) = true;
  }

  const Program& program_;
  const bool in_order_;
  std::vector<Touch> touches_;
  std::vector<Core> cores_;
  std::vector<Dma> dmas_;
  std::vector<int64_t> entered_;  // by chip
  std::vector<int64_t> counts_;   // by core, then semaphore
  std::unordered_set<uint64_t> seen_;
  Faults faults_;
};

}  // namespace

Faults search_schedules(const Program& program, bool in_order) {
  return Search(program, in_order).run();
}

}  // namespace drypod::checks::test
