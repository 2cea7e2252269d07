#pragma once

#include <future>
#include <memory>
#include <optional>
#include <vector>

#include "drypod/scheduler/client.h"
#include "drypod/scheduler/cluster.h"
#include "drypod/transport/local/factory.h"
#include "drypod/transport/tcp/factory.h"

// Whole clusters in one process.
namespace drypod::scheduler {

// The coordinator's comes first.
using Ends = std::vector<std::unique_ptr<transport::Transport>>;

inline Ends connect_locally(int hosts) { return transport::make_local(hosts); }

inline Ends connect_over_tcp(int hosts) {
  transport::TcpListener listener("127.0.0.1:0", {});
  std::vector<std::future<std::unique_ptr<transport::Transport>>> joiners(hosts - 1);
  for (auto& joiner : joiners) {
    joiner = std::async(std::launch::async, transport::join_tcp, listener.address(),
                        transport::TcpOptions());
  }
  Ends ends;
  ends.push_back(listener.accept(hosts));
  for (auto& joiner : joiners) ends.push_back(joiner.get());
  return ends;
}

class TestCluster {
 public:
  explicit TestCluster(const Pod& pod, Ends ends = connect_locally(1),
                       Cluster::Options options = {}) {
    for (size_t host = 1; host < ends.size(); ++host) {
      workers_.push_back(std::async(std::launch::async, serve, std::move(ends[host]), 1));
    }
    options.default_threads = 2;
    cluster_ = std::make_unique<Cluster>(pod, std::move(options), std::move(ends[0]), journal_);
  }

  Cluster& operator*() { return *cluster_; }
  Cluster* operator->() { return cluster_.get(); }

 private:
  Journal journal_{{}};
  std::vector<std::future<void>> workers_;
  std::unique_ptr<Cluster> cluster_;
};

// Chips with only this much memory, named "small".
inline Pod small_pod(int chips, int64_t bytes) {
  const std::string text =
      "name: 'small' base: 'v5p' hbm_bytes_per_device: " + std::to_string(bytes);
  return Pod::parse("small:" + std::to_string(chips), {parse_chip(text, "small.txtpb")});
}

}  // namespace drypod::scheduler
