#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "drypod/core/kernel/kernel_spec.h"
#include "drypod/core/tensor/region.h"
#include "drypod/core/tensor/tensor.h"
#include "drypod/scheduler/plan/small_vector.h"

// The async phase: steps over runs of bytes, each on one device and written by one step.
namespace drypod::scheduler::plan {

using ValueId = int32_t;
using StepId = int32_t;

struct Value {
  ChipId device = 0;
  int32_t tensor = 0;  // the one that it holds a piece of, for messages
  int64_t bytes = 0;
  int32_t external = -1;  // if its memory is not the plan's
};

// Memory of the host device: an input or an output by its number, or a constant.
struct External {
  enum class Kind : uint8_t { kInput, kOutput, kConstant };

  Kind kind = Kind::kInput;
  int index = 0;
  Payload data;
};

namespace step {

// Emits no command: its result is external memory, which exists from the start.
struct Import {};

// With no pattern, the bytes are left as they are.
struct Fill {
  std::string pattern;
};

struct Literal {
  std::vector<int32_t> words;
};

// Copies its operands, which may be on other devices, into its result.
struct Assemble {
  struct Cut {
    Region from;
    Region to;
  };

  // By operand; null copies the whole operand to the whole result. If the step has one operand more
  // than it has cuts, that gives the result's initial bytes.
  SmallVector<std::shared_ptr<const Cut>, 1> cuts;
};

// On the host device.
struct Convert {
  std::shared_ptr<const ArraySpec> from;
  Layout to = Layout::kRowMajor;
};

// Each member takes the next operands and results.
struct Dispatch {
  struct Member {
    ChipId chip = 0;
    int executable = 0;
  };

  SmallVector<Member, 1> members;
  int first_position = 0;
  int execution = 0;
  bool is_ordered = false;  // it may leave semaphore counts for a later dispatch
};

// On the host device.
struct Check {
  Payload expected;
};

}  // namespace step

struct Step {
  using Action = std::variant<step::Import, step::Fill, step::Literal, step::Assemble,
                              step::Convert, step::Dispatch, step::Check>;

  Action action;
  SmallVector<ValueId> operands;
  SmallVector<ValueId> results;
  // Indices of an operand, and of the result that starts with its bytes.
  std::vector<std::pair<int, int>> aliases;
  int32_t op = 0;
  ChipId device = 0;  // of a dispatch, the first member's
  double cost = 0;

  template <typename Visit>
  void for_each_device(const Visit& visit) const {
    const auto* const dispatch = std::get_if<step::Dispatch>(&action);
    if (dispatch == nullptr) return visit(device);
    for (const step::Dispatch::Member& member : dispatch->members) visit(member.chip);
  }
};

// Each step comes after those that give its operands.
struct Async {
  // An assembling step's operand on another device is sent as soon as it is made, and is not needed
  // there afterwards.
  bool is_sent(const Step& step, ValueId operand) const {
    return std::holds_alternative<step::Assemble>(step.action) &&
           values[operand].device != step.device;
  }

  std::vector<Value> values;
  std::vector<External> externals;
  std::vector<Step> steps;
};

// The one order that every device follows, and where each value lies.
struct Schedule {
  std::vector<StepId> order;
  std::vector<int64_t> offsets;     // by value, in its device's slab
  std::map<ChipId, int64_t> slabs;  // their sizes
};

}  // namespace drypod::scheduler::plan
