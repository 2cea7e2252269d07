#include <cstdlib>
#include <optional>

#include "drypod/core/base/error.h"
#include "drypod/transport/mpi/factory.h"
#include "job.h"

namespace drypod::transport::test {
namespace {

bool launched() { return launched_mpi_size() == kHosts; }

// The first transport of the process. It starts and ends MPI, so that each test can make and close
// its own, and it carries the meetings of the ranks.
class Ranks final : public testing::Environment {
 public:
  void SetUp() override {
    if (!launched()) return;
    host_.emplace(make_mpi({kPatience}));
    EXPECT_EQ(host_->id, launched_mpi_rank());
  }

  void TearDown() override {
    if (!host_) return;
    host_->close();
    EXPECT_THROW(make_mpi(), ClusterError) << "closing did not finalise MPI";
  }

  void meet() {
    ++meetings_;
    for (const HostId peer : host_->peers()) host_->end->send(peer, {});
    for (const HostId peer : host_->peers()) host_->receive(peer, meetings_);
  }

 private:
  std::optional<Host> host_;
  size_t meetings_ = 0;
};

auto* const ranks = static_cast<Ranks*>(testing::AddGlobalTestEnvironment(new Ranks));

void play_on_ranks(const Body& body, std::chrono::milliseconds silence_limit) {
  // Making a transport is collective, and a rank that came early would spin in it.
  ranks->meet();
  play(make_mpi({silence_limit}), [] { ranks->meet(); }, body);
}

std::vector<Backend> mpi_if_launched() {
  if (!launched()) return {};
  return {{.name = "mpi",
           .run = play_on_ranks,
           .close_waits_for_peers = true,
           .idle_wakeups_per_second = 1200}};
}

INSTANTIATE_TEST_SUITE_P(Mpi, Conformance, testing::ValuesIn(mpi_if_launched()));

// Starts each test outside any job, and puts the environment back afterwards.
class Launch : public testing::Test {
 protected:
  void SetUp() override {
    for (const char* name :
         {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "SLURM_PROCID", "SLURM_NTASKS",
          "SLURM_STEP_NUM_TASKS", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"}) {
      const char* value = std::getenv(name);
      saved_.emplace_back(name, value ? std::optional<std::string>(value) : std::nullopt);
      unsetenv(name);
    }
  }

  void TearDown() override {
    for (const auto& [name, value] : saved_) {
      value ? setenv(name, value->c_str(), 1) : unsetenv(name);
    }
  }

  static void set(const char* name, const char* value) { setenv(name, value, 1); }

 private:
  std::vector<std::pair<const char*, std::optional<std::string>>> saved_;
};

TEST_F(Launch, OutsideAJobThereIsNoRankAndNoTransport) {
  EXPECT_EQ(launched_mpi_rank(), std::nullopt);
  EXPECT_EQ(launched_mpi_size(), 1);
  EXPECT_THROW(make_mpi(), InputError);
}

TEST_F(Launch, ASlurmStepIsAJobButABatchScriptIsNot) {
  set("SLURM_PROCID", "2");
  set("SLURM_NTASKS", "8");
  EXPECT_EQ(launched_mpi_rank(), std::nullopt);
  set("SLURM_STEP_NUM_TASKS", "4");
  EXPECT_EQ(launched_mpi_rank(), 2);
  EXPECT_EQ(launched_mpi_size(), 4);
}

TEST_F(Launch, MpirunComesBeforeSlurm) {
  set("SLURM_PROCID", "0");
  set("SLURM_STEP_NUM_TASKS", "2");
  set("OMPI_COMM_WORLD_RANK", "5");
  set("OMPI_COMM_WORLD_SIZE", "6");
  EXPECT_EQ(launched_mpi_rank(), 5);
  EXPECT_EQ(launched_mpi_size(), 6);
}

TEST_F(Launch, TheMpirunOfMpichComesBeforeSlurmButSlurmsOwnPmiDoesNot) {
  set("SLURM_PROCID", "0");
  set("SLURM_STEP_NUM_TASKS", "2");
  set("PMI_RANK", "5");
  set("PMI_SIZE", "6");
  EXPECT_EQ(launched_mpi_rank(), 0);
  set("MPI_LOCALNRANKS", "3");
  EXPECT_EQ(launched_mpi_rank(), 5);
  EXPECT_EQ(launched_mpi_size(), 6);
}

TEST_F(Launch, AnImpossibleRankIsIgnored) {
  set("OMPI_COMM_WORLD_SIZE", "4");
  for (const char* rank : {"", "-1", "4", "1x", "99999999999"}) {
    set("OMPI_COMM_WORLD_RANK", rank);
    EXPECT_EQ(launched_mpi_rank(), std::nullopt) << rank;
  }
}

}  // namespace
}  // namespace drypod::transport::test
