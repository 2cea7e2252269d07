#include "drypod/transport/tcp/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <thread>

namespace drypod::transport::tcp {
namespace {

constexpr std::chrono::milliseconds kCheckInterval{50};
constexpr std::chrono::milliseconds kLongestSleep{60'000};
constexpr std::chrono::milliseconds kRetryStep{10};
constexpr int kMostRetrySteps = 25;
constexpr int kSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

[[noreturn]] void fail(int error) { throw SocketError(error); }

bool should_retry() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Timeout Timeout::at_most(std::chrono::milliseconds limit) const {
  Timeout brief = *this;
  brief.deadline_ = std::min(deadline_, deadline_after(limit));
  return brief;
}

bool Timeout::may_go_on() {
  const Deadline now = Clock::now();
  if (check_ && now >= next_check_) {
    next_check_ = now + kCheckInterval;
    check_();
  }
  return now < deadline_;
}

bool Timeout::await(std::span<pollfd> descriptors) {
  while (may_go_on()) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now());
    const auto slice = std::clamp(left, {}, check_ ? kCheckInterval : kLongestSleep);
    const int ready =
        ::poll(descriptors.data(), descriptors.size(), static_cast<int>(slice.count()));
    if (ready > 0) return true;
    if (ready < 0 && !should_retry()) fail(errno);
  }
  return false;
}

bool Timeout::pause() {
  std::this_thread::sleep_for(kRetryStep * std::min(++pauses_, kMostRetrySteps));
  return may_go_on();
}

Socket& Socket::operator=(Socket&& other) noexcept {
  const Socket old(std::exchange(descriptor_, other.release()));
  return *this;
}

Socket::~Socket() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

Socket Socket::open(const Address& address) {
  Socket socket(::socket(address.family(), SOCK_STREAM | kSocketFlags, 0));
  if (!socket) fail(errno);
  socket.enable(IPPROTO_TCP, TCP_NODELAY);  // Accepted sockets inherit it.
  return socket;
}

Socket Socket::bind(const Address& address) {
  Socket socket = open(address);
  socket.enable(SOL_SOCKET, SO_REUSEADDR);
  if (::bind(socket.descriptor_, address.data(), address.size()) != 0) fail(errno);
  return socket;
}

Socket Socket::connect(const Address& address, Timeout& timeout) {
  Socket socket = open(address);
  if (::connect(socket.descriptor_, address.data(), address.size()) != 0) {
    if (errno != EINPROGRESS) fail(errno);
    socket.await(POLLOUT, timeout);
    int error = 0;
    socklen_t size = sizeof error;
    if (getsockopt(socket.descriptor_, SOL_SOCKET, SO_ERROR, &error, &size) != 0) fail(errno);
    if (error != 0) fail(error);
  }
  // If nobody holds the port, the kernel may pick it for this end and connect it to itself.
  if (socket.local_address().to_string() == address.to_string()) fail(ECONNREFUSED);
  return socket;
}

std::pair<Socket, Socket> Socket::make_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | kSocketFlags, 0, ends.data()) != 0) fail(errno);
  return {Socket(ends[0]), Socket(ends[1])};
}

void Socket::listen() const {
  if (::listen(descriptor_, SOMAXCONN) != 0) fail(errno);
}

Socket Socket::accept() const {
  Socket socket(accept4(descriptor_, nullptr, nullptr, kSocketFlags));
  if (!socket && !should_retry() && errno != ECONNABORTED) fail(errno);
  return socket;
}

void Socket::stop_writing() const { shutdown(descriptor_, SHUT_WR); }

void Socket::enable(int level, int option) const {
  const int on = 1;
  if (setsockopt(descriptor_, level, option, &on, sizeof on) != 0) fail(errno);
}

void Socket::await(short events, Timeout& timeout) const {
  pollfd entry{.fd = descriptor_, .events = events};
  if (!timeout.await({&entry, 1})) fail(ETIMEDOUT);
}

size_t receive_some(int descriptor, std::span<std::byte> bytes) {
  const ssize_t count = recv(descriptor, bytes.data(), bytes.size(), 0);
  if (count == 0) fail(ECONNRESET);
  if (count < 0 && !should_retry()) fail(errno);
  return std::max<ssize_t>(count, 0);
}

size_t send_some(int descriptor, std::span<iovec> pieces) {
  const msghdr header{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
  const ssize_t count = sendmsg(descriptor, &header, MSG_NOSIGNAL);
  if (count < 0 && !should_retry() && errno != ENOBUFS && errno != ENOMEM) fail(errno);
  return std::max<ssize_t>(count, 0);
}

}  // namespace drypod::transport::tcp
