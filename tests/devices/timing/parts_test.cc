#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "round_chip.h"

namespace drypod::timing {
namespace {

TEST(Trace, KeepsEachDistinctOperationOnce) {
  Tracer tracer({3, 1, 2});
  for (int i = 0; i < 1000; ++i) {
    tracer.work(multiply(1));
    tracer.work(multiply(i % 50));
    send(tracer, 0, 64);
  }
  std::string bytes;
  tracer.finish(bytes);
  const ProcessorTrace trace = decode(bytes).at(0);
  EXPECT_EQ(trace.id, (ProcessorId{3, 1, 2}));
  ASSERT_EQ(trace.steps.size(), 2000);
  EXPECT_EQ(trace.works.size(), 50);
  EXPECT_EQ(trace.transfers.size(), 1);
  EXPECT_EQ(trace.works[trace.steps[1998].index].cycles, 50);
}

TEST(Trace, OneThatIsCutShortOrPointsNowhereIsRefused) {
  Tracer tracer({0});
  send(tracer, 0, 64);
  std::string bytes;
  tracer.finish(bytes);
  for (size_t size = 1; size < bytes.size(); ++size) {
    EXPECT_THROW(decode(bytes.substr(0, size)), ClusterError) << size;
  }
  std::string dangling;
  encode({.steps = {{Step::kWait, 0}}}, dangling);
  EXPECT_THROW(decode(dangling), ClusterError);
}

TEST(Spec, EveryKnownChipHasItsConstants) {
  for (const ChipSpec& chip : known_chips()) {
    EXPECT_GT(Spec::of(chip).peak_flops_per_core, 1e12) << chip.name;
  }
}

TEST(Spec, AnAbsurdConstantIsNamed) {
  for (const std::string value : {"0", "-1", "nan", "inf"}) {
    const ChipSpec chip =
        parse_chip("base: 'v4' timing { links { bytes_per_second: " + value + " } }", "chip.txtpb");
    EXPECT_THAT([&] { Spec::of(chip); }, testing::ThrowsMessage<InputError>(
                                             testing::HasSubstr("timing.links.bytes_per_second")));
  }
}

TEST(Network, ATorusOfCubesWrapsOnlyIfEveryAxisDoes) {
  const auto hops_to_chip_3 = [](const char* pod) {
    const Hardware hardware(Pod::parse(pod));
    return Network(hardware).route({0, 0}, {3, 0}).link_latency / kMicrosecond;
  };
  EXPECT_EQ(hops_to_chip_3("v5p:4x4x4"), 1);
  EXPECT_EQ(hops_to_chip_3("v5p:4x4x2"), 3);
}

TEST(Network, TheDevicesOfOneChipShareItsLinks) {
  const Hardware hardware(Pod::parse("7x:2x1x1"));
  Network network(hardware);
  const auto link = [&](ChipId from, ChipId to) {
    return network.route({from, 0}, {to, 0}).channels.at(1);
  };
  EXPECT_EQ(link(0, 2), link(1, 3));
  EXPECT_EQ(link(0, 1)->peak_bytes_per_second, 6 * link(0, 2)->peak_bytes_per_second);
}

TEST(Timeline, LabelsAreValidUtf8) {
  Timeline timeline(1);
  const Label& label = timeline.label_of(timeline.label({.name = "\xFF", .file = "caf\xE9.py"}));
  EXPECT_EQ(label.name, valid_utf8("\xFF"));
  EXPECT_EQ(label.file.find('\xE9'), std::string::npos);
}

TEST(Timeline, ASummaryStaysWithinItsSizeAndKeepsEveryTotal) {
  struct Sums {
    Time time = 0;
    int64_t count = 0;
    int64_t bytes = 0;

    void add(const Span& span) {
      *this = {time + span.duration, count + span.count, bytes + span.amount};
    }
    bool operator==(const Sums&) const = default;
  };
  constexpr size_t kMost = 500;
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  Timeline timeline(kMost);
  std::map<LabelId, Sums> added;
  for (int i = 0; i < 50'000; ++i) {
    Timeline::Line& line = timeline.line({.chip = below(4), .kind = Track::kTransfers});
    const Span span{.start = line.end + below(100),
                    .duration = below(1000),
                    .label = timeline.label({std::to_string(below(3))}),
                    .amount = below(64)};
    added[span.label].add(span);
    timeline.add(line, span);
  }

  std::map<LabelId, Sums> kept;
  size_t spans = 0;
  for (const auto& [track, line] : timeline.lines()) {
    Time end = 0;
    for (const Span& span : line.spans) {
      EXPECT_GE(span.start, end);
      end = span.start + span.duration;
      kept[span.label].add(span);
      ++spans;
    }
    EXPECT_LE(end, line.end);
  }
  EXPECT_TRUE(timeline.is_summarised());
  EXPECT_LE(spans, kMost);
  EXPECT_EQ(kept, added);
}

}  // namespace
}  // namespace drypod::timing
