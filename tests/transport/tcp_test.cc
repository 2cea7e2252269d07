#include <gmock/gmock.h>

#include <cerrno>
#include <system_error>
#include <thread>

#include "core/error.h"
#include "job.h"
#include "transport/common/frame.h"
#include "transport/tcp/factory.h"
#include "transport/tcp/greeting.h"
#include "transport/tcp/handshake.h"
#include "transport/tcp/tcp_transport.h"

// The linker sends the transport's calls of `socket` through here, so that a test can count and
// deny them. Were the check of addresses ever broken, its test would still open nothing.
namespace {
thread_local bool deny_sockets = false;
thread_local int sockets_denied = 0;
}  // namespace
int real_socket(int family, int type, int protocol) asm("__real_socket");
int wrapped_socket(int family, int type, int protocol) asm("__wrap_socket");
int wrapped_socket(int family, int type, int protocol) {
  if (!deny_sockets) return real_socket(family, type, protocol);
  ++sockets_denied;
  errno = EACCES;
  return -1;
}

namespace drypod::transport::test {
namespace {

using namespace std::chrono_literals;
using tcp::Address;
using tcp::Greeting;
using tcp::Socket;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kAnyPort = "127.0.0.1:0";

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

FutureEnd start_joining(const std::string& address) {
  return std::async(std::launch::async, [address] { return join_tcp(address, kPatience); });
}

FutureEnd start_accepting(TcpListener& listener, int hosts) {
  return std::async(std::launch::async, [&, hosts] { return listener.accept(hosts, kPatience); });
}

Ends form_job(TcpListener& listener, int hosts) {
  std::vector<FutureEnd> joiners(hosts - 1);
  for (FutureEnd& joiner : joiners) joiner = start_joining(listener.address());
  Ends ends;
  ends.push_back(listener.accept(hosts, kPatience));
  for (FutureEnd& joiner : joiners) ends.push_back(joiner.get());
  return ends;
}

void play_over_tcp(const Body& body) {
  TcpListener listener(kAnyPort);
  play_on_threads(form_job(listener, kHosts), body);
}

INSTANTIATE_TEST_SUITE_P(Tcp, Conformance, testing::Values(Backend{"tcp", play_over_tcp}));

void expect_connected(Ends ends) {
  play_on_threads(std::move(ends), [](Host& host) {
    for (const HostId peer : host.peers()) host.end->send(peer, {std::to_string(host.id)});
    for (const HostId peer : host.peers()) {
      EXPECT_EQ(host.receive(peer, 1)[0].header, std::to_string(peer));
    }
  });
}

// Addresses

TEST(TcpAddress, LoopbackIsAccepted) {
  EXPECT_EQ(Address::parse("localhost:80").to_string(), "127.0.0.1:80");
  for (const char* text : {"127.0.0.1:0", "127.255.0.9:65535", "[::1]:7"}) {
    EXPECT_EQ(Address::parse(text).to_string(), text);
  }
}

TEST(TcpAddress, AllElseIsRefused) {
  for (const char* text : {"192.0.2.1:1", "126.255.255.255:1", "128.0.0.0:1", "[2001:db8::1]:1",
                           "[::ffff:192.0.2.1]:1", "host.invalid:1", "127.0.0.1.invalid:1", ":1"}) {
    EXPECT_THAT(error_of<InputError>([&] { Address::parse(text); }), HasSubstr("not a loopback"));
  }
  for (const char* text : {"", "127.0.0.1", "127.0.0.1:", "127.0.0.1:65536", "127.0.0.1:-1",
                           "127.0.0.1:1x", "[::1]", "::1:1"}) {
    EXPECT_THROW(Address::parse(text), InputError) << text;
  }
}

class TcpWithoutSockets : public testing::Test {
 protected:
  void SetUp() override {
    deny_sockets = true;
    sockets_denied = 0;
  }
  void TearDown() override { deny_sockets = false; }
};

TEST_F(TcpWithoutSockets, ABadAddressIsRefusedBeforeAnySocketIsOpened) {
  ASSERT_THROW(TcpListener{kAnyPort}, ClusterError) << "sockets are not being denied";
  ASSERT_EQ(std::exchange(sockets_denied, 0), 1);
  for (const char* address : {"0.0.0.0:1", "[::]:1"}) {
    EXPECT_THROW(TcpListener{address}, InputError) << address;
    EXPECT_THROW(join_tcp(address, 0ms), InputError) << address;
  }
  EXPECT_THROW(join_tcp(kAnyPort, 0ms), InputError);
  EXPECT_EQ(sockets_denied, 0);
}

// Forming a job

class TcpHandshake : public testing::Test {
 protected:
  // Connects to the listener, and says these bytes.
  Socket visit(std::span<const std::byte> bytes) {
    Socket socket = Socket::connect(Address::parse(listener_.address()), patience_);
    socket.write(bytes, patience_);
    return socket;
  }

  // Greets as a joiner that others can connect to, but which does nothing more.
  Socket pose_as_joiner() {
    door_.listen();
    return visit(Greeting{.port = door_.local_address().port()}.encode());
  }

  Greeting read_greeting(const Socket& socket) {
    Greeting::Bytes bytes;
    socket.read(bytes, patience_);
    return Greeting::decode(bytes).value();
  }

  // Poses as host 0, and returns its connection to a joiner that has greeted it.
  Socket admit() {
    door_.listen();
    pollfd entry{.fd = door_.descriptor(), .events = POLLIN};
    patience_.await({&entry, 1});
    Socket socket = door_.accept();
    read_greeting(socket);
    return socket;
  }

  std::string error_of_joiner_told(const Greeting::Bytes& answer) {
    FutureEnd joiner = start_joining(door_.local_address().to_string());
    const Socket socket = admit();
    socket.write(answer, patience_);
    return error_of<ClusterError>([&] { joiner.get(); });
  }

  TcpListener listener_{kAnyPort};
  Socket door_ = Socket::bind(Address::parse(kAnyPort));
  tcp::Patience patience_{kPatience};
};

TEST_F(TcpHandshake, JobsOfOneHostAndOfManyForm) {
  for (const int hosts : {1, 2, 9}) {
    Ends ends = form_job(listener_, hosts);
    EXPECT_EQ(ends[0]->self(), 0);
    for (const auto& end : ends) EXPECT_EQ(end->hosts(), hosts);
    expect_connected(std::move(ends));
  }
}

TEST_F(TcpHandshake, AJobFormsOverIpv6) {
  try {
    listener_ = TcpListener("[::1]:0");
  } catch (const ClusterError& error) {
    GTEST_SKIP() << error.what();
  }
  expect_connected(form_job(listener_, 3));
}

TEST_F(TcpHandshake, AnImpossibleNumberOfHostsIsRefused) {
  for (const int hosts : {0, -1, tcp::kMaxHosts + 1}) {
    EXPECT_THROW(listener_.accept(hosts, 0ms), InputError) << hosts;
  }
}

TEST_F(TcpHandshake, APortInUseIsRefused) {
  EXPECT_THAT(error_of<ClusterError>([&] { TcpListener{listener_.address()}; }),
              HasSubstr("cannot listen at " + listener_.address()));
}

TEST_F(TcpHandshake, AMissingJoinerIsCountedAndTheOthersAreSentAway) {
  const Socket joiner = pose_as_joiner();
  EXPECT_THAT(error_of<ClusterError>([&] { listener_.accept(4, 200ms); }),
              HasSubstr("2 of 4 hosts are missing"));
  EXPECT_THAT(error_of<std::system_error>([&] { read_greeting(joiner); }), HasSubstr("reset"));
}

TEST_F(TcpHandshake, AMissingListenerIsReported) {
  EXPECT_THAT(error_of<ClusterError>([&] { join_tcp(door_.local_address().to_string(), 50ms); }),
              HasSubstr("host 0 is missing"));
}

TEST_F(TcpHandshake, AJoinerWaitsForALateListener) {
  const std::string address = door_.local_address().to_string();
  FutureEnd joiner = start_joining(address);
  EXPECT_EQ(joiner.wait_for(50ms), std::future_status::timeout);
  const auto host0 = TcpListener(address).accept(2, kPatience);
  EXPECT_EQ(joiner.get()->self(), 1);
}

TEST_F(TcpHandshake, TheCheckIsCalledAgainAndItsExceptionsPassThrough) {
  int calls = 0;
  const auto check = [&] {
    if (++calls == 3) throw std::system_error(ECHILD, std::generic_category());
  };
  EXPECT_THROW(listener_.accept(2, kPatience, check), std::system_error);
  calls = 0;
  const Socket joiner = pose_as_joiner();  // So that it throws in a later step.
  EXPECT_THROW(listener_.accept(2, kPatience, check), std::system_error);
}

TEST_F(TcpHandshake, BadGreetingsTakeNoPlaceInTheJob) {
  const Greeting::Bytes good = Greeting{.port = door_.local_address().port()}.encode();
  std::vector<Socket> strangers;
  strangers.push_back(visit({}));
  strangers.push_back(visit(std::span(good).first(10)));
  strangers.push_back(visit(pattern(100, 0).bytes()));
  strangers.push_back(visit(Greeting{.job = 5, .host = 2}.encode()));
  strangers.push_back(visit(Greeting{.port = 0}.encode()));
  strangers.push_back(visit(Greeting{.port = 1 << 16}.encode()));
  visit(good);  // It leaves at once.
  expect_connected(form_job(listener_, 3));
}

TEST_F(TcpHandshake, TheOldestOfManySilentStrangersIsDropped) {
  FutureEnd host0 = start_accepting(listener_, 2);
  std::vector<Socket> strangers(100);
  for (Socket& stranger : strangers) stranger = visit({});
  EXPECT_THAT(error_of<std::system_error>([&] { read_greeting(strangers[0]); }),
              HasSubstr("reset"));
  const auto joiner = join_tcp(listener_.address(), kPatience);
  EXPECT_EQ(host0.get()->hosts(), 2);
}

TEST_F(TcpHandshake, AJoinerOfAnotherVersionIsToldOurs) {
  FutureEnd host0 = start_accepting(listener_, 2);
  const Socket other = visit(Greeting{.version = tcp::kWireVersion + 1}.encode());
  EXPECT_EQ(read_greeting(other).version, tcp::kWireVersion);
  const auto joiner = join_tcp(listener_.address(), kPatience);
  EXPECT_EQ(host0.get()->hosts(), 2);
}

TEST_F(TcpHandshake, AJoinerExplainsABadAnswer) {
  EXPECT_THAT(error_of_joiner_told(Greeting{.version = 99}.encode()), HasSubstr("version 99"));
  for (const Greeting::Bytes& answer :
       {Greeting::Bytes{}, Greeting{.host = 0, .hosts = 2}.encode(),
        Greeting{.host = 2, .hosts = 2}.encode(),
        Greeting{.host = 1, .hosts = tcp::kMaxHosts + 1}.encode()}) {
    EXPECT_THAT(error_of_joiner_told(answer), HasSubstr("is not drypod"));
  }
}

TEST_F(TcpHandshake, AJoinerStopsWhenTheListenerGivesUp) {
  FutureEnd joiner = start_joining(door_.local_address().to_string());
  admit();
  EXPECT_THAT(error_of<ClusterError>([&] { joiner.get(); }), HasSubstr("did not start"));
}

TEST_F(TcpHandshake, AJoinerThatAwaitsItsPeersStopsWhenTheListenerGivesUp) {
  FutureEnd joiner = start_joining(door_.local_address().to_string());
  {
    const Socket socket = admit();
    socket.write(Greeting{.job = 1, .host = 1, .hosts = 3}.encode(), patience_);
    socket.write(std::array<std::byte, 128>{}, patience_);  // The roster, which host 1 ignores.
  }
  EXPECT_THAT(error_of<ClusterError>([&] { joiner.get(); }), HasSubstr("host 0 gave up"));
}

TEST_F(TcpHandshake, AJoinerLostAfterItsWelcomeFailsTheJob) {
  FutureEnd host0 = start_accepting(listener_, 2);
  EXPECT_EQ(read_greeting(pose_as_joiner()).host, 1);
  EXPECT_THAT(error_of<ClusterError>([&] { host0.get(); }), HasSubstr("a host was lost"));
}

// Framing

// Host 0 is real, and host 1 is a bare socket.
class TcpFraming : public testing::Test {
 protected:
  void connect(std::chrono::milliseconds close_stall_limit = kPatience) {
    const Socket listener = Socket::bind(Address::parse(kAnyPort));
    listener.listen();
    auto joiner = std::async(std::launch::async, [&] {
      tcp::Patience patience(kPatience);
      return tcp::join_mesh(listener.local_address(), patience);
    });
    host_.emplace(tcp::make_transport(tcp::gather_mesh(listener, 2, patience_), close_stall_limit));
    peer_ = std::move(joiner.get().sockets[0]);
  }

  void write(std::string_view bytes) { peer_.write(std::as_bytes(std::span(bytes)), patience_); }
  void write(const FramePrefix& prefix) { peer_.write(prefix.encode(), patience_); }

  const std::vector<std::string>& await_failure() {
    host_->wait_until([&] { return !host_->from[1].failures.empty(); });
    host_->linger(5ms);
    return host_->from[1].failures;
  }

  static constexpr std::string_view kFrame{"MESG\2\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0hiabc", 25};

  tcp::Patience patience_{kPatience};
  std::optional<Host> host_;
  Socket peer_;
};

TEST_F(TcpFraming, TheBytesOnTheWireAreAsDocumented) {
  connect();
  host_->end->send(1, {"hi", Payload::copy_of(std::as_bytes(std::span("abc", 3)))});
  host_->close();
  std::string bytes(kFrame.size() + FramePrefix::kBytes, '?');
  peer_.read(std::as_writable_bytes(std::span(bytes)), patience_);
  EXPECT_EQ(bytes, std::string(kFrame) + "GBYE" + std::string(16, '\0'));
}

TEST_F(TcpFraming, CloseGivesUpOnAPeerThatTakesNothing) {
  connect(50ms);
  host_->end->send(1, {"", pattern(kFloodBytes, 0)});
  host_->close();
  const Payload all = Payload::allocate(kFloodBytes);
  EXPECT_THAT(error_of<std::system_error>([&] { peer_.read(all.bytes(), patience_); }),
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
  peer_.read(prefix, patience_);
  peer_.read(received.bytes(), patience_);
  EXPECT_TRUE(same(received, bulk));
  peer_.read(prefix, patience_);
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
      {{.kind = FrameKind::kAbandon}, "without closing"}};
  for (const auto& [prefix, reason] : cases) {
    connect();
    write(kFrame);
    write(prefix);
    write(kFrame);
    EXPECT_THAT(await_failure(), ElementsAre(HasSubstr(reason)));
    EXPECT_EQ(host_->from[1].messages.size(), 1);
    std::array<std::byte, 1> byte{};
    EXPECT_THAT(error_of<std::system_error>([&] { peer_.read(byte, patience_); }),
                HasSubstr("reset"));
  }
}

TEST_F(TcpFraming, AStreamThatEndsInsideAFrameDeliversNoneOfIt) {
  for (const size_t bytes : {0, 7, 20, 21, 24}) {
    connect();
    write(kFrame.substr(0, bytes));
    peer_ = Socket();
    EXPECT_THAT(await_failure(), ElementsAre(HasSubstr("without a goodbye"))) << bytes;
    EXPECT_TRUE(host_->from[1].messages.empty());
  }
}

}  // namespace
}  // namespace drypod::transport::test
