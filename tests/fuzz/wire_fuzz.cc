// The bytes that one host of two gets from the other. The first says which it is: 'w' for the
// worker, and anything else for the coordinator, which runs a kernel and a program.

#include <atomic>
#include <future>
#include <mutex>
#include <thread>

#include "drypod/core/base/error.h"
#include "drypod/core/program/builder.h"
#include "drypod/core/proto/compatibility.h"
#include "drypod/core/proto/wire.pb.h"
#include "drypod/scheduler/client.h"
#include "drypod/scheduler/plan/plan.h"
#include "drypod/transport/common/loss.h"
#include "drypod/transport/local/factory.h"
#include "drypod/transport/tcp/frame_reader.h"
#include "kernels.h"
#include "messages.h"

namespace drypod::fuzz {
namespace {

using transport::FrameKind;
using transport::FramePrefix;
using transport::Message;
using transport::Receiver;
using transport::Transport;

constexpr int kChips = 4;

// Up to the first bad frame.
std::vector<Message> read_frames(std::string_view bytes) {
  static const auto kEnds = transport::make_local(2);
  const auto reader = std::make_unique<transport::tcp::FrameReader>();
  std::vector<Message> messages;
  try {
    while (!bytes.empty()) {
      const std::span<std::byte> space = reader->space();
      const size_t count = bytes.copy(reinterpret_cast<char*>(space.data()), space.size());
      bytes.remove_prefix(count);
      reader->commit(count);
      while (std::optional<transport::tcp::Frame> frame = reader->next()) {
        if (frame->kind == FrameKind::kMessage) messages.push_back(std::move(frame->message));
        if (frame->kind == FrameKind::kLoss) transport::Loss::decode(frame->message, 1, *kEnds[0]);
      }
    }
  } catch (const transport::FrameError&) {  // NOLINT(bugprone-empty-catch): the link ends here.
  }
  return messages;
}

std::string frame_of(const Message& message) {
  const FramePrefix::Bytes prefix = FramePrefix::of(FrameKind::kMessage, message).encode();
  std::string frame(reinterpret_cast<const char*>(prefix.data()), prefix.size());
  return (frame + message.header)
      .append(reinterpret_cast<char*>(message.payload.data()), message.payload.size());
}

// Hands over one message whenever the host has had time to deal with the last, and then fails.
class Playback final : public Transport {
 public:
  Playback(HostId self, std::vector<Message> messages, const std::atomic<bool>& has_begun)
      : self_(self), messages_(std::move(messages)), has_begun_(has_begun) {}

  HostId self() const override { return self_; }
  int hosts() const override { return 2; }
  std::string_view name() const override { return "playback"; }
  void send(HostId /*to*/, Message /*message*/) override {}
  bool congested(HostId /*to*/) const override { return false; }
  void interrupt() override {}
  void close() override {}
  transport::Traffic traffic() const override { return {}; }

  bool poll(Receiver& receiver) override {
    return ++polls_ % kPollsAMessage == 0 && next(receiver);
  }
  bool wait(Receiver& receiver, std::chrono::microseconds /*limit*/) override {
    std::this_thread::yield();
    return next(receiver);
  }

 private:
  static constexpr int kPollsAMessage = 128;

  bool next(Receiver& receiver) {
    const std::scoped_lock lock(mutex_);
    if (!has_begun_ || sent_ > messages_.size()) return false;
    if (sent_++ < messages_.size()) {
      receiver.on_message(1 - self_, std::move(messages_[sent_ - 1]));
    } else {
      receiver.on_failure(1 - self_, "the input ended");
    }
    return true;
  }

  HostId self_;
  std::vector<Message> messages_;
  const std::atomic<bool>& has_begun_;
  std::atomic<int> polls_ = 0;
  std::mutex mutex_;
  size_t sent_ = 0;
};

// Keeps what is sent through another transport.
class Tap final : public Transport {
 public:
  Tap(std::unique_ptr<Transport> inner, std::string& sent)
      : inner_(std::move(inner)), sent_(sent) {}

  HostId self() const override { return inner_->self(); }
  int hosts() const override { return inner_->hosts(); }
  std::string_view name() const override { return inner_->name(); }
  bool congested(HostId to) const override { return inner_->congested(to); }
  bool poll(Receiver& receiver) override { return inner_->poll(receiver); }
  bool wait(Receiver& receiver, std::chrono::microseconds limit) override {
    return inner_->wait(receiver, limit);
  }
  void interrupt() override { inner_->interrupt(); }
  void close() override { inner_->close(); }
  transport::Traffic traffic() const override { return inner_->traffic(); }

  // Each host has one thread.
  void send(HostId to, Message message) override {
    sent_ += frame_of(message);
    inner_->send(to, std::move(message));
  }

 private:
  std::unique_ptr<Transport> inner_;
  std::string& sent_;
};

program::Program copies() {
  program::Builder builder;
  const std::string pair =
      builder.constant({{{ElementType::kI32}, {4, 8}}, Payload::zeroed(128)}, {.on = "2"});
  const std::string filled = builder.fill(3, {.type = "i32[8,16]", .on = "3"});
  const std::string patched = builder.update(filled, builder.transfer(pair, {.on = "3"}), {2, 4});
  builder.output(builder.transfer(patched, {.on = "0"}));
  return std::move(builder).build();
}

void coordinate(std::unique_ptr<Transport> link, std::atomic<bool>& has_begun) {
  scheduler::Journal journal({});
  scheduler::Cluster cluster(Pod::parse("v5p:4"), {}, std::move(link), journal);
  const auto kernel = cluster.compile(testing_kernels::ppermute(15));
  const scheduler::Plan plan(cluster, copies());
  scheduler::Dispatch dispatch;
  for (ChipId chip = 0; chip < kChips; ++chip) {
    const size_t bytes = kernel->executable->spec().array(0).bytes();
    dispatch.parts.push_back({chip, kernel, {Payload::zeroed(bytes), Payload::zeroed(bytes)}});
  }
  cluster.submit(std::move(dispatch), [](const std::optional<scheduler::Failure>&) {});
  const scheduler::Fence done{{scheduler::Semaphore(), 1}};
  plan.submit({}, {scheduler::Buffer::of_host(Payload::zeroed(plan.outputs()[0].type.bytes()))}, {},
              done);
  has_begun = true;
  wait_all(done);
  cluster.settle();
}

// What the worker gets in a real run, and what the coordinator gets.
std::array<std::string, 2> record() {
  std::array<std::string, 2> inputs{"w", "c"};
  auto ends = transport::make_local(2);
  const auto worker = std::async(std::launch::async, scheduler::serve,
                                 std::make_unique<Tap>(std::move(ends[1]), inputs[1]), 1);
  std::atomic<bool> has_begun;
  coordinate(std::make_unique<Tap>(std::move(ends[0]), inputs[0]), has_begun);
  worker.wait();
  return inputs;
}

}  // namespace

void run(std::string_view input) {
  if (input.empty()) return;
  const QuietProtobuf quiet;
  std::vector<Message> messages = read_frames(input.substr(1));
  std::atomic<bool> has_begun = input[0] == 'w';
  if (!has_begun)
    return coordinate(std::make_unique<Playback>(0, std::move(messages), has_begun), has_begun);
  try {
    scheduler::serve(std::make_unique<Playback>(1, std::move(messages), has_begun), 1);
  } catch (const ClusterError&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer.
  }
}

std::string mutate(std::string input, Random& random) {
  static const std::array<std::string, 2> kRecorded = record();
  std::vector<Message> messages =
      read_frames(std::string_view(input).substr(input.empty() ? 0 : 1));
  if (messages.empty() || pick(random, 4) == 0) {
    input = kRecorded[pick(random, 2)];
    messages = read_frames(std::string_view(input).substr(1));
  }
  const size_t how = pick(random, 16);
  if (how == 0) return mutate_bytes(std::move(input));
  const QuietProtobuf quiet;
  Message& chosen = messages[pick(random, messages.size())];
  Message& other = messages[pick(random, messages.size())];
  if (how == 1) {
    std::swap(chosen, other);
  } else if (how == 2) {
    chosen = other;
  } else if (how == 3) {
    chosen.payload = Payload::zeroed(
        static_cast<uint16_t>(awkward_number(std::ssize(chosen.payload.bytes()), random)));
  } else if (proto::wire::Envelope envelope; envelope.ParseFromString(chosen.header)) {
    mutate_message(envelope, random);
    chosen.header = envelope.SerializeAsString();
  }
  input.resize(1);
  for (const Message& message : messages) input += frame_of(message);
  return input;
}

}  // namespace drypod::fuzz
