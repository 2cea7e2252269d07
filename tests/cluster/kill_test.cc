// Runs a program on three processes, one of which dies after a given number of messages.

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <numeric>
#include <random>

#include "drypod/core/base/error.h"
#include "drypod/core/base/files.h"
#include "drypod/scheduler/client.h"
#include "drypod/transport/tcp/factory.h"

namespace drypod {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using transport::Message;
using transport::Receiver;
using transport::Transport;

constexpr int kPoints = 100;
constexpr int kNever = -1;
constexpr int kClusterFailed = 3;
constexpr int kPatienceSeconds = 60;

// What a worker's process shares with the test.
struct Record {
  std::atomic<int> steps = 0;
  std::atomic<HostId> host = 0;
};

// Kills its process at a step: before a message is sent or handed on, or before closing.
class Mortal final : public Transport, private Receiver {
 public:
  Mortal(std::unique_ptr<Transport> inner, int last_step, Record& record)
      : inner_(std::move(inner)), last_step_(last_step), record_(record) {
    record.host = inner_->self();
  }

  HostId self() const override { return inner_->self(); }
  int hosts() const override { return inner_->hosts(); }
  std::string_view name() const override { return inner_->name(); }
  bool congested(HostId to) const override { return inner_->congested(to); }
  void interrupt() override { inner_->interrupt(); }
  transport::Traffic traffic() const override { return inner_->traffic(); }

  void send(HostId to, Message message) override {
    step();
    inner_->send(to, std::move(message));
  }
  bool poll(Receiver& receiver) override {
    receiver_ = &receiver;
    return inner_->poll(*this);
  }
  bool wait(Receiver& receiver, std::chrono::microseconds limit) override {
    receiver_ = &receiver;
    return inner_->wait(*this, limit);
  }
  void close() override {
    step();
    inner_->close();
  }

 private:
  void on_message(HostId from, Message message) override {
    step();
    receiver_.load()->on_message(from, std::move(message));
  }
  void on_drained(HostId peer) override { receiver_.load()->on_drained(peer); }
  void on_failure(HostId peer, std::string_view reason) override {
    receiver_.load()->on_failure(peer, reason);
  }

  void step() {
    if (record_.steps++ == last_step_) raise(SIGKILL);
  }

  std::unique_ptr<Transport> inner_;
  int last_step_;
  Record& record_;
  std::atomic<Receiver*> receiver_ = nullptr;
};

pid_t start_worker(const std::string& address, int last_step, Record& record) {
  if (const pid_t child = fork(); child != 0) return child;
  alarm(kPatienceSeconds);
  try {
    scheduler::serve(std::make_unique<Mortal>(transport::join_tcp(address, {.retries = false}),
                                              last_step, record),
                     1);
  } catch (const ClusterError&) {
    _exit(kClusterFailed);
  }
  _exit(0);
}

// As a shell gives it.
int exit_status(int status) {
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int await_exit(pid_t process) {
  int status = 0;
  waitpid(process, &status, 0);
  return exit_status(status);
}

class Kill : public testing::Test {
 protected:
  struct Ending {
    int coordinator = 0;
    int mortal = 0;
    int survivor = 0;
    std::string log;
  };

  Kill() { fs::create_directory(folder_); }
  ~Kill() override {
    fs::remove_all(folder_);
    munmap(records_, sizeof *records_);
  }

  Ending run(int last_step) {
    fs::remove(output_);
    auto& [mortal_record, survivor_record] = *new (records_) std::array<Record, 2>();
    const std::string command = "timeout " + std::to_string(kPatienceSeconds) +
                                " '" DRYPOD
                                "' run --listen 127.0.0.1:0 --workers 2 --threads 2 "
                                "'" PROGRAM "' --output 'everything=" +
                                output_.string() + "' 2>&1";
    // NOLINTNEXTLINE(bugprone-command-processor): every word of the command is the test's own.
    std::FILE* const coordinator = popen(command.c_str(), "re");
    std::array<char, 256> line{};
    const auto read_line = [&] { return std::fgets(line.data(), line.size(), coordinator); };
    Ending ending{.log = read_line() != nullptr ? line.data() : ""};
    if (!ending.log.starts_with("drypod: waiting")) throw std::runtime_error(ending.log);
    std::string address = ending.log.substr(ending.log.rfind(' ') + 1);
    address.pop_back();

    const pid_t mortal = start_worker(address, last_step, mortal_record);
    const pid_t survivor = start_worker(address, kNever, survivor_record);
    while (read_line() != nullptr) ending.log += line.data();
    ending.coordinator = exit_status(pclose(coordinator));
    ending.mortal = await_exit(mortal);
    ending.survivor = await_exit(survivor);
    return ending;
  }

  const Record& mortal() const { return (*records_)[0]; }
  std::string answer() const { return read_file(output_, 1 << 24); }

  const fs::path folder_ = fs::path(testing::TempDir()) / ("drypod-" + std::to_string(getpid()));
  const fs::path output_ = folder_ / "everything.npy";
  std::array<Record, 2>* records_ = static_cast<std::array<Record, 2>*>(
      mmap(nullptr, sizeof *records_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
};

TEST_F(Kill, AWorkerThatDiesAtAnyPointLeavesTheRightAnswerOrACleanFailure) {
  const Ending whole = run(kNever);
  ASSERT_EQ(whole.coordinator, 0) << whole.log;
  const std::string right_answer = answer();
  std::vector<int> steps(mortal().steps);
  ASSERT_GE(steps.size(), kPoints);
  std::iota(steps.begin(), steps.end(), 0);
  std::vector<int> points;
  std::ranges::sample(steps, std::back_inserter(points), kPoints, std::mt19937(6));

  int failures = 0;
  for (const int point : points) {
    const Ending ending = run(point);
    SCOPED_TRACE("at step " + std::to_string(point) + ":\n" + ending.log);
    ASSERT_THAT(ending.survivor, testing::AnyOf(0, kClusterFailed));
    if (ending.coordinator == 0) {
      ASSERT_TRUE(answer() == right_answer);
      continue;
    }
    ++failures;
    ASSERT_EQ(ending.coordinator, kClusterFailed);
    ASSERT_EQ(ending.mortal, 128 + SIGKILL);
    ASSERT_THAT(ending.log, HasSubstr("the cluster failed: host " + std::to_string(mortal().host)));
    ASSERT_THAT(ending.log, testing::Not(HasSubstr("deadlock")));
    ASSERT_TRUE(fs::is_empty(folder_));
  }
  EXPECT_GE(failures, kPoints / 2);
  std::printf("%d of %d runs failed cleanly, out of %zu steps\n", failures, kPoints, steps.size());
}

}  // namespace
}  // namespace drypod
