#pragma once

#include <poll.h>
#include <sys/uio.h>

#include <cstddef>
#include <functional>
#include <span>
#include <utility>

#include "drypod/transport/common/deadline.h"
#include "drypod/transport/tcp/address.h"

namespace drypod::transport::tcp {

// The time limit of a handshake. While it waits it calls `check`, which may throw to cancel. For
// one thread.
class Timeout {
 public:
  explicit Timeout(std::chrono::milliseconds limit, std::function<void()> check = {})
      : limit_(limit), deadline_(deadline_after(limit)), check_(std::move(check)) {}

  // Starts the limit afresh.
  void renew() { deadline_ = deadline_after(limit_); }
  Timeout at_most(std::chrono::milliseconds limit) const;

  // Sleeps until one of the descriptors is ready. Returns false if the deadline came first.
  bool await(std::span<pollfd> descriptors);
  // Sleeps before another attempt, longer each time. Returns false if the deadline has passed.
  bool pause();

 private:
  bool may_go_on();

  std::chrono::milliseconds limit_;
  Deadline deadline_;
  Deadline next_check_;
  int pauses_ = 0;
  std::function<void()> check_;
};

// Owns a socket, which is non-blocking and has no Nagle delay. It is created close-on-exec; Asio
// sets that flag later, and another thread could start a child in between. Errors and timeouts are
// thrown as SocketError.
class Socket {
 public:
  Socket() = default;
  Socket(Socket&& other) noexcept : descriptor_(other.release()) {}
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  // Holds the port, and refuses connections until `listen`.
  static Socket bind(const Address& address);
  static Socket connect(const Address& address, Timeout& timeout);
  // Two ends that are connected to each other, outside any network.
  static std::pair<Socket, Socket> make_pair();

  void listen() const;
  // Returns an empty socket if nobody is waiting.
  Socket accept() const;

  // Sleeps until one of these `poll` events.
  void await(short events, Timeout& timeout) const;
  // The other end reads the end of the stream.
  void stop_writing() const;

  Address local_address() const { return Address::local_end(descriptor_); }
  Address remote_address() const { return Address::remote_end(descriptor_); }

  explicit operator bool() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }
  int release() { return std::exchange(descriptor_, -1); }

 private:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}

  static Socket open(const Address& address);
  void enable(int level, int option) const;

  int descriptor_ = -1;
};

// These return 0 if they would block. Errors and the end of the stream are thrown as SocketError.
size_t receive_some(int descriptor, std::span<std::byte> bytes);
size_t send_some(int descriptor, std::span<iovec> pieces);

}  // namespace drypod::transport::tcp
