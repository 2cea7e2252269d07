#include "transport/tcp/factory.h"

#include <fmt/core.h>

#include "core/error.h"
#include "transport/tcp/handshake.h"
#include "transport/tcp/tcp_transport.h"

namespace drypod::transport {

struct TcpListener::State {
  tcp::Socket socket;
};

TcpListener::TcpListener(const std::string& address) {
  const auto local = tcp::Address::parse(address);
  try {
    state_ = std::make_unique<State>(State{tcp::Socket::bind(local)});
    state_->socket.listen();
  } catch (const tcp::SocketError& error) {
    throw ClusterError(fmt::format("cannot listen at {}: {}", address, error.what()));
  }
}

TcpListener::TcpListener(TcpListener&&) noexcept = default;
TcpListener& TcpListener::operator=(TcpListener&&) noexcept = default;
TcpListener::~TcpListener() = default;

std::string TcpListener::address() const { return state_->socket.local_address().to_string(); }

std::unique_ptr<Transport> TcpListener::accept(int hosts, std::chrono::milliseconds limit,
                                               const std::function<void()>& check) {
  if (hosts < 1 || hosts > tcp::kMaxHosts) {
    throw InputError(fmt::format("a job has from 1 to {} hosts, not {}", tcp::kMaxHosts, hosts));
  }
  tcp::Patience patience(limit, check);
  try {
    return tcp::make_transport(tcp::gather_mesh(state_->socket, hosts, patience));
  } catch (const tcp::SocketError& error) {
    throw ClusterError(fmt::format("cannot accept hosts at {}: {}", address(), error.what()));
  }
}

std::unique_ptr<Transport> join_tcp(const std::string& address, std::chrono::milliseconds limit) {
  const auto remote = tcp::Address::parse(address);
  if (remote.port() == 0) throw InputError(fmt::format("cannot join '{}': port 0", address));
  tcp::Patience patience(limit);
  try {
    return tcp::make_transport(tcp::join_mesh(remote, patience));
  } catch (const tcp::SocketError& error) {
    throw ClusterError(fmt::format("cannot join the job at {}: {}", address, error.what()));
  }
}

}  // namespace drypod::transport
