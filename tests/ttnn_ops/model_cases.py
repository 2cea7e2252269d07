"""Further calls, as models make them: with program configs, small tiles and fused ops."""

import dataclasses

import torch
import ttnn
from cases import (
    ANY,
    BLOCKS,
    BY_ROWS,
    CONVOLUTION,
    FLOAT,
    HEADS,
    HEIGHT,
    INTEGER,
    LEFT,
    POSITIVE,
    PRECISE,
    RIGHT,
    ROW,
    ROWS,
    TALL,
    WHOLE,
    WIDE,
    WINDOW,
    Input,
    add,
    attend,
    layer_norm,
    on_image,
    rms_norm,
    same,
    softmax,
)
from torch.nn import functional


def retiled(x, rows, columns=32):
    return ttnn.from_torch(
        ttnn.to_torch(x), layout=x.layout, tile=ttnn.Tile((rows, columns)), device=x.device()
    )


def small_matmul(rows):
    config = ttnn.MatmulMultiCoreReuseProgramConfig(
        compute_with_storage_grid_size=(1, 1),
        in0_block_w=2,
        out_subblock_h=1,
        out_subblock_w=2,
        per_core_M=32 // rows,
        per_core_N=2,
    )
    return lambda a, b: ttnn.matmul(
        retiled(a, rows), b, program_config=config, output_tile=ttnn.Tile((rows, 32))
    )


for height in (16, 8, 1):
    add(
        "matmul",
        (Input((1, 1, 32, 64)), Input((1, 1, 64, 64))),
        call=small_matmul(height),
        reference=torch.matmul,
        variant=f"tiles_of_{height}",
        tolerance=0.04,
    )
add(
    "matmul",
    (LEFT, RIGHT),
    core_grid=ttnn.CoreGrid(y=2, x=3),
    activation="gelu",
    dtype=ttnn.bfloat8_b,
    reference=lambda a, b: functional.gelu(a @ b),
    variant="fused",
    tolerance=0.05,
)
add(
    "matmul",
    (Input((32, 2048)), Input((2048, 256), dtype=ttnn.bfloat8_b)),
    compute_kernel_config=ttnn.WormholeComputeKernelConfig(
        math_fidelity=ttnn.MathFidelity.HiFi2, fp32_dest_acc_en=True, packer_l1_acc=True
    ),
    reference=torch.matmul,
    variant="deep",
)
add("matmul", (LEFT, LEFT), transpose_a=True, reference=lambda a, b: a.mT @ b, variant="left")
add(
    "addmm",
    (Input((64, 64)),) * 3,
    reference=torch.addmm,
)

LONG = Input((1, 1, 32, 8192))
add("softmax", LONG, dim=-1, reference=softmax, variant="long", tolerance=0.08)
add("softmax", FLOAT, dim=-1, compute_kernel_config=PRECISE, reference=softmax, variant="f32")
add("softmax", HEADS, dim=1, reference=lambda x: softmax(x, 1), variant="heads", tolerance=0.04)
add(
    "scale_mask_softmax",
    (ANY, Input((1, 1, 1, 64))),
    call=lambda x, mask: ttnn.scale_mask_softmax(x, 0.5, mask),
    reference=lambda x, mask: softmax(0.5 * x + mask),
    tolerance=0.04,
)
add("layer_norm", LONG, reference=layer_norm, variant="long", tolerance=0.05)
add("layer_norm", FLOAT, compute_kernel_config=PRECISE, reference=layer_norm, variant="f32")
add(
    "layer_norm",
    ANY,
    call=lambda x: ttnn.layer_norm(
        x,
        program_config=ttnn.LayerNormDefaultProgramConfig(use_welford=True),
        recip_tensor=ttnn.create_layer_norm_reciprocals(
            x.device(), ttnn.num_cores_to_corerangeset(64, ttnn.CoreCoord(8, 8), True), 64
        ),
    ),
    reference=layer_norm,
    variant="welford",
)
add(
    "rms_norm",
    (ANY, ANY, ROW),
    call=lambda x, y, w: ttnn.rms_norm(x, residual_input_tensor=y, weight=w),
    reference=lambda x, y, w: rms_norm(x + y, w),
    variant="residual",
)
add(
    "batch_norm",
    Input((2, 4, 32, 32)),
    training=True,
    reference=lambda x: functional.batch_norm(x, None, None, training=True),
    tolerance=0.04,
)
add(
    "group_norm",
    Input((1, 1, 256, 64)),
    num_groups=2,
    core_grid=ttnn.CoreGrid(y=1, x=1),
    inplace=False,
    reference=lambda x: functional.group_norm(x[0].mT, 2).mT[None],
    tolerance=0.04,
)

add(
    "transformer.scaled_dot_product_attention",
    (Input((1, 4, 256, 128)), *[Input((1, 2, 256, 128), dtype=ttnn.bfloat8_b)] * 2),
    program_config=ttnn.SDPAProgramConfig(
        compute_with_storage_grid_size=(4, 2), q_chunk_size=64, k_chunk_size=128
    ),
    compute_kernel_config=PRECISE,
    reference=lambda q, k, v: attend(q, k, v, is_causal=True, enable_gqa=True),
    variant="grouped",
    tolerance=0.05,
)
add(
    "transformer.scaled_dot_product_attention",
    (HEADS, HEADS, HEADS, Input((1, 1, 128, 128))),
    call=lambda q, k, v, mask: ttnn.transformer.scaled_dot_product_attention(
        q, k, v, attn_mask=mask, is_causal=False
    ),
    reference=lambda q, k, v, mask: attend(q, k, v, attn_mask=mask),
    variant="masked",
    tolerance=0.05,
)
add(
    "transformer.scaled_dot_product_attention_decode",
    (Input((1, 1, 8, 128)), *[Input((1, 2, 512, 128))] * 2),
    cur_pos=[300],
    reference=lambda q, k, v: attend(
        q[0, :, :, None], k[:, :, :301], v[:, :, :301], enable_gqa=True
    ),
    variant="grouped",
    tolerance=0.05,
)
add(
    "experimental.nlp_create_qkv_heads",
    Input((1, 1, 64, 256)),
    call=lambda x: ttnn.experimental.nlp_create_qkv_heads(
        x, num_heads=2, num_kv_heads=1, transpose_k_heads=True
    )[1],
    reference=lambda x: x[..., 128:192].mT,
    tolerance=0,
)
add(
    "experimental.nlp_concat_heads",
    HEADS,
    reference=lambda x: x.transpose(1, 2).flatten(2),
    tolerance=0,
)
add(
    "experimental.rotary_embedding_llama",
    (HEADS, Input((1, 1, 128, 64)), Input((1, 1, 128, 64)), Input((1, 1, 32, 32))),
    reference=lambda x, cos, sin, turn: x * cos + x @ torch.block_diag(*[turn[0, 0]] * 2) * sin,
    tolerance=0.04,
)
add(
    "fill_cache",
    (Input((2, 2, 128, 64)), HEADS),
    1,
    reference=lambda cache, x: torch.cat((cache[:1], x)),
    tolerance=0,
)
add(
    "update_cache",
    (Input((32, 1, 64, 64)), Input((1, 1, 32, 64))),
    5,
    reference=lambda cache, x: torch.cat((cache[:, :, :5], x.transpose(0, 2), cache[:, :, 6:]), 2),
    tolerance=0,
)
add("swiglu", ANY, reference=lambda x: x[..., :32] * functional.silu(x[..., 32:]))
add(
    "multiply",
    (ANY, ANY),
    input_tensor_a_activations=[ttnn.UnaryOpType.SILU],
    reference=lambda a, b: functional.silu(a) * b,
    variant="gated",
)
add("add", (BY_ROWS, BY_ROWS), reference=torch.add, variant="rows")
add("add", (BLOCKS, ANY), reference=torch.add, variant="mixed")
add("add", (dataclasses.replace(ANY, dtype=ttnn.bfloat8_b), ANY), reference=torch.add, variant="b8")
add("sum", INTEGER, dim=-1, reference=lambda x: x.sum(-1), variant="i32", tolerance=0)
add("mean", POSITIVE, dim=(2, 3), reference=lambda x: x.mean((2, 3)), variant="plane")
add("max", WIDE, dim=-2, reference=lambda x: x.amax(-2), variant="wide", tolerance=0)
add("cumprod", Input(low=0.9, high=1.1), dim=-1, reference=lambda x: x.cumprod(-1), tolerance=0.04)
add(
    "argmax",
    Input((1, 1, 4, 4096), layout=ROWS, dtype=ttnn.float32),
    dim=-1,
    reference=lambda x: x.argmax(-1),
    variant="long",
    tolerance=0,
)
add(
    "topk",
    LONG,
    call=lambda x: ttnn.topk(x, 32)[0],
    reference=lambda x: x.topk(32)[0],
    variant="long",
    tolerance=0,
)
add(
    "scatter",
    (ANY, Input((1, 1, 128, 1), 0, 64, ttnn.int32), Input((1, 1, 128, 1))),
    call=lambda x, index, source: ttnn.scatter(x, -1, index, source),
    reference=lambda x, index, source: x.scatter(-1, index.long(), source),
    tolerance=0,
)
add(
    "stack",
    (ANY, ANY),
    call=lambda *parts: ttnn.stack(list(parts), 1),
    reference=lambda *parts: torch.stack(parts, 1),
    tolerance=0,
)
add("slice", ANY, call=lambda x: x[..., ::2], reference=lambda x: x[..., ::2], variant="strided")
add(
    "permute",
    Input((2, 3, 4, 33, 17)),
    (4, 2, 0, 1, 3),
    reference=lambda x: x.permute(4, 2, 0, 1, 3),
    variant="five",
    tolerance=0,
)
add("transpose", INTEGER, -2, -1, reference=lambda x: x.mT, variant="i32", tolerance=0)
add("untilize", Input((1, 1, 32, 4000)), reference=same, variant="long", tolerance=0)
add("untilize", INTEGER, reference=same, variant="i32", tolerance=0)
add("tilize", dataclasses.replace(INTEGER, layout=ROWS), reference=same, variant="i32", tolerance=0)
add(
    "typecast", Input(low=0, high=200, dtype=ttnn.uint8), ttnn.float32, reference=same, variant="u8"
)
add("reshard", TALL, BLOCKS.memory(), reference=same, tolerance=0)
add("zeros_like", ANY, call=lambda x: ttnn.zeros_like(x) + x, reference=same)
add(
    "quantize",
    (WHOLE,),
    call=lambda x: ttnn.dequantize(ttnn.quantize(x, 0.5, 3), 0.5, 3),
    reference=same,
)
add(
    "rand",
    ANY,
    call=lambda x: ttnn.mean(ttnn.rand(x.shape, device=x.device())),
    reference=lambda x: torch.tensor(0.5),
    tolerance=0.05,
)
add(
    "embedding_bw",
    (Input((1, 1, 1, 32), 0, 64, ttnn.uint32, ROWS), Input((64, 64)), Input((1, 1, 32, 64))),
    reference=lambda i, table, g: torch.zeros_like(table).index_add(0, i.flatten(), g[0, 0]),
)
add(
    "gelu_bw",
    (ANY, ANY),
    call=lambda g, x: ttnn.gelu_bw(g, x)[0],
    reference=torch.ops.aten.gelu_backward,
)


def convolve(function, shape, **options):
    def call(x, weights, bias):
        return function(
            input_tensor=x,
            weight_tensor=ttnn.from_device(weights),
            bias_tensor=ttnn.from_device(bias),
            device=x.device(),
            kernel_size=shape[2:],
            **CONVOLUTION,
            **options,
        )

    return call


IMAGE = Input((1, 1, 256, 32), layout=ROWS)
WIDTH_SHARDS = ttnn.Conv2dConfig(shard_layout=ttnn.TensorMemoryLayout.WIDTH_SHARDED)
for op, variant, shape, options in (
    ("conv2d", "strided", (64, 32, 5, 5), {"stride": (2, 2), "padding": (2, 2)}),
    ("conv2d", "pointwise", (64, 32, 1, 1), {}),
    ("conv2d", "grouped", (64, 1, 3, 3), {"groups": 32, "dilation": (2, 2)}),
    ("conv2d", "width", (64, 32, 3, 3), {"conv_config": WIDTH_SHARDS}),
    ("conv_transpose2d", "", (32, 64, 3, 3), {"stride": (2, 2)}),
):
    plain = {name: value for name, value in options.items() if name != "conv_config"}
    add(
        op,
        (IMAGE, Input(shape, layout=ROWS), Input((1, 1, 1, 64), layout=ROWS)),
        call=convolve(getattr(ttnn, op), shape, **options),
        reference=on_image(
            lambda x, w, b, op=op, plain=plain: getattr(functional, op)(x, w, b.flatten(), **plain)
        ),
        variant=variant,
        tolerance=0.05,
    )
add(
    "max_pool2d",
    IMAGE,
    dilation=[1, 1],
    reference=on_image(lambda x: functional.max_pool2d(x, 9, 2, 4)),
    variant="large",
    tolerance=0,
    **WINDOW | {"kernel_size": [9, 9], "padding": [4, 4]},
)
add(
    "upsample",
    Input((1, 8, 8, 32), layout=ROWS, shards=(HEIGHT, 1, 4)),
    2,
    mode="bilinear",
    reference=lambda x: functional.interpolate(
        x.permute(0, 3, 1, 2), scale_factor=2, mode="bilinear"
    ).permute(0, 2, 3, 1),
    variant="bilinear",
)
