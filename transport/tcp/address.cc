#include "transport/tcp/address.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netinet/in.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>

#include "core/error.h"

namespace drypod::transport::tcp {
namespace {

uint16_t parse_port(std::string_view address, std::string_view digits) {
  uint16_t port = 0;
  const auto [stop, error] = std::from_chars(digits.data(), digits.data() + digits.size(), port);
  if (error != std::errc() || stop != digits.data() + digits.size()) {
    throw InputError(fmt::format("the port of '{}' is not a number from 0 to 65535", address));
  }
  return port;
}

}  // namespace

template <typename T>
T Address::read_as() const {
  T address;
  std::memcpy(&address, &storage_, sizeof address);
  return address;
}

template <typename T>
Address Address::from(const T& address) {
  Address result;
  std::memcpy(&result.storage_, &address, sizeof address);
  return result;
}

Address Address::parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) {
    throw InputError(fmt::format("the address '{}' is not of the form HOST:PORT", text));
  }
  const uint16_t port = parse_port(text, text.substr(colon + 1));
  std::string host(text.substr(0, colon));
  if (host == "localhost") host = "127.0.0.1";

  if (host.starts_with('[') && host.ends_with(']')) {
    sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
    if (inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &v6.sin6_addr) == 1 &&
        IN6_IS_ADDR_LOOPBACK(&v6.sin6_addr)) {
      return from(v6);
    }
  } else {
    sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port)};
    if (inet_pton(AF_INET, host.c_str(), &v4.sin_addr) == 1 &&
        ntohl(v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET) {
      return from(v4);
    }
  }
  throw InputError(fmt::format(
      "'{}' is not a loopback address; TCP links are not authenticated, so use 127.0.0.1, [::1] "
      "or localhost, or run under mpirun to span machines",
      text));
}

Address Address::query(int (*call)(int, sockaddr*, socklen_t*), int descriptor) {
  Address address;
  socklen_t size = sizeof address.storage_;
  if (call(descriptor, reinterpret_cast<sockaddr*>(&address.storage_), &size) != 0) {
    throw SocketError(errno);
  }
  return address;
}

Address Address::local_end(int descriptor) { return query(getsockname, descriptor); }

Address Address::remote_end(int descriptor) { return query(getpeername, descriptor); }

uint16_t Address::port() const {
  return ntohs(family() == AF_INET ? read_as<sockaddr_in>().sin_port
                                   : read_as<sockaddr_in6>().sin6_port);
}

Address Address::with_port(uint16_t port) const {
  if (family() == AF_INET) {
    auto v4 = read_as<sockaddr_in>();
    v4.sin_port = htons(port);
    return from(v4);
  }
  auto v6 = read_as<sockaddr_in6>();
  v6.sin6_port = htons(port);
  return from(v6);
}

std::string Address::to_string() const {
  std::array<char, INET6_ADDRSTRLEN> host{};
  if (family() == AF_INET) {
    const in_addr v4 = read_as<sockaddr_in>().sin_addr;
    return fmt::format("{}:{}", inet_ntop(AF_INET, &v4, host.data(), host.size()), port());
  }
  const in6_addr v6 = read_as<sockaddr_in6>().sin6_addr;
  return fmt::format("[{}]:{}", inet_ntop(AF_INET6, &v6, host.data(), host.size()), port());
}

socklen_t Address::size() const {
  return family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
}

}  // namespace drypod::transport::tcp
