#include "drypod/devices/timing/op_price.h"

#include <algorithm>
#include <utility>

#include "drypod/core/base/error.h"
#include "drypod/devices/timing/product.h"

namespace drypod::timing {
namespace {

// XLA lets either operand be the one that streams.
double cycles_of(const proto::Module::Product& given, const Spec& spec) {
  const std::optional<ElementType> type = element_type_named(given.type());
  if (!type) throw InputError("a product has the unknown type " + given.type());
  Product product{given.batches(), given.rows(), given.contracted(),
                  given.columns(), *type,        given.passes()};
  const double cycles = matrix_cycles(product, spec);
  std::swap(product.rows, product.columns);
  return std::min(cycles, matrix_cycles(product, spec));
}

}  // namespace

Price price_fusion(const proto::Module::Op& op, const Spec& spec) {
  const proto::Module::Fusion& fusion = op.fusion();
  const Spec::TensorCore& core = spec.tensor_core;
  Price price;
  Governor::Load& load = price.load;
  for (const proto::Module::Product& product : fusion.products()) {
    load.matrix_cycles += cycles_of(product, spec);
    price.flops += 2.0 * static_cast<double>(product.batches() * product.rows()) *
                   static_cast<double>(product.contracted() * product.columns());
  }
  load.vector_cycles = std::max({fusion.vector_ops() / core.vector_ops_per_cycle(),
                                 fusion.transcendentals() / core.transcendentals_per_cycle(),
                                 fusion.cross_lane_ops() / core.cross_lane_ops_per_cycle()});
  load.memory_bytes = op.memory_bytes();

  const double cycles_per_second = spec.clock_hz * spec.cores;
  const double addressing = fusion.gathered_rows() * spec.xla.gather_cycles() +
                            fusion.scattered_rows() * spec.xla.scatter_cycles();
  const double matrix = load.matrix_cycles / spec.xla.matrix_efficiency() / cycles_per_second;
  const double vector = std::max(load.vector_cycles, addressing) / cycles_per_second;
  const double memory =
      load.memory_bytes / (spec.memory.bytes_per_second() * spec.memory.efficiency());
  const double longest = std::max({matrix, vector, memory});
  const double exposed = spec.xla.exposed_share() * std::min(std::max(vector, memory), matrix);
  load.compute_seconds = std::max(matrix, vector);
  load.seconds = spec.xla.fusion_seconds() + longest + exposed;
  return price;
}

Price price_host_copy(const proto::Module::HostCopy& copy, const Spec& spec) {
  return {.load = {.seconds = spec.xla.collective_seconds() +
                              copy.bytes() / spec.xla.host_bytes_per_second(),
                   .memory_bytes = copy.bytes()},
          .carriers = 1U << (copy.is_to_host() ? kToHost : kFromHost)};
}

Price price_kernel(const proto::timing::Prediction::Kernel& kernel, const Spec& spec) {
  const double seconds = kernel.seconds();
  const double cycles = seconds * spec.clock_hz * spec.cores;
  return {.load = {.seconds = seconds,
                   .compute_seconds =
                       seconds * std::max(kernel.matrix_utilization(), kernel.vector_utilization()),
                   .matrix_cycles = cycles * kernel.matrix_utilization(),
                   .vector_cycles = cycles * kernel.vector_utilization(),
                   .memory_bytes = kernel.memory_bytes()},
          .flops = kernel.flops(),
          .link_seconds = seconds * kernel.link_utilization()};
}

}  // namespace drypod::timing
