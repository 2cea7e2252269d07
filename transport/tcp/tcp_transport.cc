// The event loop and its links. Asio is slow to compile, so no other file includes it.

#include "transport/tcp/tcp_transport.h"

#include <fmt/core.h>

#include <atomic>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <cassert>
#include <limits>
#include <utility>
#include <vector>

#include "core/error.h"
#include "transport/common/traffic_counter.h"
#include "transport/common/turn.h"
#include "transport/tcp/frame_reader.h"
#include "transport/tcp/frame_writer.h"

namespace drypod::transport::tcp {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

// No event marks an acknowledgement, so `close` looks this often.
constexpr std::chrono::milliseconds kCloseInterval{1};
// Bounds one `poll`, which a fast sender could otherwise prolong for ever.
constexpr size_t kHandlersPerLink = 8;

// What the links of one host report to. It belongs to the thread that is running the event loop.
struct Delivery {
  Receiver* receiver = nullptr;  // Null while closing, when what arrives is discarded.
  bool moved = false;
};

// The connection to one peer. Only the event loop touches the Asio socket; other threads write
// through the FrameWriter. The loop must not run once a link has been destroyed.
class Link {
 public:
  Link(asio::io_context& loop, HostId peer, Socket socket, Delivery& delivery,
       TrafficCounter& traffic);

  // These may be called from any thread.
  void send(FrameKind kind, Message message);
  bool congested() const { return writer_.congested(); }
  size_t undelivered_bytes() { return writer_.undelivered_bytes(); }

 private:
  void read();
  void on_read(const error_code& error, size_t bytes);
  void await_writable();
  void on_writable();
  void hang_up();
  void fail(std::string_view reason);

  asio::io_context& loop_;
  const HostId peer_;
  Delivery& delivery_;
  TrafficCounter& traffic_;
  FrameWriter writer_;
  FrameReader reader_;
  asio::ip::tcp::socket socket_;
};

Link::Link(asio::io_context& loop, HostId peer, Socket socket, Delivery& delivery,
           TrafficCounter& traffic)
    : loop_(loop),
      peer_(peer),
      delivery_(delivery),
      traffic_(traffic),
      writer_(socket.descriptor()),
      socket_(loop) {
  const bool v4 = socket.local_address().family() == AF_INET;
  socket_.assign(v4 ? asio::ip::tcp::v4() : asio::ip::tcp::v6(), socket.descriptor());
  socket.release();
  read();
}

void Link::send(FrameKind kind, Message message) {
  // Posting also wakes a thread that sleeps in the loop.
  if (writer_.write(kind, std::move(message))) asio::post(loop_, [this] { await_writable(); });
}

void Link::read() {
  const std::span<std::byte> space = reader_.space();
  socket_.async_read_some(asio::buffer(space.data(), space.size()),
                          [this](const error_code& error, size_t bytes) { on_read(error, bytes); });
}

void Link::on_read(const error_code& error, size_t bytes) {
  delivery_.moved = true;
  if (error) {
    fail(error == asio::error::eof ? "its connection ended without a goodbye"
                                   : "its connection broke: " + error.message());
    return;
  }
  reader_.commit(bytes);
  try {
    while (std::optional<Frame> frame = reader_.next()) {
      if (frame->kind == FrameKind::kAbandon) throw FrameError("it left without closing");
      if (frame->kind == FrameKind::kGoodbye) {
        hang_up();
        return;
      }
      if (delivery_.receiver == nullptr) continue;
      traffic_.count_received(frame->message);
      delivery_.receiver->on_message(peer_, std::move(frame->message));
    }
  } catch (const FrameError& broken) {
    fail(broken.what());
    return;
  }
  read();
}

void Link::await_writable() {
  if (!socket_.is_open()) return;
  // An error shows again in the write that follows.
  socket_.async_wait(asio::socket_base::wait_write, [this](const error_code&) { on_writable(); });
}

void Link::on_writable() {
  const FrameWriter::Outcome outcome = writer_.flush();
  delivery_.moved |= outcome.moved;
  if (outcome.pending) await_writable();
  if (outcome.drained && delivery_.receiver != nullptr) delivery_.receiver->on_drained(peer_);
}

void Link::hang_up() {
  // The writer stops first, or it could write to a descriptor that has been reused.
  const bool drained = writer_.stop();
  const asio::ip::tcp::socket closing = std::move(socket_);
  if (drained && delivery_.receiver != nullptr) delivery_.receiver->on_drained(peer_);
}

// Only a read leads here, and none follows, so a peer fails once.
void Link::fail(std::string_view reason) {
  hang_up();
  if (delivery_.receiver != nullptr) delivery_.receiver->on_failure(peer_, reason);
}

class TcpTransport final : public Transport {
 public:
  TcpTransport(Mesh mesh, std::chrono::milliseconds close_stall_limit)
      : self_(mesh.self), close_stall_limit_(close_stall_limit), links_(mesh.sockets.size()) {
    for (HostId peer = 0; peer < std::ssize(links_); ++peer) {
      if (peer == self_) continue;
      links_[peer] =
          std::make_unique<Link>(loop_, peer, std::move(mesh.sockets[peer]), delivery_, traffic_);
    }
  }

  HostId self() const override { return self_; }
  int hosts() const override { return static_cast<int>(links_.size()); }
  std::string_view name() const override { return "tcp"; }

  void send(HostId to, Message message) override {
    assert(to >= 0 && to < hosts() && to != self_);
    traffic_.count_sent(message);
    links_[to]->send(FrameKind::kMessage, std::move(message));
  }

  bool congested(HostId to) const override { return links_[to] && links_[to]->congested(); }

  bool poll(Receiver& receiver) override {
    const Turn::Hold hold = turn_.take_now();
    if (!hold) return false;
    delivery_ = {.receiver = &receiver};
    run_ready_handlers();
    return delivery_.moved;
  }

  bool wait(Receiver& receiver, std::chrono::microseconds limit) override {
    const Deadline deadline = deadline_after(limit);
    const Turn::Hold hold = turn_.take_before(deadline);
    if (!hold) return false;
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

  // Closing a socket can reset the connection, which discards what this kernel still holds. So it
  // waits until each peer's kernel has everything, the goodbye included, or the peer has hung up.
  // It reads meanwhile, or two hosts that close with full queues would wait for each other.
  void close() override {
    delivery_ = {};
    for (const auto& link : links_) {
      if (link) link->send(FrameKind::kGoodbye, {});
    }
    size_t least = std::numeric_limits<size_t>::max();
    Deadline deadline;
    for (size_t left = undelivered_bytes(); left > 0; left = undelivered_bytes()) {
      if (left < least) {
        least = left;
        deadline = deadline_after(close_stall_limit_);
      } else if (Clock::now() > deadline) {
        break;
      }
      loop_.run_one_for(kCloseInterval);
      run_ready_handlers();
    }
    for (auto& link : links_) link.reset();
  }

  Traffic traffic() const override { return traffic_.read(); }

 private:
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
  const std::chrono::milliseconds close_stall_limit_;
  TrafficCounter traffic_;
  Turn turn_;
  Delivery delivery_;
  std::atomic<bool> interrupted_ = false;
  std::atomic<bool> sleeping_ = false;
  asio::io_context loop_;
  // Lets `wait` sleep even when no link is left.
  asio::executor_work_guard<asio::io_context::executor_type> work_{loop_.get_executor()};
  std::vector<std::unique_ptr<Link>> links_;  // By host; null at `self_`.
};

}  // namespace

std::unique_ptr<Transport> make_transport(Mesh mesh, std::chrono::milliseconds close_stall_limit) {
  try {
    return std::make_unique<TcpTransport>(std::move(mesh), close_stall_limit);
  } catch (const boost::system::system_error& error) {
    throw ClusterError(fmt::format("cannot start the TCP transport: {}", error.what()));
  }
}

}  // namespace drypod::transport::tcp
