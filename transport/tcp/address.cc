#include "drypod/transport/tcp/address.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>

#include "drypod/core/base/error.h"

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
  const std::vector<Address> found = Endpoint::parse(text).look_up(AI_NUMERICHOST);
  if (found.empty()) throw InputError(fmt::format("'{}' is not an IP address and a port", text));
  return found[0];
}

Address Address::query(int (*call)(int, sockaddr*, socklen_t*), int descriptor) {
  Address address;
  socklen_t size = sizeof address.storage_;
  if (call(descriptor, reinterpret_cast<sockaddr*>(&address.storage_), &size) != 0) {
    throw SocketError(errno);
  }
  const auto v6 = address.read_as<sockaddr_in6>();
  if (address.family() != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr)) return address;
  // A listener at [::] sees IPv4 peers in this form, which a host without IPv6 cannot reach.
  return from(sockaddr_in{
      .sin_family = AF_INET, .sin_port = v6.sin6_port, .sin_addr = {v6.sin6_addr.s6_addr32[3]}});
}

Address Address::local_end(int descriptor) { return query(getsockname, descriptor); }

Address Address::remote_end(int descriptor) { return query(getpeername, descriptor); }

bool Address::is_loopback() const {
  if (family() == AF_INET) {
    return ntohl(read_as<sockaddr_in>().sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  const in6_addr v6 = read_as<sockaddr_in6>().sin6_addr;
  return IN6_IS_ADDR_LOOPBACK(&v6);
}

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

Endpoint Endpoint::parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool is_v6 = host.starts_with('[') && host.ends_with(']');
  if (is_v6) host = host.substr(1, host.size() - 2);
  if (colon == std::string_view::npos || host.empty() ||
      (!is_v6 && host.find(':') != std::string_view::npos)) {
    throw InputError(fmt::format("the address '{}' is not of the form HOST:PORT", text));
  }
  Endpoint endpoint;
  endpoint.text_ = text;
  endpoint.host_ = host == "localhost" ? "127.0.0.1" : host;
  endpoint.port_ = parse_port(text, text.substr(colon + 1));
  return endpoint;
}

bool Endpoint::is_loopback() const {
  const std::vector<Address> found = look_up(AI_NUMERICHOST);
  return !found.empty() && found[0].is_loopback();
}

std::vector<Address> Endpoint::look_up(int flags) const {
  const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  if (getaddrinfo(host_.c_str(), nullptr, &hints, &list) != 0) return {};
  std::vector<Address> found;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    Address address;
    std::memcpy(&address.storage_, entry->ai_addr, entry->ai_addrlen);
    found.push_back(address.with_port(port_));
  }
  freeaddrinfo(list);
  return found;
}

}  // namespace drypod::transport::tcp
