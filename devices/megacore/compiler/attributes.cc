#include "drypod/devices/megacore/compiler/attributes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "drypod/core/base/error.h"
#include "drypod/core/base/text.h"
#include "drypod/devices/megacore/compiler/builder.h"
#include "drypod/devices/megacore/compiler/rules.h"

namespace drypod::megacore {
namespace {

// Both lists are separated by spaces. An op that ends in a dot stands for its dialect. An attribute
// that is followed by `=` may have only the values after that.
struct Known {
  std::string_view ops;
  std::string_view attributes;
};

constexpr std::string_view kWindow = "window";

// What is listed and not read changes no result. It permits a shortcut that we do not take
// (fastmath, approx), or is a hint for speed (priority, nontemporal, late_unroll).
constexpr auto kKnown = std::to_array<Known>({
    {"func.func",
     "function_type sym_name sym_visibility arg_attrs res_attrs no_inline tpu.core_type "
     "dimension_semantics iteration_bounds scalar_prefetch scratch_operands window_params"},
    {kWindow,
     "window_bounds transform_indices window_kind pipeline_mode=synchronous|double_buffered "
     "revisit_mode=immediate|any"},
    {"arith. math.", "fastmath overflowFlags isExact nonNeg"},
    {"arith.constant", "value"},
    {"arith.cmpi arith.cmpf", "predicate"},
    {"arith.truncf", "roundingmode=0"},
    {"tpu.truncf", "rounding_mode=to_nearest_even"},
    {"tpu.reciprocal", "approx full_range"},
    {"tpu.reduce_precision", "exponent_bits mantissa_bits"},
    {"tpu.pack_elementwise", "target_type"},
    {"tpu.unpack_elementwise", "source_type index"},
    {"scf.for", "tpu.late_unroll sc.parallel_access sc.loop_unroll_factor"},
    {"cf.assert", "msg"},
    {"memref. vector.load vector.store", "alignment nontemporal"},
    {"memref. tpu.", "operandSegmentSizes"},
    {"memref.alloca tpu.sem_alloc tpu.alloca_union", "drypod.name"},
    {"tpu.alloca_union", "group_sizes"},
    {"tpu.annotate", "no_store no_bank_conflict no_hazard no_hazard_no_deps"},
    {"tpu.assume_multiple", "multiple"},
    {"tpu.memref_memory_space_is", "memory_space"},
    {"tpu.vector_load tpu.strided_load tpu.vector_store tpu.strided_store", "strides"},
    {"tpu.vector_store tpu.store tpu.vector_store_idx tpu.compress_store_vreg "
     "tpu.vector_compress_store tpu.enqueue_indirect_dma",
     "add"},
    {"tpu.load tpu.store", "sublane_mask sublane_stride=1"},
    {"tpu.vector_compress_store", "compress_dim"},
    {"tpu.vector_expand_load", "expand_dim"},
    {"tpu.fetch_and_add_sync", "core_type=sc_vector_subcore"},
    {"tpu.scan", "kind dimension"},
    {"tpu.sort", "descending"},
    {"tpu.all_reduce", "kind dim"},
    {"tpu.pack_subelements tpu.unpack_subelements",
     "pack_format=interleaved|compressed unsigned_integers"},
    {"tpu.pack_subelements", "positions"},
    {"tpu.unpack_subelements", "index integer_extended"},
    {"tpu.enqueue_dma tpu.wait_dma tpu.wait_dma2", "priority strict_ordering=0"},
    {"tpu.wait_dma", "wait_target"},
    {"tpu.matmul tpu.conv", "dimension_numbers precision=bf16|bf16x3|bf16x6|bf16x9|fp32"},
    {"tpu.matmul", "transpose_lhs transpose_rhs transpose_lhs_hint"},
    {"tpu.conv",
     "window_strides padding lhs_dilation rhs_dilation window_reversal feature_group_count "
     "batch_group_count"},
    {"tpu.matmul_push_rhs", "mxu_index staging_register transpose"},
    {"tpu.matmul_acc_lhs tpu.matmul_lhs_fifo", "mxu_index load_staged_rhs"},
    {"tpu.matmul_pop tpu.matmul_pop_fifo", "mxu_index"},
    {"tpu.matmul_acc_lhs tpu.matmul_pop", "acc"},
    {"vector.multi_reduction", "kind reduction_dims fastmath"},
    {"tpu.reduce_index", "kind axis"},
    {"vector.transpose tpu.transpose", "permutation"},
    {"vector.extract", "static_position"},
    {"vector.extract_strided_slice", "offsets sizes strides"},
    {"tpu.iota tpu.dynamic_gather", "dimension dimensions"},
    {"tpu.concatenate tpu.repeat tpu.dynamic_rotate", "dimension"},
    {"tpu.repeat", "times"},
    {"tpu.dynamic_rotate", "stride stride_dimension"},
    {"tpu.iteration_bound", "dim"},
    {"tpu.log", "tag formatted"},
    {"tpu.log_buffer", "tag shape"},
    {"tpu.trace_start", "message level"},
    {"tpu.trace_value", "label"},
    {"tpu.request_p_state", "p_state"},
});

// By op or dialect, and attribute: its values, or none if it may have any.
using Table =
    std::map<std::pair<std::string_view, std::string_view>, std::vector<std::string_view>>;

Table make_table() {
  Table table;
  for (const auto& [ops, attributes] : kKnown) {
    for (const std::string_view attribute : split(attributes, ' ')) {
      const std::vector<std::string_view> parts = split(attribute, '=');
      for (const std::string_view op : split(ops, ' ')) {
        table[{op, parts[0]}] = split(parts.size() > 1 ? parts[1] : "", '|');
      }
    }
  }
  return table;
}

void require_known(std::string_view op, const mosaic::Attributes& attributes, const Stack& site) {
  static const Table kTable = make_table();
  for (const auto& [name, attribute] : attributes.entries) {
    auto known = kTable.find({op, name});
    if (known == kTable.end()) known = kTable.find({op.substr(0, op.find('.') + 1), name});
    if (known == kTable.end()) {
      throw InputError(fmt::format("{}it does not understand the attribute {} of {}",
                                   place_prefix(site), in_quotes(name), op));
    }
    if (known->second.empty()) continue;
    const std::string value = attribute.integers.size() == 1 ? fmt::to_string(attribute.integers[0])
                                                             : std::string(attribute.keyword());
    if (std::ranges::count(known->second, value) == 0) {
      throw InputError(fmt::format("{}it does not support {} for the {} of {}", place_prefix(site),
                                   in_quotes(value), name, op));
    }
  }
}

}  // namespace

void require_known_attributes(const mosaic::Module& module) {
  for (const mosaic::Op& function : module.functions) {
    require_known("func.func", function.attributes, {});
    if (function.attributes.has("window_params")) {
      for (const mosaic::Attribute& window : function.attributes.at("window_params").items) {
        require_known(kWindow, window.fields, {});
      }
    }
    for (const mosaic::Block& body : function.regions) {
      walk(body, [&](const mosaic::Op& op) {
        if (rule_for(op.name) != nullptr)
          require_known(op.name, op.attributes, module.sites[op.site]);
      });
    }
  }
}

}  // namespace drypod::megacore
