#include "drypod/launcher/job/relay.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace drypod::launcher {

// A message with no header is a piece of a stream. The scheduler's always have one.
struct Relay::State {
  struct Stream {
    int socket = -1;
    std::vector<Payload> unwritten;  // until there is a socket
  };

  static void flush(Stream& stream) {
    if (stream.socket < 0) return;
    for (const Payload& piece : std::exchange(stream.unwritten, {})) {
      for (std::span<std::byte> left = piece.bytes(); !left.empty();) {
        const ssize_t count = ::send(stream.socket, left.data(), left.size(), MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR) return;
        left = left.subspan(std::max<ssize_t>(count, 0));
      }
    }
  }

  void forward(HostId peer, int socket) {
    std::array<std::byte, 1 << 16> buffer{};
    while (true) {
      const ssize_t count = ::recv(socket, buffer.data(), buffer.size(), 0);
      if (count < 0 && errno == EINTR) continue;
      const std::scoped_lock lock(job_mutex);
      if (count <= 0 || job == nullptr) return;
      job->send(peer, {"", Payload::copy_of(std::span(buffer).first(count))});
    }
  }

  void stop_sending() {
    const std::scoped_lock lock(job_mutex);
    job = nullptr;
  }

  std::mutex job_mutex;
  transport::Transport* job = nullptr;
  std::mutex streams_mutex;
  std::map<HostId, Stream> streams;
};

class Relay::SharedTransport final : public transport::Transport {
 public:
  SharedTransport(std::unique_ptr<Transport> job, std::shared_ptr<State> state)
      : job_(std::move(job)), state_(std::move(state)) {}
  ~SharedTransport() override { state_->stop_sending(); }

  HostId self() const override { return job_->self(); }
  int hosts() const override { return job_->hosts(); }
  std::string_view name() const override { return job_->name(); }
  std::string machine(HostId host) const override { return job_->machine(host); }
  void send(HostId to, transport::Message message) override { job_->send(to, std::move(message)); }
  bool congested(HostId to) const override { return job_->congested(to); }
  void interrupt() override { job_->interrupt(); }
  transport::Traffic traffic() const override { return job_->traffic(); }

  bool poll(transport::Receiver& receiver) override {
    Demultiplexer both(*state_, receiver);
    return job_->poll(both);
  }
  bool wait(transport::Receiver& receiver, std::chrono::microseconds limit) override {
    Demultiplexer both(*state_, receiver);
    return job_->wait(both, limit);
  }
  void close() override {
    state_->stop_sending();
    job_->close();
  }

 private:
  struct Demultiplexer final : transport::Receiver {
    Demultiplexer(State& state, Receiver& scheduler) : state(state), scheduler(scheduler) {}

    void on_message(HostId from, transport::Message message) override {
      if (!message.header.empty()) return scheduler.on_message(from, std::move(message));
      const std::scoped_lock lock(state.streams_mutex);
      state.streams[from].unwritten.push_back(std::move(message.payload));
      State::flush(state.streams[from]);
    }
    void on_drained(HostId peer) override { scheduler.on_drained(peer); }
    void on_failure(HostId peer, std::string_view reason) override {
      scheduler.on_failure(peer, reason);
    }

    State& state;
    Receiver& scheduler;
  };

  std::unique_ptr<Transport> job_;
  std::shared_ptr<State> state_;
};

Relay::Relay() : state_(std::make_shared<State>()) {}

std::unique_ptr<transport::Transport> Relay::share(std::unique_ptr<transport::Transport> job) {
  state_->job = job.get();
  return std::make_unique<SharedTransport>(std::move(job), state_);
}

void Relay::attach(HostId peer, int socket) {
  const std::scoped_lock lock(state_->streams_mutex);
  state_->streams[peer].socket = socket;
  State::flush(state_->streams[peer]);
  std::thread([state = state_, peer, socket] { state->forward(peer, socket); }).detach();
}

}  // namespace drypod::launcher
