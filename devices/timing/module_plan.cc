#include "drypod/devices/timing/module_plan.h"

#include <algorithm>
#include <map>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/devices/timing/group_links.h"
#include "drypod/devices/timing/prediction.h"

namespace drypod::timing {
namespace {

using Op = proto::Module::Op;

constexpr int64_t kMostItemsOfLoop = 50'000;
constexpr int64_t kFewestTurns = 4;
// Of traces, in one run of a module. A byte takes about 50 ns to replay.
constexpr size_t kMostReplayedBytes = size_t{1} << 20;

void require(bool condition) {
  if (!condition) throw InputError("a module's description is malformed");
}

// Many collectives have the same groups, and a full pod's take time to lay on the torus.
class CollectivePrices {
 public:
  CollectivePrices(const Hardware& hardware, const proto::Module& module)
      : hardware_(hardware), module_(module) {}

  Price of(const proto::Module::Collective& collective) {
    const std::pair key(collective.groups(),
                        collective.kind() == proto::Module::Collective::PERMUTE);
    if (!links_.contains(key)) {
      require(key.first >= 0 && key.first < module_.groups_size());
      const proto::Module::Groups& groups = module_.groups(key.first);
      std::vector<ChipId> chips;
      for (const int32_t partition : groups.partitions()) {
        require(partition >= 0 && partition < module_.chips_size());
        chips.push_back(module_.chips(partition));
      }
      require(groups.size() > 1 && !chips.empty() && chips.size() % groups.size() == 0);
      links_.try_emplace(key, hardware_, chips, groups.size(), key.second);
    }
    return links_.at(key).price(collective);
  }

 private:
  const Hardware& hardware_;
  const proto::Module& module_;
  std::map<std::pair<int32_t, bool>, GroupLinks> links_;
};

}  // namespace

ModulePlan::ModulePlan(const Hardware& hardware, proto::Module message,
                       const std::vector<std::vector<Task>>& kernels)
    : message_(std::move(message)) {
  require(message_.simulated_partitions() > 0 &&
          message_.simulated_partitions() <= message_.chips_size() &&
          !message_.computations().empty());
  for (const ChipId chip : message_.chips()) require(hardware.has(chip));
  const Spec& spec = hardware.spec(message_.chips(0));
  CollectivePrices collectives(hardware, message_);
  for (const proto::Module::Computation& given : message_.computations()) {
    Computation computation{.first_op = static_cast<int32_t>(ops_.size())};
    for (const Op& op : given.ops()) {
      Price& price = ops_.emplace_back(&op).price;
      if (op.has_fusion()) price = price_fusion(op, spec);
      if (op.has_collective()) price = collectives.of(op.collective());
      if (op.has_host_copy()) price = price_host_copy(op.host_copy(), spec);
      if (op.has_kernel()) require(op.kernel() >= 0 && op.kernel() < message_.kernels_size());
      if (op.has_loop()) {
        require(op.loop().body() >= 0 && op.loop().body() < std::ssize(computations_));
        const Computation& body = computations_[op.loop().body()];
        computation.items += turns_of(op.loop()) * body.items;
        price.load.seconds = static_cast<double>(op.loop().trips()) * body.seconds;
      }
      computation.seconds += op.is_async() ? 0 : price.load.seconds;
    }
    computation.actions = order_ops(std::span(ops_).subspan(computation.first_op));
    computation.items += std::ssize(computation.actions);
    computations_.push_back(std::move(computation));
  }
  unroll(computations_.back(), 1, 1);
  if (message_.is_without_data()) take_kernels(hardware, kernels);
}

int64_t ModulePlan::turns_of(const proto::Module::Loop& loop) const {
  const int64_t items = std::max<int64_t>(computations_[loop.body()].items, 1);
  return std::clamp<int64_t>(loop.trips(), 0, std::max(kMostItemsOfLoop / items, kFewestTurns));
}

// A pipelined transfer is awaited a turn late. That is how it overlaps if it writes a turn's
// results, and it takes as long if it fetches the next turn's operands.
void ModulePlan::unroll(const Computation& computation, int64_t turns, double repeats) {
  std::map<int32_t, int32_t> starts;
  std::map<int32_t, Item> late;
  for (int64_t turn = 0; turn < turns; ++turn) {
    for (const auto [kind, local] : computation.actions) {
      Item item{{kind, computation.first_op + local}, static_cast<float>(repeats)};
      const Op& op = *ops_[item.action.op].message;
      if (op.has_loop()) {
        const int64_t inner = turns_of(op.loop());
        unroll(computations_[op.loop().body()], inner,
               repeats * static_cast<double>(op.loop().trips()) /
                   static_cast<double>(std::max<int64_t>(inner, 1)));
        continue;
      }
      if (kind == Action::kStart) starts[local] = static_cast<int32_t>(items_.size());
      if (kind == Action::kAwait) item.start = starts.at(local);
      if (kind == Action::kAwait && op.is_pipelined() && turns > 1) {
        const auto [earlier, is_first] = late.try_emplace(local, item);
        if (is_first) continue;
        std::swap(earlier->second, item);
      }
      items_.push_back(item);
    }
  }
  for (const auto& [op, item] : late) items_.push_back(item);
}

void ModulePlan::take_kernels(const Hardware& hardware,
                              const std::vector<std::vector<Task>>& kernels) {
  require(std::ssize(kernels) == message_.kernels_size());
  if (can_replay(kernels)) {
    for (const Item& item : items_) {
      const Op& op = *ops_[item.action.op].message;
      if (!op.has_kernel()) continue;
      tasks_.insert(tasks_.end(), kernels[op.kernel()].begin(), kernels[op.kernel()].end());
    }
    return;
  }
  for (const std::vector<Task>& tasks : kernels) {
    Simulator simulator(hardware);
    simulator.run(tasks);
    simulator.finish();
    predict(simulator, priced_kernels_.emplace_back());
  }
  for (PricedOp& op : ops_) {
    if (!op.message->has_kernel()) continue;
    for (const auto& row : priced_kernels_[op.message->kernel()].kernels()) {
      op.price = price_kernel(row, hardware.spec(message_.chips(0)));
    }
  }
}

// Each simulated chip, and no other, must have a task for each call.
bool ModulePlan::can_replay(const std::vector<std::vector<Task>>& kernels) const {
  std::vector<size_t> bytes;
  for (const std::vector<Task>& tasks : kernels) {
    size_t chips = 0;
    size_t& size = bytes.emplace_back();
    for (const Task& task : tasks) {
      chips += task.mesh.size();
      for (const auto& trace : task.traces) size += trace->size();
    }
    if (chips != simulated_chips().size()) return false;
  }
  size_t total = 0;
  size_t calls = 0;
  for (const Item& item : items_) {
    const Op& op = *ops_[item.action.op].message;
    if (!op.has_kernel()) continue;
    if (item.repeats != 1) return false;
    total += bytes[op.kernel()];
    ++calls;
  }
  return total <= kMostReplayedBytes || calls == kernels.size();
}

}  // namespace drypod::timing
