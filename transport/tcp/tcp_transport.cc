// The event loop and its links. Asio is slow to compile, so no other file includes it.

#include "drypod/transport/tcp/tcp_transport.h"

#include <fmt/core.h>

#include <atomic>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <cassert>
#include <limits>
#include <utility>
#include <vector>

#include "drypod/core/base/error.h"
#include "drypod/core/base/log.h"
#include "drypod/transport/common/heartbeat.h"
#include "drypod/transport/common/loss.h"
#include "drypod/transport/common/poll_lock.h"
#include "drypod/transport/common/traffic_counter.h"
#include "drypod/transport/tcp/frame_reader.h"
#include "drypod/transport/tcp/frame_writer.h"

namespace drypod::transport::tcp {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

// No event marks an acknowledgement, so `close` looks this often.
constexpr std::chrono::milliseconds kCloseInterval{1};
// Bounds one `poll`, which a fast sender could otherwise prolong for ever.
constexpr size_t kHandlersPerLink = 8;

constexpr int kReadsPerHandler = 16;
// How long an end that was not closed tries to get its notice of a loss out.
constexpr std::chrono::milliseconds kNoticeLimit{250};

// What a link tells its transport, on the event loop.
class LinkEvents {
 public:
  // Null if what arrives is discarded.
  virtual Receiver* receiver() const = 0;
  virtual void on_progress() = 0;
  // Gets every frame but goodbyes and heartbeats. May throw FrameError.
  virtual void on_frame(HostId peer, Frame frame) = 0;
  virtual void on_drained(HostId peer) = 0;
  // Must call the link's `hang_up`.
  virtual void on_loss(const Loss& loss) = 0;

 protected:
  ~LinkEvents() = default;
};

// The connection to one peer. Only the event loop reads; other threads write through the
// FrameWriter. The loop must not run once a link has been destroyed.
class Link {
 public:
  Link(asio::io_context& loop, HostId peer, Stream stream, LinkEvents& events);
  // The descriptor is the stream's to close.
  ~Link() { readiness_.release(); }

  // These may be called from any thread.
  void send(FrameKind kind, Message message);
  // Sends queued bytes or else a heartbeat, even if nobody runs the loop.
  void beat();
  bool congested() const { return writer_.congested(); }
  size_t undelivered_bytes() { return writer_.undelivered_bytes(); }

  bool is_open() const { return readiness_.is_open(); }
  bool is_silent(uint64_t beat) { return is_open() && silence_.review(beat); }
  void hang_up();

 private:
  void await_readable();
  void on_readable();
  // Returns whether more may be waiting.
  bool read();
  void await_writable();
  void on_writable();

  asio::io_context& loop_;
  const HostId peer_;
  LinkEvents& events_;
  Stream stream_;
  FrameWriter writer_{stream_};
  FrameReader reader_;
  SilenceTimer silence_;
  asio::posix::stream_descriptor readiness_;
};

Link::Link(asio::io_context& loop, HostId peer, Stream stream, LinkEvents& events)
    : loop_(loop),
      peer_(peer),
      events_(events),
      stream_(std::move(stream)),
      readiness_(loop, stream_.socket().descriptor()) {
  await_readable();
}

void Link::send(FrameKind kind, Message message) {
  // Posting also wakes a thread that sleeps in the loop.
  if (writer_.write(kind, std::move(message))) asio::post(loop_, [this] { await_writable(); });
}

void Link::beat() {
  const FrameWriter::FlushResult outcome = writer_.flush();
  if (outcome.drained) asio::post(loop_, [this] { events_.on_drained(peer_); });
  if (!outcome.pending) send(FrameKind::kBeat, {});
}

void Link::hang_up() {
  // The writer stops first, or it could write to a descriptor that has been reused.
  const bool drained = writer_.stop();
  readiness_.release();
  stream_ = Stream();
  if (drained) events_.on_drained(peer_);
}

// An error shows again in the read or write that follows a wait.
void Link::await_readable() {
  readiness_.async_wait(asio::posix::descriptor_base::wait_read,
                        [this](const error_code&) { on_readable(); });
}

void Link::on_readable() {
  try {
    for (int reads = 0; is_open(); ++reads) {
      // TLS may hold bytes that the socket no longer shows, so this cannot wait for it.
      if (reads == kReadsPerHandler) return asio::post(loop_, [this] { on_readable(); });
      if (!read() && is_open()) return await_readable();
    }
  } catch (const FrameError& error) {
    events_.on_loss({peer_, error.what()});
  } catch (const SocketError& error) {
    events_.on_loss({peer_, error.code() == std::errc::connection_reset
                                ? "its connection ended without a goodbye"
                                : "its connection broke: " + error.code().message()});
  }
}

bool Link::read() {
  const std::span<std::byte> space = reader_.space();
  const size_t bytes = stream_.read_some(space);
  if (bytes == 0) return false;
  silence_.reset();
  reader_.commit(bytes);
  size_t beat_bytes = 0;
  for (std::optional<Frame> frame;
       is_open() && (frame = reader_.next(events_.receiver(), peer_));) {
    if (frame->kind == FrameKind::kBeat) {
      beat_bytes += FramePrefix::kBytes;
    } else if (frame->kind == FrameKind::kGoodbye) {
      hang_up();
    } else {
      events_.on_frame(peer_, std::move(*frame));
    }
  }
  if (bytes > beat_bytes) events_.on_progress();
  return bytes >= std::min(space.size(), Stream::kRecordBytes);
}

void Link::await_writable() {
  if (!is_open()) return;
  readiness_.async_wait(asio::posix::descriptor_base::wait_write,
                        [this](const error_code&) { on_writable(); });
}

void Link::on_writable() {
  const FrameWriter::FlushResult outcome = writer_.flush();
  if (outcome.moved) events_.on_progress();
  if (outcome.pending) await_writable();
  if (outcome.drained) events_.on_drained(peer_);
}

class TcpTransport final : public Transport, private LinkEvents {
 public:
  TcpTransport(ConnectedJob formed, std::chrono::milliseconds close_stall_limit)
      : self_(formed.self),
        machines_(std::move(formed.machines)),
        close_stall_limit_(close_stall_limit),
        links_(make_links(std::move(formed.streams))),
        heartbeat_(formed.silence_limit, [this] { beat(); }) {}

  ~TcpTransport() override {
    heartbeat_.stop();
    if (has_told_loss_) drain(deadline_after(kNoticeLimit));
  }

  HostId self() const override { return self_; }
  int hosts() const override { return static_cast<int>(links_.size()); }
  std::string_view name() const override { return "tcp"; }
  std::string machine(HostId host) const override { return machines_[host]; }

  void send(HostId to, Message message) override {
    assert(to >= 0 && to < hosts() && to != self_);
    traffic_.count_sent(message);
    links_[to]->send(FrameKind::kMessage, std::move(message));
  }

  bool congested(HostId to) const override { return links_[to] && links_[to]->congested(); }

  bool poll(Receiver& receiver) override {
    const PollLock::Guard guard = poll_lock_.take_now();
    if (!guard) return false;
    delivery_ = {.receiver = &receiver};
    run_ready_handlers();
    return delivery_.moved;
  }

  bool wait(Receiver& receiver, std::chrono::microseconds limit) override {
    const Deadline deadline = deadline_after(limit);
    const PollLock::Guard guard = poll_lock_.take_before(deadline);
    if (!guard) return false;
    delivery_ = {.receiver = &receiver};
    // `interrupt` writes and reads these two in the other order, so one side sees the other.
    sleeping_ = true;
    while (!interrupted_.exchange(false) && !delivery_.moved) {
      if (loop_.run_one_until(deadline) == 0) break;
    }
    sleeping_ = false;
    run_ready_handlers();
    return delivery_.moved;
  }

  void interrupt() override {
    if (!interrupted_.exchange(true) && sleeping_) asio::post(loop_, [] {});
  }

  void close() override {
    heartbeat_.stop();
    is_closing_ = true;
    tell_all(FrameKind::kGoodbye, {});
    drain(Deadline::max());
    for (auto& link : links_) link.reset();
  }

  Traffic traffic() const override { return traffic_.read(); }

 private:
  // It belongs to the thread that is running the event loop.
  struct Delivery {
    Receiver* receiver = nullptr;  // Null while leaving, when what arrives is discarded.
    bool moved = false;
  };

  std::vector<std::unique_ptr<Link>> make_links(std::vector<Stream> streams) {
    std::vector<std::unique_ptr<Link>> links(streams.size());
    for (HostId peer = 0; peer < std::ssize(links); ++peer) {
      if (peer == self_) continue;
      links[peer] = std::make_unique<Link>(loop_, peer, std::move(streams[peer]),
                                           static_cast<LinkEvents&>(*this));
    }
    return links;
  }

  Receiver* receiver() const override { return delivery_.receiver; }
  void on_progress() override { delivery_.moved = true; }

  void on_frame(HostId peer, Frame frame) override {
    if (frame.kind == FrameKind::kAbandon) throw FrameError("it left without closing");
    if (frame.kind == FrameKind::kLoss) return on_loss(Loss::decode(frame.message, peer, *this));
    if (delivery_.receiver == nullptr) return;
    traffic_.count_received(frame.message);
    delivery_.receiver->on_message(peer, std::move(frame.message));
  }

  void on_drained(HostId peer) override {
    on_progress();
    if (delivery_.receiver != nullptr) delivery_.receiver->on_drained(peer);
  }

  void on_loss(const Loss& loss) override {
    if (!links_[loss.host]->is_open()) return;
    log_debug("lost {}: {}", describe(loss.host), loss.reason);
    on_progress();
    if (!is_closing_ && !std::exchange(has_told_loss_, true)) {
      tell_all(FrameKind::kLoss, loss.encode());
    }
    links_[loss.host]->hang_up();
    if (delivery_.receiver != nullptr) delivery_.receiver->on_failure(loss.host, loss.reason);
  }

  void tell_all(FrameKind kind, const Message& message) {
    for (const auto& link : links_) {
      if (link) link->send(kind, message);
    }
  }

  // On the heartbeat's thread.
  void beat() {
    for (const auto& link : links_) {
      if (link) link->beat();
    }
    if (!is_review_due_.exchange(true)) asio::post(loop_, [this] { review(); });
  }

  void review() {
    is_review_due_ = false;
    for (HostId peer = 0; peer < hosts(); ++peer) {
      if (links_[peer] && links_[peer]->is_silent(heartbeat_.beats())) {
        on_loss({peer, heartbeat_.timeout_reason()});
      }
    }
  }

  // Closing a socket can reset the connection, which discards what this kernel still holds. So this
  // waits until each peer's kernel has everything, or the peer has hung up. It reads meanwhile, or
  // two hosts that close with full queues would wait for each other.
  void drain(Deadline at_latest) {
    delivery_ = {};
    size_t least = std::numeric_limits<size_t>::max();
    Deadline stalled;
    for (size_t left = undelivered_bytes(); left > 0; left = undelivered_bytes()) {
      if (left < least) {
        least = left;
        stalled = deadline_after(close_stall_limit_);
      }
      if (Clock::now() > std::min(stalled, at_latest)) return;
      loop_.run_one_for(kCloseInterval);
      run_ready_handlers();
    }
  }

  void run_ready_handlers() {
    for (size_t budget = kHandlersPerLink * links_.size(); budget > 0; --budget) {
      if (loop_.poll_one() == 0) return;
    }
  }

  size_t undelivered_bytes() {
    size_t bytes = 0;
    for (const auto& link : links_) {
      if (link) bytes += link->undelivered_bytes();
    }
    return bytes;
  }

  const HostId self_;
  const std::vector<std::string> machines_;
  const std::chrono::milliseconds close_stall_limit_;
  TrafficCounter traffic_;
  PollLock poll_lock_;
  Delivery delivery_;
  bool has_told_loss_ = false;
  bool is_closing_ = false;
  std::atomic<bool> is_review_due_ = false;
  std::atomic<bool> interrupted_ = false;
  std::atomic<bool> sleeping_ = false;
  asio::io_context loop_;
  // Lets `wait` sleep even when no link is left.
  asio::executor_work_guard<asio::io_context::executor_type> work_{loop_.get_executor()};
  std::vector<std::unique_ptr<Link>> links_;  // By host; null at `self_`.
  Heartbeat heartbeat_;
};

}  // namespace

std::unique_ptr<Transport> make_transport(ConnectedJob formed,
                                          std::chrono::milliseconds close_stall_limit) {
  try {
    return std::make_unique<TcpTransport>(std::move(formed), close_stall_limit);
  } catch (const boost::system::system_error& error) {
    throw ClusterError(fmt::format("cannot start the TCP transport: {}", error.what()));
  }
}

}  // namespace drypod::transport::tcp
