#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <ostream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "drypod/transport/transport.h"

// Runs one test body on every host of a job, whether the hosts are threads or MPI ranks.
namespace drypod::transport::test {

using Clock = std::chrono::steady_clock;
using Ends = std::vector<std::unique_ptr<Transport>>;

inline constexpr int kHosts = 3;
inline constexpr size_t kMiB = size_t{1} << 20;
// More than a link takes before it is congested, with all that the kernel buffers added.
inline constexpr size_t kFloodBytes = 4 * kCongestionBytes;
// Only a hang lasts this long.
inline constexpr std::chrono::seconds kPatience{30};

// Bytes that depend on the seed and on their offset, so that a misplaced run shows.
inline Payload pattern(size_t size, uint64_t seed) {
  Payload payload = Payload::allocate(size);
  for (size_t offset = 0; offset < size; offset += 8) {
    const uint64_t word = (offset + (seed << 32) + seed + 1) * 0x9e3779b97f4a7c15;
    std::memcpy(payload.data() + offset, &word, std::min(sizeof word, size - offset));
  }
  return payload;
}

inline std::string_view text_of(const Payload& payload) {
  return {reinterpret_cast<const char*>(payload.data()), payload.size()};
}

// These keep megabytes out of a failure's message.
inline bool same(const Payload& a, const Payload& b) { return text_of(a) == text_of(b); }
inline bool same(const Message& a, const Message& b) {
  return a.header == b.header && same(a.payload, b.payload);
}

// One end of a job, and the record of what it has been told.
class Host final : public Receiver {
 public:
  struct Peer {
    std::vector<Message> messages;
    int drains = 0;
    std::vector<std::string> failures;
  };

  explicit Host(std::unique_ptr<Transport> transport, std::function<void()> meet = {})
      : end(std::move(transport)), id(end->self()), from(end->hosts()), meet(std::move(meet)) {}

  void on_message(HostId peer, Message message) override {
    EXPECT_EQ(callbacks_running_++, 0) << "callbacks overlap";
    EXPECT_TRUE(from.at(peer).failures.empty()) << "a message follows a failure";
    from.at(peer).messages.push_back(std::move(message));
    if (after_message) after_message(peer);
    --callbacks_running_;
  }
  void on_drained(HostId peer) override { ++from.at(peer).drains; }
  void on_failure(HostId peer, std::string_view reason) override {
    from.at(peer).failures.emplace_back(reason);
  }

  // A wait that misses its wake-up lasts to the deadline, so it throws even if `done` then holds.
  void wait_until(const std::function<bool()>& done) {
    const auto deadline = Clock::now() + kPatience;
    while (!done()) {
      end->wait(*this, kPatience);
      if (Clock::now() >= deadline) throw std::runtime_error("a host waited in vain");
    }
  }

  const std::vector<Message>& receive(HostId peer, size_t count) {
    wait_until([&] { return from[peer].messages.size() >= count; });
    return from[peer].messages;
  }

  // Gives what must not happen the time to happen. Returns how many waits that took.
  int linger(std::chrono::milliseconds span = std::chrono::milliseconds(30)) {
    int waits = 0;
    for (const auto stop = Clock::now() + span; Clock::now() < stop; ++waits) {
      end->wait(*this, std::chrono::ceil<std::chrono::microseconds>(stop - Clock::now()));
    }
    return waits;
  }

  std::vector<HostId> peers() const {
    std::vector<HostId> peers;
    for (HostId peer = 0; peer < std::ssize(from); ++peer) {
      if (peer != id) peers.push_back(peer);
    }
    return peers;
  }

  void close() {
    if (end && !std::exchange(closed_, true)) end->close();
  }
  void crash() { end.reset(); }

  std::unique_ptr<Transport> end;
  const HostId id;
  std::vector<Peer> from;
  // Returns once every host has called it. It leaves `end` alone, and no other thread of this host
  // may be inside `end` meanwhile.
  const std::function<void()> meet;
  std::function<void(HostId)> after_message;

 private:
  std::atomic<int> callbacks_running_ = 0;
  bool closed_ = false;
};

using Body = std::function<void(Host&)>;

// Runs the body, then closes the end unless the body has closed or destroyed it.
inline void play(std::unique_ptr<Transport> end, const std::function<void()>& meet,
                 const Body& body) {
  Host host(std::move(end), meet);
  SCOPED_TRACE("on host " + std::to_string(host.id));
  body(host);
  host.close();
}

inline void play_on_threads(Ends ends, const Body& body) {
  std::mutex mutex;
  std::condition_variable changed;
  size_t arrivals = 0;
  const auto meet = [&, hosts = ends.size()] {
    std::unique_lock lock(mutex);
    const size_t all = (arrivals++ / hosts + 1) * hosts;
    changed.notify_all();
    if (!changed.wait_for(lock, kPatience, [&] { return arrivals >= all; })) {
      throw std::runtime_error("the hosts did not meet");
    }
  };
  std::vector<std::future<void>> hosts;
  for (auto& end : ends) {
    hosts.push_back(std::async(std::launch::async, [&] { play(std::move(end), meet, body); }));
  }
  for (auto& host : hosts) host.get();
}

struct Backend {
  std::string name;
  // Plays the body on each host of a new job of `kHosts`.
  void (*run)(const Body& body, std::chrono::milliseconds silence_limit);
  bool close_waits_for_peers = false;
  // How often a `wait` with nothing to do may wake, beyond a handful of times.
  int idle_wakeups_per_second = 0;

  friend std::ostream& operator<<(std::ostream& out, const Backend& backend) {
    return out << backend.name;
  }
};

// The guarantees of transport/transport.h. Each back end instantiates it.
class Conformance : public testing::TestWithParam<Backend> {
 protected:
  static void on_each_host(const Body& body, std::chrono::milliseconds silence_limit = kPatience) {
    GetParam().run(body, silence_limit);
  }
};

}  // namespace drypod::transport::test
