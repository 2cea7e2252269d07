#include "drypod/devices/checks/deadlock.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "drypod/devices/history/evidence.h"

namespace drypod::checks {
namespace {

constexpr size_t kMostNamedInCycle = 8;

// For each core, the cores that would signal what it waits for.
std::vector<std::vector<size_t>> build_wait_graph(const std::vector<BlockedCore>& blocked) {
  std::map<Address, size_t> waiters;
  for (size_t i = 0; i < blocked.size(); ++i) waiters[blocked[i].semaphore] = i;
  std::vector<std::vector<size_t>> edges(blocked.size());
  for (size_t i = 0; i < blocked.size(); ++i) {
    for (const Address& semaphore : blocked[i].would_signal) {
      const auto waiter = waiters.find(semaphore);
      if (waiter != waiters.end()) edges[waiter->second].push_back(i);
    }
  }
  return edges;
}

// Returns the nodes of some cycle, by depth-first search, or none.
std::vector<size_t> find_cycle(const std::vector<std::vector<size_t>>& edges) {
  std::vector<size_t> next_edge(edges.size());
  std::vector<bool> on_path(edges.size());
  for (size_t root = 0; root < edges.size(); ++root) {
    std::vector<size_t> path{root};
    while (!path.empty()) {
      const size_t node = path.back();
      on_path[node] = next_edge[node] < edges[node].size();
      if (!on_path[node]) {
        path.pop_back();
        continue;
      }
      const size_t successor = edges[node][next_edge[node]++];
      if (on_path[successor]) return {std::ranges::find(path, successor), path.end()};
      path.push_back(successor);
    }
  }
  return {};
}

std::string describe_cycle(const std::vector<BlockedCore>& blocked, std::vector<size_t> cycle) {
  const bool name_cores = std::ranges::any_of(blocked, [](const BlockedCore& core) {
    return core.wait.core != 0 || core.wait.kind != CoreKind::kMain;
  });
  cycle.push_back(cycle.front());
  std::vector<std::string> names;
  for (const size_t i : cycle) {
    const Site& wait = blocked[i].wait;
    names.push_back(name_cores ? fmt::format("chip {} {}", wait.chip,
                                             describe_core(wait.kind, wait.core, {wait.subcore}))
                               : fmt::format("chip {}", wait.chip));
  }
  if (names.size() > kMostNamedInCycle + 1) {
    const size_t skipped = names.size() - kMostNamedInCycle;
    names.erase(names.begin() + kMostNamedInCycle, names.end() - 1);
    names[kMostNamedInCycle - 1] = fmt::format("({} more)", skipped);
  }
  return fmt::format("{}", fmt::join(names, " -> "));
}

}  // namespace

Finding describe_deadlock(std::vector<BlockedCore> blocked, bool has_evidence) {
  std::ranges::sort(blocked, {}, &BlockedCore::semaphore);
  Finding finding{.kind = FindingKind::kDeadlock};
  // A tile core has several processors, each of which may wait.
  std::set<std::tuple<ChipId, int, CoreKind, int>> cores;
  for (const BlockedCore& core : blocked)
    cores.emplace(core.wait.chip, core.wait.core, core.wait.kind, core.wait.subcore);
  finding.message = cores.size() == 1 ? "a core waits forever"
                                      : fmt::format("{} cores wait forever", cores.size());
  const std::vector<std::vector<size_t>> graph = build_wait_graph(blocked);
  const std::vector<size_t> cycle = find_cycle(graph);
  if (has_evidence) finding.evidence = history::evidence_of_waits(graph, cycle);
  if (!blocked.empty() && !blocked.front().hint.empty()) {
    finding.hint = blocked.front().hint;
  } else if (cycle.empty()) {
    finding.hint =
        "a signal or DMA is missing, goes to another chip or semaphore, or is smaller than the "
        "wait";
  } else {
    finding.message += fmt::format(", in the cycle {}", describe_cycle(blocked, cycle));
    finding.hint = "each waits for a signal that the next sends only after its own wait";
  }
  for (BlockedCore& core : blocked) finding.sites.push_back(std::move(core.wait));
  return finding;
}

}  // namespace drypod::checks
