#pragma once

#include <gmock/gmock.h>

#include "drypod/core/base/error.h"
#include "drypod/transport/tcp/factory.h"
#include "drypod/transport/tcp/handshake.h"
#include "job.h"

// What the tests of the TCP back end share.
namespace drypod::transport::test {

inline constexpr const char* kAnyPort = "127.0.0.1:0";
inline const TcpOptions kOptions{
    .token = "the token of the job", .join_limit = kPatience, .silence_limit = 4 * kPatience};

// Returns the message of the Error that `call` throws.
template <typename Error>
std::string error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

using FutureEnd = std::future<std::unique_ptr<Transport>>;

inline FutureEnd start_joining(const std::string& address, const TcpOptions& options = kOptions) {
  return std::async(std::launch::async, [=] { return join_tcp(address, options); });
}

inline Ends form_job(TcpListener& listener, int hosts, const TcpOptions& options = kOptions) {
  std::vector<FutureEnd> joiners(hosts - 1);
  for (FutureEnd& joiner : joiners) joiner = start_joining(listener.address(), options);
  Ends ends;
  ends.push_back(listener.accept(hosts));
  for (FutureEnd& joiner : joiners) ends.push_back(joiner.get());
  return ends;
}

// Returns the connections of each host of a new job, with no transport on them yet.
inline std::vector<tcp::ConnectedJob> form_ends(int hosts, const TcpOptions& options) {
  const tcp::Socket listener = tcp::Socket::bind(tcp::Address::parse(kAnyPort));
  listener.listen();
  const auto endpoint = tcp::Endpoint::parse(listener.local_address().to_string());
  std::vector<std::future<tcp::ConnectedJob>> joiners(hosts - 1);
  for (auto& joiner : joiners) {
    joiner = std::async(std::launch::async, [&] {
      tcp::Timeout timeout(kPatience);
      return tcp::join_job(endpoint, {tcp::Credentials(options.token), options.encrypts_loopback},
                           false, timeout);
    });
  }
  // Host 0 does not ask for encryption, so it shows that one end's wish is enough.
  tcp::Acceptor acceptor(listener, {tcp::Credentials(options.token)}, hosts - 1);
  tcp::Timeout timeout(kPatience);
  std::vector<tcp::ConnectedJob> ends(hosts);
  ends[0] = tcp::gather_job(acceptor, hosts, options.silence_limit, timeout);
  for (auto& joiner : joiners) {
    tcp::ConnectedJob formed = joiner.get();
    ends[formed.self] = std::move(formed);
  }
  return ends;
}

}  // namespace drypod::transport::test
