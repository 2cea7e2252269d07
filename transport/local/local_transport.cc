#include <fmt/core.h>

#include <atomic>
#include <cassert>
#include <deque>
#include <mutex>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/transport/common/backlog.h"
#include "drypod/transport/common/signal.h"
#include "drypod/transport/common/traffic_counter.h"
#include "drypod/transport/common/turn.h"
#include "drypod/transport/local/factory.h"

namespace drypod::transport {
namespace {

// One call that a host's receiver is due.
struct Letter {
  enum class Kind : uint8_t { kMessage, kDrained, kFailure };

  Kind kind;
  HostId from;
  Message message;
};

// Any host posts to a mailbox, and only its owner collects.
class Mailbox {
 public:
  explicit Mailbox(int hosts) : backlogs_(hosts) {}

  // What `sender` has posted here and the owner has not yet been given.
  Backlog& backlog(HostId sender) { return backlogs_[sender]; }
  Signal& bell() { return bell_; }
  bool has_letters() const { return has_letters_; }

  void post(Letter letter) {
    {
      const std::scoped_lock lock(mutex_);
      if (sealed_) return;
      backlogs_[letter.from].add(size_of(letter.message));
      letters_.push_back(std::move(letter));
      has_letters_ = true;
    }
    bell_.raise();
  }

  // Swaps with an empty vector, so that the two take turns and neither grows again.
  void collect(std::vector<Letter>& empty) {
    const std::scoped_lock lock(mutex_);
    letters_.swap(empty);
    has_letters_ = false;
  }

  // Drops what is posted from now on. Returns false if it was sealed already.
  bool seal() {
    const std::scoped_lock lock(mutex_);
    return !std::exchange(sealed_, true);
  }

 private:
  std::vector<Backlog> backlogs_;
  Signal bell_;
  std::atomic<bool> has_letters_ = false;
  std::mutex mutex_;
  std::vector<Letter> letters_;
  bool sealed_ = false;
};

using Mailboxes = std::deque<Mailbox>;

class LocalTransport final : public Transport {
 public:
  LocalTransport(HostId self, std::shared_ptr<Mailboxes> mailboxes)
      : self_(self), mailboxes_(std::move(mailboxes)), inbox_(mailbox(self)) {}

  ~LocalTransport() override {
    if (!leave()) return;
    for (Mailbox& peer : *mailboxes_) peer.post({Letter::Kind::kFailure, self_});
  }

  HostId self() const override { return self_; }
  int hosts() const override { return static_cast<int>(mailboxes_->size()); }
  std::string_view name() const override { return "local"; }

  void send(HostId to, Message message) override {
    assert(to >= 0 && to < hosts() && to != self_);
    traffic_.count_sent(message);
    // Hosts share no memory: the payload may be borrowed, or the sender may keep a copy of it.
    message.payload = Payload::copy_of(message.payload.bytes());
    mailbox(to).post({Letter::Kind::kMessage, self_, std::move(message)});
  }

  bool congested(HostId to) const override { return mailbox(to).backlog(self_).congested(); }

  bool poll(Receiver& receiver) override {
    if (!inbox_.has_letters()) return false;
    const Turn::Hold hold = turn_.take_now();
    return hold && deliver(receiver);
  }

  bool wait(Receiver& receiver, std::chrono::microseconds limit) override {
    const Deadline deadline = deadline_after(limit);
    const Turn::Hold hold = turn_.take_before(deadline);
    if (!hold) return false;
    if (!inbox_.has_letters()) inbox_.bell().take_before(deadline);
    return deliver(receiver);
  }

  void interrupt() override { inbox_.bell().raise(); }

  // What was sent is in the peers' mailboxes already.
  void close() override { leave(); }

  Traffic traffic() const override { return traffic_.read(); }

 private:
  Mailbox& mailbox(HostId host) const { return (*mailboxes_)[host]; }

  bool deliver(Receiver& receiver) {
    inbox_.collect(batch_);
    for (Letter& letter : batch_) {
      switch (letter.kind) {
        case Letter::Kind::kMessage:
          release(letter);
          traffic_.count_received(letter.message);
          receiver.on_message(letter.from, std::move(letter.message));
          break;
        case Letter::Kind::kDrained:
          receiver.on_drained(letter.from);
          break;
        case Letter::Kind::kFailure:
          receiver.on_failure(letter.from, "it left without closing");
          break;
      }
    }
    const bool moved = !batch_.empty();
    batch_.clear();
    return moved;
  }

  // Takes a letter off its sender's backlog.
  void release(const Letter& letter) {
    if (inbox_.backlog(letter.from).remove(size_of(letter.message))) {
      mailbox(letter.from).post({Letter::Kind::kDrained, self_});
    }
  }

  // Drops unread letters, so that no sender stays congested. Returns false the second time.
  bool leave() {
    if (!inbox_.seal()) return false;
    inbox_.collect(batch_);
    for (const Letter& letter : batch_) release(letter);
    batch_.clear();
    return true;
  }

  const HostId self_;
  const std::shared_ptr<Mailboxes> mailboxes_;
  Mailbox& inbox_;
  TrafficCounter traffic_;
  Turn turn_;
  std::vector<Letter> batch_;  // Belongs to the thread whose turn it is.
};

}  // namespace

std::vector<std::unique_ptr<Transport>> make_local(int hosts) {
  if (hosts < 1) throw InputError(fmt::format("a job needs at least one host, not {}", hosts));
  const auto mailboxes = std::make_shared<Mailboxes>();
  std::vector<std::unique_ptr<Transport>> ends;
  for (HostId host = 0; host < hosts; ++host) {
    mailboxes->emplace_back(hosts);
    ends.push_back(std::make_unique<LocalTransport>(host, mailboxes));
  }
  return ends;
}

}  // namespace drypod::transport
