#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "drypod/core/findings/finding.h"
#include "drypod/core/findings/report.h"

namespace drypod::scheduler {

// Why some work did not succeed.
struct Failure {
  enum class Kind : uint8_t {
    kFault,    // a kernel has error findings
    kInput,    // the work could not be done as it was asked: a bad file, a freed buffer
    kCluster,  // a host was lost, or the job has ended
  };

  static Failure of_faults(std::vector<Finding> errors) {
    return {Kind::kFault, std::move(errors)};
  }
  static Failure of_input(std::string reason) { return {Kind::kInput, {}, std::move(reason)}; }
  static Failure of_cluster(std::string reason) { return {Kind::kCluster, {}, std::move(reason)}; }

  bool is_of_cluster() const { return kind == Kind::kCluster; }
  std::string report() const {
    return kind == Kind::kFault ? render(errors, /*colour=*/false) : reason;
  }

  Kind kind = Kind::kCluster;
  std::vector<Finding> errors;
  std::string reason;
};

// Called once, on the control loop, so it must not block. Findings are published before it is.
using Completion = std::function<void(const std::optional<Failure>&)>;

}  // namespace drypod::scheduler
