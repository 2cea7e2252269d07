#include "drypod/transport/tcp/address.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netdb.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"

namespace drypod::transport::tcp {
namespace {

uint16_t parse_port(std::string_view address, std::string_view digits) {
  if (const int64_t port = parse_count(digits).value_or(-1); std::in_range<uint16_t>(port))
    return port;
  throw InputError(fmt::format("the port of '{}' is not a number from 0 to 65535", address));
}

}  // namespace

Address Address::parse(std::string_view text) {
  const std::vector<Address> found = Endpoint::parse(text).look_up(AI_NUMERICHOST);
  if (found.empty()) throw InputError(fmt::format("'{}' is not an IP address and a port", text));
  return found[0];
}

Address Address::query(int (*call)(int, sockaddr*, socklen_t*), int descriptor) {
  Address address;
  socklen_t size = sizeof address.as_;
  if (call(descriptor, &address.as_.any, &size) != 0) throw SocketError(errno);
  // A listener at [::] sees IPv4 peers in this form, which a host without IPv6 cannot reach.
  if (const sockaddr_in6 v6 = address.as_.v6;
      !address.is_v4() && IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr)) {
    address.as_.v4 = {AF_INET, v6.sin6_port, {v6.sin6_addr.s6_addr32[3]}};
  }
  return address;
}

bool Address::is_loopback() const {
  return is_v4() ? ntohl(as_.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
                 : IN6_IS_ADDR_LOOPBACK(&as_.v6.sin6_addr);
}

Address Address::with_port(uint16_t port) const {
  Address other = *this;
  (is_v4() ? other.as_.v4.sin_port : other.as_.v6.sin6_port) = htons(port);
  return other;
}

std::string Address::to_string() const {
  std::array<char, INET6_ADDRSTRLEN> host{};
  const void* const number =
      is_v4() ? static_cast<const void*>(&as_.v4.sin_addr) : &as_.v6.sin6_addr;
  inet_ntop(family(), number, host.data(), host.size());
  return fmt::format(fmt::runtime(is_v4() ? "{}:{}" : "[{}]:{}"), host.data(), port());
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
    std::memcpy(&address.as_, entry->ai_addr, entry->ai_addrlen);
    found.push_back(address.with_port(port_));
  }
  freeaddrinfo(list);
  return found;
}

}  // namespace drypod::transport::tcp
