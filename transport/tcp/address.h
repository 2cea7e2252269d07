#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace drypod::transport::tcp {

// A call on a socket failed. It has a type of its own so that a handler never catches an exception
// from the caller's code in its place.
class SocketError : public std::system_error {
 public:
  explicit SocketError(int error) : std::system_error(error, std::generic_category()) {}
};

// An IP address and port.
class Address {
 public:
  // Takes numbers only, and never asks a name server. Throws InputError.
  static Address parse(std::string_view text);
  // The two ends of a socket. They throw SocketError.
  static Address local_end(int descriptor) { return query(getsockname, descriptor); }
  static Address remote_end(int descriptor) { return query(getpeername, descriptor); }

  bool is_loopback() const;
  uint16_t port() const { return ntohs(is_v4() ? as_.v4.sin_port : as_.v6.sin6_port); }
  Address with_port(uint16_t port) const;
  std::string to_string() const;

  int family() const { return as_.any.sa_family; }
  const sockaddr* data() const { return &as_.any; }
  socklen_t size() const { return is_v4() ? sizeof as_.v4 : sizeof as_.v6; }

 private:
  friend class Endpoint;

  Address() = default;

  static Address query(int (*call)(int, sockaddr*, socklen_t*), int descriptor);
  bool is_v4() const { return family() == AF_INET; }

  union {
    sockaddr_in6 v6;
    sockaddr_in v4;
    sockaddr any;
  } as_{};
};

// HOST:PORT as a user gives it, where HOST may be a name.
class Endpoint {
 public:
  // Throws InputError.
  static Endpoint parse(std::string_view text);

  // Whether it is on loopback whatever a name server says.
  bool is_loopback() const;
  uint16_t port() const { return port_; }
  const std::string& to_string() const { return text_; }

  // Returns nothing if the name is unknown, for now. May block.
  std::vector<Address> resolve() const { return look_up(0); }

 private:
  friend class Address;

  std::vector<Address> look_up(int flags) const;

  std::string text_;
  std::string host_;
  uint16_t port_ = 0;
};

}  // namespace drypod::transport::tcp
