#include "transport/tcp/lobby.h"

#include <vector>

namespace drypod::transport::tcp {
namespace {

constexpr size_t kRoomForStrangers = 64;

}  // namespace

Lobby::Lobby(const Socket& listener, int expected)
    : listener_(listener), room_(expected + kRoomForStrangers) {}

std::optional<Guest> Lobby::next(Patience& patience, const Socket& alarm) {
  while (true) {
    std::erase_if(arrivals_, [](const Arrival& arrival) { return !arrival.socket; });
    std::vector<pollfd> watched;
    watched.reserve(arrivals_.size() + 2);
    for (const Arrival& arrival : arrivals_) {
      watched.push_back({.fd = arrival.socket.descriptor(), .events = POLLIN});
    }
    watched.push_back({.fd = listener_.descriptor(), .events = POLLIN});
    watched.push_back({.fd = alarm.descriptor(), .events = POLLIN});
    if (!patience.await(watched) || watched.back().revents != 0) return std::nullopt;

    for (size_t i = 0; i < arrivals_.size(); ++i) {
      if (watched[i].revents == 0) continue;
      if (std::optional<Guest> guest = hear(arrivals_[i])) return guest;
    }
    if (Socket socket = listener_.accept()) {
      if (arrivals_.size() == room_) arrivals_.pop_front();
      arrivals_.push_back({std::move(socket)});
    }
  }
}

std::optional<Guest> Lobby::hear(Arrival& arrival) {
  try {
    arrival.heard += arrival.socket.read_some(std::span(arrival.bytes).subspan(arrival.heard));
    if (arrival.heard < Greeting::kBytes) return std::nullopt;
    Socket socket = std::move(arrival.socket);
    const std::optional<Greeting> greeting = Greeting::decode(arrival.bytes);
    if (!greeting) return std::nullopt;
    if (greeting->version == kWireVersion) return Guest{std::move(socket), *greeting};
    Patience none(std::chrono::milliseconds::zero());
    socket.write(Greeting().encode(), none);
  } catch (const SocketError&) {
    arrival.socket = Socket();
  }
  return std::nullopt;
}

}  // namespace drypod::transport::tcp
