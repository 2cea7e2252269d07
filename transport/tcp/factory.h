#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "transport/transport.h"

namespace drypod::transport {

// An address is "127.0.0.1:PORT" (or any of 127.0.0.0/8), "[::1]:PORT" or "localhost:PORT". Links
// are neither authenticated nor encrypted, so any other is refused with InputError, before a socket
// is opened.

// The meeting point of a job. The process that holds it becomes host 0.
class TcpListener {
 public:
  // Port 0 picks a free port. Throws ClusterError if the address cannot be bound.
  explicit TcpListener(const std::string& address);
  TcpListener(TcpListener&&) noexcept;
  TcpListener& operator=(TcpListener&&) noexcept;
  ~TcpListener();

  // With the actual port, to give to `join_tcp`.
  std::string address() const;

  // Waits for `hosts - 1` joiners, numbers them in order of arrival, and returns once every pair
  // of hosts is connected. Calls `check` about every 50 ms, and lets its exceptions through. Throws
  // ClusterError, saying how many hosts are missing, when `limit` passes.
  std::unique_ptr<Transport> accept(int hosts, std::chrono::milliseconds limit,
                                    const std::function<void()>& check = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Joins the job of the listener at `address`, retrying until that is up, and returns once connected
// to every other host. Throws ClusterError if `limit` passes or the listener gives up.
std::unique_ptr<Transport> join_tcp(const std::string& address, std::chrono::milliseconds limit);

}  // namespace drypod::transport
