// Times a ping-pong between two processes with nothing of drypod in it, for cluster.py to compare
// with. Under mpirun it uses MPI, and otherwise Asio on loopback. It prints the seconds of a round
// trip of 8 bytes, and of 1 MiB.

#include <mpi.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <span>

namespace {

namespace asio = boost::asio;
using Transfer = std::function<void(std::span<char>)>;

constexpr size_t kLargeBytes = size_t{1} << 20;

// The median of several batches.
double time_round_trip(bool leads, size_t bytes, int rounds, const Transfer& send,
                       const Transfer& receive) {
  alignas(64) static std::array<char, 2 * kLargeBytes> memory;
  memory.fill(1);
  const std::span source = std::span(memory).first(bytes);
  const std::span target = std::span(memory).subspan(kLargeBytes, bytes);
  std::array<double, 9> batches{};
  for (double& seconds : batches) {
    const auto start = std::chrono::steady_clock::now();
    for (int round = 0; round < rounds; ++round) {
      if (leads) send(source);
      receive(target);
      if (!leads) send(source);
    }
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(batches);
  return batches[batches.size() / 2] / rounds;
}

void play(bool leads, const Transfer& send, const Transfer& receive) {
  const double small = time_round_trip(leads, 8, 2000, send, receive);
  const double large = time_round_trip(leads, kLargeBytes, 100, send, receive);
  if (leads) std::printf("[%g, %g]\n", small, large);
}

void play_over_mpi() {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  play(
      rank == 0,
      [&](std::span<char> bytes) {
        MPI_Send(bytes.data(), static_cast<int>(bytes.size()), MPI_CHAR, 1 - rank, 0,
                 MPI_COMM_WORLD);
      },
      [&](std::span<char> bytes) {
        MPI_Recv(bytes.data(), static_cast<int>(bytes.size()), MPI_CHAR, 1 - rank, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      });
  MPI_Finalize();
}

void play_over_asio() {
  asio::io_context context;
  asio::ip::tcp::acceptor acceptor(context, {asio::ip::address_v4::loopback(), 0});
  asio::ip::tcp::socket near(context);
  near.connect(acceptor.local_endpoint());
  asio::ip::tcp::socket far = acceptor.accept();
  const pid_t child = fork();
  asio::ip::tcp::socket& socket = child != 0 ? near : far;
  socket.set_option(asio::ip::tcp::no_delay(true));
  // It polls, as drypod does. asio::read and asio::write would move 64 KiB at a time, which is
  // slower.
  socket.non_blocking(true);
  boost::system::error_code error;
  const auto rest = [&](std::span<char> bytes, size_t moved) {
    if (error && error != asio::error::would_block) throw boost::system::system_error(error);
    return bytes.subspan(moved);
  };
  play(
      child != 0,
      [&](std::span<char> bytes) {
        while (!bytes.empty()) {
          bytes = rest(bytes, socket.write_some(asio::buffer(bytes.data(), bytes.size()), error));
        }
      },
      [&](std::span<char> bytes) {
        while (!bytes.empty()) {
          bytes = rest(bytes, socket.read_some(asio::buffer(bytes.data(), bytes.size()), error));
        }
      });
  if (child != 0) waitpid(child, nullptr, 0);
}

}  // namespace

int main() { std::getenv("OMPI_COMM_WORLD_RANK") != nullptr ? play_over_mpi() : play_over_asio(); }
