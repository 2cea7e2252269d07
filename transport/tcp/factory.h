#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "drypod/transport/transport.h"

namespace drypod::transport {

inline constexpr std::chrono::seconds kDefaultJoinLimit{60};

// An address is "HOST:PORT", where HOST is a name, an IPv4 address or an IPv6 one in brackets.
// Without a token, anything but a loopback address or "localhost" is refused with InputError,
// before a socket is opened or a name server is asked.
//
// A job has at most 4,096 hosts, each with a connection to every other. An end's `close` blocks
// until each peer's kernel has everything, or nothing was taken for 10 s. Its `wait` sleeps in
// whole milliseconds.
struct TcpOptions {
  // Both ends of every connection prove that they hold it, and it never travels.
  std::string token;
  // How long to wait for the other hosts.
  std::chrono::milliseconds join_limit = kDefaultJoinLimit;
  // The listener's value applies to the whole job.
  std::chrono::milliseconds silence_limit = kDefaultSilenceLimit;
  // Links that leave loopback are always encrypted.
  bool encrypts_loopback = false;
  // Whether a joiner waits for a listener that is not up.
  bool retries = true;
};

// Where the hosts of a job meet. The process that holds it becomes host 0. For one thread at a
// time.
class TcpListener {
 public:
  // Port 0 picks a free port. Throws ClusterError if the address cannot be bound.
  TcpListener(const std::string& address, const TcpOptions& options);
  TcpListener(TcpListener&&) noexcept;
  TcpListener& operator=(TcpListener&&) noexcept;
  ~TcpListener();

  // With the actual port, to give to `join_tcp`.
  std::string address() const;

  // Waits for `hosts - 1` joiners, numbers them by the names of their machines, and returns once
  // every pair of hosts is connected. Calls `check` about every 50 ms, and lets its exceptions
  // through. Throws ClusterError, saying how many hosts are missing, when the limit passes.
  std::unique_ptr<Transport> accept(int hosts, const std::function<void()>& check = {});

  // Until destruction, a thread tells each further joiner that the job is full. No `accept` may
  // follow.
  void refuse_latecomers();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Joins the job of the listener at `address`, and returns once connected to every other host.
// Throws ClusterError if the limit passes, the token is wrong or the listener gives up.
std::unique_ptr<Transport> join_tcp(const std::string& address, const TcpOptions& options);

// Returns a token that nobody can guess. Throws ClusterError.
std::string draw_token();

}  // namespace drypod::transport
