#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include "drypod/core/findings/finding.h"

namespace drypod::scheduler {

// The findings of a whole job, with repeats merged. Any thread may call it.
class Journal {
 public:
  struct Policy {
    bool is_strict = false;  // warnings become errors
    std::vector<Suppression> suppressions;
    std::function<void(const Finding&)> on_new_warning;
    // Silences more findings than the suppressions do. It is called with the journal locked.
    std::function<bool(const Finding&)> accepts;
    // An interruption fails its call, but is not kept: it is no fault of the kernel.
    std::function<void(const Finding&)> on_interruption;
  };

  explicit Journal(Policy policy) : policy_(std::move(policy)) {}

  // Applies the policy, keeps the findings, and returns those that are errors. A suppression does
  // not hide a finding that stopped a core, since the call then has no result.
  std::vector<Finding> record(std::vector<Finding> findings);
  // Whether `record` would drop it.
  bool silences(const Finding& finding) const;
  // Adds what another job has found and shown, to `all` and `ignored` alone.
  void adopt(std::vector<Finding> findings, int64_t ignored);

  // Calls `on_new_warning` for each warning that it has not seen. This is apart from `record` so
  // that it can wait until all chips of a call have reported, and the warning names the lowest of
  // them.
  void show_new_warnings();

  // Returns and forgets what has not been taken yet.
  std::vector<Finding> take();
  std::vector<Finding> all() const;
  // How many findings the policy silenced.
  int64_t ignored() const;

 private:
  bool is_silenced(const Finding& finding) const;

  Policy policy_;
  mutable std::mutex mutex_;
  std::vector<Finding> all_;
  std::vector<Finding> untaken_;
  size_t shown_ = 0;  // of `all_`
  int64_t ignored_ = 0;
};

}  // namespace drypod::scheduler
