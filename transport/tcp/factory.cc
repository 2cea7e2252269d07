#include "drypod/transport/tcp/factory.h"

#include <fmt/format.h>
#include <openssl/rand.h>

#include <array>
#include <thread>

#include "drypod/core/base/error.h"
#include "drypod/core/base/log.h"
#include "drypod/transport/tcp/handshake.h"
#include "drypod/transport/tcp/tcp_transport.h"

namespace drypod::transport {
namespace {

tcp::Endpoint checked_endpoint(const std::string& address, const TcpOptions& options) {
  tcp::Endpoint endpoint = tcp::Endpoint::parse(address);
  if (options.token.empty() && !endpoint.is_loopback()) {
    throw InputError(
        fmt::format("'{}' is not a loopback address, so it needs a token; give every host the same "
                    "--token-file",
                    address));
  }
  return endpoint;
}

tcp::Identity identity_of(const TcpOptions& options) {
  return {tcp::Credentials(options.token), options.encrypts_loopback};
}

tcp::Socket listen_at(const tcp::Endpoint& endpoint) {
  std::string obstacle = "the name is unknown";
  for (const tcp::Address& address : endpoint.resolve()) {
    try {
      tcp::Socket socket = tcp::Socket::bind(address);
      socket.listen();
      log_debug("listening at {}", socket.local_address().to_string());
      return socket;
    } catch (const tcp::SocketError& error) {
      obstacle = error.what();
    }
  }
  throw ClusterError(fmt::format("cannot listen at {}: {}", endpoint.to_string(), obstacle));
}

void refuse_all(const std::stop_token& stop, const tcp::Socket& listener,
                const tcp::Identity& identity) {
  try {
    const auto [cancel, trigger] = tcp::Socket::make_pair();
    const std::stop_callback on_stop(stop, [&trigger = trigger] { trigger.stop_writing(); });
    tcp::Acceptor acceptor(listener, identity, 0);
    tcp::Timeout endless(std::chrono::milliseconds::max());
    while (std::optional<tcp::Connection> peer = acceptor.next(endless, cancel)) {
      tcp::refuse(*peer, "it has all its hosts");
    }
  } catch (const tcp::SocketError&) {  // NOLINT(bugprone-empty-catch): the job does not need it.
  }
}

}  // namespace

struct TcpListener::State {
  tcp::Socket socket;
  tcp::Identity identity;
  std::chrono::milliseconds join_limit;
  std::chrono::milliseconds silence_limit;
  std::jthread refuser;
};

TcpListener::TcpListener(const std::string& address, const TcpOptions& options)
    : state_(std::make_unique<State>(listen_at(checked_endpoint(address, options)),
                                     identity_of(options), options.join_limit,
                                     options.silence_limit)) {}

TcpListener::TcpListener(TcpListener&&) noexcept = default;
TcpListener& TcpListener::operator=(TcpListener&&) noexcept = default;
TcpListener::~TcpListener() = default;

std::string TcpListener::address() const { return state_->socket.local_address().to_string(); }

std::unique_ptr<Transport> TcpListener::accept(int hosts, const std::function<void()>& check) {
  if (hosts < 1 || hosts > tcp::kMaxHosts) {
    throw InputError(fmt::format("a job has from 1 to {} hosts, not {}", tcp::kMaxHosts, hosts));
  }
  tcp::Timeout timeout(state_->join_limit, check);
  tcp::Acceptor acceptor(state_->socket, state_->identity, hosts - 1);
  try {
    return tcp::make_transport(tcp::gather_job(acceptor, hosts, state_->silence_limit, timeout));
  } catch (const tcp::SocketError& error) {
    throw ClusterError(fmt::format("cannot accept hosts at {}: {}", address(), error.what()));
  }
}

void TcpListener::refuse_latecomers() {
  state_->refuser = std::jthread(refuse_all, std::cref(state_->socket), state_->identity);
}

std::unique_ptr<Transport> join_tcp(const std::string& address, const TcpOptions& options) {
  const tcp::Endpoint endpoint = checked_endpoint(address, options);
  if (endpoint.port() == 0) throw InputError(fmt::format("cannot join '{}': port 0", address));
  tcp::Timeout timeout(options.join_limit);
  try {
    return tcp::make_transport(
        tcp::join_job(endpoint, identity_of(options), options.retries, timeout));
  } catch (const tcp::SocketError& error) {
    throw ClusterError(fmt::format("cannot join the job at {}: {}", address, error.what()));
  }
}

std::string draw_token() {
  std::array<unsigned char, 32> bytes{};
  if (RAND_bytes(bytes.data(), bytes.size()) != 1) throw ClusterError("cannot draw a token");
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

}  // namespace drypod::transport
