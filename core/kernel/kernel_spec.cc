#include "drypod/core/kernel/kernel_spec.h"

#include "drypod/core/base/error.h"

namespace drypod {

void KernelSpec::check_aliases() const {
  for (const auto& [operand, result] : aliases) {
    if (operand < 0 || operand >= std::ssize(operands) || result < 0 ||
        result >= std::ssize(results)) {
      throw InputError("the kernel " + name + " aliases an array that it lacks");
    }
  }
}

}  // namespace drypod
