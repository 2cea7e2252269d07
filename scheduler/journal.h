#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include "drypod/core/findings/finding.h"

namespace drypod::scheduler {

// The findings of a whole job, with repeats merged. Thread-safe.
class Journal {
 public:
  struct Policy {
    bool is_strict = false;  // warnings become errors
    std::vector<Suppression> suppressions;
    std::function<void(const Finding&)> on_new_warning;
  };

  explicit Journal(Policy policy) : policy_(std::move(policy)) {}

  // Returns those that are errors. One that stopped a core is never silenced, since the call then
  // has no result.
  std::vector<Finding> record(std::vector<Finding> findings);
  // Calls `on_new_warning`. Left until a call's chips have all reported, it names the lowest.
  void show_new_warnings();

  // Returns and forgets what has not been taken yet.
  std::vector<Finding> take();
  std::vector<Finding> all() const;
  int64_t ignored() const;

 private:
  Policy policy_;
  mutable std::mutex mutex_;
  std::vector<Finding> all_;
  std::vector<Finding> untaken_;
  size_t shown_ = 0;  // of `all_`
  int64_t ignored_ = 0;
};

}  // namespace drypod::scheduler
