#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "drypod/devices/timing/op_price.h"

namespace drypod::timing {

struct PricedOp {
  const proto::Module::Op* message;
  Price price;

  bool is_transfer() const { return price.carriers != 0; }
  bool is_async() const { return is_transfer() && message->is_async(); }
};

// Something that a core does with an op. It starts and awaits a transfer, and runs any other.
struct Action {
  enum Kind : uint8_t { kRun, kStart, kAwait };

  Kind kind;
  int32_t op;
};

// Orders the ops of a computation so as to hide its asynchronous transfers, as XLA's scheduler
// does. Throws InputError if an op needs a later one.
std::vector<Action> order_ops(std::span<const PricedOp> ops);

}  // namespace drypod::timing
