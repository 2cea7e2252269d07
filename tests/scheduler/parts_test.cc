#include <gtest/gtest.h>

#include <vector>

#include "drypod/core/base/error.h"
#include "drypod/scheduler/journal.h"
#include "drypod/scheduler/wire/codec.h"

namespace drypod::scheduler {
namespace {

TEST(CodecTest, APacketsDataStaysOutsideItsHeader) {
  memory::Ref target = memory::Ref::whole(3, ElementType::kBF16, {64, 256});
  target.slice(1, 128, 128);
  ASSERT_TRUE(target.bitcast(ElementType::kI8));
  const Payload data = Payload::allocate(1 << 20);
  const transport::Message encoded = encode(Forward{9,
                                                    {.from = {1, 1},
                                                     .site = 5,
                                                     .semaphore = {{2, 0}, 7},
                                                     .amount = -4,
                                                     .destination = target,
                                                     .data = data,
                                                     .undefined = memory::Origin{1, 0, 6, 2}}});
  EXPECT_LT(encoded.header.size(), 100);
  EXPECT_EQ(encoded.payload.data(), data.data());

  const devices::Packet packet = std::get<Forward>(decode(encoded)).packet;
  EXPECT_EQ(packet.semaphore, (devices::Address{{2, 0}, 7}));
  EXPECT_EQ(packet.amount, -4);
  EXPECT_EQ(packet.undefined->site, 6);
  EXPECT_EQ(plane_of(*packet.destination, 1).region(), plane_of(target, 1).region());
}

TEST(CodecTest, GarbageIsAClusterError) {
  EXPECT_THROW(decode({"\xFF\xFF\xFF"}), ClusterError);
  EXPECT_THROW(decode({""}), ClusterError);
}

Finding finding_at(FindingKind kind, Severity severity, int line) {
  return {kind, severity, "message", "", {{.stack = {{"ring.py", line}}}}};
}

TEST(JournalTest, AWarningIsShownOnceAndCounted) {
  int shown = 0;
  Journal journal({.on_new_warning = [&](const Finding&) { ++shown; }});
  for (int i = 0; i < 3; ++i) {
    EXPECT_TRUE(journal.record({finding_at(FindingKind::kRace, Severity::kWarning, 1)}).empty());
    journal.show_new_warnings();
  }
  EXPECT_EQ(shown, 1);
  EXPECT_EQ(journal.take().at(0).count, 3);
  EXPECT_TRUE(journal.take().empty());
  EXPECT_EQ(journal.all().size(), 1);
}

TEST(JournalTest, OnlyWhatLeavesAResultCanBeSilenced) {
  Journal journal({.suppressions = {Suppression::parse("race@ring.py:1"),
                                    Suppression::parse("deadlock@ring.py:1")}});
  const auto record = [&](FindingKind kind, int line) {
    return journal.record({finding_at(kind, Severity::kError, line)});
  };
  EXPECT_EQ(record(FindingKind::kRace, 1).size(), 0);
  EXPECT_EQ(record(FindingKind::kRace, 2).size(), 1);
  EXPECT_EQ(record(FindingKind::kDeadlock, 1).size(), 1);
}

}  // namespace
}  // namespace drypod::scheduler
