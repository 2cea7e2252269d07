#include <fmt/core.h>

#include <atomic>
#include <cassert>
#include <deque>
#include <mutex>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/transport/common/auto_reset_event.h"
#include "drypod/transport/common/backlog.h"
#include "drypod/transport/common/poll_lock.h"
#include "drypod/transport/common/traffic_counter.h"
#include "drypod/transport/local/factory.h"

namespace drypod::transport {
namespace {

// A callback that is waiting for a host's receiver.
struct Item {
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
  AutoResetEvent& wakeup() { return wakeup_; }
  bool has_items() const { return has_items_; }

  void post(Item item) {
    {
      const std::scoped_lock lock(mutex_);
      if (sealed_) return;
      backlogs_[item.from].add(size_of(item.message));
      items_.push_back(std::move(item));
      has_items_ = true;
    }
    wakeup_.raise();
  }

  // Swaps with an empty vector, so that both keep their capacity.
  void collect(std::vector<Item>& empty) {
    const std::scoped_lock lock(mutex_);
    items_.swap(empty);
    has_items_ = false;
  }

  // Drops what is posted from now on. Returns false if it was sealed already.
  bool seal() {
    const std::scoped_lock lock(mutex_);
    return !std::exchange(sealed_, true);
  }

 private:
  std::vector<Backlog> backlogs_;
  AutoResetEvent wakeup_;
  std::atomic<bool> has_items_ = false;
  std::mutex mutex_;
  std::vector<Item> items_;
  bool sealed_ = false;
};

using Mailboxes = std::deque<Mailbox>;

class LocalTransport final : public Transport {
 public:
  LocalTransport(HostId self, std::shared_ptr<Mailboxes> mailboxes)
      : self_(self), mailboxes_(std::move(mailboxes)), inbox_(mailbox(self)) {}

  ~LocalTransport() override {
    if (!leave()) return;
    for (Mailbox& peer : *mailboxes_) peer.post({Item::Kind::kFailure, self_});
  }

  HostId self() const override { return self_; }
  int hosts() const override { return static_cast<int>(mailboxes_->size()); }
  std::string_view name() const override { return "local"; }

  void send(HostId to, Message message) override {
    assert(to >= 0 && to < hosts() && to != self_);
    traffic_.count_sent(message);
    // Hosts share no memory: the payload may be borrowed, or the sender may keep a copy of it.
    message.payload = Payload::copy_of(message.payload.bytes());
    mailbox(to).post({Item::Kind::kMessage, self_, std::move(message)});
  }

  bool congested(HostId to) const override { return mailbox(to).backlog(self_).congested(); }

  bool poll(Receiver& receiver) override {
    if (!inbox_.has_items()) return false;
    const PollLock::Guard guard = poll_lock_.take_now();
    return guard && deliver(receiver);
  }

  bool wait(Receiver& receiver, std::chrono::microseconds limit) override {
    const Deadline deadline = deadline_after(limit);
    const PollLock::Guard guard = poll_lock_.take_before(deadline);
    if (!guard) return false;
    if (!inbox_.has_items()) inbox_.wakeup().take_before(deadline);
    return deliver(receiver);
  }

  void interrupt() override { inbox_.wakeup().raise(); }

  // What was sent is in the peers' mailboxes already.
  void close() override { leave(); }

  Traffic traffic() const override { return traffic_.read(); }

 private:
  Mailbox& mailbox(HostId host) const { return (*mailboxes_)[host]; }

  bool deliver(Receiver& receiver) {
    inbox_.collect(batch_);
    for (Item& item : batch_) {
      switch (item.kind) {
        case Item::Kind::kMessage:
          release(item);
          traffic_.count_received(item.message);
          receiver.on_message(item.from, std::move(item.message));
          break;
        case Item::Kind::kDrained:
          receiver.on_drained(item.from);
          break;
        case Item::Kind::kFailure:
          receiver.on_failure(item.from, "it left without closing");
          break;
      }
    }
    const bool moved = !batch_.empty();
    batch_.clear();
    return moved;
  }

  // Takes an item off its sender's backlog.
  void release(const Item& item) {
    if (inbox_.backlog(item.from).remove(size_of(item.message))) {
      mailbox(item.from).post({Item::Kind::kDrained, self_});
    }
  }

  // Drops unread items, so that no sender stays congested. Returns false the second time.
  bool leave() {
    if (!inbox_.seal()) return false;
    inbox_.collect(batch_);
    for (const Item& item : batch_) release(item);
    batch_.clear();
    return true;
  }

  const HostId self_;
  const std::shared_ptr<Mailboxes> mailboxes_;
  Mailbox& inbox_;
  TrafficCounter traffic_;
  PollLock poll_lock_;
  std::vector<Item> batch_;  // Guarded by `poll_lock_`.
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
