#include <gtest/gtest.h>

#include <random>
#include <set>
#include <vector>

#include "drypod/devices/tile/order/shadow_memory.h"
#include "drypod/devices/tile/order/signal_history.h"

namespace drypod::tile {
namespace {

// A processor, with both its clock and the plain set of the accesses that it has heard of.
struct Party {
  explicit Party(ProcessorIndex id) : who(id), clock(id) { tick(); }

  Epoch now() const { return {thread_of(who), clock.time_of(thread_of(who))}; }
  void tick() { clock.join({thread_of(who), now().time + 1}); }

  ProcessorIndex who;
  VectorClock clock;
  std::set<size_t> heard;
};

struct Touch {
  int64_t begin;
  int64_t end;
  bool writes;
};

// Up to the first race, after which the shadow may forget.
TEST(ShadowMemory, FindsARaceJustWhenComparingAllPairsDoes) {
  std::mt19937 random(1);
  int races = 0;
  size_t longest = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<Party> parties{Party({0, 0, 0}), Party({0, 0, 4}), Party({0, 1, 1}),
                               Party({1, 0, 0})};
    std::vector<Touch> touches;
    ShadowMemory shadow;
    for (bool has_race = false; !has_race && touches.size() < 40;) {
      Party& party = parties[random() % parties.size()];
      if (random() % 8 != 0) {
        Party& sender = parties[random() % parties.size()];
        party.clock.join(VectorClock(sender.clock));
        party.heard.merge(std::set(sender.heard));
        sender.tick();
        continue;
      }
      const int64_t begin = random() % 32;
      const Touch touch{begin, begin + 1 + static_cast<int64_t>(random() % 12), random() % 2 == 0};
      for (size_t i = 0; i < touches.size(); ++i) {
        has_race |= !party.heard.contains(i) && (touch.writes || touches[i].writes) &&
                    touch.begin < touches[i].end && touches[i].begin < touch.end;
      }
      std::vector<ShadowMemory::Conflict> conflicts;
      const auto kind = touch.writes ? Access::Kind::kStore : Access::Kind::kLoad;
      shadow.record(touch.begin, touch.end, {kind, party.who, 0, party.now()}, party.clock,
                    conflicts);
      ASSERT_EQ(!conflicts.empty(), has_race) << "trial " << trial;
      party.heard.insert(touches.size());
      touches.push_back(touch);
      races += has_race ? 1 : 0;
    }
    longest = std::max(longest, touches.size());
  }
  EXPECT_GT(races, 1000);
  EXPECT_GT(longest, 20);
}

TEST(ShadowMemory, OnlyWritesOnOneRouteAreInOrder) {
  const ProcessorIndex mover{0, 1, 0};
  const auto write = [&](uint32_t time, uint32_t route) {
    return Access{Access::Kind::kWriteTarget,
                  mover,
                  0,
                  {thread_of(mover, 0, abi::Channel::kArrivals), time},
                  route_of(mover, 0, route)};
  };
  ShadowMemory shadow;
  std::vector<ShadowMemory::Conflict> conflicts;
  shadow.record(0, 64, write(1, 1), VectorClock(mover), conflicts);
  shadow.record(0, 64, write(2, 1), VectorClock(mover), conflicts);
  EXPECT_TRUE(conflicts.empty());
  shadow.record(32, 96, write(3, 2), VectorClock(mover), conflicts);
  ASSERT_EQ(conflicts.size(), 1);
  EXPECT_EQ(conflicts[0].offset, 32);
}

TEST(SignalHistory, AWaitJoinsOnlyWhatItCouldNotHavePassedWithout) {
  const Party origin({0, 1, 0});
  Party first({0, 2, 0});
  Party second({1, 0, 0});
  SignalHistory signals({});
  for (Party* const sender : {&first, &second}) {
    sender->clock.join(origin.clock);
    signals.add_increment(sender->clock, 1);
  }
  VectorClock waiter;
  signals.acquire(waiter, 2);
  EXPECT_FALSE(waiter.covers(origin.now()));
  signals.acquire(waiter, 1);
  EXPECT_TRUE(waiter.covers(origin.now()));
  EXPECT_FALSE(waiter.covers(first.now()) || waiter.covers(second.now()));
  signals.acquire(waiter, 0);
  EXPECT_TRUE(waiter.covers(first.now()) && waiter.covers(second.now()));
}

}  // namespace
}  // namespace drypod::tile
