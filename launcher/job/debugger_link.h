#pragma once

#include <mutex>
#include <thread>

#include "drypod/scheduler/cluster.h"

namespace drypod::launcher {

// The job's end of the socket to the front end of `drypod debug`. The messages are those of
// core/proto/debug.proto, as JSON with a zero byte after each. If the front end goes away, the
// process is ended, since nothing could resume its cores.
class DebuggerLink {
 public:
  // Takes over the socket. Throws InputError if it is none.
  explicit DebuggerLink(int socket);
  ~DebuggerLink();

  // Any thread may call it.
  void show(const proto::debug::Report& report);
  // Passes the requests to `cluster`, until `stop`.
  void serve(scheduler::Cluster& cluster);
  void stop();

 private:
  int socket_;
  std::mutex sending_;
  std::jthread reader_;
};

}  // namespace drypod::launcher
