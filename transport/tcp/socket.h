#pragma once

#include <poll.h>

#include <cstddef>
#include <functional>
#include <span>
#include <utility>

#include "transport/common/deadline.h"
#include "transport/tcp/address.h"

namespace drypod::transport::tcp {

// How long the handshake may go on, and whom to ask meanwhile whether it should.
class Patience {
 public:
  explicit Patience(std::chrono::milliseconds limit, std::function<void()> check = {})
      : deadline_(deadline_after(limit)), check_(std::move(check)) {}

  // Sleeps until one of the descriptors is ready. Returns false if the deadline came first.
  bool await(std::span<pollfd> descriptors);
  // Sleeps a moment before another attempt. Returns false if the deadline has passed.
  bool pause();

 private:
  bool may_go_on();

  Deadline deadline_;
  Deadline next_check_;
  std::function<void()> check_;
};

// Owns a socket while the job forms. It is non-blocking, without Nagle's delay, and close-on-exec
// from birth; Asio would leave a gap before that flag, in which another thread could start a child.
// Errors, the end of the stream and the end of patience are thrown as SocketError.
class Socket {
 public:
  Socket() = default;
  Socket(Socket&& other) noexcept : descriptor_(other.release()) {}
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  // Holds the port, and refuses connections until `listen`.
  static Socket bind(const Address& address);
  static Socket connect(const Address& address, Patience& patience);

  void listen() const;
  // Returns an empty socket if nobody is waiting.
  Socket accept() const;

  // Returns 0 if nothing has arrived.
  size_t read_some(std::span<std::byte> bytes) const;
  void read(std::span<std::byte> bytes, Patience& patience) const;
  void write(std::span<const std::byte> bytes, Patience& patience) const;

  Address local_address() const { return Address::local_end(descriptor_); }
  Address remote_address() const { return Address::remote_end(descriptor_); }

  explicit operator bool() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }
  int release() { return std::exchange(descriptor_, -1); }

 private:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}

  static Socket open(const Address& address);
  void enable(int level, int option) const;
  void await(short events, Patience& patience) const;

  int descriptor_ = -1;
};

}  // namespace drypod::transport::tcp
