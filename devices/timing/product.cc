#include "drypod/devices/timing/product.h"

#include <algorithm>

#include "drypod/core/tensor/dims.h"
#include "drypod/devices/timing/spec.h"

namespace drypod::timing {
namespace {

constexpr int64_t kRowsOfRegister = 8;

double speedup(ElementType type, const Spec::TensorCore& core) {
  if (bit_width(type) > 8) return 1;
  if (is_float(type)) return core.fp8_speedup();
  return bit_width(type) == 8 ? core.int8_speedup() : core.int4_speedup();
}

}  // namespace

double matrix_cycles(const Product& product, const Spec& spec) {
  const Spec::TensorCore& core = spec.tensor_core;
  const int64_t rows =
      std::max<int64_t>(round_up(product.rows, kRowsOfRegister), core.matrix_size() / 2);
  const double flops = 2.0 * static_cast<double>(product.batches * product.passes * rows) *
                       static_cast<double>(round_up(product.contracted, core.matrix_size()) *
                                           round_up(product.columns, core.matrix_size()));
  return flops * spec.clock_hz / (core.bf16_flops_per_second() * speedup(product.type, core));
}

}  // namespace drypod::timing
