#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <unordered_map>

namespace drypod::launcher {

// Numbers XLA's runs alike in every process of a multi-controller job. XLA's own ids differ, but
// all processes start the runs of one set of devices in the same order. Thread-safe.
class RunNumbers {
 public:
  // `device_set` stands for the devices of the run, and is positive.
  int64_t number_of(int32_t device_set, int64_t run_id);

 private:
  struct Runs {
    std::deque<int64_t> recent;  // ids, the newest first
    uint32_t count = 0;
  };

  std::mutex mutex_;
  std::unordered_map<int32_t, Runs> runs_;
};

}  // namespace drypod::launcher
