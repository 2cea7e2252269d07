#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "drypod/core/program/program.h"
#include "drypod/scheduler/cluster.h"
#include "drypod/scheduler/plan/options.h"

namespace drypod::scheduler {

// A program, planned as one command buffer for inputs of given types. It is immutable: any thread
// may run it, any number of times, and runs may overlap.
class Plan {
 public:
  struct Port {
    std::string name;
    TensorType type;
  };
  struct Results {
    std::map<std::string, Tensor> outputs;  // none after a failure
    std::optional<Failure> failure;
  };

  // Blocks while the kernels compile. Throws InputError, with the program's file and line. The
  // cluster must outlive the plan.
  Plan(Cluster& cluster, const program::Program& program, const PlanOptions& options = {});

  // In the program's order.
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  // What a run allocates on each device.
  const std::map<ChipId, int64_t>& memory() const { return memory_; }

  // Never blocks; as `Cluster::submit`. It takes a buffer of the host device for each input and
  // output, with row-major elements. The devices' memory is taken once the waits are reached, and
  // is given back at the end.
  void submit(std::vector<Buffer> inputs, const std::vector<Buffer>& outputs, const Fence& waits,
              Fence signals) const;
  // Submits the plan and blocks until it ends, so a completion must not call it. Throws InputError
  // if an input is missing or not of the planned type.
  Results run(const std::map<std::string, Tensor>& inputs) const;

 private:
  Cluster& cluster_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::map<ChipId, int64_t> memory_;
  std::shared_ptr<const Recording> commands_;
};

enum class Phase : uint8_t { kTensor, kAsync, kCommands };

// A phase of a program's plan, as text or as a graph for Graphviz. Needs no cluster. Throws
// InputError at a fault that shows by that phase.
std::string describe_plan(const program::Program& program, const Pod& pod,
                          const PlanOptions& options, Phase phase, bool as_dot);

}  // namespace drypod::scheduler
