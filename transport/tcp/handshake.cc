#include "drypod/transport/tcp/handshake.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <random>
#include <utility>

#include "drypod/core/base/error.h"

namespace drypod::transport::tcp {
namespace {

using Contacts = std::vector<Contact>;  // By host.
using Roster = std::vector<RosterEntry>;

constexpr std::array<std::byte, 1> kReady{std::byte{'R'}};
// For one address of a name, so that one which swallows packets does not hide the next.
constexpr std::chrono::seconds kConnectLimit{5};

std::string missing(int count, int hosts) {
  return fmt::format("{} of {} hosts {} missing", count, hosts, count == 1 ? "is" : "are");
}

Mesh finish(HostId self, Contacts contacts, const Roster& roster,
            std::chrono::milliseconds silence_limit) {
  Mesh mesh{.self = self, .silence_limit = silence_limit};
  for (Contact& contact : contacts) {
    if (!contact.needs_encryption) contact.stream.stop_encrypting();
    mesh.streams.push_back(std::move(contact.stream));
  }
  for (const RosterEntry& entry : roster) mesh.machines.push_back(entry.machine.str());
  return mesh;
}

// For a peer that is waiting for this end to speak: anything to read means that it has gone.
bool has_left(const Contact& peer) {
  pollfd entry{.fd = peer.stream.socket().descriptor(), .events = POLLIN};
  return ::poll(&entry, 1, 0) > 0;
}

void read_ready(Contact& peer, Patience& patience) {
  std::array<std::byte, 1> answer{};
  peer.stream.read(answer, patience);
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

[[noreturn]] void give_up(Contacts& joiners, int hosts, int refusals) {
  std::string reason = missing(hosts - 1 - static_cast<int>(joiners.size()), hosts);
  if (refusals > 0) reason += fmt::format(", and {} connection(s) lacked the token", refusals);
  std::string present;
  for (Contact& joiner : joiners) {
    refuse(joiner, reason);
    present += (present.empty() ? "; joined so far: " : ", ") + joiner.greeting.machine.str();
  }
  throw ClusterError("timed out waiting for workers: " + reason + present);
}

Contacts await_joiners(Lobby& lobby, int hosts, Patience& patience) {
  Contacts joiners;
  while (std::ssize(joiners) < hosts - 1) {
    std::optional<Contact> guest = lobby.next(patience);
    if (guest && asks_to_join(guest->greeting)) joiners.push_back(std::move(*guest));
    std::erase_if(joiners, has_left);
    if (!guest) give_up(joiners, hosts, lobby.refusals());
  }
  return joiners;
}

Address door_of(const Contact& joiner) {
  const auto port = static_cast<uint16_t>(joiner.greeting.port);
  return joiner.stream.socket().remote_address().with_port(port);
}

// By name, so that the ids do not depend on who came first. Those on loopback come last: they
// connect to the others, which could not connect to them.
void sort_joiners(Contacts& joiners) {
  std::ranges::stable_sort(joiners, {}, [](const Contact& joiner) {
    return std::pair(door_of(joiner).is_loopback(), joiner.greeting.machine.str());
  });
}

void await_ready(Contacts& contacts, Patience& patience) {
  const int hosts = static_cast<int>(contacts.size());
  std::vector<pollfd> watched;  // `poll` passes over a negative descriptor.
  watched.reserve(hosts);
  for (const Contact& contact : contacts) {
    watched.push_back({.fd = contact.stream.socket().descriptor(), .events = POLLIN});
  }
  for (int left = hosts - 1; left > 0;) {
    if (!patience.await(watched)) {
      throw ClusterError("timed out while the hosts connected to each other: " +
                         missing(left, hosts));
    }
    for (HostId host = 1; host < hosts; ++host) {
      if (watched[host].revents == 0) continue;
      try {
        read_ready(contacts[host], patience);
      } catch (const SocketError& error) {
        throw ClusterError(fmt::format("host {} ({}) was lost while the job formed: {}", host,
                                       contacts[host].greeting.machine.str(), error.what()));
      }
      watched[host].fd = -1;
      --left;
    }
  }
}

// A joiner's side

Contact greet(Stream stream, const Identity& identity, const Greeting& words, Patience& patience) {
  const Greeting ours = identity.sign(words, stream);
  Greeting theirs;
  stream.write(bytes_of(ours), patience);
  stream.read(bytes_of(theirs), patience);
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
                       Patience& patience) {
  std::string obstacle;
  do {
    obstacle = "the name is unknown";
    for (const Address& address : endpoint.resolve()) {
      try {
        Patience brief = patience.at_most(kConnectLimit);
        return Stream::connect(Socket::connect(address, brief), identity.credentials, patience);
      } catch (const TokenError&) {
        throw ClusterError(fmt::format("what listens at {} has another token, or is not drypod",
                                       endpoint.to_string()));
      } catch (const SocketError& error) {
        obstacle = error.what();
      }
    }
  } while (retries && patience.pause());
  throw ClusterError(fmt::format("gave up connecting to {}: host 0 is missing ({})",
                                 endpoint.to_string(), obstacle));
}

Welcome read_welcome(Contact& host0, Patience& patience) {
  Welcome welcome;
  host0.stream.read(bytes_of(welcome), patience);
  if (const std::string reason = welcome.refusal.str(); !reason.empty()) {
    throw ClusterError("the job did not take this host: " + reason);
  }
  if (welcome.host < 1 || welcome.host >= welcome.hosts || welcome.hosts > kMaxHosts ||
      !std::in_range<uint32_t>(welcome.silence_limit_ms) || welcome.silence_limit_ms == 0) {
    throw ClusterError("host 0 broke the handshake");
  }
  return welcome;
}

// Each waits only for hosts below it, so none waits for ever.
void connect_lower_hosts(Contacts& contacts, const Roster& roster, const Welcome& welcome,
                         const Identity& identity, Patience& patience) {
  for (HostId host = 1; host < welcome.host; ++host) {
    const std::string door = roster[host].door.str();
    try {
      Socket socket = Socket::connect(Address::parse(door), patience);
      contacts[host] = greet(Stream::connect(std::move(socket), identity.credentials, patience),
                             identity, {.job = welcome.job, .host = welcome.host}, patience);
    } catch (const std::runtime_error& error) {
      throw ClusterError(fmt::format("cannot reach host {} ({}) at {}: {}", host,
                                     roster[host].machine.str(), door, error.what()));
    }
  }
}

void accept_higher_hosts(Contacts& contacts, const Socket& door, const Welcome& welcome,
                         const Identity& identity, Patience& patience) {
  int left = welcome.hosts - 1 - welcome.host;
  Lobby lobby(door, identity, left);
  while (left > 0) {
    std::optional<Contact> guest = lobby.next(patience, contacts[0].stream.socket());
    if (!guest) {
      throw ClusterError(
          fmt::format("{} waiting for peers: {}",
                      has_left(contacts[0]) ? "host 0 gave up while this host was" : "timed out",
                      missing(left, welcome.hosts)));
    }
    const HostId host = guest->greeting.host;
    if (guest->greeting.job != welcome.job || host <= welcome.host || host >= welcome.hosts ||
        contacts[host].stream) {
      continue;
    }
    contacts[host] = std::move(*guest);
    --left;
  }
}

}  // namespace

Mesh gather_mesh(Lobby& lobby, int hosts, std::chrono::milliseconds silence_limit,
                 Patience& patience) {
  Contacts contacts = await_joiners(lobby, hosts, patience);
  patience.renew();
  Roster roster{{this_machine()}};
  try {
    sort_joiners(contacts);
    for (const Contact& joiner : contacts) {
      roster.push_back({joiner.greeting.machine, RosterEntry::Door(door_of(joiner).to_string())});
    }
    contacts.emplace(contacts.begin());
    Welcome welcome{
        .job = draw_job_id(), .hosts = hosts, .silence_limit_ms = silence_limit.count()};
    for (welcome.host = 1; welcome.host < hosts; ++welcome.host) {
      contacts[welcome.host].stream.write(bytes_of(welcome), patience);
      contacts[welcome.host].stream.write(std::as_bytes(std::span(roster)), patience);
    }
    await_ready(contacts, patience);
    for (HostId host = 1; host < hosts; ++host) contacts[host].stream.write(kReady, patience);
  } catch (const SocketError& error) {
    throw ClusterError(fmt::format("a host was lost while the job formed: {}", error.what()));
  }
  return finish(0, std::move(contacts), roster, silence_limit);
}

Mesh join_mesh(const Endpoint& endpoint, const Identity& identity, bool retries,
               Patience& patience) {
  Stream stream = connect_when_up(endpoint, identity, retries, patience);
  const Socket door = Socket::bind(stream.socket().local_address().with_port(0));
  door.listen();
  try {
    Contacts contacts;
    contacts.push_back(
        greet(std::move(stream), identity, {.port = door.local_address().port()}, patience));
    const Welcome welcome = read_welcome(contacts[0], patience);
    patience.renew();
    Roster roster(welcome.hosts);
    contacts[0].stream.read(std::as_writable_bytes(std::span(roster)), patience);

    contacts.resize(welcome.hosts);
    connect_lower_hosts(contacts, roster, welcome, identity, patience);
    accept_higher_hosts(contacts, door, welcome, identity, patience);
    contacts[0].stream.write(kReady, patience);
    read_ready(contacts[0], patience);
    return finish(welcome.host, std::move(contacts), roster,
                  std::chrono::milliseconds(welcome.silence_limit_ms));
  } catch (const SocketError& error) {
    throw ClusterError(fmt::format("the job at {} did not start, as other hosts are missing: {}",
                                   endpoint.to_string(), error.what()));
  }
}

void refuse(Contact& joiner, std::string_view reason) {
  const Welcome refusal{.refusal = Welcome::Refusal(reason)};
  Patience none(std::chrono::milliseconds::zero());
  try {
    joiner.stream.write(bytes_of(refusal), none);
  } catch (const SocketError&) {
    joiner.stream = Stream();
  }
}

}  // namespace drypod::transport::tcp
