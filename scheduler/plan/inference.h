#pragma once

#include <functional>

#include "drypod/scheduler/plan/graph.h"

namespace drypod::scheduler::plan {

// Returns the tensor, or a copy, with this sharding. A copy is given the encoding.
using Move =
    std::function<TensorId(TensorId tensor, const Sharding& sharding, const Encoding& encoding)>;

// Checks an op that has its mesh, and gives its results their types, shardings and encodings. Its
// operands are replaced by what `move` gives. Throws InputError.
void infer(Graph& graph, Op& op, const Move& move);

}  // namespace drypod::scheduler::plan
