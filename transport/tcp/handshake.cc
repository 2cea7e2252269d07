#include "drypod/transport/tcp/handshake.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <random>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/base/log.h"

namespace drypod::transport::tcp {
namespace {

using Connections = std::vector<Connection>;  // By host.
using HostTable = std::vector<HostEntry>;

constexpr std::array<std::byte, 1> kReady{std::byte{'R'}};
// The limit for one address of a name, so that one which drops packets does not hide the next.
constexpr std::chrono::seconds kConnectLimit{5};

std::string missing(int count, int hosts) {
  return fmt::format("{} of {} hosts {} missing", count, hosts, count == 1 ? "is" : "are");
}

ConnectedJob finish(HostId self, Connections connections, const HostTable& table,
                    std::chrono::milliseconds silence_limit) {
  ConnectedJob formed{.self = self, .silence_limit = silence_limit};
  for (Connection& connection : connections) {
    if (!connection.needs_encryption) connection.stream.stop_encrypting();
    formed.streams.push_back(std::move(connection.stream));
  }
  for (const HostEntry& entry : table) formed.machines.push_back(entry.machine.str());
  return formed;
}

// Only for a peer that is waiting for us to speak: if its socket is readable, it has closed.
bool has_left(const Connection& peer) {
  pollfd entry{.fd = peer.stream.socket().descriptor(), .events = POLLIN};
  return ::poll(&entry, 1, 0) > 0;
}

void read_ready(Connection& peer, Timeout& timeout) {
  std::array<std::byte, 1> answer{};
  peer.stream.read(answer, timeout);
  if (answer != kReady) throw ClusterError(peer.greeting.machine.str() + " broke the handshake");
}

// Host 0's side

uint64_t draw_job_id() {
  std::random_device entropy;
  return std::uniform_int_distribution<uint64_t>(1)(entropy);
}

bool asks_to_join(const Greeting& greeting) {
  return greeting.job == 0 && greeting.port != 0 && std::in_range<uint16_t>(greeting.port);
}

[[noreturn]] void give_up(Connections& joiners, int hosts, int refusals) {
  std::string reason = missing(hosts - 1 - static_cast<int>(joiners.size()), hosts);
  if (refusals > 0) reason += fmt::format(", and {} connection(s) lacked the token", refusals);
  std::string present;
  for (Connection& joiner : joiners) {
    refuse(joiner, reason);
    present += (present.empty() ? "; joined so far: " : ", ") + joiner.greeting.machine.str();
  }
  throw ClusterError("timed out waiting for workers: " + reason + present);
}

Connections await_joiners(Acceptor& acceptor, int hosts, Timeout& timeout) {
  Connections joiners;
  while (std::ssize(joiners) < hosts - 1) {
    std::optional<Connection> peer = acceptor.next(timeout);
    if (peer && asks_to_join(peer->greeting)) {
      log_debug("a worker on {} joined: {} of {}", peer->greeting.machine.str(), joiners.size() + 1,
                hosts - 1);
      joiners.push_back(std::move(*peer));
    }
    std::erase_if(joiners, has_left);
    if (!peer) give_up(joiners, hosts, acceptor.refusals());
  }
  return joiners;
}

Address listen_address_of(const Connection& joiner) {
  const auto port = static_cast<uint16_t>(joiner.greeting.port);
  return joiner.stream.socket().remote_address().with_port(port);
}

// Sorts by machine name, so that ids do not depend on who came first. Joiners on loopback come
// last, since higher ids connect to lower ones and nobody else could reach them.
void sort_joiners(Connections& joiners) {
  std::ranges::stable_sort(joiners, {}, [](const Connection& joiner) {
    return std::pair(listen_address_of(joiner).is_loopback(), joiner.greeting.machine.str());
  });
}

void await_ready(Connections& connections, Timeout& timeout) {
  const int hosts = static_cast<int>(connections.size());
  std::vector<pollfd> watched;  // `poll` passes over a negative descriptor.
  watched.reserve(hosts);
  for (const Connection& connection : connections) {
    watched.push_back({.fd = connection.stream.socket().descriptor(), .events = POLLIN});
  }
  for (int left = hosts - 1; left > 0;) {
    if (!timeout.await(watched)) {
      throw ClusterError("timed out while the hosts connected to each other: " +
                         missing(left, hosts));
    }
    for (HostId host = 1; host < hosts; ++host) {
      if (watched[host].revents == 0) continue;
      try {
        read_ready(connections[host], timeout);
      } catch (const SocketError& error) {
        throw ClusterError(fmt::format("host {} ({}) was lost while the job formed: {}", host,
                                       connections[host].greeting.machine.str(), error.what()));
      }
      watched[host].fd = -1;
      --left;
    }
  }
}

// A joiner's side

Connection greet(Stream stream, const Identity& identity, const Greeting& words, Timeout& timeout) {
  const Greeting ours = identity.sign(words, stream);
  Greeting theirs;
  stream.write(bytes_of(ours), timeout);
  stream.read(bytes_of(theirs), timeout);
  if (!theirs.is_of_this_version()) {
    const bool is_wire = theirs.version != kWireVersion;
    throw ClusterError(
        fmt::format("the job speaks {} version {} and this host {}; run the same drypod on both",
                    is_wire ? "wire" : "protocol", is_wire ? theirs.version : theirs.protocol,
                    is_wire ? kWireVersion : kProtocolVersion));
  }
  return {std::move(stream), theirs, ours.wants_encryption != 0 || theirs.wants_encryption != 0};
}

Stream connect_when_up(const Endpoint& endpoint, const Identity& identity, bool retries,
                       Timeout& timeout) {
  std::string obstacle;
  do {
    obstacle = "the name is unknown";
    for (const Address& address : endpoint.resolve()) {
      try {
        Timeout brief = timeout.at_most(kConnectLimit);
        return Stream::connect(Socket::connect(address, brief), identity.credentials, timeout);
      } catch (const TokenError&) {
        throw ClusterError(fmt::format("what listens at {} has another token, or is not drypod",
                                       endpoint.to_string()));
      } catch (const SocketError& error) {
        obstacle = error.what();
      }
    }
    log_debug("cannot connect to {}: {}", endpoint.to_string(), obstacle);
  } while (retries && timeout.pause());
  throw ClusterError(fmt::format("gave up connecting to {}: host 0 is missing ({})",
                                 endpoint.to_string(), obstacle));
}

JoinReply read_reply(Connection& host0, Timeout& timeout) {
  JoinReply reply;
  host0.stream.read(bytes_of(reply), timeout);
  if (const std::string reason = reply.refusal.str(); !reason.empty()) {
    throw ClusterError("the job did not take this host: " + reason);
  }
  if (reply.host < 1 || reply.host >= reply.hosts || reply.hosts > kMaxHosts ||
      !std::in_range<uint32_t>(reply.silence_limit_ms) || reply.silence_limit_ms == 0) {
    throw ClusterError("host 0 broke the handshake");
  }
  return reply;
}

// Each waits only for hosts below it, so none waits for ever.
void connect_lower_hosts(Connections& connections, const HostTable& table, const JoinReply& reply,
                         const Identity& identity, Timeout& timeout) {
  for (HostId host = 1; host < reply.host; ++host) {
    const std::string address = table[host].address.str();
    try {
      Socket socket = Socket::connect(Address::parse(address), timeout);
      connections[host] = greet(Stream::connect(std::move(socket), identity.credentials, timeout),
                                identity, {.job = reply.job, .host = reply.host}, timeout);
    } catch (const std::runtime_error& error) {
      throw ClusterError(fmt::format("cannot reach host {} ({}) at {}: {}", host,
                                     table[host].machine.str(), address, error.what()));
    }
  }
}

void accept_higher_hosts(Connections& connections, const Socket& listener, const JoinReply& reply,
                         const Identity& identity, Timeout& timeout) {
  int left = reply.hosts - 1 - reply.host;
  Acceptor acceptor(listener, identity, left);
  while (left > 0) {
    std::optional<Connection> peer = acceptor.next(timeout, connections[0].stream.socket());
    if (!peer) {
      throw ClusterError(
          fmt::format("{} waiting for peers: {}",
                      has_left(connections[0]) ? "host 0 gave up while this host was" : "timed out",
                      missing(left, reply.hosts)));
    }
    const HostId host = peer->greeting.host;
    if (peer->greeting.job != reply.job || host <= reply.host || host >= reply.hosts ||
        connections[host].stream) {
      continue;
    }
    connections[host] = std::move(*peer);
    --left;
  }
}

}  // namespace

ConnectedJob gather_job(Acceptor& acceptor, int hosts, std::chrono::milliseconds silence_limit,
                        Timeout& timeout) {
  Connections connections = await_joiners(acceptor, hosts, timeout);
  timeout.renew();
  HostTable table{{this_machine()}};
  try {
    sort_joiners(connections);
    for (const Connection& joiner : connections) {
      table.push_back({joiner.greeting.machine,
                       HostEntry::ListenAddress(listen_address_of(joiner).to_string())});
    }
    connections.emplace(connections.begin());
    JoinReply reply{
        .job = draw_job_id(), .hosts = hosts, .silence_limit_ms = silence_limit.count()};
    for (reply.host = 1; reply.host < hosts; ++reply.host) {
      connections[reply.host].stream.write(bytes_of(reply), timeout);
      connections[reply.host].stream.write(std::as_bytes(std::span(table)), timeout);
    }
    await_ready(connections, timeout);
    for (HostId host = 1; host < hosts; ++host) connections[host].stream.write(kReady, timeout);
  } catch (const SocketError& error) {
    throw ClusterError(fmt::format("a host was lost while the job formed: {}", error.what()));
  }
  return finish(0, std::move(connections), table, silence_limit);
}

ConnectedJob join_job(const Endpoint& endpoint, const Identity& identity, bool retries,
                      Timeout& timeout) {
  Stream stream = connect_when_up(endpoint, identity, retries, timeout);
  const Socket listener = Socket::bind(stream.socket().local_address().with_port(0));
  listener.listen();
  try {
    Connections connections;
    connections.push_back(
        greet(std::move(stream), identity, {.port = listener.local_address().port()}, timeout));
    const JoinReply reply = read_reply(connections[0], timeout);
    timeout.renew();
    HostTable table(reply.hosts);
    connections[0].stream.read(std::as_writable_bytes(std::span(table)), timeout);

    connections.resize(reply.hosts);
    connect_lower_hosts(connections, table, reply, identity, timeout);
    accept_higher_hosts(connections, listener, reply, identity, timeout);
    connections[0].stream.write(kReady, timeout);
    read_ready(connections[0], timeout);
    return finish(reply.host, std::move(connections), table,
                  std::chrono::milliseconds(reply.silence_limit_ms));
  } catch (const SocketError& error) {
    throw ClusterError(fmt::format("the job at {} did not start, as other hosts are missing: {}",
                                   endpoint.to_string(), error.what()));
  }
}

void refuse(Connection& joiner, std::string_view reason) {
  const JoinReply refusal{.refusal = JoinReply::Refusal(reason)};
  Timeout none(std::chrono::milliseconds::zero());
  try {
    joiner.stream.write(bytes_of(refusal), none);
  } catch (const SocketError&) {
    joiner.stream = Stream();
  }
}

}  // namespace drypod::transport::tcp
