#include "drypod/transport/tcp/lobby.h"

#include <utility>
#include <vector>

namespace drypod::transport::tcp {
namespace {

constexpr size_t kRoomForStrangers = 64;

}  // namespace

Greeting Identity::sign(Greeting greeting, const Stream& stream) const {
  greeting.wants_encryption = encrypts_loopback || !stream.socket().remote_address().is_loopback();
  greeting.machine = this_machine();
  return greeting;
}

Lobby::Lobby(const Socket& listener, Identity identity, int expected)
    : listener_(listener), identity_(std::move(identity)), room_(expected + kRoomForStrangers) {}

std::optional<Contact> Lobby::next(Patience& patience, const Socket& alarm) {
  while (true) {
    std::erase_if(arrivals_, [](const Arrival& arrival) { return !arrival.stream; });
    std::vector<pollfd> watched;
    watched.reserve(arrivals_.size() + 2);
    for (const Arrival& arrival : arrivals_) {
      watched.push_back({.fd = arrival.stream.socket().descriptor(), .events = arrival.awaited});
    }
    watched.push_back({.fd = listener_.descriptor(), .events = POLLIN});
    watched.push_back({.fd = alarm.descriptor(), .events = POLLIN});
    if (!patience.await(watched) || watched.back().revents != 0) return std::nullopt;

    for (size_t i = 0; i < arrivals_.size(); ++i) {
      if (watched[i].revents == 0) continue;
      if (std::optional<Contact> contact = hear(arrivals_[i])) return contact;
    }
    if (Socket socket = listener_.accept()) {
      if (arrivals_.size() == room_) arrivals_.pop_front();
      arrivals_.push_back({Stream(std::move(socket), identity_.credentials)});
    }
  }
}

std::optional<Contact> Lobby::hear(Arrival& arrival) {
  try {
    arrival.awaited = arrival.stream.prove();
    if (arrival.awaited != 0) return std::nullopt;
    arrival.awaited = POLLIN;
    arrival.heard += arrival.stream.read_some(bytes_of(arrival.greeting).subspan(arrival.heard));
    if (arrival.heard < sizeof(Greeting)) return std::nullopt;

    Stream stream = std::move(arrival.stream);
    const Greeting ours = identity_.sign({}, stream);
    Patience none(std::chrono::milliseconds::zero());
    stream.write(bytes_of(ours), none);
    if (!arrival.greeting.is_of_this_version()) return std::nullopt;
    return Contact{std::move(stream), arrival.greeting,
                   ours.wants_encryption != 0 || arrival.greeting.wants_encryption != 0};
  } catch (const TokenError&) {
    ++refusals_;
  } catch (const SocketError&) {  // NOLINT(bugprone-empty-catch): it left, and is dropped below.
  }
  arrival.stream = Stream();
  return std::nullopt;
}

}  // namespace drypod::transport::tcp
