#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <thread>

#include "drypod/core/base/error.h"
#include "drypod/transport/local/factory.h"
#include "job.h"

namespace drypod::transport::test {
namespace {

using namespace std::chrono_literals;

Message message_of(size_t header_bytes, size_t payload_bytes, uint64_t seed) {
  return {std::string(text_of(pattern(header_bytes, ~seed))), pattern(payload_bytes, seed)};
}

// Sends `kFloodBytes` of payload, in numbered messages.
void flood(Host& host, HostId to, size_t piece = kMiB) {
  const Payload payload = pattern(piece, 0);
  for (size_t i = 0; i < kFloodBytes / piece; ++i) host.end->send(to, {std::to_string(i), payload});
}

void receive_flood(Host& host, HostId from) {
  const Payload payload = pattern(kMiB, 0);
  const std::vector<Message>& messages = host.receive(from, kFloodBytes / kMiB);
  for (size_t i = 0; i < messages.size(); ++i) {
    ASSERT_TRUE(same(messages[i], {std::to_string(i), payload})) << "message " << i;
  }
}

// Returns whether it ended before its limit.
bool wait_ends_early(Host& host) {
  const auto deadline = Clock::now() + kPatience;
  host.end->wait(host, kPatience);
  return Clock::now() < deadline;
}

template <typename Function>
auto in_background(Function function) {
  return std::async(std::launch::async, std::move(function));
}

// Delivery

TEST_P(Conformance, EveryPairOfHostsIsConnected) {
  on_each_host([](Host& host) {
    EXPECT_EQ(host.end->name(), GetParam().name);
    EXPECT_EQ(host.end->hosts(), kHosts);
    const auto route = [](HostId from, HostId to) {
      return std::to_string(from) + " to " + std::to_string(to);
    };
    for (const HostId peer : host.peers()) host.end->send(peer, {route(host.id, peer)});
    for (const HostId peer : host.peers()) {
      EXPECT_EQ(host.receive(peer, 1)[0].header, route(peer, host.id));
    }
  });
}

TEST_P(Conformance, MessagesArriveOnceWholeAndInOrder) {
  // Nothing at all, and both sides of each size at which a back end changes its method.
  static constexpr std::array<size_t, 11> kSizes{0,     70'001, 1,     3979,  3980, 3981,
                                                 16383, 16384,  65516, 65536, 15};
  constexpr size_t kCount = kSizes.size() * kSizes.size();
  const auto nth = [](size_t i, HostId from) {
    return message_of(kSizes[i / kSizes.size()], kSizes[i % kSizes.size()], i * kHosts + from);
  };
  on_each_host([&](Host& host) {
    for (size_t i = 0; i < kCount; ++i) {
      for (const HostId peer : host.peers()) host.end->send(peer, nth(i, host.id));
    }
    for (const HostId peer : host.peers()) host.receive(peer, kCount);
    host.linger();
    for (const HostId peer : host.peers()) {
      const std::vector<Message>& messages = host.from[peer].messages;
      ASSERT_EQ(messages.size(), kCount);
      for (size_t i = 0; i < kCount; ++i) EXPECT_TRUE(same(messages[i], nth(i, peer))) << i;
    }
  });
}

TEST_P(Conformance, EmptyMessagesAreDelivered) {
  on_each_host([](Host& host) {
    constexpr size_t kCount = 1000;
    if (host.id == 0) {
      for (size_t i = 0; i < kCount; ++i) host.end->send(1, {});
      host.end->send(1, {"last"});
    } else if (host.id == 1) {
      const std::vector<Message>& messages = host.receive(0, kCount + 1);
      EXPECT_EQ(std::ranges::count_if(messages, [](const Message& m) { return same(m, {}); }),
                kCount);
      EXPECT_EQ(messages.back().header, "last");
    }
  });
}

TEST_P(Conformance, LargeMessagesCrossAndAreNotOvertaken) {
  on_each_host([](Host& host) {
    if (host.id == 2) return;
    const HostId peer = 1 - host.id;
    const auto large = [](HostId from) { return message_of(4 * kMiB + 1, 33 * kMiB + 3, from); };
    host.end->send(peer, large(host.id));
    host.end->send(peer, {"small"});
    const std::vector<Message>& messages = host.receive(peer, 2);
    EXPECT_TRUE(same(messages[0], large(peer)));
    EXPECT_TRUE(same(messages[1], {"small"}));
  });
}

TEST_P(Conformance, TheReceiverSharesNoMemoryWithTheSender) {
  for (const size_t size : {size_t{100}, 12 * kMiB}) {
    on_each_host([&](Host& host) {
      if (host.id == 0) {
        const Payload memory = pattern(size, 7);
        host.end->send(1, {"borrowed", Payload::borrow(memory.bytes())});
        host.end->send(1, {"shared", memory});
        host.receive(1, 1);
        EXPECT_TRUE(same(memory, pattern(size, 7)));
        std::memset(memory.data(), 0, size);
      } else if (host.id == 1) {
        host.receive(0, 2);
        host.end->send(0, {"received"});
      }
      host.meet();
      for (const Message& message : host.from[0].messages) {
        EXPECT_TRUE(same(message.payload, pattern(size, 7))) << message.header;
      }
    });
  }
}

TEST_P(Conformance, TrafficCountsHeadersAndPayloads) {
  on_each_host([](Host& host) {
    const auto counts = [&] {
      const Traffic traffic = host.end->traffic();
      return std::array{traffic.messages_sent, traffic.bytes_sent, traffic.messages_received,
                        traffic.bytes_received};
    };
    using Counts = std::array<uint64_t, 4>;
    EXPECT_EQ(counts(), Counts{});
    if (host.id == 0) {
      host.end->send(1, message_of(3, 40, 0));
      host.end->send(1, {});
      host.end->send(2, message_of(500, 600'000, 0));
    } else {
      host.receive(0, host.id == 1 ? 2 : 1);
    }
    const std::array<Counts, kHosts> expected{
        {{3, 600'543, 0, 0}, {0, 0, 2, 43}, {0, 0, 1, 600'500}}};
    EXPECT_EQ(counts(), expected[host.id]);
    host.close();
    EXPECT_EQ(counts(), expected[host.id]);
  });
}

// Threads

TEST_P(Conformance, ConcurrentSendersKeepTheirOwnOrder) {
  constexpr size_t kSenders = 3;
  constexpr size_t kEach = 200;
  const auto nth = [](size_t sender, size_t i) -> Message {
    return {std::to_string(sender), pattern(i % 10 == 0 ? 200'000 : 8 + i, i * kSenders + sender)};
  };
  on_each_host([&](Host& host) {
    Transport& end = *host.end;
    std::atomic<size_t> missing = kSenders * kEach * (kHosts - 1);
    host.after_message = [&](HostId) { --missing; };
    const auto deadline = Clock::now() + kPatience;
    std::vector<std::future<void>> threads;
    threads.reserve(kSenders + 1);
    for (size_t sender = 0; sender < kSenders; ++sender) {
      threads.push_back(in_background([&, sender] {
        for (size_t i = 0; i < kEach; ++i) {
          for (const HostId peer : host.peers()) end.send(peer, nth(sender, i));
          if (i % 8 == 0 || end.congested(host.peers()[0])) end.poll(host);
        }
      }));
    }
    const auto pump = [&] {
      while (missing > 0 && Clock::now() < deadline) end.wait(host, 2ms);
    };
    threads.push_back(in_background(pump));
    pump();
    for (auto& thread : threads) thread.get();

    EXPECT_EQ(end.traffic().messages_sent, kSenders * kEach * (kHosts - 1));
    for (const HostId peer : host.peers()) {
      std::array<size_t, kSenders> seen{};
      for (const Message& message : host.from[peer].messages) {
        const size_t sender = std::stoul(message.header);
        ASSERT_TRUE(same(message, nth(sender, seen.at(sender)++)));
      }
      EXPECT_EQ(std::ranges::count(seen, kEach), kSenders);
    }
  });
}

TEST_P(Conformance, ACallbackMaySendAskAndInterrupt) {
  on_each_host([](Host& host) {
    if (host.id == 2) return;
    constexpr size_t kRounds = 20;
    const std::thread::id caller = std::this_thread::get_id();
    host.after_message = [&](HostId peer) {
      EXPECT_EQ(std::this_thread::get_id(), caller);
      EXPECT_FALSE(host.end->congested(peer));
      host.end->send(peer, {host.from[peer].messages.back().header + "."});
      host.end->interrupt();
    };
    if (host.id == 1) host.end->send(0, {});
    EXPECT_EQ(host.receive(1 - host.id, kRounds)[kRounds - 1].header.size(),
              2 * (kRounds - 1) + host.id);
  });
}

TEST_P(Conformance, OneThreadAtATimeIsInsidePollOrWait) {
  on_each_host([](Host& host) {
    if (host.id == 1) {
      host.end->send(0, {"first"});
      host.receive(0, 1);
      host.end->send(0, {"second"});
    }
    if (host.id != 0) return;
    std::future<void> waiter;
    host.after_message = [&](HostId) {
      if (waiter.valid()) return;
      host.end->send(1, {"go on"});
      std::this_thread::sleep_for(30ms);  // So that there is something to deliver.
      EXPECT_FALSE(in_background([&] { return host.end->poll(host); }).get());
      EXPECT_FALSE(in_background([&] { return host.end->wait(host, 1ms); }).get());
      waiter = in_background([&] {
        EXPECT_TRUE(wait_ends_early(host));
        host.receive(1, 2);
      });
      EXPECT_EQ(waiter.wait_for(30ms), std::future_status::timeout);
    };
    const auto deadline = Clock::now() + kPatience;
    while (!waiter.valid() && Clock::now() < deadline) host.end->poll(host);
    host.end->interrupt();  // In case that `poll` took the second message too.
    waiter.get();
  });
}

// Polling and waiting

TEST_P(Conformance, PollAndWaitSayWhetherAnythingMoved) {
  on_each_host([](Host& host) {
    EXPECT_FALSE(host.end->poll(host));
    for (const auto limit : {std::chrono::microseconds::min(), 0us, 1000us}) {
      EXPECT_FALSE(host.end->wait(host, limit));
    }
    host.meet();
    if (host.id == 0) {
      for (const HostId peer : host.peers()) host.end->send(peer, {"hello"});
      return;
    }
    // A limit of zero must deliver as well.
    bool moved = false;
    const auto deadline = Clock::now() + kPatience;
    while (host.from[0].messages.empty()) {
      ASSERT_LT(Clock::now(), deadline);
      moved = host.id == 1 ? host.end->poll(host) : host.end->wait(host, 0us);
    }
    EXPECT_TRUE(moved);
  });
}

TEST_P(Conformance, AnInterruptEndsTheNextWait) {
  on_each_host([](Host& host) {
    host.end->interrupt();
    host.end->poll(host);
    EXPECT_TRUE(wait_ends_early(host));
    host.meet();
  });
}

TEST_P(Conformance, AnInterruptEndsTheCurrentWait) {
  on_each_host([](Host& host) {
    auto waiter = in_background([&] { host.end->wait(host, std::chrono::microseconds::max()); });
    EXPECT_EQ(waiter.wait_for(30ms), std::future_status::timeout);
    host.end->interrupt();
    waiter.get();
    host.meet();
  });
}

TEST_P(Conformance, AnInterruptThatRacesWithAWaitIsNotLost) {
  on_each_host([](Host& host) {
    for (int round = 0; host.id == 0 && round < 100; ++round) {
      auto interrupter = in_background([&] { host.end->interrupt(); });
      const bool ended = wait_ends_early(host);
      interrupter.get();
      if (!ended) {
        ADD_FAILURE() << "in round " << round;
        break;
      }
    }
    host.meet();
  });
}

TEST_P(Conformance, ASleepingWaitMovesWhatAnotherThreadSends) {
  on_each_host([](Host& host) {
    if (host.id == 0) {
      auto waiter = in_background([&] { host.receive(1, 1); });
      std::this_thread::sleep_for(30ms);
      flood(host, 1);
      waiter.get();
    } else if (host.id == 1) {
      receive_flood(host, 0);
      host.end->send(0, {"received"});
    }
  });
}

// What the calling thread has used so far.
struct Usage {
  Usage() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    cpu_ms = time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    wakeups = usage.ru_nvcsw;
  }

  int64_t cpu_ms;
  int64_t wakeups;
};

void expect_sleep(Host& host, int wakeups_per_second) {
  constexpr auto kSpan = 200ms;
  constexpr int kHandful = 20;
  const Usage before;
  const int waits = host.linger(kSpan);
  const Usage after;
  EXPECT_LE(waits, kHandful);
  EXPECT_LE(after.wakeups - before.wakeups, kHandful + wakeups_per_second * kSpan / 1s);
  EXPECT_LE(after.cpu_ms - before.cpu_ms, kSpan.count() / 5);
}

TEST_P(Conformance, AnIdleWaitSleeps) {
  on_each_host([](Host& host) {
    // None of a message, an interrupt and a lost peer may leave it restless.
    if (host.id == 0) {
      host.receive(1, 1);
      host.wait_until([&] { return !host.from[2].failures.empty(); });
      host.end->interrupt();
      expect_sleep(host, GetParam().idle_wakeups_per_second);
    } else if (host.id == 1) {
      host.end->send(0, {"hello"});
    } else {
      host.crash();
    }
    host.meet();
  });
}

TEST_P(Conformance, AWaitSleepsWhileThePeerTakesNothing) {
  on_each_host([](Host& host) {
    if (host.id == 0) {
      flood(host, 1);
      host.linger(100ms);
      expect_sleep(host, GetParam().idle_wakeups_per_second);
    }
    host.meet();
  });
}

// Back-pressure

TEST_P(Conformance, ALinkIsNotCongestedBelowTheThreshold) {
  on_each_host([](Host& host) {
    if (host.id == 0) {
      host.end->send(1, {"", pattern(kCongestionBytes, 0)});
      EXPECT_FALSE(host.end->congested(1));
    }
    host.meet();
  });
}

TEST_P(Conformance, EachCongestionLastsUntilThePeerReadsAndEndsInOnDrained) {
  on_each_host([](Host& host) {
    // Small messages are the ones that a lower layer would buffer out of sight.
    for (const size_t piece : {size_t{2048}, kFloodBytes}) {
      if (host.id == 0) {
        // The kernel's buffers grow once they have been read from.
        for (int floods = 0; floods < 4 && !host.end->congested(1); ++floods) {
          flood(host, 1, piece);
          host.linger();
        }
        host.end->send(1, {"end"});
        EXPECT_TRUE(host.end->congested(1));
        EXPECT_FALSE(host.end->congested(2));
        host.from[1] = {};
      }
      host.meet();
      if (host.id == 0) {
        host.wait_until([&] { return host.from[1].drains > 0 && !host.end->congested(1); });
        host.receive(1, 1);
      } else if (host.id == 1) {
        std::vector<Message>& messages = host.from[0].messages;
        host.wait_until([&] { return !messages.empty() && messages.back().header == "end"; });
        messages.clear();
        host.end->send(0, {"received"});
      }
      host.meet();
    }
  });
}

TEST_P(Conformance, ACongestedLinkDoesNotHoldUpAnother) {
  on_each_host([](Host& host) {
    if (host.id == 0) {
      flood(host, 1);
      flood(host, 2);
      host.receive(2, 1);
      EXPECT_TRUE(host.end->congested(1));
    } else if (host.id == 2) {
      receive_flood(host, 0);
      host.end->send(0, {"received"});
    }
    host.meet();
  });
}

TEST_P(Conformance, ACongestionEndsWhenThePeerLeaves) {
  on_each_host([](Host& host) {
    if (host.id == 0) {
      for (const HostId peer : host.peers()) {
        flood(host, peer);
        EXPECT_TRUE(host.end->congested(peer));
      }
    }
    host.meet();
    if (host.id == 2) host.crash();
    if (host.id != 0) return;
    for (const HostId peer : host.peers()) {
      host.wait_until([&] { return host.from[peer].drains > 0 && !host.end->congested(peer); });
    }
    host.wait_until([&] { return !host.from[2].failures.empty(); });
    host.linger();
    EXPECT_TRUE(host.from[1].failures.empty());
  });
}

// Heartbeats

TEST_P(Conformance, ABusyHostIsNotTakenForLostAndBlamesNobody) {
  constexpr auto kLimit = 1000ms;
  on_each_host(
      [&](Host& host) {
        // Its links are full both ways while it makes no call.
        if (host.id == 0) {
          for (const HostId peer : host.peers()) flood(host, peer);
          std::this_thread::sleep_for(kLimit * 3 / 2);
          for (const HostId peer : host.peers()) receive_flood(host, peer);
        } else {
          flood(host, 0);
          receive_flood(host, 0);
        }
        host.linger(kLimit / 10);
        for (const HostId peer : host.peers()) EXPECT_TRUE(host.from[peer].failures.empty());
      },
      kLimit);
}

// Leaving

TEST_P(Conformance, CloseDeliversWhatWasSentAndReturnsBorrowedMemory) {
  on_each_host([](Host& host) {
    if (host.id == 0) {
      const Payload memory = pattern(kFloodBytes, 5);
      for (const HostId peer : host.peers()) {
        host.end->send(peer, {"borrowed", Payload::borrow(memory.bytes())});
        host.end->send(peer, {"last"});
      }
      host.close();
      std::memset(memory.data(), 0, memory.size());
      return;
    }
    const std::vector<Message>& messages = host.receive(0, 2);
    EXPECT_TRUE(same(messages[0].payload, pattern(kFloodBytes, 5)));
    EXPECT_EQ(messages[1].header, "last");
    host.linger();
    for (const HostId peer : host.peers()) EXPECT_TRUE(host.from[peer].failures.empty());
  });
}

TEST_P(Conformance, SendingToAClosedPeerLosesNoneOfItsMessages) {
  on_each_host([](Host& host) {
    if (host.id == 1) host.end->send(0, {"never read"});
    host.meet();
    if (host.id == 0) {
      host.end->send(1, message_of(10, 20'000, 0));
      host.close();
    }
    if (!GetParam().close_waits_for_peers) host.meet();
    if (host.id != 1) return;
    flood(host, 0);
    EXPECT_TRUE(same(host.receive(0, 1)[0], message_of(10, 20'000, 0)));
    host.wait_until([&] { return !host.end->congested(0); });
    host.linger();
    EXPECT_TRUE(host.from[0].failures.empty());
  });
}

TEST_P(Conformance, HostsThatCloseWithFullQueuesDoNotWaitForEachOther) {
  on_each_host([](Host& host) {
    for (const HostId peer : host.peers()) {
      flood(host, peer);
      EXPECT_TRUE(host.end->congested(peer));
    }
    host.meet();
    host.close();
    EXPECT_EQ(host.end->traffic().messages_received, 0);
  });
}

TEST_P(Conformance, ACrashIsReportedOnceToEachPeerAndTheRestGoOn) {
  on_each_host([](Host& host) {
    if (host.id == 2) {
      host.crash();
      return;
    }
    host.wait_until([&] { return !host.from[2].failures.empty(); });
    flood(host, 2);
    EXPECT_FALSE(host.end->congested(2));

    const HostId survivor = 1 - host.id;
    host.end->send(survivor, {"still here"});
    host.receive(survivor, 1);
    host.linger();
    ASSERT_EQ(host.from[2].failures.size(), 1);
    EXPECT_NE(host.from[2].failures[0], "");
    EXPECT_TRUE(host.from[survivor].failures.empty());
  });
}

TEST_P(Conformance, ACrashNeverDeliversADamagedMessage) {
  on_each_host([](Host& host) {
    constexpr size_t kCount = 200;
    const auto nth = [](size_t i) { return pattern(i % 2 == 0 ? 3000 : 200'000, i); };
    std::vector<Payload> memory;
    if (host.id == 0) {
      for (size_t i = 0; i < kCount; ++i) {
        host.end->send(1, {"", Payload::borrow(memory.emplace_back(nth(i)).bytes())});
      }
      host.crash();
      for (const Payload& payload : memory) std::memset(payload.data(), 0, payload.size());
    }
    host.meet();
    if (host.id == 1) {
      host.wait_until([&] { return !host.from[0].failures.empty(); });
      const std::vector<Message>& messages = host.from[0].messages;
      for (size_t i = 0; i < messages.size(); ++i) {
        EXPECT_TRUE(same(messages[i].payload, nth(i))) << "message " << i;
      }
    }
    host.meet();
  });
}

// The in-process back end

INSTANTIATE_TEST_SUITE_P(Local, Conformance,
                         testing::Values(Backend{"local",
                                                 [](const Body& body, std::chrono::milliseconds) {
                                                   play_on_threads(make_local(kHosts), body);
                                                 }}));

TEST(Local, AJobHasAtLeastOneHost) {
  EXPECT_THROW(make_local(0), InputError);
  EXPECT_THROW(make_local(-1), InputError);
  EXPECT_EQ(make_local(1).at(0)->hosts(), 1);
}

TEST(Local, EndsAreIndexedByHostAndOutliveEachOther) {
  Ends ends = make_local(2);
  Host second(std::move(ends[1]));
  EXPECT_EQ(second.id, 1);
  flood(second, 0);
  ends[0]->send(1, {"last words"});
  ends[0]->close();
  ends.clear();
  EXPECT_EQ(second.receive(0, 1)[0].header, "last words");
}

}  // namespace
}  // namespace drypod::transport::test
