#include <mpi.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "transport/common/signal.h"
#include "transport/common/traffic_counter.h"
#include "transport/common/turn.h"
#include "transport/mpi/factory.h"
#include "transport/mpi/link.h"
#include "transport/mpi/world.h"

namespace drypod::transport {
namespace mpi {
namespace {

using std::chrono::microseconds;

// MPI's blocking calls spin, so waiting is a series of naps, each twice as long as the last.
constexpr microseconds kFirstNap{10};
constexpr microseconds kLongestNap{1000};
// A large frame moves only while both ends keep calling MPI, so naps are shorter until it stalls.
constexpr microseconds kLongestNapInTransfer{100};
constexpr std::chrono::milliseconds kStallAfter{50};
// Bounds one `poll`, which a fast sender could otherwise prolong for ever.
constexpr int kEnvelopesPerStep = 64;

class MpiTransport final : public Transport {
 public:
  MpiTransport() {
    for (HostId peer = 0; peer < world_.size(); ++peer) {
      if (peer != world_.rank()) links_.emplace_back(world_.communicator(), peer);
    }
    await_envelope();
  }

  ~MpiTransport() override {
    int ended = 0;
    MPI_Finalized(&ended);
    if (closed_ || ended != 0) return;
    stop_receiving();
    for (Link& link : links_) link.abandon();
  }

  HostId self() const override { return world_.rank(); }
  int hosts() const override { return world_.size(); }
  std::string_view name() const override { return "mpi"; }

  void send(HostId to, Message message) override {
    assert(to >= 0 && to < hosts() && to != self());
    traffic_.count_sent(message);
    Link& link = links_[index_of(to)];
    link.enqueue(FrameKind::kMessage, std::move(message));
    // A thread that polls may yield its core while it holds the lock. Its next step sends this.
    if (const std::unique_lock lock(mpi_mutex_, std::try_to_lock); lock) link.start_sends();
    // There is work now, and an answer is likely, so a long nap would be a mistake.
    bell_.raise();
  }

  bool congested(HostId to) const override {
    return to != self() && links_[index_of(to)].congested();
  }

  bool poll(Receiver& receiver) override {
    const Turn::Hold hold = turn_.take_now();
    return hold && deliver(receiver);
  }

  bool wait(Receiver& receiver, microseconds limit) override {
    const Deadline deadline = deadline_after(limit);
    const Turn::Hold hold = turn_.take_before(deadline);
    if (!hold) return false;
    for (microseconds nap = kFirstNap; !deliver(receiver); nap = nap_after(nap)) {
      const Deadline now = Clock::now();
      if (now >= deadline) return false;
      if (bell_.take_before(std::min(now + nap, deadline))) return deliver(receiver);
    }
    return true;
  }

  void interrupt() override { bell_.raise(); }

  // A send finishes only if it is received, so each rank receives until every goodbye has come.
  void close() override {
    for (Link& link : links_) link.enqueue(FrameKind::kGoodbye, {});
    microseconds nap = kFirstNap;
    while (!std::ranges::all_of(links_, &Link::finished)) {
      if (step()) {
        nap = kFirstNap;
      } else {
        std::this_thread::sleep_for(nap);
        nap = nap_after(nap);
      }
      events_.clear();
    }
    stop_receiving();
    closed_ = true;
    // Finalising would wait for a rank that has gone.
    if (std::ranges::none_of(links_, &Link::failed)) world_.finish();
  }

  Traffic traffic() const override { return traffic_.read(); }

 private:
  size_t index_of(HostId peer) const { return peer < self() ? peer : peer - 1; }

  microseconds nap_after(microseconds nap) const {
    const bool busy = transferring_ && Clock::now() < stalls_at_;
    return std::min(2 * nap, busy ? kLongestNapInTransfer : kLongestNap);
  }

  // One receive at a time serves all peers, which keeps each peer's envelopes in order.
  void await_envelope() {
    MPI_Irecv(envelope_.data(), static_cast<int>(envelope_.size()), MPI_BYTE, MPI_ANY_SOURCE,
              kEnvelopeTag, world_.communicator(), &envelope_request_);
  }

  void stop_receiving() {
    MPI_Cancel(&envelope_request_);
    MPI_Wait(&envelope_request_, MPI_STATUS_IGNORE);
  }

  bool take_envelope() {
    int arrived = 0;
    MPI_Status status;
    MPI_Test(&envelope_request_, &arrived, &status);
    if (arrived == 0) return false;
    int bytes = 0;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    links_[index_of(status.MPI_SOURCE)].on_envelope(std::span(envelope_).first(bytes), events_);
    await_envelope();
    return true;
  }

  // Makes all the progress that needs no waiting, and adds to `events_`.
  bool step() {
    const std::scoped_lock lock(mpi_mutex_);
    int envelopes = 0;
    while (envelopes < kEnvelopesPerStep && take_envelope()) ++envelopes;
    bool moved = envelopes > 0;
    for (Link& link : links_) moved |= link.advance(events_);
    const bool was_transferring =
        std::exchange(transferring_, std::ranges::any_of(links_, &Link::transferring));
    if (transferring_ && (moved || !was_transferring)) stalls_at_ = deadline_after(kStallAfter);
    return moved;
  }

  bool deliver(Receiver& receiver) {
    const bool moved = step();
    for (Event& event : events_) {
      switch (event.kind) {
        case Event::Kind::kMessage:
          traffic_.count_received(event.message);
          receiver.on_message(event.peer, std::move(event.message));
          break;
        case Event::Kind::kDrained:
          receiver.on_drained(event.peer);
          break;
        case Event::Kind::kFailure:
          receiver.on_failure(event.peer, event.reason);
          break;
      }
    }
    events_.clear();
    return moved;
  }

  World world_;
  TrafficCounter traffic_;
  Signal bell_;
  bool closed_ = false;

  std::mutex mpi_mutex_;    // Keeps MPI calls from overlapping.
  std::deque<Link> links_;  // By host, leaving out this one.
  std::array<std::byte, kEnvelopeBytes> envelope_{};
  MPI_Request envelope_request_ = MPI_REQUEST_NULL;

  Turn turn_;  // Guards the three below.
  std::vector<Event> events_;
  bool transferring_ = false;
  Deadline stalls_at_;
};

}  // namespace
}  // namespace mpi

std::unique_ptr<Transport> make_mpi() { return std::make_unique<mpi::MpiTransport>(); }

}  // namespace drypod::transport
