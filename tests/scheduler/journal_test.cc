#include <gtest/gtest.h>

#include <vector>

#include "drypod/scheduler/journal.h"

namespace drypod::scheduler {
namespace {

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
