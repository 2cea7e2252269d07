#include "drypod/devices/tile/machine/finding_collector.h"

#include <fmt/format.h>

#include <array>
#include <utility>

namespace drypod::tile {
namespace {

using Kind = Access::Kind;

// In the order of Access::Kind.
constexpr std::array kVerbs{"loads from",
                            "unpacks from",
                            "starts a NoC read of",
                            "starts a NoC write from",
                            "increments",
                            "stores to",
                            "packs to",
                            "starts a NoC read into",
                            "starts a NoC write to",
                            "starts a NoC write to"};

// Returns the message and the hint. They do not depend on which of the two came first.
std::pair<std::string, std::string> explain(const Access& a, const Access& b) {
  const auto has = [&](Kind kind) { return a.kind == kind || b.kind == kind; };
  if (has(Kind::kIncrement) && (has(Kind::kStore) || has(Kind::kFlag))) {
    return {"setting a semaphore can erase a remote increment",
            "set it before whatever lets the other core increment it, or count on and use "
            "noc_semaphore_wait_min"};
  }
  const bool is_remote_write = has(Kind::kWriteTarget) || has(Kind::kFlag);
  if (has(Kind::kWriteSource) && !has(Kind::kReadTarget) && !is_remote_write) {
    return {"the source of a NoC write can change while the write is in flight",
            "call noc_async_writes_flushed or noc_async_write_barrier before the memory is popped "
            "or reused, and send only what has been pushed"};
  }
  if (has(Kind::kReadTarget)) {
    return {"the target of a NoC read can be in use while the read is in flight",
            "call noc_async_read_barrier before the data is pushed or used, and read only into "
            "memory that is reserved, and that no write has yet to leave"};
  }
  if (is_remote_write) {
    return {
        "the target of a NoC write can be in use while the write is in flight",
        "wait until the receiver is ready; then call noc_async_write_barrier before signalling, "
        "or send the signal by the same route as the data"};
  }
  return {"two processors use the same memory with nothing to order them",
          "a wait, reserve or semaphore is missing, or covers too few pages"};
}

}  // namespace

Site FindingCollector::site_of(ProcessorSite where, const std::string& action) const {
  const devices::MeshMember& member = launch_.mesh.at(where.who.position);
  const std::vector<Stack>& sites = member.executable->debug_info().sites;
  const Stack& stack = sites[where.site < sites.size() ? where.site : 0];
  // The frames of a script that launched the kernel come last.
  const Stack& callers = sites[0];
  const bool has_callers =
      !callers.empty() && stack.size() > callers.size() && stack.back() == callers.back();
  return {.chip = member.chip,
          .core = where.who.core,
          .action = fmt::format("{} {}", kProcessorNames.at(where.who.processor), action),
          .stack = stack,
          .kernel_frames = has_callers ? static_cast<int>(stack.size() - callers.size()) : 0,
          .witness = {.moment = Witness::now(),
                      .processor = static_cast<uint8_t>(where.who.processor)}};
}

void FindingCollector::halt(ProcessorSite where, Fault fault) {
  report_always(where, std::move(fault));
  const std::scoped_lock lock(mutex_);
  is_halted_ = true;
}

void FindingCollector::report_always(ProcessorSite where, Fault fault, std::vector<Site> others) {
  others.insert(others.begin(), site_of(where, fault.action));
  const std::scoped_lock lock(mutex_);
  merge_into(findings_, {fault.kind, fault.severity, std::move(fault.message),
                         std::move(fault.hint), std::move(others)});
}

void FindingCollector::report(ProcessorSite where, Fault fault, std::vector<Site> others) {
  if (checks_ != CheckMode::kOff) report_always(where, std::move(fault), std::move(others));
}

void FindingCollector::report_race(const Access& earlier, const Access& later,
                                   const std::function<std::string()>& name_place,
                                   std::string_view excuse) {
  if (checks_ == CheckMode::kOff) return;
  const auto rank = [](const Access& access) { return std::pair(access.kind, access.site); };
  const bool is_swapped = rank(earlier) < rank(later);
  const Access& first = is_swapped ? later : earlier;
  const Access& second = is_swapped ? earlier : later;

  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] =
      races_.try_emplace({first.site, first.kind, second.site, second.kind, excuse.empty()});
  Finding& race = entry->second;
  if (!is_new) {
    ++race.count;
    return;
  }
  std::tie(race.message, race.hint) = explain(first, second);
  if (!excuse.empty()) std::tie(race.severity, race.hint) = std::pair(Severity::kWarning, excuse);
  const std::string place = name_place();
  for (const Access* access : {&first, &second}) {
    race.sites.push_back(
        site_of({access->who, access->site},
                fmt::format("{} {}", kVerbs[static_cast<int>(access->kind)], place)));
    if (access != &later) continue;
    // The probes hear of a transfer only after it has been checked.
    const bool is_own = later.kind == Kind::kLoad || later.kind == Kind::kStore ||
                        later.kind == Kind::kUnpack || later.kind == Kind::kPack;
    race.sites.back().witness.when =
        is_own ? Witness::When::kJustBefore : Witness::When::kFirstAfter;
  }
  new_races_.push_back(&race);
}

std::vector<Finding> FindingCollector::take_new() {
  const std::scoped_lock lock(mutex_);
  std::vector<Finding> found;
  for (; taken_ < findings_.size(); ++taken_) found.push_back(findings_[taken_]);
  for (const Finding* const race : std::exchange(new_races_, {})) found.push_back(*race);
  return found;
}

void FindingCollector::collect(devices::Outcome& outcome) {
  const std::scoped_lock lock(mutex_);
  outcome.halted |= is_halted_;
  taken_ = findings_.size();
  new_races_.clear();
  for (Finding& finding : findings_) merge_into(outcome.findings, std::move(finding));
  for (auto& [key, race] : races_) merge_into(outcome.findings, std::move(race));
}

}  // namespace drypod::tile
