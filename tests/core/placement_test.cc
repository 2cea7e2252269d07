#include "drypod/core/pod/placement.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <map>

namespace drypod {
namespace {

using testing::ElementsAre;

// Between neighbours, without those that wrap round.
int links_between_hosts(const Pod& pod, int hosts) {
  const Placement placement(pod, hosts);
  std::map<std::array<int, 3>, HostId> owners;
  for (ChipId chip = 0; chip < pod.devices(); ++chip) {
    owners[pod.coords(chip)] = placement.host_of(chip);
  }
  int links = 0;
  for (const auto& [place, host] : owners) {
    for (int axis = 0; axis < 3; ++axis) {
      std::array<int, 3> next = place;
      ++next[axis];
      links += owners.contains(next) && owners.at(next) != host ? 1 : 0;
    }
  }
  return links;
}

TEST(Placement, EveryChipHasOneHostAndSharesDifferByAtMostOne) {
  for (const char* name : {"v5p:1", "v5p:3x5x7", "v5e:4x8", "7x:2x2x4", "v5p:4+v6e:8+v4:3"}) {
    const Pod pod = Pod::parse(name);
    for (int hosts = 1; hosts <= pod.devices(); ++hosts) {
      const Placement placement(pod, hosts);
      size_t owned = 0;
      for (HostId host = 0; host < hosts; ++host) {
        const std::vector<ChipId>& chips = placement.chips_of(host);
        EXPECT_THAT(std::ssize(chips) - pod.devices() / hosts, testing::AnyOf(0, 1));
        EXPECT_TRUE(std::ranges::is_sorted(chips));
        for (const ChipId chip : chips) EXPECT_EQ(placement.host_of(chip), host);
        owned += chips.size();
      }
      EXPECT_EQ(owned, pod.devices()) << name << " on " << hosts;
    }
  }
}

TEST(Placement, ASmallPodIsPartedInOrder) {
  const Pod pod = Pod::parse("v5p:8");
  EXPECT_THAT(Placement(pod, 2).chips_of(1), ElementsAre(4, 5, 6, 7));
  EXPECT_THAT(Placement(pod, 4).chips_of(1), ElementsAre(2, 3));
}

TEST(Placement, BlocksCutFewLinks) {
  // A plane through an 8x8x8 cube cuts 64 links. Consecutive blocks would cut 7 planes, not 3.
  EXPECT_EQ(links_between_hosts(Pod::parse("v5p:8x8x8"), 8), 3 * 64);
  EXPECT_EQ(links_between_hosts(Pod::parse("v5p:8x8x8"), 64), 9 * 64);
  EXPECT_EQ(links_between_hosts(Pod::parse("v5p:16x2x2"), 2), 4);
  EXPECT_EQ(links_between_hosts(Pod::parse("v5p:6x6x6"), 27), 6 * 36);
  EXPECT_LT(links_between_hosts(Pod::parse("v5p:8x8x8"), 7), 4 * 64);
}

TEST(Placement, TheDevicesOfOneChipStayTogether) {
  const Pod pod = Pod::parse("7x:2x2x4");
  const Placement placement(pod, 16);
  for (ChipId chip = 0; chip < pod.devices(); chip += 2) {
    EXPECT_EQ(placement.host_of(chip), placement.host_of(chip + 1));
  }
}

TEST(Placement, ABlockIsDescribedBriefly) {
  const Pod pod = Pod::parse("v5p:8x8x8");
  EXPECT_EQ(describe_block(pod, Placement(pod, 2).chips_of(1)), "chips 256-511");
  EXPECT_EQ(describe_block(pod, Placement(pod, 8).chips_of(2)), "64 chips in x 0-3, y 4-7, z 0-3");
}

}  // namespace
}  // namespace drypod
