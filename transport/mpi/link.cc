#include "drypod/transport/mpi/link.h"

#include <utility>

#include "drypod/transport/common/traffic_counter.h"

namespace drypod::transport::mpi {
namespace {

// Flow control. MPI buffers small messages without limit and reports them as sent, which would hide
// congestion. So it is given only a window of frames, which finish in order, and every so often a
// frame is sent synchronously, so that it finishes only once the peer has taken it.
constexpr size_t kWindowFrames = 128;
constexpr uint64_t kConfirmEvery = 32;
// Bounds the copies that frames in the window hold.
constexpr size_t kWindowBytes = kCongestionBytes;

}  // namespace

void Link::enqueue(FrameKind kind, Message message) {
  auto frame = std::make_unique<PendingFrame>(kind, std::move(message));
  const std::scoped_lock lock(queue_mutex_);
  // A peer that has closed wants nothing more, except the goodbye that lets its `close` return.
  if (failed() || (state_ == State::kPeerClosed && kind == FrameKind::kMessage)) return;
  if (kind == FrameKind::kGoodbye) said_goodbye_ = true;
  backlog_.add(size_of(frame->message()));
  queued_.push_back(std::move(frame));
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

void Link::send_control(FrameKind kind, Message message) {
  if (failed() || said_goodbye_) return;
  control_frames_.push_back(std::make_unique<PendingFrame>(kind, std::move(message)));
  control_frames_.back()->send(communicator_, peer_, /*confirm=*/false);
}

void Link::beat() {
  finish_control_frames();
  if (control_frames_.empty()) send_control(FrameKind::kBeat, {});
}

std::optional<Message> Link::on_envelope(std::span<const std::byte> envelope, Receiver* receiver) {
  if (failed()) return std::nullopt;
  silence_.reset();
  std::unique_ptr<PendingFrame> frame = PendingFrame::receive(
      communicator_, peer_, envelope, receiving_.empty() ? receiver : nullptr);
  // These three kinds bypass the queue, since the frames before them may never finish.
  if (frame->kind() == FrameKind::kLoss) return std::move(frame->message());
  if (frame->kind() == FrameKind::kAbandon) {
    told_peer_ = true;
    throw FrameError("it left without closing");
  }
  if (frame->kind() != FrameKind::kBeat) receiving_.push_back(std::move(frame));
  return std::nullopt;
}

bool Link::advance(std::vector<Callback>& callbacks) {
  const bool received = finish_receives(callbacks);
  if (received) silence_.reset();
  finish_control_frames();
  const bool sent = finish_sends(callbacks);
  const bool started = start_sends();
  return received || sent || started;
}

void Link::abandon() { drop_all(); }

void Link::finish_control_frames() {
  for (; !control_frames_.empty(); control_frames_.pop_front()) {
    control_frames_.front()->advance();
    if (!control_frames_.front()->done()) return;
  }
}

bool Link::finish_sends(std::vector<Callback>& callbacks) {
  bool moved = false;
  while (!sending_.empty()) {
    moved |= sending_.front()->advance();
    if (!sending_.front()->done()) break;
    const size_t bytes = size_of(sending_.front()->message());
    sending_bytes_ -= bytes;
    if (backlog_.remove(bytes)) callbacks.push_back({Callback::Kind::kDrained, peer_});
    sending_.pop_front();
  }
  return moved;
}

bool Link::finish_receives(std::vector<Callback>& callbacks) {
  bool moved = false;
  while (!receiving_.empty()) {
    moved |= receiving_.front()->advance();
    if (!receiving_.front()->done()) break;
    moved = true;
    if (receiving_.front()->kind() == FrameKind::kGoodbye) {
      state_ = State::kPeerClosed;
    } else {
      callbacks.push_back(
          {Callback::Kind::kMessage, peer_, std::move(receiving_.front()->message())});
    }
    receiving_.pop_front();
  }
  return moved;
}

void Link::fail(std::string reason, std::vector<Callback>& callbacks) {
  finish_receives(callbacks);
  if (drop_all()) callbacks.push_back({Callback::Kind::kDrained, peer_});
  callbacks.push_back(
      {.kind = Callback::Kind::kFailure, .peer = peer_, .reason = std::move(reason)});
}

bool Link::drop_all() {
  {
    const std::scoped_lock lock(queue_mutex_);
    state_ = State::kFailed;
    queued_.clear();
    has_queued_ = false;
  }
  if (!std::exchange(told_peer_, true)) {
    sending_.push_back(std::make_unique<PendingFrame>(FrameKind::kAbandon, Message()));
    sending_.back()->send(communicator_, peer_, /*confirm=*/false);
  }
  for (PendingFrames* frames : {&sending_, &control_frames_, &receiving_}) {
    for (auto& frame : *frames) PendingFrame::abandon(std::move(frame));
    frames->clear();
  }
  return backlog_.remove(backlog_.bytes());
}

}  // namespace drypod::transport::mpi
