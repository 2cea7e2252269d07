#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "drypod/transport/tcp/socket.h"

namespace drypod::transport::tcp {

// The peer does not hold the token, or does not speak TLS.
class TokenError : public SocketError {
 public:
  TokenError();
};

// What proves a job's token: a pre-shared key for TLS 1.3. Copies share it. Throws ClusterError.
class Credentials {
 public:
  explicit Credentials(std::string_view token);

 private:
  friend class Stream;
  struct State;
  std::shared_ptr<State> state_;
};

// A connection whose ends prove the token to each other before either reads a byte of the other's.
// One thread may read while another writes. Errors and the end of the stream are thrown as
// SocketError.
class Stream {
 public:
  // The most that TLS seals at once.
  static constexpr size_t kRecordBytes = size_t{16} << 10;

  Stream();
  // The accepting end. Call `prove` until it is done.
  Stream(Socket socket, const Credentials& credentials);
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream();

  // Returns once both ends have proved the token.
  static Stream connect(Socket socket, const Credentials& credentials, Timeout& timeout);

  // Returns the `poll` events to wait for, or 0 once both ends have proved the token.
  short prove();
  // From here on, bytes travel as they are. Both ends must do this at one place in the stream.
  void stop_encrypting();

  // These never block, and return 0 if they would. A write that took less than all must be
  // followed by one that starts with the rest.
  size_t read_some(std::span<std::byte> bytes);
  size_t write_some(std::span<iovec> pieces);

  void read(std::span<std::byte> bytes, Timeout& timeout);
  void write(std::span<const std::byte> bytes, Timeout& timeout);

  const Socket& socket() const { return socket_; }
  explicit operator bool() const { return static_cast<bool>(socket_); }

 private:
  class Tls;

  Socket socket_;
  std::unique_ptr<Tls> tls_;
};

}  // namespace drypod::transport::tcp
