#include <cerrno>
#include <system_error>

#include "tcp_job.h"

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
using tcp::bytes_of;
using tcp::Endpoint;
using tcp::Greeting;
using tcp::JoinReply;
using tcp::Socket;
using tcp::Stream;
using testing::HasSubstr;

FutureEnd start_accepting(TcpListener& listener, int hosts) {
  return std::async(std::launch::async, [&, hosts] { return listener.accept(hosts); });
}

template <bool Encrypts>
void play_over_tcp(const Body& body, std::chrono::milliseconds silence_limit) {
  TcpOptions options = kOptions;
  options.silence_limit = silence_limit;
  options.encrypts_loopback = Encrypts;
  TcpListener listener(kAnyPort, options);
  play_on_threads(form_job(listener, kHosts, options), body);
}

INSTANTIATE_TEST_SUITE_P(Tcp, Conformance, testing::Values(Backend{"tcp", play_over_tcp<false>}));
INSTANTIATE_TEST_SUITE_P(Tls, Conformance, testing::Values(Backend{"tcp", play_over_tcp<true>}));

void expect_connected(Ends ends) {
  play_on_threads(std::move(ends), [](Host& host) {
    for (const HostId peer : host.peers()) host.end->send(peer, {std::to_string(host.id)});
    for (const HostId peer : host.peers()) {
      EXPECT_EQ(host.receive(peer, 1)[0].header, std::to_string(peer));
    }
  });
}

// Addresses

TEST(TcpAddress, LoopbackIsToldFromTheRestWithoutANameServer) {
  EXPECT_EQ(Address::parse("localhost:80").to_string(), "127.0.0.1:80");
  for (const char* text : {"127.0.0.1:0", "127.255.0.9:65535", "[::1]:7"}) {
    EXPECT_EQ(Address::parse(text).to_string(), text);
    EXPECT_TRUE(Endpoint::parse(text).is_loopback()) << text;
  }
  for (const char* text : {"192.0.2.1:1", "126.255.255.255:1", "128.0.0.0:1", "[2001:db8::1]:1",
                           "[::ffff:192.0.2.1]:1", "host.invalid:1", "127.0.0.1.invalid:1"}) {
    EXPECT_FALSE(Endpoint::parse(text).is_loopback()) << text;
  }
}

TEST(TcpAddress, WhatIsMalformedIsRefused) {
  for (const char* text : {"", ":1", "127.0.0.1", "127.0.0.1:", "127.0.0.1:65536", "127.0.0.1:-1",
                           "127.0.0.1:1x", "[::1]", "::1:1"}) {
    EXPECT_THROW(Endpoint::parse(text), InputError) << text;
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

TEST_F(TcpWithoutSockets, WithoutATokenNoSocketIsOpenedBeyondLoopback) {
  const TcpOptions tokenless{.join_limit = 0ms};
  ASSERT_THROW(TcpListener(kAnyPort, tokenless), ClusterError) << "sockets are not being denied";
  ASSERT_EQ(std::exchange(sockets_denied, 0), 1);
  for (const char* address : {"0.0.0.0:1", "[::]:1"}) {
    EXPECT_THAT(error_of<InputError>([&] { TcpListener(address, tokenless); }),
                HasSubstr("needs a token"));
    EXPECT_THROW(join_tcp(address, tokenless), InputError) << address;
  }
  EXPECT_THROW(join_tcp(kAnyPort, tokenless), InputError);
  EXPECT_EQ(sockets_denied, 0);
}

// Forming a job

class TcpHandshake : public testing::Test {
 protected:
  static TcpOptions with_limit(std::chrono::milliseconds limit) {
    TcpOptions options = kOptions;
    options.join_limit = limit;
    return options;
  }

  // Connects to the listener, and says these bytes without proving anything.
  Socket knock(std::span<std::byte> bytes) {
    Socket socket = Socket::connect(Address::parse(listener_.address()), timeout_);
    iovec piece{bytes.data(), bytes.size()};
    tcp::send_some(socket.descriptor(), {&piece, 1});
    return socket;
  }

  // Proves the token to the listener, which must be accepting, and says these bytes.
  Stream visit(std::span<const std::byte> bytes) {
    Stream stream = Stream::connect(knock({}), credentials_, timeout_);
    stream.write(bytes, timeout_);
    return stream;
  }

  // Returns once the listener has answered.
  Stream greet(const Greeting& greeting) {
    Stream stream = visit(bytes_of(greeting));
    EXPECT_EQ(read<Greeting>(stream).version, tcp::kWireVersion);
    return stream;
  }

  // Greets as a joiner, and does nothing more.
  Stream pose_as_joiner() { return greet({.port = door_.local_address().port()}); }

  template <typename Record>
  Record read(Stream& stream) {
    Record record;
    stream.read(bytes_of(record), timeout_);
    return record;
  }

  // Starts a joiner, and returns the connection of a false host 0 that has answered its greeting.
  Stream admit(FutureEnd& joiner, const Greeting& answer = {}) {
    door_.listen();
    joiner = start_joining(door_.local_address().to_string());
    door_.await(POLLIN, timeout_);
    Stream stream(door_.accept(), credentials_);
    while (const short events = stream.prove()) stream.socket().await(events, timeout_);
    read<Greeting>(stream);
    stream.write(bytes_of(answer), timeout_);
    return stream;
  }

  static std::string failure_of(FutureEnd& end) {
    return error_of<ClusterError>([&] { end.get(); });
  }

  // Fills the last place of a job of two.
  void expect_room_for_one(FutureEnd& host0) {
    Ends ends;
    ends.push_back(join_tcp(listener_.address(), kOptions));
    ends.push_back(host0.get());
    expect_connected(std::move(ends));
  }

  TcpListener listener_{kAnyPort, kOptions};
  Socket door_ = Socket::bind(Address::parse(kAnyPort));
  tcp::Credentials credentials_{kOptions.token};
  tcp::Timeout timeout_{kPatience};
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
    listener_ = TcpListener("[::1]:0", kOptions);
  } catch (const ClusterError& error) {
    GTEST_SKIP() << error.what();
  }
  expect_connected(form_job(listener_, 3));
}

TEST_F(TcpHandshake, AJobOnLoopbackNeedsNoToken) {
  listener_ = TcpListener(kAnyPort, {});
  expect_connected(form_job(listener_, 3, {}));
}

TEST_F(TcpHandshake, HostsAreNumberedByName) {
  FutureEnd host0 = start_accepting(listener_, 3);
  Stream second = greet({.port = door_.local_address().port(), .machine = MachineName("b")});
  Stream first = greet({.port = door_.local_address().port(), .machine = MachineName("a")});
  EXPECT_EQ(read<JoinReply>(first).host, 1);
  EXPECT_EQ(read<JoinReply>(second).host, 2);
  second = Stream();
  EXPECT_THAT(failure_of(host0), HasSubstr("was lost while the job formed"));
}

TEST_F(TcpHandshake, AnImpossibleNumberOfHostsIsRefused) {
  for (const int hosts : {0, -1, tcp::kMaxHosts + 1}) {
    EXPECT_THROW(listener_.accept(hosts), InputError) << hosts;
  }
}

TEST_F(TcpHandshake, APortInUseIsRefused) {
  EXPECT_THAT(error_of<ClusterError>([&] { TcpListener(listener_.address(), kOptions); }),
              HasSubstr("cannot listen at " + listener_.address()));
}

TEST_F(TcpHandshake, MissingJoinersAreCountedForThoseWhoCame) {
  listener_ = TcpListener(kAnyPort, with_limit(1s));
  FutureEnd host0 = start_accepting(listener_, 4);
  FutureEnd joiner = start_joining(listener_.address());
  EXPECT_THAT(failure_of(host0), HasSubstr("2 of 4 hosts are missing; joined so far: "));
  EXPECT_THAT(failure_of(joiner), HasSubstr("2 of 4 hosts are missing"));
}

TEST_F(TcpHandshake, AMissingListenerIsReported) {
  for (const TcpOptions& options :
       {with_limit(50ms), TcpOptions{.join_limit = 1h, .retries = false}}) {
    FutureEnd joiner = start_joining(door_.local_address().to_string(), options);
    EXPECT_THAT(failure_of(joiner), HasSubstr("host 0 is missing"));
  }
}

TEST_F(TcpHandshake, AJoinerWaitsForALateListener) {
  const std::string address = door_.local_address().to_string();
  FutureEnd joiner = start_joining(address);
  EXPECT_EQ(joiner.wait_for(50ms), std::future_status::timeout);
  const auto host0 = TcpListener(address, kOptions).accept(2);
  EXPECT_EQ(joiner.get()->self(), 1);
}

TEST_F(TcpHandshake, TheCheckIsCalledAgainAndItsExceptionsPassThrough) {
  int calls = 0;
  const auto check = [&] {
    if (++calls == 3) throw std::system_error(ECHILD, std::generic_category());
  };
  EXPECT_THROW(listener_.accept(2, check), std::system_error);
}

TEST_F(TcpHandshake, AWrongTokenIsRefusedAndTakesNoPlace) {
  FutureEnd host0 = start_accepting(listener_, 2);
  for (const std::string& token : {kOptions.token + ".", std::string()}) {
    FutureEnd joiner = start_joining(listener_.address(), {.token = token});
    EXPECT_THAT(failure_of(joiner), HasSubstr("has another token"));
  }
  expect_room_for_one(host0);
}

TEST_F(TcpHandshake, TheDoorOfAJoinerAsksForTheTokenToo) {
  FutureEnd host0 = start_accepting(listener_, 3);
  FutureEnd joiner = start_joining(listener_.address());
  // A name that sorts last makes this host 2, which is told where host 1 accepts.
  Stream last = greet({.port = door_.local_address().port(), .machine = MachineName("~")});
  ASSERT_EQ(read<JoinReply>(last).host, 2);
  const auto table = read<std::array<tcp::HostEntry, 3>>(last);
  Socket socket = Socket::connect(Address::parse(table[1].address.str()), timeout_);
  EXPECT_THROW(Stream::connect(std::move(socket), tcp::Credentials("another"), timeout_),
               tcp::TokenError);
  last = Stream();
  EXPECT_THAT(failure_of(host0), HasSubstr("host 2 (~) was lost"));
  EXPECT_THAT(failure_of(joiner), HasSubstr("host 0 gave up"));
}

TEST_F(TcpHandshake, SilenceGarbageAndBadGreetingsTakeNoPlace) {
  FutureEnd host0 = start_accepting(listener_, 2);
  Greeting good{.port = door_.local_address().port()};
  const std::array sockets{knock({}), knock(pattern(100, 0).bytes()), knock(bytes_of(good))};
  const std::array streams{visit({}),
                           visit(bytes_of(good).first(10)),
                           greet({.job = 5, .host = 2}),
                           greet({.port = 0}),
                           greet({.port = 1 << 16}),
                           greet({.version = tcp::kWireVersion + 1, .port = good.port}),
                           greet({.protocol = kProtocolVersion + 1, .port = good.port})};
  expect_room_for_one(host0);
}

TEST_F(TcpHandshake, AJoinerThatLeavesWhileItWaitsGivesUpItsPlace) {
  FutureEnd host0 = start_accepting(listener_, 3);
  pose_as_joiner();
  std::array joiners{start_joining(listener_.address()), start_joining(listener_.address())};
  EXPECT_EQ(host0.get()->hosts(), 3);
  for (FutureEnd& joiner : joiners) EXPECT_EQ(joiner.get()->hosts(), 3);
}

TEST_F(TcpHandshake, TheOldestOfManySilentStrangersIsDropped) {
  FutureEnd host0 = start_accepting(listener_, 2);
  std::vector<Socket> strangers(100);
  for (Socket& stranger : strangers) stranger = knock({});
  strangers[0].await(POLLIN, timeout_);
  std::array<std::byte, 1> byte{};
  EXPECT_THROW(tcp::receive_some(strangers[0].descriptor(), byte), tcp::SocketError);
  expect_room_for_one(host0);
}

TEST_F(TcpHandshake, LatecomersAreTurnedAwayAndTheJobGoesOn) {
  Ends ends = form_job(listener_, 3);
  listener_.refuse_latecomers();
  const std::array strangers{knock({}), knock(pattern(100, 0).bytes())};
  FutureEnd late = start_joining(listener_.address());
  EXPECT_THAT(failure_of(late), HasSubstr("it has all its hosts"));
  FutureEnd wrong = start_joining(listener_.address(), {.token = "another"});
  EXPECT_THAT(failure_of(wrong), HasSubstr("has another token"));
  expect_connected(std::move(ends));
}

TEST_F(TcpHandshake, AJoinerOfAnotherVersionGivesBothNumbers) {
  FutureEnd joiner;
  const Stream stream = admit(joiner, {.version = 99});
  EXPECT_THAT(failure_of(joiner),
              HasSubstr("version 99 and this host " + std::to_string(tcp::kWireVersion)));
  const Stream another = admit(joiner, {.protocol = 98});
  EXPECT_THAT(failure_of(joiner),
              HasSubstr("protocol version 98 and this host " + std::to_string(kProtocolVersion)));
}

TEST_F(TcpHandshake, AJoinerRejectsAnImpossibleWelcome) {
  for (const JoinReply& reply :
       {JoinReply{.host = 0, .hosts = 2, .silence_limit_ms = 1},
        JoinReply{.host = 2, .hosts = 2, .silence_limit_ms = 1},
        JoinReply{.host = 1, .hosts = tcp::kMaxHosts + 1, .silence_limit_ms = 1},
        JoinReply{.host = 1, .hosts = 2, .silence_limit_ms = -1}}) {
    FutureEnd joiner;
    Stream stream = admit(joiner);
    stream.write(bytes_of(reply), timeout_);
    EXPECT_THAT(failure_of(joiner), HasSubstr("broke the handshake"));
  }
}

TEST_F(TcpHandshake, AJoinerStopsWhenTheListenerGoes) {
  FutureEnd joiner;
  admit(joiner);
  EXPECT_THAT(failure_of(joiner), HasSubstr("did not start"));
}

TEST(TcpToken, EachIsNewAndLong) {
  EXPECT_EQ(draw_token().size(), 64);
  EXPECT_NE(draw_token(), draw_token());
}

}  // namespace
}  // namespace drypod::transport::test
