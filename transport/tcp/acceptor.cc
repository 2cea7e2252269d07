#include "drypod/transport/tcp/acceptor.h"

#include <utility>
#include <vector>

#include "drypod/core/base/log.h"

namespace drypod::transport::tcp {
namespace {

constexpr size_t kSpareConnections = 64;

}  // namespace

Greeting Identity::sign(Greeting greeting, const Stream& stream) const {
  greeting.wants_encryption = encrypts_loopback || !stream.socket().remote_address().is_loopback();
  greeting.machine = this_machine();
  return greeting;
}

Acceptor::Acceptor(const Socket& listener, Identity identity, int expected)
    : listener_(listener), identity_(std::move(identity)), room_(expected + kSpareConnections) {}

std::optional<Connection> Acceptor::next(Timeout& timeout, const Socket& cancel) {
  while (true) {
    std::erase_if(pending_, [](const Pending& pending) { return !pending.stream; });
    std::vector<pollfd> watched;
    watched.reserve(pending_.size() + 2);
    for (const Pending& pending : pending_) {
      watched.push_back({.fd = pending.stream.socket().descriptor(), .events = pending.awaited});
    }
    watched.push_back({.fd = listener_.descriptor(), .events = POLLIN});
    watched.push_back({.fd = cancel.descriptor(), .events = POLLIN});
    if (!timeout.await(watched) || watched.back().revents != 0) return std::nullopt;

    for (size_t i = 0; i < pending_.size(); ++i) {
      if (watched[i].revents == 0) continue;
      if (std::optional<Connection> connection = advance(pending_[i])) return connection;
    }
    if (Socket socket = listener_.accept()) {
      if (pending_.size() == room_) pending_.pop_front();
      pending_.push_back({Stream(std::move(socket), identity_.credentials)});
    }
  }
}

std::optional<Connection> Acceptor::advance(Pending& pending) {
  try {
    pending.awaited = pending.stream.prove();
    if (pending.awaited != 0) return std::nullopt;
    pending.awaited = POLLIN;
    pending.received +=
        pending.stream.read_some(bytes_of(pending.greeting).subspan(pending.received));
    if (pending.received < sizeof(Greeting)) return std::nullopt;

    Stream stream = std::move(pending.stream);
    const Greeting ours = identity_.sign({}, stream);
    Timeout none(std::chrono::milliseconds::zero());
    stream.write(bytes_of(ours), none);
    if (!pending.greeting.is_of_this_version()) return std::nullopt;
    return Connection{std::move(stream), pending.greeting,
                      ours.wants_encryption != 0 || pending.greeting.wants_encryption != 0};
  } catch (const TokenError&) {
    log_debug("refused a connection that lacks the token");
    ++refusals_;
  } catch (const SocketError&) {  // NOLINT(bugprone-empty-catch): it left, and is dropped below.
  }
  pending.stream = Stream();
  return std::nullopt;
}

}  // namespace drypod::transport::tcp
