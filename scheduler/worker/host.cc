#include "drypod/scheduler/worker/host.h"

#include <fmt/format.h>

#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/core/base/log.h"
#include "drypod/scheduler/wire/codec.h"

namespace drypod::scheduler {

Host::Host(std::unique_ptr<transport::Transport> transport, int default_threads, Hooks hooks)
    : transport_(std::move(transport)),
      default_threads_(default_threads),
      hooks_(std::move(hooks)),
      executor_(
          *transport_, *this,
          {.before_sleep =
               [this] {
                 if (worker() != nullptr) worker_->dispatches().report_idle();
               },
           .on_error =
               [this](const std::exception& error) {
                 fail(fmt::format("{} failed: {}", transport_->describe(self()), error.what()));
               }}) {}

Host::~Host() { executor_.stop(); }

void Host::close() {
  executor_.stop();
  abandon();
  transport_->close();
}

void Host::abandon() {
  if (!std::exchange(is_abandoned_, true) && worker_) worker_->abandon();
}

void Host::fail(const std::string& reason) {
  if (is_abandoned_) return;
  log_debug("host {} stops: {}", self(), reason);
  abandon();
  hooks_.on_failure(reason);
}

void Host::send(HostId to, Message message) {
  if (to != self()) return transport_->send(to, encode(message));
  executor_.post(
      [this, to, message = std::move(message)]() mutable { handle(to, std::move(message)); });
}

void Host::on_message(HostId from, transport::Message message) {
  ++unhandled_;
  executor_.post([this, from, message = std::move(message)] {
    handle(from, decode(message));
    --unhandled_;
  });
}

// Data that went straight to its place could overtake a packet that waits for the control loop.
Payload Host::place(HostId /*from*/, std::string_view header, size_t bytes) {
  const std::optional<Forward> message = unhandled_ == 0 ? peek_packet(header) : std::nullopt;
  return message ? open_runs_.place(message->dispatch, message->packet, bytes) : Payload();
}

void Host::on_drained(HostId peer) {
  executor_.post([this, peer] {
    if (worker() != nullptr) worker_->on_drained(peer);
  });
}

void Host::on_failure(HostId peer, std::string_view reason) {
  executor_.post([this, text = fmt::format("{} was lost: {}", transport_->describe(peer), reason)] {
    fail(text);
  });
}

void Host::handle(HostId from, Message message) {
  if (is_abandoned_) return;
  if (const auto* first = std::get_if<wire::Configure>(&message)) return configure(*first);
  // A peer's packet can overtake the coordinator's first message.
  if (!worker_) {
    early_.emplace_back(from, std::move(message));
    return;
  }
  Worker& worker = *worker_;
  std::visit(
      [&](auto& body) {
        if constexpr (requires { worker.handle(std::move(body)); }) {
          worker.handle(std::move(body));
        } else if constexpr (requires { worker.dispatches().handle(std::move(body)); }) {
          worker.dispatches().handle(std::move(body));
        } else if constexpr (requires { worker.dispatches().handle(from, std::move(body)); }) {
          worker.dispatches().handle(from, std::move(body));
        } else {
          hooks_.on_message(from, std::move(body));
        }
      },
      message);
}

void Host::configure(const wire::Configure& message) {
  expect(!worker_, "a worker was configured twice");
  expect(message.threads() <= kMostThreads, "a worker was asked for too many threads");
  worker_ = std::make_unique<Worker>(message, executor_, *this, open_runs_);
  const int threads = message.threads() > 0 ? message.threads() : default_threads_;
  // A seeded run takes one thread, so that the seed alone decides the order of its cores. So does a
  // debugged one, whose cores then stand still whenever the control loop looks at them.
  executor_.grow_to(message.has_seed() || message.is_debugged() ? 1 : threads);
  if (hooks_.on_configured) hooks_.on_configured(*worker_);
  for (auto& [from, early] : std::exchange(early_, {})) handle(from, std::move(early));
}

}  // namespace drypod::scheduler
