#include "drypod/devices/checks/chip_prover.h"

#include <algorithm>
#include <utility>

namespace drypod::checks {
namespace {

// A semaphore that gathers more than this is left to the replay.
constexpr size_t kMostSignals = size_t{1} << 20;
// A read stops looking for earlier reads to replace after this many that it cannot.
constexpr int kMostReadsPassed = 8;

}  // namespace

uint32_t ChipProver::Origin::known_of(CoreId other) const {
  if (other == core) return epoch;
  if (knowledge != nullptr) return knowledge->of(other, epoch);
  return other == target ? known_of_target : 0;
}

// Another core must know of the event that ends the access's epoch.
bool ChipProver::Live::is_over_before(const Origin& origin) const {
  if (semaphore != nullptr) {
    return semaphore->emptied_at > epoch && origin.known_of(core) >= semaphore->emptied_at;
  }
  return core == origin.core ? epoch <= origin.epoch : epoch < origin.known_of(core);
}

ChipProver::ChipProver(const DebugInfo& kernel) : kernel_(kernel) {
  for (const SemaphoreInfo& array : kernel.semaphores) {
    for (int32_t i = 0; array.lifetime == Lifetime::kExecution && i < array.shape.product(); ++i) {
      barriers_.push_back(array.first + i);
    }
  }
}

void ChipProver::add_accesses(std::span<const Access* const> accesses, const Knowledge& knowledge) {
  const std::scoped_lock lock(mutex_);
  for (const Access* const access : accesses) {
    add_access(*access, {access->issuer, access->begin, &knowledge},
               {.core = access->issuer, .epoch = access->end});
  }
}

void ChipProver::add_signal(const Origin& origin, const Completion& signal) {
  const std::scoped_lock lock(mutex_);
  if (proof_ != Proof::kNone) raise(origin, signal, false);
}

void ChipProver::add_transfer(const Origin& origin, const Completion& end,
                              std::span<const Access* const> accesses) {
  const std::scoped_lock lock(mutex_);
  if (proof_ == Proof::kNone) return;
  const Semaphore& semaphore = raise(origin, end, true);
  for (const Access* const access : accesses) {
    if (access->buffer.owner.chip != end.semaphore.owner.chip) proof_ = Proof::kNone;
    add_access(
        *access, origin,
        {.core = end.semaphore.owner, .epoch = semaphore.emptied_at, .semaphore = &semaphore});
  }
}

void ChipProver::add_wait(const Completion& wait, uint32_t epoch, Knowledge& knowledge) {
  const std::scoped_lock lock(mutex_);
  if (proof_ == Proof::kNone || wait.amount == 0) return;
  Semaphore& semaphore = semaphore_at(wait.semaphore);
  semaphore.count -= wait.amount;
  if (semaphore.count < 0) {
    proof_ = Proof::kNone;
  } else if (semaphore.has_one_sender) {
    take_oldest(semaphore, wait.amount, epoch, knowledge);
  } else if (semaphore.count == 0) {
    for (size_t i = std::exchange(semaphore.oldest, 0); i < semaphore.signals.size(); ++i) {
      knowledge.learn(semaphore.signals[i].from, semaphore.signals[i].events, epoch);
    }
    semaphore.signals.clear();
    semaphore.emptied_at = semaphore.required_at = epoch;
  }
}

void ChipProver::give_up() {
  const std::scoped_lock lock(mutex_);
  proof_ = Proof::kNone;
}

Proof ChipProver::proof() {
  const std::scoped_lock lock(mutex_);
  const auto is_open = [](const auto& entry) { return entry.second.needs_release; };
  return std::ranges::any_of(histories_, is_open) ? Proof::kNone : proof_;
}

ChipProver::Semaphore& ChipProver::semaphore_at(const Address& address) {
  std::unique_ptr<Semaphore>& semaphore = semaphores_[address];
  if (!semaphore) semaphore = std::make_unique<Semaphore>();
  return *semaphore;
}

ChipProver::Semaphore& ChipProver::raise(const Origin& origin, const Completion& signal,
                                         bool is_transfer) {
  const auto& [owner, index] = signal.semaphore;
  Semaphore& semaphore = semaphore_at(signal.semaphore);
  const uint32_t known = origin.known_of(owner);
  const bool is_trusted = !is_transfer && semaphore.trusted == origin.core;
  if (signal.amount <= 0 || known < semaphore.required_at ||
      (known < semaphore.ordered_at && !is_trusted) || semaphore.signals.size() == kMostSignals) {
    proof_ = Proof::kNone;
    return semaphore;
  }
  if (known == 0 && origin.core.chip != owner.chip &&
      (is_transfer || kernel_.semaphore_array(index).lifetime == Lifetime::kKernel)) {
    proof_ = std::min(proof_, Proof::kIfAllEntered);
  }
  semaphore.has_one_sender =
      !is_transfer && (semaphore.signals.empty() ||
                       (semaphore.has_one_sender && semaphore.signals.back().from == origin.core));
  semaphore.signals.push_back({origin.core, origin.epoch, signal.amount});
  semaphore.count += signal.amount;
  return semaphore;
}

void ChipProver::take_oldest(Semaphore& semaphore, int64_t amount, uint32_t epoch,
                             Knowledge& knowledge) {
  auto& signals = semaphore.signals;
  const CoreId sender = signals.back().from;
  if (std::exchange(semaphore.trusted, sender) != sender) {
    semaphore.required_at = std::max(semaphore.required_at, semaphore.ordered_at);
  }
  semaphore.ordered_at = epoch;
  uint32_t events = 0;
  while (amount > 0) {
    Signal& oldest = signals[semaphore.oldest];
    const int64_t taken = std::min(amount, oldest.amount);
    amount -= taken;
    oldest.amount -= taken;
    events = oldest.events;
    if (oldest.amount == 0) ++semaphore.oldest;
  }
  knowledge.learn(sender, events, epoch);
  if (size_t{2} * semaphore.oldest >= signals.size()) {
    signals.erase(signals.begin(), signals.begin() + std::exchange(semaphore.oldest, 0));
  }
}

void ChipProver::add_access(const Access& access, const Origin& origin, Live live) {
  if (proof_ == Proof::kNone) return;
  const Region& region = access.region;
  History& history = histories_[access.buffer];
  if (access.actor == Actor::kRelease) {
    history.was_released = true;
    history.needs_release = false;
  } else if (live.semaphore != nullptr) {
    history.needs_release = history.was_released;
  }

  const auto require_order = [&](const Live& earlier) {
    const Region bytes = earlier.region();
    if (!overlaps(bytes, region)) return VisitResult::kKeep;
    if (!earlier.is_over_before(origin)) {
      proof_ = Proof::kNone;
      return VisitResult::kStop;
    }
    return access.writes && covers(region, bytes) ? VisitResult::kDrop : VisitResult::kKeep;
  };
  history.writes.visit_near(region, require_order);
  int passed = 0;
  history.reads.visit_near(region, [&](const Live& earlier) {
    if (access.writes) return require_order(earlier);
    if (earlier.is_over_before(origin) && covers(region, earlier.region())) {
      return VisitResult::kDrop;
    }
    return ++passed < kMostReadsPassed ? VisitResult::kKeep : VisitResult::kStop;
  });

  live.offset = region.offset;
  live.run = region.run;
  if (!region.counts.empty()) live.strided = std::make_shared<Region>(region);
  (access.writes ? history.writes : history.reads).insert(region, std::move(live));
}

}  // namespace drypod::checks
