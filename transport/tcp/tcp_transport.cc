#include "transport/tcp/tcp_transport.h"

#include <fmt/core.h>

#include <atomic>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <cassert>
#include <limits>
#include <utility>
#include <vector>

#include "core/error.h"
#include "transport/common/turn.h"
#include "transport/tcp/link.h"

namespace drypod::transport::tcp {
namespace {

namespace asio = boost::asio;

// `close` gives up once its peers have taken nothing for this long.
constexpr std::chrono::seconds kCloseStallLimit{10};
// No event marks an acknowledgement, so `close` looks this often.
constexpr std::chrono::milliseconds kCloseInterval{1};
// Bounds one `poll`, which a fast sender could otherwise prolong for ever.
constexpr size_t kHandlersPerLink = 8;

class TcpTransport final : public Transport {
 public:
  explicit TcpTransport(Mesh mesh) : self_(mesh.self), links_(mesh.sockets.size()) {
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
        deadline = deadline_after(kCloseStallLimit);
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

std::unique_ptr<Transport> make_transport(Mesh mesh) {
  try {
    return std::make_unique<TcpTransport>(std::move(mesh));
  } catch (const boost::system::system_error& error) {
    throw ClusterError(fmt::format("cannot start the TCP transport: {}", error.what()));
  }
}

}  // namespace drypod::transport::tcp
