#include "transport/tcp/handshake.h"

#include <fmt/core.h>

#include <array>
#include <random>
#include <utility>

#include "core/error.h"
#include "transport/tcp/greeting.h"
#include "transport/tcp/lobby.h"

namespace drypod::transport::tcp {
namespace {

// An address as text, padded with zeros.
using RosterEntry = std::array<char, 64>;
// One entry a joiner, from host 1 on.
using Roster = std::vector<RosterEntry>;

constexpr std::array<std::byte, 1> kReady{std::byte{'R'}};

std::string missing(int count, int hosts) {
  return fmt::format("{} of {} hosts {} missing", count, hosts, count == 1 ? "is" : "are");
}

uint64_t draw_job_id() {
  std::random_device entropy;
  return std::uniform_int_distribution<uint64_t>(1)(entropy);
}

// For a peer that is waiting for this end to speak: anything to read means that it has gone.
bool has_left(const Socket& peer) {
  pollfd entry{.fd = peer.descriptor(), .events = POLLIN};
  return ::poll(&entry, 1, 0) > 0;
}

bool asks_to_join(const Greeting& greeting) {
  return greeting.job == 0 && greeting.port != 0 && std::in_range<uint16_t>(greeting.port);
}

std::vector<Guest> await_joiners(const Socket& listener, int hosts, Patience& patience) {
  Lobby lobby(listener, hosts - 1);
  std::vector<Guest> joiners;
  while (std::ssize(joiners) < hosts - 1) {
    std::optional<Guest> guest = lobby.next(patience);
    std::erase_if(joiners, [](const Guest& joiner) { return has_left(joiner.socket); });
    if (!guest) {
      throw ClusterError(fmt::format("timed out waiting at {}: {}",
                                     listener.local_address().to_string(),
                                     missing(hosts - 1 - static_cast<int>(joiners.size()), hosts)));
    }
    if (asks_to_join(guest->greeting) && !has_left(guest->socket)) {
      joiners.push_back(std::move(*guest));
    }
  }
  return joiners;
}

RosterEntry entry_of(const Guest& joiner) {
  const auto port = static_cast<uint16_t>(joiner.greeting.port);
  RosterEntry entry{};
  joiner.socket.remote_address().with_port(port).to_string().copy(entry.data(), entry.size() - 1);
  return entry;
}

Address address_in(RosterEntry entry) {
  entry.back() = '\0';
  try {
    return Address::parse(entry.data());
  } catch (const InputError& error) {
    throw ClusterError(fmt::format("host 0 gave a bad address for a peer: {}", error.what()));
  }
}

void await_ready(const Mesh& mesh, Patience& patience) {
  const int hosts = static_cast<int>(mesh.sockets.size());
  std::vector<pollfd> watched;  // `poll` passes over a negative descriptor.
  watched.reserve(hosts);
  for (const Socket& socket : mesh.sockets) {
    watched.push_back({.fd = socket.descriptor(), .events = POLLIN});
  }
  for (int left = hosts - 1; left > 0;) {
    if (!patience.await(watched)) {
      throw ClusterError("timed out while the hosts connected to each other: " +
                         missing(left, hosts));
    }
    for (HostId host = 1; host < hosts; ++host) {
      if (watched[host].revents == 0) continue;
      std::array<std::byte, 1> answer{};
      mesh.sockets[host].read(answer, patience);
      if (answer != kReady) throw ClusterError(fmt::format("host {} broke the handshake", host));
      watched[host].fd = -1;
      --left;
    }
  }
}

Socket connect_when_up(const Address& address, Patience& patience) {
  while (true) {
    try {
      return Socket::connect(address, patience);
    } catch (const SocketError& error) {
      if (patience.pause()) continue;
      throw ClusterError(fmt::format("timed out connecting to {}: host 0 is missing ({})",
                                     address.to_string(), error.what()));
    }
  }
}

Greeting read_welcome(const Socket& socket, const Address& address, Patience& patience) {
  Greeting::Bytes bytes;
  socket.read(bytes, patience);
  const std::optional<Greeting> welcome = Greeting::decode(bytes);
  if (welcome && welcome->version != kWireVersion) {
    throw ClusterError(fmt::format(
        "the job at {} speaks wire version {} and this host {}; run the same drypod on both",
        address.to_string(), welcome->version, kWireVersion));
  }
  if (!welcome || welcome->host < 1 || welcome->host >= welcome->hosts ||
      welcome->hosts > kMaxHosts) {
    throw ClusterError(fmt::format("what listens at {} is not drypod", address.to_string()));
  }
  return *welcome;
}

// No joiner waits here for another: the kernel completes a connection before it is accepted.
void connect_lower_hosts(Mesh& mesh, const Roster& roster, uint64_t job, Patience& patience) {
  for (HostId host = 1; host < mesh.self; ++host) {
    mesh.sockets[host] = Socket::connect(address_in(roster[host - 1]), patience);
    mesh.sockets[host].write(Greeting{.job = job, .host = mesh.self}.encode(), patience);
  }
}

void accept_higher_hosts(Mesh& mesh, const Socket& listener, uint64_t job, Patience& patience) {
  const int hosts = static_cast<int>(mesh.sockets.size());
  int left = hosts - 1 - mesh.self;
  Lobby lobby(listener, left);
  while (left > 0) {
    std::optional<Guest> guest = lobby.next(patience, mesh.sockets[0]);
    if (!guest) {
      throw ClusterError(fmt::format(
          "{} waiting for peers: {}",
          has_left(mesh.sockets[0]) ? "host 0 gave up while this host was" : "timed out",
          missing(left, hosts)));
    }
    const HostId host = guest->greeting.host;
    if (guest->greeting.job != job || host <= mesh.self || host >= hosts || mesh.sockets[host]) {
      continue;
    }
    mesh.sockets[host] = std::move(guest->socket);
    --left;
  }
}

}  // namespace

Mesh gather_mesh(const Socket& listener, int hosts, Patience& patience) {
  std::vector<Guest> joiners = await_joiners(listener, hosts, patience);
  Mesh mesh{.self = 0, .sockets = std::vector<Socket>(hosts)};
  const uint64_t job = draw_job_id();
  try {
    Roster roster;
    for (const Guest& joiner : joiners) roster.push_back(entry_of(joiner));
    for (HostId host = 1; host < hosts; ++host) {
      const Socket& socket = mesh.sockets[host] = std::move(joiners[host - 1].socket);
      socket.write(Greeting{.job = job, .host = host, .hosts = hosts}.encode(), patience);
      socket.write(std::as_bytes(std::span(roster)), patience);
    }
    await_ready(mesh, patience);
  } catch (const SocketError& error) {
    throw ClusterError(fmt::format("a host was lost while the job formed: {}", error.what()));
  }
  return mesh;
}

Mesh join_mesh(const Address& address, Patience& patience) {
  Socket host0 = connect_when_up(address, patience);
  const Socket listener = Socket::bind(host0.local_address().with_port(0));
  listener.listen();

  Greeting welcome;
  Roster roster;
  try {
    host0.write(Greeting{.port = listener.local_address().port()}.encode(), patience);
    welcome = read_welcome(host0, address, patience);
    roster.resize(welcome.hosts - 1);
    host0.read(std::as_writable_bytes(std::span(roster)), patience);
  } catch (const SocketError& error) {
    throw ClusterError(
        fmt::format("the job at {} did not start, as it is full or other hosts are missing: {}",
                    address.to_string(), error.what()));
  }

  Mesh mesh{.self = welcome.host, .sockets = std::vector<Socket>(welcome.hosts)};
  mesh.sockets[0] = std::move(host0);
  connect_lower_hosts(mesh, roster, welcome.job, patience);
  accept_higher_hosts(mesh, listener, welcome.job, patience);
  mesh.sockets[0].write(kReady, patience);
  return mesh;
}

}  // namespace drypod::transport::tcp
