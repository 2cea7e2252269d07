#include "drypod/core/kernel/messages.h"

#include <fmt/format.h>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/core/tensor/tensor.h"

namespace drypod {
namespace {

using Arrays = google::protobuf::RepeatedPtrField<proto::Kernel::Array>;

void arrays_to_proto(const std::vector<ArraySpec>& arrays, Arrays& out) {
  for (const ArraySpec& array : arrays) {
    proto::Kernel::Array& added = *out.Add();
    added.set_type(std::string(name_of(array.type)));
    added.mutable_shape()->Add(array.shape.begin(), array.shape.end());
    added.set_on_core(array.on_core);
    added.set_is_unused(array.is_unused);
    added.set_is_copied(array.is_copied);
    if (array.layout != Layout::kRowMajor) added.set_layout(std::string(name_of(array.layout)));
  }
}

std::vector<ArraySpec> arrays_from_proto(const Arrays& arrays) {
  std::vector<ArraySpec> specs;
  for (const proto::Kernel::Array& array : arrays) {
    const std::optional<ElementType> type = element_type_named(array.type());
    if (!type) throw InputError(fmt::format("a TPU kernel cannot take {} arrays", array.type()));
    const std::optional<Layout> layout =
        array.layout().empty() ? Layout::kRowMajor : layout_named(array.layout());
    if (!layout || !can_hold(*layout, *type)) {
      throw InputError(fmt::format("{} arrays have no layout '{}'", array.type(), array.layout()));
    }
    specs.push_back({*type, dims_from_proto(array.shape()), array.on_core(), array.is_unused(),
                     *layout, array.is_copied()});
    require_sane(specs.back().shape);
  }
  return specs;
}

}  // namespace

void to_proto(const KernelSpec& kernel, proto::Kernel& out) {
  out.set_name(valid_utf8(kernel.name));
  out.set_is_for_tile_chip(kernel.family == Family::kTile);
  out.set_module(kernel.module);
  arrays_to_proto(kernel.operands, *out.mutable_operands());
  arrays_to_proto(kernel.results, *out.mutable_results());
  out.mutable_aliases()->insert(kernel.aliases.begin(), kernel.aliases.end());
  out.set_has_communication(kernel.has_communication);
  if (kernel.collective_id) out.set_collective_id(*kernel.collective_id);
  out.set_skip_device_barrier(kernel.skip_device_barrier);
  if (kernel.vmem_limit_bytes) out.set_vmem_limit_bytes(*kernel.vmem_limit_bytes);
  for (const std::string& name : kernel.argument_names) out.add_argument_names(valid_utf8(name));
  stack_to_proto(kernel.call_stack, *out.mutable_call_stack());
  out.set_is_xla_collective(kernel.is_xla_collective);
}

KernelSpec from_proto(const proto::Kernel& kernel) {
  KernelSpec spec{
      .name = kernel.name(),
      .family = kernel.is_for_tile_chip() ? Family::kTile : Family::kMegacore,
      .module = kernel.module(),
      .operands = arrays_from_proto(kernel.operands()),
      .results = arrays_from_proto(kernel.results()),
      .aliases = {kernel.aliases().begin(), kernel.aliases().end()},
      .has_communication = kernel.has_communication(),
      .skip_device_barrier = kernel.skip_device_barrier(),
      .argument_names = {kernel.argument_names().begin(), kernel.argument_names().end()},
      .call_stack = stack_from_proto(kernel.call_stack()),
      .is_xla_collective = kernel.is_xla_collective(),
  };
  spec.check_aliases();
  if (kernel.has_collective_id()) spec.collective_id = kernel.collective_id();
  if (kernel.has_vmem_limit_bytes()) spec.vmem_limit_bytes = kernel.vmem_limit_bytes();
  return spec;
}

Dims dims_from_proto(const google::protobuf::RepeatedField<int64_t>& values) {
  if (values.size() > kMaxRank) {
    throw InputError(
        fmt::format("an array has {} dimensions; the limit is {}", values.size(), kMaxRank));
  }
  Dims dims;
  for (const int64_t value : values) {
    if (value < 0) throw InputError("an array has a negative size");
    dims.push_back(value);
  }
  return dims;
}

}  // namespace drypod
