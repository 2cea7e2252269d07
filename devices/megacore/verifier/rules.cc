// The table of rules. A rule is confirmed if a test of JAX, XLA's manual or a public report shows
// it for the versions that drypod supports. The sources are:
//
//   E2001 to E2003   XLA's docs/errors
//   tpu_ops.cc       the verifiers of jaxlib's Mosaic dialect
//   0.8.1            the layout passes of that jaxlib, the last that published them
//   a test           of jax 0.11.0, in tests/pallas; "skips" if it only leaves the case out
//   OWNER/REPO       a report on GitHub, which tests/python/reported_refusals.py reduces

#include "drypod/devices/megacore/verifier/rules.h"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace drypod::megacore::verifier {
namespace {

using enum Rule::Standing;

constexpr std::string_view kPromise =
    "if it is one, say so with pl.multiple_of; if not, take the whole tiles around it, and shift "
    "with pltpu.roll";
constexpr std::string_view kWiden = "cast to a 32-bit type first, and back afterwards";

constexpr auto kRules = std::to_array<Rule>({
    // Slices of references.
    {.name = "dma-lanes",
     .statement = "a DMA must move whole tiles of 128 lanes, or all of the last dimension",
     .repair =
         "pad the slice to a multiple of 128, and give a dynamic start or size pl.multiple_of",
     .source = "tpu_ops.cc; tpu-inference's dense_gather_reduce.py",
     .compiler_says = "must be aligned to tiles"},
    {.name = "dma-rows",
     .statement = "a DMA of packed or wide rows must move whole tiles of them",
     .repair = "give a dynamic start or size pl.multiple_of; or reshape the array, so that the "
               "dimension that you slice is not one of its last two",
     .source = "tpu_ops.cc; pytorch/helion#2616; sgl-project/sglang-jax@294b08e59",
     .compiler_says = "must be aligned to tiles"},
    {.name = "dma-of-vector",
     .statement = "a DMA cannot move part of a tile of a one-dimensional array",
     .repair = "pad the slice to whole tiles, or give each element a row of 128",
     .source = "tpu_ops.cc; vllm-project/tpu-inference@2e41d7859",
     .compiler_says = "must be aligned to tiles"},
    {.name = "view-tiles",
     .statement = "a reference from `.at` probably cannot hold part of 128 lanes, or of a word",
     .repair = "index the whole reference where you load or store, without `.at`",
     .source = "tpu_ops.cc",
     .standing = kUnconfirmed},

    // Loads and stores.
    {.name = "dynamic-lane",
     .statement = "a dynamic index into the last dimension must be a proven multiple of a tile",
     .repair = "if it is one, say so with pl.multiple_of; if not, load whole tiles and shift them "
               "with pltpu.roll, or keep scalars in SMEM",
     .source = "E2003",
     .compiler_says = "cannot statically prove that index"},
    {.name = "dynamic-lane-offset",
     .statement =
         "a dynamic index into the last dimension cannot be a multiple of 128 plus a constant",
     .repair = "load from the multiple, and slice the value",
     .source = "E2003; jaxlib 0.11.0 began to track remainders",
     .changed_in = {0, 11, 0},
     .later = kUnconfirmed,
     .compiler_says = "cannot statically prove that index"},
    {.name = "dynamic-row",
     .statement = "a dynamic index into packed or wide rows must be a proven multiple of a tile",
     .repair = kPromise,
     .source = "E2003; pytorch/helion#3086, #3087 and #3431",
     .compiler_says = "cannot statically prove that index"},
    {.name = "strided-lanes",
     .statement = "a load or store cannot have a stride in the last dimension",
     .repair = "transpose the array, so that the stride is in its rows",
     .source = "pallas_error_handling_test.py",
     .compiler_says = "Not Implemented: Stride on last dim is not 1"},
    {.name = "strided-wide",
     .statement = "a strided load or store needs a buffer of at most 128 lanes",
     .repair = "reshape the buffer to rows of 128, and multiply the stride to match",
     .source = "jax-ml/jax#29520; tpu-inference's rpa_v3_cp/kernel.py",
     .compiler_says = "The last dim size is not 128 in original base memref"},
    {.name = "strided-packed",
     .statement = "a strided load or store needs a 32-bit type",
     .repair = "bitcast the reference to uint32, and unpack with shifts",
     .source = "0.8.1; tpu-inference's rpa_v3_cp/kernel.py",
     .compiler_says = "with non 32-bit data"},
    {.name = "narrow-element",
     .statement = "a scalar probably cannot be taken out of a vector of a packed type",
     .repair = "cast the vector to a 32-bit type first",
     .source = "0.8.1",
     .standing = kUnconfirmed},

    // Types.
    {.name = "narrow-scalar",
     .statement = "the scalar unit has no integer arithmetic narrower than 32 bits",
     .repair = kWiden,
     .source = "tpu_pallas_test.py",
     .compiler_says = "Not implemented: Only i32 {} is supported"},
    {.name = "narrow-scalar-float",
     .statement = "the scalar unit probably has no float arithmetic narrower than 32 bits",
     .repair = kWiden,
     .source = "ops_test.py skips",
     .standing = kUnconfirmed},
    {.name = "byte-arithmetic",
     .statement = "vectors of integers narrower than 16 bits cannot be added or multiplied",
     .repair = kWiden,
     .source = "tpu_pallas_test.py; ayaka14732/pallas-tpu-tutorial",
     .compiler_says = "Not implemented: Only vector<i16> and vector<i32> are supported"},
    {.name = "narrow-arithmetic",
     .statement = "the vector unit probably lacks this op for this type",
     .repair = kWiden,
     .source = "ops_test.py runs it on wider types alone",
     .standing = kUnconfirmed},
    {.name = "byte-shift",
     .statement = "vectors of integers narrower than 16 bits cannot be shifted",
     .repair = kWiden,
     .source = "tpu_pallas_test.py skips before libtpu 0.0.45",
     .changed_in = {0, 11, 1},
     .compiler_says = "failed to legalize operation '{}'"},
    {.name = "byte-comparison",
     .statement = "this chip cannot compare vectors of 8-bit integers",
     .repair = kWiden,
     .source = "tpu_ops_test.py skips",
     .to_chip = 4},
    {.name = "unsigned-extremum",
     .statement = "there is no minimum or maximum of unsigned vectors",
     .repair = "use jnp.where on a comparison, or a signed type",
     .source = "ayaka14732/pallas-tpu-tutorial",
     .compiler_says = "failed to legalize operation '{}'"},
    {.name = "float16",
     .statement = "a TPU has no vectors of float16",
     .repair = "use bfloat16, or cast to float32 outside the kernel",
     .source = "ops_test.py; pytorch/helion#3204",
     .to_chip = 7},
    {.name = "stochastic-rounding",
     .statement = "this chip cannot round stochastically",
     .repair = "add random low bits yourself, and truncate",
     .source = "0.8.1; tpu_ops_test.py skips",
     .to_chip = 4},

    // Matrix products.
    {.name = "matmul-precision",
     .statement = "a product at the highest precision needs float32 operands",
     .repair = "leave the precision at its default, or cast both operands to float32",
     .source = "pytorch/helion@1ff57c92a; sii-xinglong/Glaucis",
     .compiler_says = "Bad lhs type"},
    {.name = "matmul-wide-integers",
     .statement = "the matrix unit cannot multiply integers wider than 8 bits",
     .repair = "cast the operands to int8 or to a float type",
     .source = "E2001; JAX's tpu_info.py"},
    {.name = "matmul-integers",
     .statement = "this chip's matrix unit cannot multiply integers",
     .repair = "cast the operands to bfloat16",
     .source = "E2001; pallas_test.py skips",
     .to_chip = 4,
     .compiler_says = "Unsupported matmul RHS type on target"},
    {.name = "matmul-mixed-integers",
     .statement = "a product of integers probably needs one operand type and an int32 result",
     .repair = "cast both operands to one type, and give preferred_element_type=jnp.int32",
     .source = "0.8.1",
     .standing = kUnconfirmed,
     .to_chip = 6},
    {.name = "mxu-accumulator",
     .statement = "this chip's matrix unit has no accumulators",
     .repair = "use the FIFO ops, or jnp.dot",
     .source = "tpu_pallas_test.py",
     .to_chip = 6,
     .compiler_says = "MatmulAccLhsOp not supported on TPU generations < 7"},
    {.name = "mxu-fifo",
     .statement = "this chip's matrix unit has no FIFO",
     .repair = "use the accumulator ops, or jnp.dot",
     .source = "tpu_pallas_test.py",
     .from_chip = 7,
     .compiler_says = "MatmulLhsFifoOp not supported on TPU generations >= 7"},

    // Reshapes, gathers, rolls and reductions.
    {.name = "reshape-mask",
     .statement = "a vector of booleans cannot be reshaped across its last dimension",
     .repair = "reshape the values before you compare them, or cast the mask to int32",
     .source = "jax-ml/jax#37370; ops_test.py skips",
     .compiler_says = "unsupported shape cast"},
    {.name = "reshape-packed-column",
     .statement = "this chip cannot add a last dimension of one to a vector of a packed type",
     .repair = kWiden,
     .source = "0.8.1; tpu_pallas_test.py skips",
     .to_chip = 5,
     .compiler_says = "only supported for 32-bit types"},
    {.name = "reshape-split-lanes",
     .statement = "this chip cannot split the last dimension into parts that are not whole tiles",
     .repair = "reshape outside the kernel, or take slices of the lanes",
     .source = "tpu_pallas_test.py skips",
     .to_chip = 4,
     .compiler_says = "unsupported shape cast"},
    {.name = "gather-span",
     .statement = "a gather cannot reach beyond one register: 128 lanes, or 8 rows of words",
     .repair = "gather from each register's part, and choose among the results with jnp.where",
     .source = "tpu_ops_test.py; TryDotAtwo/TPUBeamSearch",
     .compiler_says = "Multiple source vregs along gather dimension"},
    {.name = "gather-widths",
     .statement = "a gather's indices must be as wide as its values",
     .repair = "cast the values to a 32-bit type",
     .source = "0.8.1; tpu_ops_test.py skips",
     .compiler_says = "Gather indices and result have different bitwidths"},
    {.name = "gather-rows",
     .statement = "this chip cannot gather along rows",
     .repair = "transpose, and gather along the last dimension",
     .source = "tpu_ops_test.py skips; ayaka14732/pallas-tpu-tutorial",
     .to_chip = 4,
     .compiler_says = "Sublane gather not supported"},
    {.name = "gather-packed",
     .statement = "this chip cannot gather values of a packed type",
     .repair = kWiden,
     .source = "tpu_ops_test.py skips",
     .to_chip = 5},
    {.name = "gather-packed-lanes",
     .statement = "values of a packed type cannot be gathered along the last dimension",
     .repair = kWiden,
     .source = "0.8.1; tpu_ops_test.py skips before libtpu 0.0.46",
     .changed_in = {0, 11, 1}},
    {.name = "roll-ragged",
     .statement = "a roll by a dynamic amount needs whole tiles along its axis",
     .repair = "pad the axis to whole tiles",
     .source = "tpu_pallas_test.py of jax 0.10.2",
     .changed_in = {0, 11, 0},
     .compiler_says = "unsupported unaligned shape"},
    {.name = "roll-strided-ragged",
     .statement = "a roll with a stride needs whole tiles along its axis",
     .repair = "pad the axis to whole tiles",
     .source = "0.8.1; tpu_pallas_test.py skips",
     .compiler_says = "unsupported unaligned shape"},
    {.name = "roll-strided-rows",
     .statement = "this chip cannot roll each row by another amount",
     .repair = "roll the rows one at a time",
     .source = "0.8.1; tpu_pallas_test.py skips",
     .to_chip = 4},
    {.name = "float-iota",
     .statement = "an iota must be of integers",
     .repair = "make it in int32, and cast it",
     .source = "ops_test.py skips",
     .standing = kUnconfirmed},
    {.name = "reduction-type",
     .statement = "a reduction probably needs float32, bfloat16 or int32",
     .repair = kWiden,
     .source = "0.8.1",
     .standing = kUnconfirmed},
});

}  // namespace

std::optional<Severity> Rule::severity(int generation, JaxVersion jax) const {
  const bool is_for_all = from_chip == 0 && to_chip == INT32_MAX;
  const bool is_for_chip =
      generation == 0 ? is_for_all : from_chip <= generation && generation <= to_chip;
  const Standing now = jax >= changed_in ? later : standing;
  if (!is_for_chip || now == kLifted) return std::nullopt;
  return now == kConfirmed ? Severity::kError : Severity::kWarning;
}

const Rule& rule_named(std::string_view name) {
  const auto* const rule = std::ranges::find(kRules, name, &Rule::name);
  if (rule == kRules.end()) throw std::logic_error("there is no rule " + std::string(name));
  return *rule;
}

}  // namespace drypod::megacore::verifier
