#include <system_error>

#include "drypod/transport/common/frame.h"
#include "drypod/transport/common/heartbeat.h"
#include "drypod/transport/tcp/tcp_transport.h"
#include "tcp_job.h"

namespace drypod::transport::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const TcpOptions kWithoutBeats{.token = kOptions.token, .silence_limit = 24h};

// Framing

// Host 0 is real, and host 1 is a bare stream.
class TcpFraming : public testing::Test {
 protected:
  void connect(std::chrono::milliseconds close_stall_limit = kPatience,
               const TcpOptions& options = kWithoutBeats) {
    std::vector<tcp::ConnectedJob> ends = form_ends(2, options);
    host_.emplace(tcp::make_transport(std::move(ends[0]), close_stall_limit));
    peer_ = std::move(ends[1].streams[0]);
  }

  void write(std::string_view bytes) { peer_.write(std::as_bytes(std::span(bytes)), timeout_); }
  void write(const FramePrefix& prefix) { peer_.write(prefix.encode(), timeout_); }

  const std::vector<std::string>& await_failure() {
    host_->wait_until([&] { return !host_->from[1].failures.empty(); });
    host_->linger(5ms);
    return host_->from[1].failures;
  }

  static constexpr std::string_view kFrame{"MESG\2\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0hiabc", 25};

  tcp::Timeout timeout_{kPatience};
  std::optional<Host> host_;
  tcp::Stream peer_;
};

TEST_F(TcpFraming, TheBytesOnTheWireAreAsDocumented) {
  connect();
  host_->end->send(1, {"hi", Payload::copy_of(std::as_bytes(std::span("abc", 3)))});
  host_->close();
  std::string bytes(kFrame.size() + FramePrefix::kBytes, '?');
  peer_.read(std::as_writable_bytes(std::span(bytes)), timeout_);
  EXPECT_EQ(bytes, std::string(kFrame) + "GBYE" + std::string(16, '\0'));
}

TEST_F(TcpFraming, CloseGivesUpOnAPeerThatTakesNothing) {
  connect(50ms);
  host_->end->send(1, {"", pattern(kFloodBytes, 0)});
  host_->close();
  const Payload all = Payload::allocate(kFloodBytes);
  EXPECT_THAT(error_of<std::system_error>([&] { peer_.read(all.bytes(), timeout_); }),
              HasSubstr("reset"));
}

TEST_F(TcpFraming, CloseReadsSoThatAPeerWithAFullQueueCanGoOn) {
  connect();
  const Payload bulk = pattern(2 * kFloodBytes, 0);
  host_->end->send(1, {"", bulk});
  auto closing = std::async(std::launch::async, [&] { host_->close(); });
  write(FramePrefix{.payload_bytes = bulk.size()});
  write(text_of(bulk));
  FramePrefix::Bytes prefix;
  const Payload received = Payload::allocate(bulk.size());
  peer_.read(prefix, timeout_);
  peer_.read(received.bytes(), timeout_);
  EXPECT_TRUE(same(received, bulk));
  peer_.read(prefix, timeout_);
  EXPECT_EQ(FramePrefix::decode(prefix).kind, FrameKind::kGoodbye);
  closing.get();
}

TEST_F(TcpFraming, AFrameMayComeAByteAtATime) {
  connect();
  for (const char byte : kFrame) {
    EXPECT_TRUE(host_->from[1].messages.empty());
    write({&byte, 1});
    EXPECT_TRUE(host_->end->wait(*host_, kPatience));
  }
  const Message& message = host_->receive(1, 1)[0];
  EXPECT_EQ(message.header, "hi");
  EXPECT_EQ(text_of(message.payload), "abc");
}

TEST_F(TcpFraming, ABadPrefixFailsThePeerAfterItsGoodFrames) {
  const std::vector<std::pair<FramePrefix, const char*>> cases{
      {{.kind = FrameKind{0x12345678}}, "not a frame"},
      {{.header_bytes = kMaxHeaderBytes + 1}, "a header of 1073741825 bytes"},
      {{.payload_bytes = kMaxPayloadBytes + 1}, "a payload of 274877906945 bytes"},
      {{.payload_bytes = ~uint64_t{0}}, "a payload of"},
      {{.kind = FrameKind::kGoodbye, .payload_bytes = 1000}, "not a frame"},
      {{.kind = FrameKind::kBeat, .header_bytes = 1}, "not a frame"},
      {{.kind = FrameKind::kLoss, .header_bytes = kMaxNoticeBytes + 1}, "not a frame"},
      {{.kind = FrameKind::kLoss}, "truncated"},
      {{.kind = FrameKind::kLoss, .header_bytes = 4}, "an unknown host"},
      {{.kind = FrameKind::kAbandon}, "without closing"}};
  for (const auto& [prefix, reason] : cases) {
    connect();
    write(kFrame);
    write(prefix);
    write(kFrame);
    EXPECT_THAT(await_failure(), ElementsAre(HasSubstr(reason)));
    EXPECT_EQ(host_->from[1].messages.size(), 1);
    std::array<std::byte, 2 * kMaxNoticeBytes> more_than_a_notice{};
    EXPECT_THAT(error_of<std::system_error>([&] { peer_.read(more_than_a_notice, timeout_); }),
                HasSubstr("reset"));
  }
}

TEST_F(TcpFraming, AStreamThatEndsInsideAFrameDeliversNoneOfIt) {
  for (const size_t bytes : {0, 7, 20, 21, 24}) {
    connect();
    write(kFrame.substr(0, bytes));
    peer_ = tcp::Stream();
    EXPECT_THAT(await_failure(), ElementsAre(HasSubstr("without a goodbye"))) << bytes;
    EXPECT_TRUE(host_->from[1].messages.empty());
  }
}

// Encryption

TEST_F(TcpFraming, AnEncryptedLinkShowsNothingOfAMessage) {
  const std::string secret = "what only the job may know";
  for (const bool encrypts : {false, true}) {
    TcpOptions options = kWithoutBeats;
    options.encrypts_loopback = encrypts;
    connect(kPatience, options);
    host_->end->send(1, {secret});
    peer_.stop_encrypting();
    std::string wire(FramePrefix::kBytes + secret.size(), '?');
    peer_.read(std::as_writable_bytes(std::span(wire)), timeout_);
    EXPECT_EQ(wire.ends_with(secret), !encrypts);
  }
}

TEST_F(TcpFraming, BytesThatWereNotSealedFailAnEncryptedLink) {
  TcpOptions options = kWithoutBeats;
  options.encrypts_loopback = true;
  connect(kPatience, options);
  write(kFrame);
  peer_.stop_encrypting();
  write(kFrame);
  EXPECT_THAT(await_failure(), ElementsAre(HasSubstr("its connection broke")));
  EXPECT_EQ(host_->from[1].messages.size(), 1);
}

// Heartbeats

TEST(SilenceTimer, APeerIsGivenUpOnlyAfterTheLimitAndASecondLook) {
  constexpr uint64_t kLimit = Heartbeat::kBeatsPerLimit;
  SilenceTimer silence;
  for (uint64_t beat = 1; beat <= 1 + kLimit; ++beat) EXPECT_FALSE(silence.review(beat)) << beat;
  EXPECT_FALSE(silence.review(1 + kLimit));
  EXPECT_TRUE(silence.review(2 + kLimit));
}

TEST(SilenceTimer, ALongTimeWithoutReviewsBlamesNobody) {
  SilenceTimer silence;
  EXPECT_FALSE(silence.review(1));
  EXPECT_FALSE(silence.review(1000));
  silence.reset();
  EXPECT_FALSE(silence.review(1001));
  EXPECT_FALSE(silence.review(1002));
}

// Hosts 0 and 1 are real, and host 2 is silent.
class TcpSilence : public testing::Test {
 protected:
  // Host 1 would wait for a day, so it can learn of a loss only from host 0.
  TcpSilence() : formed_(form_ends(3, kWithoutBeats)) {
    formed_[0].silence_limit = 500ms;
    for (const HostId host : {0, 1})
      hosts_[host].emplace(tcp::make_transport(std::move(formed_[host])));
  }

  void await_loss_of_host_2() {
    const auto deadline = Clock::now() + kPatience;
    while (hosts_[0]->from[2].failures.empty() && Clock::now() < deadline) {
      hosts_[1]->end->send(0, {"any bytes will do for a beat"});
      hosts_[0]->linger(10ms);
    }
  }

  std::vector<tcp::ConnectedJob> formed_;
  std::array<std::optional<Host>, 2> hosts_;
};

TEST_F(TcpSilence, EveryHostBlamesTheSilentOneBeforeTheOneThatNoticed) {
  await_loss_of_host_2();
  EXPECT_THAT(hosts_[0]->from[2].failures, ElementsAre("it was silent for 0.5 s"));
  EXPECT_THAT(hosts_[0]->from[1].failures, IsEmpty());
  hosts_[0]->crash();
  hosts_[1]->wait_until([&] { return !hosts_[1]->from[0].failures.empty(); });
  EXPECT_THAT(hosts_[1]->from[2].failures, ElementsAre("it was silent for 0.5 s"));
}

TEST_F(TcpSilence, AHostThatThawsLearnsThatItWasGivenUp) {
  await_loss_of_host_2();
  Host thawed(tcp::make_transport(std::move(formed_[2])));
  thawed.wait_until([&] { return !thawed.from[0].failures.empty(); });
  EXPECT_THAT(thawed.from[0].failures, ElementsAre(HasSubstr("it gave up on host 2")));
}

}  // namespace
}  // namespace drypod::transport::test
