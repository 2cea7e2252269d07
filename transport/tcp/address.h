#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <system_error>

namespace drypod::transport::tcp {

// A call on a socket failed. It has a type of its own so that a handler never catches an exception
// from the caller's code in its place.
class SocketError : public std::system_error {
 public:
  explicit SocketError(int error) : std::system_error(error, std::generic_category()) {}
};

// An IP address and port. Sockets bind and connect only to an Address, and `parse` is the only way
// to name a host, so the rule that keeps traffic on loopback lives here alone.
class Address {
 public:
  // Throws InputError for what is malformed or not on loopback. Never asks a name server.
  static Address parse(std::string_view text);
  // The two ends of a socket. They throw SocketError.
  static Address local_end(int descriptor);
  static Address remote_end(int descriptor);

  uint16_t port() const;
  Address with_port(uint16_t port) const;
  std::string to_string() const;

  int family() const { return storage_.ss_family; }
  const sockaddr* data() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t size() const;

 private:
  Address() = default;

  static Address query(int (*call)(int, sockaddr*, socklen_t*), int descriptor);

  template <typename T>
  T read_as() const;
  template <typename T>
  static Address from(const T& address);

  sockaddr_storage storage_{};
};

}  // namespace drypod::transport::tcp
