"""Kernels that the TPU's compiler refuses, reduced by a model from public reports.

No reduction has itself been through that compiler. Where a report names no chip, one is assumed.
"""

import dataclasses
from collections.abc import Callable

import drypod
import jax
import jax.numpy as jnp
from jax import lax
from jax._src.pallas.mosaic.error_handling import MosaicError
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas.ops.tpu import megablox
from jax.experimental.pallas.ops.tpu import splash_attention as splash

IN_SMEM = pl.BlockSpec(memory_space=pltpu.SMEM)
IN_VMEM = pl.BlockSpec(memory_space=pltpu.VMEM)
IN_HBM = pl.BlockSpec(memory_space=pl.ANY)


@dataclasses.dataclass(frozen=True)
class Report:
    name: str
    source: str  # owner/repo#number, owner/repo@commit, owner/repo:path, or a page's address
    chip: str
    scoped_mib: float | None
    make: Callable  # returns a function, then the shapes of its arguments


REPORTS: list[Report] = []


def reported(source, chip, scoped_mib=None):
    def register(make):
        REPORTS.append(Report(make.__name__, source, chip, scoped_mib, make))
        return make

    return register


def shaped(dtype, *shape):
    return jax.ShapeDtypeStruct(shape, dtype)


def f32(*shape):
    return shaped(jnp.float32, *shape)


def bf16(*shape):
    return shaped(jnp.bfloat16, *shape)


def i32(*shape):
    return shaped(jnp.int32, *shape)


def compiled(fn, *shapes):
    """Returns what compiling it draws. That must raise exactly if one finding is an error."""
    lowered = jax.jit(fn).lower(*shapes)
    try:
        lowered.compile()
        has_failed = False
    except (MosaicError, jax.errors.JaxRuntimeError):
        has_failed = True
    findings = drypod.take_findings()
    assert has_failed == any(finding["severity"] == "error" for finding in findings)
    return findings


def attention_over_all_keys(heads, tokens, width):
    """Attention within segments that takes 128 queries and every key in one step."""

    def kernel(q, k, v, q_segments, k_segments, out):
        scores = lax.dot_general(
            q[0, 0], k[0, 0], (((1,), (1,)), ((), ())), preferred_element_type=jnp.float32
        )
        same = jnp.tile(q_segments[0], (1, tokens // 128)) == k_segments[0, :1]
        scores = scores * width**-0.5 + jnp.where(same, 0.0, -1e38)
        weights = jnp.exp(scores - scores.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        mixed = jnp.dot(weights.astype(v.dtype), v[0, 0], preferred_element_type=jnp.float32)
        out[0, 0] = mixed.astype(out.dtype)

    queries = pl.BlockSpec((1, 1, 128, width), lambda b, h, i, j: (b, h, i, 0))
    keys = pl.BlockSpec((1, 1, tokens, width), lambda b, h, i, j: (b, h, j, 0))
    x = bf16(1, heads, tokens, width)
    call = pl.pallas_call(
        kernel,
        x,
        grid=(1, heads, tokens // 128, 1),
        in_specs=[
            queries,
            keys,
            keys,
            pl.BlockSpec((1, 128, 128), lambda b, h, i, j: (b, i, 0)),
            pl.BlockSpec((1, 8, tokens), lambda b, h, i, j: (b, 0, j)),
        ],
        out_specs=queries,
    )
    return call, x, x, x, i32(1, tokens, 128), i32(1, 8, tokens)


def gated_projection(rows, columns):
    """Two projections of 2048x3584 inputs to 3072 columns, combined on the last step."""

    def kernel(x, gate_weights, up_weights, out, gate, up):
        @pl.when(pl.program_id(2) == 0)
        def _():
            for total in (gate, up):
                total[...] = jnp.zeros_like(total)

        for total, weights in ((gate, gate_weights), (up, up_weights)):
            total[...] += jnp.dot(x[...], weights[...], preferred_element_type=jnp.float32)

        @pl.when(pl.program_id(2) == 6)
        def _():
            g, u = (total[...].astype(jnp.bfloat16).astype(jnp.float32) for total in (gate, up))
            opened = 4 * jnp.tanh(g / 4) * jax.nn.sigmoid(g)
            out[...] = (opened * (25 * jnp.tanh(u / 25))).astype(out.dtype)

    weights = pl.BlockSpec((512, columns), lambda i, j, k: (k, j))
    call = pl.pallas_call(
        kernel,
        bf16(2048, 3072),
        grid=(2048 // rows, 3072 // columns, 7),
        in_specs=[pl.BlockSpec((rows, 512), lambda i, j, k: (i, k)), weights, weights],
        out_specs=pl.BlockSpec((rows, columns), lambda i, j, k: (i, j)),
        scratch_shapes=[pltpu.VMEM((rows, columns), jnp.float32)] * 2,
    )
    return call, bf16(2048, 3584), bf16(3584, 3072), bf16(3584, 3072)


def splash_gradient(mask, heads, block):
    """The value and gradient of JAX's splash attention over a batch, with square blocks."""
    sizes = splash.BlockSizes(
        block_q=block,
        block_kv=block,
        block_q_dkv=block,
        block_kv_dkv=block,
        block_q_dq=block,
        block_kv_dq=block,
    )

    def loss(q, k, v):
        attend = splash.make_splash_mha_single_device(
            splash.MultiHeadMask([mask] * heads), block_sizes=sizes
        )
        return jax.vmap(attend)(q, k, v).astype(jnp.float32).sum()

    return jax.value_and_grad(loss, argnums=(0, 1, 2))


@reported(
    "Yog-Sothothftgn/tokamax-tpu-kernel-lab:05_ragged_dot_on_tpu/own_gateup_situ_pallas_kernel.py",
    "v6e",
    scoped_mib=50.0,
)
def two_accumulators_of_whole_rows():
    """Blocks of 1024x3072 with two accumulators exceed the default limit on VMEM."""
    return gated_projection(1024, 3072)


@reported(
    "Yog-Sothothftgn/tokamax-tpu-kernel-lab:05_ragged_dot_on_tpu/own_gateup_situ_pallas_kernel.py",
    "v6e",
    scoped_mib=46.0,
)
def two_accumulators_of_whole_columns():
    """Blocks of 2048x1536 with two accumulators exceed the default limit on VMEM."""
    return gated_projection(2048, 1536)


@reported("TryDotAtwo/TPUBeamSearch:docs/research/2026-09-16-response-stage-isolation-v5.md", "v5e")
def gather_across_two_registers():
    """A gather along lanes reads rows that span two registers."""

    def kernel(x, columns, y):
        y[...] = jnp.take_along_axis(x[...], columns[...], axis=1)

    return pl.pallas_call(kernel, i32(32, 128)), i32(32, 256), i32(32, 128)


@reported("allenwang2333/vllm-torchtpu:kernel_work/streamidx-topk/probes/bkvp-extended.md", "7x")
def scratch_beyond_vmem_under_a_higher_limit():
    """A scratch buffer of 80 MiB exceeds the chip's VMEM, though the limit is 100 MiB."""

    def kernel(cache, out, pages):
        pltpu.sync_copy(cache.at[0], pages.at[0, 0, pl.ds(0, 256)])
        out[...] = pages[0, 0, :256]

    call = pl.pallas_call(
        kernel,
        shaped(jnp.uint8, 256, 4, 256),
        in_specs=[IN_HBM],
        scratch_shapes=[pltpu.VMEM((2, 4, 40 * 256, 4, 256), jnp.uint8)],
        compiler_params=pltpu.CompilerParams(vmem_limit_bytes=100 << 20),
    )
    return call, shaped(jnp.uint8, 576, 256, 4, 256)


@reported("pytorch/helion#2616", "7x")
def copy_of_wide_rows_from_any_row():
    """A DMA of rows 256 wide starts at a row that is not known to be aligned."""

    def kernel(starts, x, y):
        pltpu.sync_copy(x.at[pl.ds(starts[0], 16)], y)

    return pl.pallas_call(kernel, f32(16, 256), in_specs=[IN_SMEM, IN_HBM]), i32(5), f32(1024, 256)


@reported("jax-ml/jax#37370", "7x")
def column_from_a_boolean_vector():
    """A vector of booleans cannot gain a minor axis."""

    def kernel(y):
        early = lax.iota(jnp.int32, 32) < 20
        y[...] = jnp.broadcast_to(early.reshape(32, 1).astype(jnp.float32), y.shape)

    return (pl.pallas_call(kernel, f32(32, 16)),)


@reported("pytorch/helion:test/test_pallas.py", "7x")
def scalar_from_any_lane():
    """An element of a short vector in VMEM is loaded at the program's index."""

    def kernel(biases, x, y):
        y[...] = x[...] + biases[pl.program_id(0)]

    return pl.pallas_call(kernel, f32(256), grid=(4,)), f32(4), f32(256)


@reported("openxla.org/xla/errors/error_2003", "v5e")
def load_of_32_lanes_from_any_quarter():
    """A load starts at a lane that is only known to be a multiple of 32."""

    def kernel(quarter, x, y):
        y[...] = x[0:1, pl.ds(quarter[0] * 32, 32)]

    return pl.pallas_call(kernel, f32(1, 32), in_specs=[IN_SMEM, IN_VMEM]), i32(1), f32(4, 256)


@reported("google/tunix:experimental/reported_issue.md", "v5p")
def splash_attention_with_wide_heads():
    """Splash attention with heads of 512 and blocks of 1024 exceeds the limit on VMEM."""
    keys = f32(2, 1, 2048, 512)
    return (
        splash_gradient(splash.CausalMask((2048, 2048)), 4, 1024),
        f32(2, 4, 2048, 512),
        keys,
        keys,
    )


@reported("pytorch/helion#3431", "7x")
def store_to_any_packed_row():
    """A store of bfloat16 goes to a second-minor index chosen at run time."""

    def kernel(head, x, y):
        y[:, head[0], :] = x[...]

    return (
        pl.pallas_call(kernel, bf16(64, 8, 32), in_specs=[IN_SMEM, IN_VMEM]),
        i32(1),
        bf16(64, 32),
    )


@reported("pytorch/helion#3086", "7x")
def scalar_from_any_row_of_a_wide_array():
    """One element is loaded from the second tile of a row chosen at run time."""

    def kernel(row, x, y):
        y[...] = x[...] + x[row[0], 255]

    return pl.pallas_call(kernel, f32(16, 256), in_specs=[IN_SMEM, IN_VMEM]), i32(1), f32(16, 256)


@reported("vllm-project/tpu-inference#3316", "7x")
def prefetched_table_beyond_smem():
    """A prefetched table of 64x4608 words exceeds SMEM."""

    def kernel(table, out):
        out[...] = jnp.full(out.shape, table[pl.program_id(0), 0])

    grid = pltpu.PrefetchScalarGridSpec(
        num_scalar_prefetch=1, grid=(64,), out_specs=pl.BlockSpec((8, 128), lambda i, table: (i, 0))
    )
    return pl.pallas_call(kernel, i32(512, 128), grid_spec=grid), i32(64, 4608)


@reported("vllm-project/tpu-inference@60007f9ec", "v6e", scoped_mib=42.25)
def attention_over_43008_keys():
    """Blocks of all keys and values exceed the default limit on VMEM."""
    return attention_over_all_keys(2, 43008, 72)


@reported("AI-Hypercomputer/maxtext:docs/moe_kernel_repro_results.md", "v5p", scoped_mib=18.0)
def grouped_matmul_in_float32():
    """Tiles of 512x1024x1024 in float32 exceed the default limit on VMEM."""

    def multiply(x, weights, sizes):
        return megablox.gmm(x, weights, sizes, jnp.float32, (512, 1024, 1024))

    return multiply, f32(16384, 2048), f32(8, 2048, 512), i32(8)


@reported("pytorch/helion@1ff57c92a", "7x")
def bfloat16_matmul_at_highest_precision():
    """A matmul of bfloat16 operands asks for float32 precision."""

    def kernel(x, y, z):
        z[...] = jnp.dot(x[...], y[...], precision="highest", preferred_element_type=jnp.float32)

    return pl.pallas_call(kernel, f32(128, 128)), bf16(128, 128), bf16(128, 128)


@reported("pytorch/helion:test/test_loops.py", "7x")
def loop_over_sixteen_lanes():
    """A loop loads and stores windows of 16 lanes, whose starts are not multiples of 128."""

    def kernel(x, y):
        @pl.loop(0, 8)
        def _(i):
            lanes = pl.ds(i * 16, 16)
            y[:, :, lanes] = jnp.sin(x[:, :, lanes])

    return pl.pallas_call(kernel, f32(4, 8, 128)), f32(4, 8, 128)


@reported("pytorch/helion#3087", "7x")
def load_of_any_packed_row():
    """A row of bfloat16 chosen at run time may be either half of a sublane."""

    def kernel(row, x, y):
        y[...] = x[row[0], :]

    return pl.pallas_call(kernel, bf16(64), in_specs=[IN_SMEM, IN_VMEM]), i32(1), bf16(4, 64)


@reported("jax-ml/jax#29520", "v6e")
def strided_load_of_wide_rows():
    """A strided load reads a buffer whose rows are not 128 wide."""

    def kernel(x, y):
        y[...] = x[pl.ds(0, 8, stride=2), :]

    return pl.pallas_call(kernel, f32(8, 256)), f32(16, 256)


@reported("ayaka14732/pallas-tpu-tutorial:chapter01/07_elementwise/README.md", "v4")
def maximum_of_unsigned_vectors():
    """There is no maximum of unsigned vectors."""

    def kernel(x, y, z):
        z[...] = jnp.maximum(x[...], y[...])

    x = shaped(jnp.uint32, 8, 128)
    return pl.pallas_call(kernel, x), x, x


@reported(
    "geeningwang/sglang-jax:docs/tpu7tests/mimo_v2_flash_optimization/opt_e_speculative/results.md",
    "7x",
)
def copy_of_the_remaining_rows():
    """A DMA's number of rows is a minimum that is not known to be a multiple of 8."""

    def kernel(length, mask, y):
        rows = pl.ds(0, jnp.minimum(256, length[0] - 256 * pl.program_id(0)))
        pltpu.sync_copy(mask.at[rows], y.at[rows])

    call = pl.pallas_call(kernel, i32(256, 256), grid=(2,), in_specs=[IN_SMEM, IN_HBM])
    return call, i32(1), i32(272, 256)


@reported("sii-xinglong/Glaucis:AGENT.md", "7x")
def mixed_matmul_at_highest_precision():
    """A matmul with a bfloat16 left operand asks for float32 precision."""

    def kernel(x, y, z):
        z[...] = lax.dot(x[...], y[...], precision="highest", preferred_element_type=jnp.float32)

    return pl.pallas_call(kernel, f32(64, 256)), bf16(64, 256), f32(256, 256)


@reported("ayaka14732/pallas-tpu-tutorial:chapter01/09_gather_scatter/README.md", "v4")
def gather_across_sublanes():
    """This generation cannot gather along the second-minor axis."""

    def kernel(x, rows, y):
        y[...] = jnp.take_along_axis(x[...], rows[...], axis=0)

    return pl.pallas_call(kernel, f32(8, 128)), f32(8, 128), i32(8, 128)


@reported("vllm-project/tpu-inference#3407", "v6e", scoped_mib=37.22)
def attention_over_25344_keys():
    """Blocks of all keys and values, with their scores, exceed the default limit on VMEM."""
    return attention_over_all_keys(16, 25344, 80)


@reported(
    "allenwang2333/vllm-torchtpu:kernel_work/streamindex_topk/variants/narrow-record/RESULTS.md",
    "7x",
)
def copy_of_any_row_of_bytes():
    """A DMA takes one row of 1024 bytes, at an index chosen at run time."""

    def kernel(page, scales, y):
        pltpu.sync_copy(scales.at[pl.ds(page[0], 1)], y)

    call = pl.pallas_call(kernel, shaped(jnp.uint8, 1, 1024), in_specs=[IN_SMEM, IN_HBM])
    return call, i32(1), shaped(jnp.uint8, 576, 1024)


@reported("pytorch/helion#3204", "7x")
def load_of_float16():
    """Vectors of float16 cannot be loaded."""

    def kernel(x, y):
        y[...] = x[...].astype(jnp.float32)

    return pl.pallas_call(kernel, f32(1, 1024, 256)), shaped(jnp.float16, 1, 1024, 256)


@reported("vorushin/tpuchat:LOG.md", "v6e", scoped_mib=34.08)
def splash_attention_in_one_block():
    """Splash attention with a sliding window and blocks of 2048 exceeds the limit on VMEM."""
    square = (2048, 2048)
    mask = splash.CausalMask(square) & splash.LocalMask(square, (1024, 1024), 0)
    x = bf16(4, 8, 2048, 128)
    return splash_gradient(mask, 8, 2048), x, x, x


@reported("sgl-project/sglang-jax@294b08e59", "v6e")
def copy_of_a_sequences_mask_rows():
    """A DMA takes as many rows as a sequence has, which may not fill whole tiles."""

    def kernel(lengths, mask, y):
        rows = pl.ds(0, jnp.minimum(lengths[0], 512))
        pltpu.sync_copy(mask.at[rows], y.at[rows])

    return pl.pallas_call(kernel, i32(512, 256), in_specs=[IN_SMEM, IN_HBM]), i32(8), i32(2048, 256)


# The reports from here on were set aside until the rules had been written.


@reported(
    "allenwang2333/vllm-torchtpu:kernel_work/streamidx-topk/variants/kv-scatter/RESULTS.md", "7x"
)
def strided_load_of_bytes():
    """A strided load takes every other row of 8-bit data."""

    def kernel(slot, x, y):
        y[...] = x[slot[0], 0, :, pl.ds(0, 4, stride=2), :]

    call = pl.pallas_call(kernel, shaped(jnp.uint8, 512, 4, 128), in_specs=[IN_SMEM, IN_VMEM])
    return call, i32(1), shaped(jnp.uint8, 2, 4, 512, 8, 128)


@reported(
    "denis-mil/gemma3-tpu-pallas:docs/measurements/0001-fused-gated-mlp-on-v5e.md",
    "v5e",
    scoped_mib=22.5,
)
def gated_mlp_with_wide_hidden_blocks():
    """Three double-buffered weight blocks of 1152x768 exceed the default limit on VMEM."""

    def kernel(x, gate, up, down, out):
        @pl.when(pl.program_id(1) == 0)
        def _():
            out[...] = jnp.zeros_like(out)

        hidden = jax.nn.gelu(x[...] @ gate[...]) * (x[...] @ up[...])
        out[...] += hidden @ down[...]

    tokens = pl.BlockSpec((128, 1152), lambda i, j: (i, 0))
    widening = pl.BlockSpec((1152, 768), lambda i, j: (0, j))
    narrowing = pl.BlockSpec((768, 1152), lambda i, j: (j, 0))
    call = pl.pallas_call(
        kernel,
        f32(256, 1152),
        grid=(2, 9),
        in_specs=[tokens, widening, widening, narrowing],
        out_specs=tokens,
    )
    return call, f32(256, 1152), f32(1152, 6912), f32(1152, 6912), f32(6912, 1152)


@reported(
    "allenwang2333/vllm-torchtpu:"
    "kernel_work/streamidx-topk/variants/option-c-head-major/RESULTS.md",
    "7x",
)
def copy_of_any_number_of_packed_rows():
    """A DMA of 8-bit floats takes a number of second-minor rows chosen at run time."""

    def kernel(tokens, x, y):
        rows = pl.ds(0, jnp.minimum(tokens[0], 128))
        pltpu.sync_copy(x.at[:, rows], y.at[:, rows])

    call = pl.pallas_call(
        kernel, shaped(jnp.float8_e4m3fn, 32, 128, 128), in_specs=[IN_SMEM, IN_HBM]
    )
    return call, i32(1), shaped(jnp.float8_e4m3fn, 32, 1024, 128)


@reported("TryDotAtwo/TPUBeamSearch:docs/research/2026-09-06-final-v2-results.md", "v5e")
def copy_of_any_row_of_128_bytes():
    """A DMA takes one packed row of an array one tile wide, at an index chosen at run time."""

    def kernel(parent, records, y):
        pltpu.sync_copy(records.at[pl.ds(parent[0], 1)], y)

    call = pl.pallas_call(kernel, shaped(jnp.uint8, 1, 128), in_specs=[IN_SMEM, IN_HBM])
    return call, i32(1), shaped(jnp.uint8, 7, 128)


@reported("keras-team/keras-io#2284", "v5e")
def matmul_with_whole_contraction():
    """Two double-buffered operands of 128x8192 and the result exceed the limit on VMEM."""

    def kernel(x, y, z):
        z[...] = jax.nn.relu(x[...] @ y[...])

    x = f32(8192, 8192)
    call = pl.pallas_call(
        kernel,
        x,
        grid=(64, 64),
        in_specs=[
            pl.BlockSpec((128, 8192), lambda i, j: (i, 0)),
            pl.BlockSpec((8192, 128), lambda i, j: (0, j)),
        ],
        out_specs=pl.BlockSpec((128, 128), lambda i, j: (i, j)),
    )
    return call, x, x


@reported("AI-Hypercomputer/maxtext#4929", "v5p")
def prefetched_mask_index_beyond_smem():
    """A prefetched operand of 2 MiB exceeds SMEM."""

    def kernel(following, out):
        block = following[0, pl.program_id(0), 0].astype(jnp.int32)
        out[...] = jnp.full(out.shape, block)

    grid = pltpu.PrefetchScalarGridSpec(
        num_scalar_prefetch=1,
        grid=(1024,),
        out_specs=pl.BlockSpec((8, 128), lambda i, following: (i, 0)),
    )
    return pl.pallas_call(kernel, i32(8192, 128), grid_spec=grid), shaped(jnp.int16, 1, 1024, 1024)


@reported("ayaka14732/pallas-tpu-tutorial:chapter01/08_scalar_control_flow/README.md", "v4")
def load_of_wide_rows_from_any_row():
    """Eight rows of an array two tiles wide are loaded from a row not known to be aligned."""

    def kernel(start, x, y):
        y[...] = x[pl.ds(start[0], 8)]

    return pl.pallas_call(kernel, f32(8, 256), in_specs=[IN_SMEM, IN_VMEM]), i32(2), f32(64, 256)


@reported("ayaka14732/pallas-tpu-tutorial:chapter01/08_scalar_control_flow/README.md", "v4")
def scratch_of_all_smem():
    """A scratch buffer of 1 MiB leaves no SMEM for the runtime's own words."""

    def kernel(x, y, words):
        words[262143] = x[0]
        y[...] = jnp.full(y.shape, words[262143])

    call = pl.pallas_call(
        kernel, f32(8, 128), in_specs=[IN_SMEM], scratch_shapes=[pltpu.SMEM((262144,), jnp.float32)]
    )
    return call, f32(2)


@reported("vllm-project/tpu-inference@2e41d7859", "7x")
def copy_of_any_element_of_a_vector():
    """A DMA takes one element of a vector in HBM, at an index chosen at run time."""

    def kernel(group, scales, y):
        pltpu.sync_copy(scales.at[pl.ds(group[0], 1)], y)

    return pl.pallas_call(kernel, f32(1), in_specs=[IN_SMEM, IN_HBM]), i32(1), f32(4)


@reported("ayaka14732/pallas-tpu-tutorial:chapter01/04_local_dma/README.md", "v4")
def copy_of_nine_wide_rows():
    """A DMA takes nine rows of an array that is two tiles wide."""

    def kernel(x, y):
        pltpu.sync_copy(x.at[8:17], y)

    return pl.pallas_call(kernel, f32(9, 256), in_specs=[IN_HBM]), f32(64, 256)


@reported("ayaka14732/pallas-tpu-tutorial:chapter01/04_local_dma/README.md", "v4")
def copy_of_wide_rows_from_row_three():
    """A DMA starts inside a tile of an array that is two tiles wide."""

    def kernel(x, y):
        pltpu.sync_copy(x.at[3:11], y)

    return pl.pallas_call(kernel, f32(8, 256), in_specs=[IN_HBM]), f32(64, 256)


@reported("ayaka14732/pallas-tpu-tutorial:chapter01/04_local_dma/README.md", "v4", scoped_mib=17.0)
def scratch_beyond_vmem():
    """A scratch buffer of 17 MiB exceeds the chip's VMEM."""

    def kernel(x, y, scratch):
        end = scratch.at[pl.ds(34808, 8)]
        pltpu.sync_copy(x, end)
        end[...] *= 2
        pltpu.sync_copy(end, y)

    call = pl.pallas_call(
        kernel,
        f32(8, 128),
        in_specs=[IN_HBM],
        out_specs=IN_HBM,
        scratch_shapes=[pltpu.VMEM((34816, 128), jnp.float32)],
    )
    return call, f32(8, 128)


@reported("vllm-project/tpu-inference#2458", "v6e")
def attention_over_37888_keys():
    """Blocks of all keys and values exceed the default limit on VMEM."""
    return attention_over_all_keys(2, 37888, 72)


@reported("vllm-project/tpu-inference#3194", "7x", scoped_mib=33.56)
def transpose_of_large_blocks():
    """Swapping the major axes of 8 MiB blocks exceeds the default limit on VMEM."""

    def kernel(x, y):
        y[...] = jnp.swapaxes(x[...], 0, 1)

    call = pl.pallas_call(
        kernel,
        bf16(128, 384, 512),
        grid=(3, 2),
        in_specs=[pl.BlockSpec((128, 64, 512), lambda i, j: (i, j, 0))],
        out_specs=pl.BlockSpec((64, 128, 512), lambda i, j: (j, i, 0)),
    )
    return call, bf16(384, 128, 512)


@reported("pytorch/helion:test/test_views.py", "7x")
def vector_reshaped_to_pairs():
    """A vector cannot be reshaped into rows of two."""

    def kernel(x, y):
        y[...] = x[...].reshape(512, 2)

    return pl.pallas_call(kernel, f32(512, 2)), f32(1024)
