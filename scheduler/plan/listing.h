#pragma once

#include <string>
#include <vector>

#include "drypod/scheduler/plan/async.h"
#include "drypod/scheduler/plan/executables.h"
#include "drypod/scheduler/plan/graph.h"
#include "drypod/scheduler/recording.h"

// Prints the phases of a plan.
namespace drypod::scheduler::plan {

struct Listing {
  struct Line {
    std::string text;
    std::vector<int> needs;  // earlier lines
  };

  std::string as_text() const;
  // For Graphviz.
  std::string as_dot() const;

  std::vector<std::string> heading;
  std::vector<Line> lines;
};

Listing list_tensors(const Graph& graph);
Listing list_steps(const Graph& graph, const Async& async, const Executables& executables);
// `table` names the entries of the binding table.
Listing list_commands(const Recording& recording, const std::vector<std::string>& table);

}  // namespace drypod::scheduler::plan
