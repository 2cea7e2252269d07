#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "drypod/core/kernel/kernel_spec.h"
#include "drypod/core/tensor/layout.h"

namespace drypod::devices {

// A kernel that drypod supplies. Each gives exactly one result, unless it says otherwise.
struct Builtin {
  enum class Op : uint8_t {
    kNothing,   // no operands and no results
    kRelayout,  // the same array in another layout

    // Operands and the result have the layout for Role::kElementwise and one type. An operand has
    // the result's shape, or 1 in place of any dimension.
    kAdd,
    kSubtract,
    kMultiply,
    kMaximum,
    kMinimum,
    kRelu,
    kGelu,  // the tanh approximation
    kExp,
    kTanh,
    kConvert,      // to the result's type, which is unsigned if `parameter` is 1
    kExpectEqual,  // no result: an `assertion` finding unless its two operands are equal
    kIota,         // i32: the one operand's element, plus each element's index along `parameter`

    // [m, k] by [k, n], in the layouts of the three matmul roles. Sums are f32 or i32.
    kMatmul,

    // Row-major [n, length] to [length], folded from the first row to the last.
    kSumRows,
    kMaximumOfRows,
    kMinimumOfRows,

    // Among `chips` chips, on row-major i8 arrays. Positions are those of the dispatch's mesh.
    kAllGather,  // [length] to [chips, length]: row p is position p's operand
    kAllToAll,   // [chips, length]: row p is the row of position p that has our position
    kBroadcast,  // [length]: the operand of position `parameter`
    // Takes i32[2] and [length]. The two numbers are the position to send to, and the one to
    // receive from; either may be -1, for none. A chip that receives nothing keeps the third
    // operand, which the result aliases.
    kPermute,
  };

  Op op = Op::kNothing;
  std::vector<ArraySpec> operands;
  std::vector<ArraySpec> results;
  int chips = 1;
  int parameter = 0;
  bool is_unsigned = false;  // the integers among its operands
};

// A kernel that is ready for `Device::compile` on any host, and what its dispatches must pass.
struct Specialization {
  KernelSpec kernel;
  // For `Launch::Local`: none, one for every chip, or one for each logical device id.
  std::vector<std::string> runtime_arguments;
};

// A kind of chip, as the planner sees it. Thread-safe.
class Target {
 public:
  virtual ~Target() = default;

  // Whether the chip can keep such an array, in its layout.
  virtual bool holds(const ArraySpec& array) const = 0;
  // Chooses the layout that the chip uses for an array in this role. The array's own is ignored.
  virtual Layout resolve(Role role, const ArraySpec& array) const = 0;

  // Takes a kernel as a program gives it, with arrays that the chip holds. Paths are relative to
  // `folder`. May block while a compiler runs. Throws InputError.
  virtual Specialization specialize(KernelSpec kernel,
                                    const std::filesystem::path& folder) const = 0;
  // Returns an unnamed kernel for `Device::compile`, with exactly the arrays asked for, or nothing
  // if the chip has no such kernel. It takes no runtime arguments.
  virtual std::optional<KernelSpec> builtin(const Builtin& builtin) const = 0;
};

}  // namespace drypod::devices
