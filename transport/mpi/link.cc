#include "drypod/transport/mpi/link.h"

#include <utility>

#include "drypod/transport/common/traffic_counter.h"

namespace drypod::transport::mpi {
namespace {

// MPI buffers small messages without limit and calls them sent, which would hide congestion. So it
// is given only a window of frames, which finish in order, and every so often one is confirmed.
constexpr size_t kWindowFrames = 128;
constexpr uint64_t kConfirmEvery = 32;
// Bounds the copies that frames in the window hold.
constexpr size_t kWindowBytes = kCongestionBytes;

}  // namespace

void Link::enqueue(FrameKind kind, Message message) {
  auto transfer = std::make_unique<Transfer>(kind, std::move(message));
  const std::scoped_lock lock(queue_mutex_);
  // A peer that has closed wants nothing more, except the goodbye that lets its `close` return.
  if (failed() || (state_ == State::kPeerClosed && kind == FrameKind::kMessage)) return;
  if (kind == FrameKind::kGoodbye) said_goodbye_ = true;
  backlog_.add(size_of(transfer->message()));
  queued_.push_back(std::move(transfer));
  has_queued_ = true;
}

bool Link::start_sends() {
  const size_t before = sending_.size();
  while (has_queued_ && sending_.size() < kWindowFrames && sending_bytes_ < kWindowBytes) {
    {
      const std::scoped_lock lock(queue_mutex_);
      sending_.push_back(std::move(queued_.front()));
      queued_.pop_front();
      has_queued_ = !queued_.empty();
    }
    sending_bytes_ += size_of(sending_.back()->message());
    sending_.back()->send(communicator_, peer_, ++frames_started_ % kConfirmEvery == 0);
  }
  return sending_.size() > before;
}

void Link::send_aside(FrameKind kind, Message message) {
  if (failed() || said_goodbye_) return;
  asides_.push_back(std::make_unique<Transfer>(kind, std::move(message)));
  asides_.back()->send(communicator_, peer_, /*confirm=*/false);
}

void Link::beat() {
  finish_asides();
  if (asides_.empty()) send_aside(FrameKind::kBeat, {});
}

std::optional<Message> Link::on_envelope(std::span<const std::byte> envelope) {
  if (failed()) return std::nullopt;
  silence_.end();
  std::unique_ptr<Transfer> transfer = Transfer::receive(communicator_, peer_, envelope);
  // These three cannot wait in line: the frames before them may never finish.
  if (transfer->kind() == FrameKind::kLoss) return std::move(transfer->message());
  if (transfer->kind() == FrameKind::kAbandon) {
    told_peer_ = true;
    throw FrameError("it left without closing");
  }
  if (transfer->kind() != FrameKind::kBeat) receiving_.push_back(std::move(transfer));
  return std::nullopt;
}

bool Link::advance(std::vector<Event>& events) {
  const bool received = finish_receives(events);
  if (received) silence_.end();
  finish_asides();
  const bool sent = finish_sends(events);
  const bool started = start_sends();
  return received || sent || started;
}

void Link::abandon() { drop_all(); }

void Link::finish_asides() {
  for (; !asides_.empty(); asides_.pop_front()) {
    asides_.front()->advance();
    if (!asides_.front()->done()) return;
  }
}

bool Link::finish_sends(std::vector<Event>& events) {
  bool moved = false;
  while (!sending_.empty()) {
    moved |= sending_.front()->advance();
    if (!sending_.front()->done()) break;
    const size_t bytes = size_of(sending_.front()->message());
    sending_bytes_ -= bytes;
    if (backlog_.remove(bytes)) events.push_back({Event::Kind::kDrained, peer_});
    sending_.pop_front();
  }
  return moved;
}

bool Link::finish_receives(std::vector<Event>& events) {
  bool moved = false;
  while (!receiving_.empty()) {
    moved |= receiving_.front()->advance();
    if (!receiving_.front()->done()) break;
    moved = true;
    if (receiving_.front()->kind() == FrameKind::kGoodbye) {
      state_ = State::kPeerClosed;
    } else {
      events.push_back({Event::Kind::kMessage, peer_, std::move(receiving_.front()->message())});
    }
    receiving_.pop_front();
  }
  return moved;
}

void Link::fail(std::string reason, std::vector<Event>& events) {
  finish_receives(events);
  if (drop_all()) events.push_back({Event::Kind::kDrained, peer_});
  events.push_back({.kind = Event::Kind::kFailure, .peer = peer_, .reason = std::move(reason)});
}

bool Link::drop_all() {
  {
    const std::scoped_lock lock(queue_mutex_);
    state_ = State::kFailed;
    queued_.clear();
    has_queued_ = false;
  }
  if (!std::exchange(told_peer_, true)) {
    sending_.push_back(std::make_unique<Transfer>(FrameKind::kAbandon, Message()));
    sending_.back()->send(communicator_, peer_, /*confirm=*/false);
  }
  for (Transfers* transfers : {&sending_, &asides_, &receiving_}) {
    for (auto& transfer : *transfers) Transfer::abandon(std::move(transfer));
    transfers->clear();
  }
  return backlog_.remove(backlog_.bytes());
}

}  // namespace drypod::transport::mpi
