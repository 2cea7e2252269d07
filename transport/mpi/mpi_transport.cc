#include <algorithm>
#include <array>
#include <cassert>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "drypod/core/base/log.h"
#include "drypod/transport/common/auto_reset_event.h"
#include "drypod/transport/common/heartbeat.h"
#include "drypod/transport/common/loss.h"
#include "drypod/transport/common/poll_lock.h"
#include "drypod/transport/common/traffic_counter.h"
#include "drypod/transport/mpi/factory.h"
#include "drypod/transport/mpi/library.h"
#include "drypod/transport/mpi/link.h"
#include "drypod/transport/mpi/world.h"

namespace drypod::transport {
namespace mpi {
namespace {

using std::chrono::microseconds;

// MPI's blocking calls spin, so waiting is polling with sleeps, each twice as long as the last.
constexpr microseconds kFirstSleep{10};
constexpr microseconds kLongestSleep{1000};
// A large frame moves only while both ends keep calling MPI, so sleeps are shorter until it stalls.
constexpr microseconds kLongestSleepInTransfer{100};
constexpr std::chrono::milliseconds kStallAfter{50};
// Bounds one `poll`, which a fast sender could otherwise prolong for ever.
constexpr int kEnvelopesPerStep = 64;
// A beat may be queued behind bulk data, which moves only inside calls of MPI.
constexpr int kProbesPerBeat = 64;

class MpiTransport final : public Transport {
 public:
  explicit MpiTransport(const MpiOptions& options) {
    const std::chrono::milliseconds silence_limit(
        std::stoll(world_.broadcast(std::to_string(options.silence_limit.count()))));
    log_debug("joined MPI as rank {} of {}", world_.rank(), world_.size());
    for (HostId peer = 0; peer < world_.size(); ++peer) {
      if (peer != world_.rank()) links_.emplace_back(world_.communicator(), peer);
    }
    const std::scoped_lock lock(World::mutex());
    await_envelope();
    heartbeat_.emplace(silence_limit, [this] { beat(); });
  }

  ~MpiTransport() override {
    heartbeat_->stop();
    const std::scoped_lock lock(World::mutex());
    int ended = 0;
    library().finalized(&ended);
    if (closed_ || ended != 0) return;
    stop_receiving();
    for (Link& link : links_) link.abandon();
  }

  HostId self() const override { return world_.rank(); }
  int hosts() const override { return world_.size(); }
  std::string_view name() const override { return "mpi"; }
  std::string machine(HostId host) const override { return world_.machine(host); }

  void send(HostId to, Message message) override {
    assert(to >= 0 && to < hosts() && to != self());
    traffic_.count_sent(message);
    Link& link = links_[index_of(to)];
    link.enqueue(FrameKind::kMessage, std::move(message));
    // A thread that polls may be preempted while it holds the lock. Its next step sends this.
    if (const std::unique_lock lock(World::mutex(), std::try_to_lock); lock) link.start_sends();
    // An answer is likely soon, so wake a waiting thread from its long sleep.
    wakeup_.raise();
  }

  bool congested(HostId to) const override {
    return to != self() && links_[index_of(to)].congested();
  }

  bool poll(Receiver& receiver) override {
    const PollLock::Guard guard = poll_lock_.take_now();
    return guard && deliver(receiver);
  }

  bool wait(Receiver& receiver, microseconds limit) override {
    const Deadline deadline = deadline_after(limit);
    const PollLock::Guard guard = poll_lock_.take_before(deadline);
    if (!guard) return false;
    for (microseconds delay = kFirstSleep; !deliver(receiver); delay = delay_after(delay)) {
      const Deadline now = Clock::now();
      if (now >= deadline) return false;
      if (wakeup_.take_before(std::min(now + delay, deadline))) return deliver(receiver);
    }
    return true;
  }

  void interrupt() override { wakeup_.raise(); }

  // A send finishes only if it is received, so each rank receives until every goodbye has come.
  void close() override {
    for (Link& link : links_) link.enqueue(FrameKind::kGoodbye, {});
    microseconds delay = kFirstSleep;
    while (!std::ranges::all_of(links_, &Link::finished)) {
      if (step(nullptr)) {
        delay = kFirstSleep;
      } else {
        std::this_thread::sleep_for(delay);
        delay = delay_after(delay);
      }
      callbacks_.clear();
    }
    heartbeat_->stop();
    {
      const std::scoped_lock lock(World::mutex());
      stop_receiving();
    }
    closed_ = true;
    // Finalising would wait for a rank that has gone.
    if (std::ranges::none_of(links_, &Link::failed)) world_.finish();
  }

  Traffic traffic() const override { return traffic_.read(); }

 private:
  size_t index_of(HostId peer) const { return peer < self() ? peer : peer - 1; }

  microseconds delay_after(microseconds delay) const {
    const bool busy = transferring_ && Clock::now() < stalls_at_;
    return std::min(2 * delay, busy ? kLongestSleepInTransfer : kLongestSleep);
  }

  // One receive at a time serves all peers, which keeps each peer's envelopes in order.
  void await_envelope() {
    library().irecv(envelope_.data(), static_cast<int>(envelope_.size()), library().byte,
                    MPI_ANY_SOURCE, kEnvelopeTag, world_.communicator(), &envelope_request_);
  }

  void stop_receiving() {
    library().cancel(&envelope_request_);
    library().wait(&envelope_request_, MPI_STATUS_IGNORE);
  }

  bool take_envelope(Receiver* receiver) {
    int arrived = 0;
    MPI_Status status;
    library().test(&envelope_request_, &arrived, &status);
    if (arrived == 0) return false;
    int bytes = 0;
    library().get_count(&status, library().byte, &bytes);
    const HostId peer = status.MPI_SOURCE;
    try {
      if (const auto notice = links_[index_of(peer)].on_envelope(
              std::span(envelope_).first(bytes), callbacks_.empty() ? receiver : nullptr)) {
        lose(Loss::decode(*notice, peer, *this));
      }
    } catch (const FrameError& error) {
      lose({peer, error.what()});
    }
    await_envelope();
    return true;
  }

  void lose(const Loss& loss) {
    Link& lost = links_[index_of(loss.host)];
    if (lost.failed()) return;
    log_debug("lost {}: {}", describe(loss.host), loss.reason);
    if (!std::exchange(has_told_loss_, true)) {
      for (Link& link : links_) link.send_control(FrameKind::kLoss, loss.encode());
    }
    lost.fail(loss.reason, callbacks_);
  }

  // On the heartbeat's thread.
  void beat() {
    const std::scoped_lock lock(World::mutex());
    for (Link& link : links_) link.beat();
    const int probes = std::ranges::any_of(links_, &Link::transferring) ? kProbesPerBeat : 1;
    for (int probe = 0, found = 0; probe < probes; ++probe) {
      library().iprobe(MPI_ANY_SOURCE, kUnusedTag, world_.communicator(), &found,
                       MPI_STATUS_IGNORE);
    }
  }

  void review() {
    const uint64_t beat = heartbeat_->beats();
    if (std::exchange(reviewed_beat_, beat) == beat) return;
    for (Link& link : links_) {
      if (link.is_silent(beat)) lose({link.peer(), heartbeat_->timeout_reason()});
    }
  }

  // Makes all the progress that needs no waiting, and adds to `callbacks_`.
  bool step(Receiver* receiver) {
    const std::scoped_lock lock(World::mutex());
    int envelopes = 0;
    while (envelopes < kEnvelopesPerStep && take_envelope(receiver)) ++envelopes;
    // A peer is not silent while its envelopes may be waiting behind another's.
    if (envelopes < kEnvelopesPerStep) review();
    bool moved = !callbacks_.empty();
    for (Link& link : links_) moved |= link.advance(callbacks_);
    const bool was_transferring =
        std::exchange(transferring_, std::ranges::any_of(links_, &Link::transferring));
    if (transferring_ && (moved || !was_transferring)) stalls_at_ = deadline_after(kStallAfter);
    return moved;
  }

  bool deliver(Receiver& receiver) {
    const bool moved = step(&receiver);
    for (Callback& callback : callbacks_) {
      switch (callback.kind) {
        case Callback::Kind::kMessage:
          traffic_.count_received(callback.message);
          receiver.on_message(callback.peer, std::move(callback.message));
          break;
        case Callback::Kind::kDrained:
          receiver.on_drained(callback.peer);
          break;
        case Callback::Kind::kFailure:
          receiver.on_failure(callback.peer, callback.reason);
          break;
      }
    }
    callbacks_.clear();
    return moved;
  }

  World world_;
  TrafficCounter traffic_;
  AutoResetEvent wakeup_;
  bool closed_ = false;

  std::deque<Link> links_;  // By host, leaving out this one.
  std::array<std::byte, kEnvelopeBytes> envelope_{};
  MPI_Request envelope_request_ = nullptr;

  PollLock poll_lock_;  // Guards the five below.
  std::vector<Callback> callbacks_;
  bool transferring_ = false;
  Deadline stalls_at_;
  uint64_t reviewed_beat_ = 0;
  bool has_told_loss_ = false;

  std::optional<Heartbeat> heartbeat_;  // Starts once all else is ready.
};

}  // namespace
}  // namespace mpi

std::unique_ptr<Transport> make_mpi(const MpiOptions& options) {
  return std::make_unique<mpi::MpiTransport>(options);
}

}  // namespace drypod::transport
