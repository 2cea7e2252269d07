"""Calls of ttnn's ops, each with its inputs and a reference that runs on the host."""

import dataclasses
import functools

import torch
import ttnn
from torch.nn import functional

TILE, ROWS = ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT
HEIGHT, WIDTH, BLOCK = ttnn.ShardStrategy.HEIGHT, ttnn.ShardStrategy.WIDTH, ttnn.ShardStrategy.BLOCK
SHAPE = (1, 1, 128, 64)


@dataclasses.dataclass(frozen=True)
class Input:
    shape: tuple = SHAPE
    low: float = -2
    high: float = 2
    dtype: object = ttnn.bfloat16
    layout: object = TILE
    is_whole: bool = False
    shards: object = None  # a strategy, and the rows and columns of cores

    def draw(self):
        if self.dtype in (ttnn.int32, ttnn.uint32, ttnn.uint16, ttnn.uint8):
            return torch.randint(int(self.low), int(self.high), self.shape, dtype=torch.int32)
        values = torch.rand(self.shape) * (self.high - self.low) + self.low
        values = values.round() + 0.0 if self.is_whole else values
        return values if self.dtype == ttnn.float32 else values.bfloat16().float()

    def memory(self):
        return self.shards and sharded(self.shape, *self.shards)

    def put(self, values, device):
        return ttnn.from_torch(
            values, self.dtype, layout=self.layout, device=device, memory_config=self.memory()
        )


@dataclasses.dataclass(frozen=True)
class Case:
    op: str
    variant: str
    inputs: tuple
    call: object
    reference: object
    tolerance: float  # of the error's norm, as a share of the reference's


CASES = []


def sharded(shape, strategy, rows, columns):
    return ttnn.create_sharded_memory_config(shape, ttnn.CoreGrid(y=rows, x=columns), strategy)


def add(op, inputs, *args, call=None, reference=None, variant="", tolerance=0.02, **kwargs):
    """By default it passes the inputs and `args` to the op, and to its golden function."""
    function = functools.reduce(getattr, op.split("."), ttnn)

    def plain(*tensors):
        return function(*tensors, *args, **kwargs)

    def golden(*tensors):
        return ttnn.get_golden_function(function)(*tensors, *args, **kwargs)

    inputs = (inputs,) if isinstance(inputs, Input) else tuple(inputs)
    CASES.append(Case(op, variant, inputs, call or plain, reference or golden, tolerance))


def each(ops, inputs, *args, **kwargs):
    for op in ops.split():
        add(op, inputs, *args, **kwargs)


def same(x):
    return x


ANY = Input()
POSITIVE = Input(low=0.25, high=4)
UNIT = Input(low=-0.9, high=0.9)
WHOLE = Input(is_whole=True)
FLOAT = Input(dtype=ttnn.float32)
INTEGER = Input(low=-1000, high=1000, dtype=ttnn.int32)
NATURAL = Input(low=1, high=12, dtype=ttnn.int32)
BY_ROWS = Input(layout=ROWS)
TALL = Input(shards=(HEIGHT, 1, 4))
WIDE = Input((1, 1, 32, 128), shards=(WIDTH, 1, 4))
BLOCKS = Input(shards=(BLOCK, 2, 2))
TALL_ROWS = Input(layout=ROWS, shards=(HEIGHT, 1, 4))
PRECISE = ttnn.WormholeComputeKernelConfig(
    math_fidelity=ttnn.MathFidelity.HiFi4, math_approx_mode=False, fp32_dest_acc_en=True
)

# Layouts and types.

add("tilize", BY_ROWS, reference=same, tolerance=0)
add("tilize", TALL_ROWS, reference=same, variant="sharded", tolerance=0)
add("tilize", Input(dtype=ttnn.float32, layout=ROWS), reference=same, variant="f32", tolerance=1e-3)
add("tilize_with_zero_padding", Input((1, 1, 50, 40), layout=ROWS), reference=same, tolerance=0)
add("untilize", ANY, reference=same, tolerance=0)
add("untilize", TALL, reference=same, variant="sharded", tolerance=0)
add("untilize", Input((1, 1, 32, 640)), reference=same, variant="wide", tolerance=0)
add("untilize", INTEGER, reference=same, variant="i32", tolerance=0)
add("untilize_with_unpadding", ANY, [0, 0, 99, 39], reference=lambda x: x[..., :100, :40])
add("to_layout", Input((3, 45, 70), layout=ROWS), TILE, reference=same, tolerance=0)
add("to_memory_config", ANY, sharded(SHAPE, HEIGHT, 1, 4), reference=same, tolerance=0)
add("to_memory_config", TALL, sharded(SHAPE, BLOCK, 2, 2), reference=same, variant="reshard")
add("sharded_to_interleaved", BLOCKS, reference=same, tolerance=0)
add("clone", ANY, reference=same, tolerance=0)
add("typecast", ANY, ttnn.float32, reference=same, tolerance=0)
add("typecast", FLOAT, ttnn.bfloat16, reference=same, variant="bf16", tolerance=3e-3)
add("typecast", ANY, ttnn.bfloat8_b, reference=same, variant="bfp8", tolerance=0.01)
add("typecast", ANY, ttnn.bfloat4_b, reference=same, variant="bfp4", tolerance=0.2)
add("typecast", Input(low=-99, high=99), ttnn.int32, reference=torch.trunc, variant="i32")
add("typecast", INTEGER, ttnn.float32, reference=same, variant="from_i32", tolerance=0)
add("typecast", Input(low=0, high=200, is_whole=True), ttnn.uint16, reference=same, variant="u16")
add("typecast", TALL, ttnn.float32, reference=same, variant="sharded", tolerance=0)

# Unary.

each(
    "abs neg relu relu6 exp exp2 expm1 sigmoid tanh gelu silu sin cos atan erf erfc square sign "
    "floor ceil trunc frac round hardsigmoid hardswish hardtanh softsign softplus mish selu celu "
    "log_sigmoid sinh cosh asinh cbrt tanhshrink i0 i1 identity deg2rad rad2deg signbit",
    ANY,
)
each("sqrt rsqrt reciprocal log log2 log10 log1p lgamma", POSITIVE)
each("asin acos atanh erfinv tan", UNIT)
each("acosh digamma", Input(low=1.5, high=8))
each("eqz nez gtz ltz gez lez logical_not", WHOLE, tolerance=0)
each("isfinite isnan isinf", ANY, tolerance=0)
each("exp gelu relu", TALL, variant="sharded")
each("exp log tanh sigmoid", Input(low=0.25, high=4, dtype=ttnn.float32), variant="f32")
each("exp gelu", ANY, variant="fast", tolerance=0.05, fast_and_approximate_mode=True)
add("leaky_relu", ANY, 0.1, reference=lambda x: functional.leaky_relu(x, 0.1))
add("elu", ANY, alpha=0.5, reference=lambda x: functional.elu(x, 0.5))
add("clamp", ANY, -1.0, 0.5, reference=lambda x: x.clamp(-1, 0.5), tolerance=0)
add("pow", POSITIVE, 2.5, reference=lambda x: x**2.5)
add("heaviside", WHOLE, 0.5, reference=lambda x: torch.heaviside(x, torch.tensor(0.5)))
add("threshold", ANY, 0.5, 3.0, reference=lambda x: functional.threshold(x, 0.5, 3.0))
add("fill", ANY, 3.0, reference=lambda x: torch.full_like(x, 3.0), tolerance=0)
add("bitwise_not", INTEGER, reference=torch.bitwise_not, tolerance=0)
each("tril triu", ANY, tolerance=0)

# Binary and ternary.

each("add subtract multiply rsub maximum minimum squared_difference logaddexp hypot", (ANY, ANY))
each("divide atan2 xlogy", (ANY, POSITIVE))
each("remainder fmod", (Input(low=1, high=50, is_whole=True), Input(low=2, high=9, is_whole=True)))
each("eq ne lt le gt ge logical_and logical_or logical_xor", (WHOLE, WHOLE), tolerance=0)
each("bitwise_and bitwise_or bitwise_xor", (INTEGER, INTEGER), tolerance=0)
each("bitwise_left_shift bitwise_right_shift gcd", (INTEGER, NATURAL), tolerance=0)
each("add multiply", (INTEGER, INTEGER), variant="i32", tolerance=0)
each("add multiply", (FLOAT, FLOAT), variant="f32", tolerance=1e-6)
each("add multiply", ANY, 1.5, variant="scalar")
for name, shape in {"row": (1, 1, 1, 64), "column": (1, 1, 128, 1), "one": (1, 1, 1, 1)}.items():
    each("add multiply", (ANY, Input(shape)), variant=name)
add("subtract", (Input((2, 3, 40, 50)), Input((1, 3, 1, 50))), variant="odd")
add("add", (Input(dtype=ttnn.bfloat8_b),) * 2, variant="bfp8")
for name, both in {"height": TALL, "width": WIDE, "block": BLOCKS}.items():
    add("add", (both, both), variant=f"sharded_{name}")
add("multiply", (TALL, Input((1, 1, 1, 64))), variant="sharded_row")
add("where", (WHOLE, ANY, ANY), reference=lambda c, a, b: torch.where(c != 0, a, b), tolerance=0)
add("lerp", (ANY, ANY, UNIT))
add("addcmul", (ANY, ANY, ANY), value=0.5)
add("mac", (ANY, ANY, ANY))

# Reductions.

for dim in (-1, -2):
    for op, reduce in {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}.items():
        along = functools.partial(reduce, dim=dim, keepdim=True)
        add(op, ANY, dim=dim, keepdim=True, reference=along, variant=f"dim{dim}")
add("sum", POSITIVE, reference=torch.sum, variant="all")
add("sum", Input((4, 3, 40, 50)), dim=0, reference=lambda x: x.sum(0), variant="batch")
add("sum", Input((2, 45, 70)), dim=-1, reference=lambda x: x.sum(-1), variant="odd")
add("sum", FLOAT, dim=-1, reference=lambda x: x.sum(-1), variant="f32", tolerance=2e-3)
add("sum", TALL, dim=-1, reference=lambda x: x.sum(-1), variant="sharded")
add("mean", WIDE, dim=-2, reference=lambda x: x.mean(-2), variant="sharded")
add("min", ANY, dim=-1, reference=lambda x: x.amin(-1), tolerance=0)
add("var", ANY, dim=-1, reference=lambda x: x.var(-1))
add("std", ANY, dim=-1, reference=lambda x: x.std(-1))
add("prod", Input((4, 1, 32, 32)), dim=0, reference=lambda x: x.prod(0))
add("argmax", BY_ROWS, dim=-1, reference=lambda x: x.argmax(-1), tolerance=0)
add("cumsum", POSITIVE, dim=-1, reference=lambda x: x.cumsum(-1))
add("topk", ANY, call=lambda x: ttnn.topk(x, 32)[0], reference=lambda x: x.topk(32)[0], tolerance=0)
add("sort", ANY, call=lambda x: ttnn.sort(x)[0], reference=lambda x: x.sort()[0], tolerance=0)

# Products.

LEFT, RIGHT = Input((1, 1, 128, 256)), Input((1, 1, 256, 96))
add("matmul", (LEFT, RIGHT), reference=torch.matmul)
add("matmul", (Input((512, 512)),) * 2, reference=torch.matmul, variant="large", tolerance=0.03)
add("matmul", (Input((2, 3, 45, 70)), Input((2, 3, 70, 20))), reference=torch.matmul, variant="odd")
add("matmul", (LEFT, LEFT), transpose_b=True, reference=lambda a, b: a @ b.mT, variant="transposed")
add("matmul", (FLOAT, Input((64, 64), dtype=ttnn.float32)), reference=torch.matmul, variant="f32")
add(
    "matmul",
    (LEFT, RIGHT),
    compute_kernel_config=PRECISE,
    reference=torch.matmul,
    variant="precise",
    tolerance=4e-3,
)
for dtype, tolerance in ((ttnn.bfloat8_b, 0.04), (ttnn.bfloat4_b, 0.2)):
    weights = dataclasses.replace(RIGHT, dtype=dtype)
    add("matmul", (LEFT, weights), reference=torch.matmul, variant=dtype.name, tolerance=tolerance)
for name, left in {"height": TALL, "width": WIDE, "block": BLOCKS}.items():
    right = Input((1, 1, left.shape[-1], 128))
    add("matmul", (left, right), reference=torch.matmul, variant=f"sharded_{name}", tolerance=0.04)
add(
    "linear",
    (LEFT, RIGHT, Input((1, 96))),
    call=lambda x, w, b: ttnn.linear(x, w, bias=b, activation="relu"),
    reference=lambda x, w, b: (x @ w + b).relu(),
)
add(
    "linear",
    (TALL, Input((64, 64)), Input((1, 64))),
    call=lambda x, w, b: ttnn.linear(x, w, bias=b),
    reference=lambda x, w, b: x @ w + b,
    variant="sharded",
    tolerance=0.04,
)
add("outer", (Input((64,)), Input((32,))), reference=torch.outer)

# Normalisations.


def softmax(x, dim=-1):
    return x.softmax(dim)


def layer_norm(x, weight=None, bias=None):
    return functional.layer_norm(x, x.shape[-1:], weight, bias)


def rms_norm(x, weight=1):
    return x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * weight


ROW = Input((64,))
add("softmax", ANY, dim=-1, reference=softmax, tolerance=0.04)
add("softmax", Input((2, 45, 70)), dim=-1, reference=softmax, variant="odd", tolerance=0.04)
add("softmax", ANY, dim=-2, reference=lambda x: softmax(x, -2), variant="columns", tolerance=0.04)
add(
    "softmax_in_place",
    TALL,
    program_config=ttnn.SoftmaxShardedMultiCoreProgramConfig(
        compute_with_storage_grid_size=(4, 1), subblock_w=2, block_h=1, block_w=2
    ),
    reference=softmax,
    variant="sharded",
    tolerance=0.04,
)
add(
    "layer_norm",
    (ANY, ROW, ROW),
    call=lambda x, w, b: ttnn.layer_norm(x, weight=w, bias=b),
    reference=layer_norm,
)
add("layer_norm", Input((2, 45, 70)), reference=layer_norm, variant="odd")
add("layer_norm", BLOCKS, reference=layer_norm, variant="sharded")
add("rms_norm", (ANY, ROW), call=lambda x, w: ttnn.rms_norm(x, weight=w), reference=rms_norm)
add("rms_norm", WIDE, reference=rms_norm, variant="sharded")

# Movement.

ODD = Input((2, 3, 40, 50))
for name, tensor in {"": ODD, "rows": dataclasses.replace(ODD, layout=ROWS)}.items():
    exact = {"variant": name, "tolerance": 0}
    add("transpose", tensor, -2, -1, reference=lambda x: x.mT, **exact)
    add("permute", tensor, (2, 0, 3, 1), reference=lambda x: x.permute(2, 0, 3, 1), **exact)
    add("reshape", tensor, (6, 100, 20), reference=lambda x: x.reshape(6, 100, 20), **exact)
    add(
        "slice",
        tensor,
        (0, 1, 4, 8),
        (2, 3, 36, 30),
        reference=lambda x: x[:, 1:, 4:36, 8:30],
        **exact,
    )
    add(
        "concat",
        (tensor, tensor),
        call=lambda *parts: ttnn.concat(list(parts), dim=-1),
        reference=lambda *parts: torch.cat(parts, -1),
        **exact,
    )
    add(
        "pad",
        tensor,
        ((0, 0), (0, 1), (0, 24), (0, 14)),
        1.0,
        reference=lambda x: functional.pad(x, (0, 14, 0, 24, 0, 1), value=1.0),
        **exact,
    )
add("transpose", ODD, 1, 2, reference=lambda x: x.transpose(1, 2), variant="heads", tolerance=0)
add("transpose", FLOAT, -2, -1, reference=lambda x: x.mT, variant="f32", tolerance=1e-3)
STACKED = Input((4, 1, 32, 64), shards=(HEIGHT, 1, 4))
exact = {"variant": "sharded", "tolerance": 0}
add("transpose", STACKED, -2, -1, reference=lambda x: x.mT, **exact)
add("permute", STACKED, (0, 1, 3, 2), reference=lambda x: x.mT, **exact)
add("reshape", TALL, (1, 1, 256, 32), reference=lambda x: x.reshape(1, 1, 256, 32), **exact)
add("slice", TALL, (0, 0, 0, 0), (1, 1, 64, 64), reference=lambda x: x[:, :, :64], **exact)
add(
    "concat",
    (TALL, TALL),
    call=lambda *parts: ttnn.concat(
        list(parts), dim=-1, memory_config=sharded((1, 1, 128, 128), HEIGHT, 1, 4)
    ),
    reference=lambda *parts: torch.cat(parts, -1),
    **exact,
)
add(
    "pad",
    TALL_ROWS,
    ((0, 0), (0, 0), (0, 0), (0, 32)),
    0.0,
    reference=lambda x: functional.pad(x, (0, 32)),
    **exact,
)
add("repeat", ANY, (2, 1, 1, 2), reference=lambda x: x.repeat(2, 1, 1, 2), tolerance=0)
add("repeat_interleave", ODD, 2, 1, reference=lambda x: x.repeat_interleave(2, 1), tolerance=0)
add("split", ANY, call=lambda x: ttnn.split(x, 32, -1)[1], reference=lambda x: x[..., 32:])
add("roll", BY_ROWS, 3, -1, reference=lambda x: x.roll(3, -1), tolerance=0)
add(
    "gather",
    (ANY, Input(low=0, high=64, dtype=ttnn.uint32)),
    call=lambda x, index: ttnn.gather(x, -1, index),
    reference=lambda x, index: x.gather(-1, index.long()),
    tolerance=0,
)

# Parts of transformers.

TOKENS = Input((2, 64), 0, 100, ttnn.uint32, ROWS)
TABLE = Input((100, 64), layout=ROWS)
for name, options in {
    "": {},
    "tiled": {"layout": TILE},
    "sharded": {"memory_config": sharded((2, 64, 64), HEIGHT, 1, 4)},
}.items():
    add("embedding", (TOKENS, TABLE), reference=lambda i, t: t[i.long()], variant=name, **options)


def rotate(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat((-second, first), -1) * sin


def attend(q, k, v, **options):
    return functional.scaled_dot_product_attention(q, k, v, **options)


HEADS = Input((1, 2, 128, 64))
ANGLES = Input((1, 1, 32, 64), -1, 1)
add("experimental.rotary_embedding", (Input((1, 4, 32, 64)), ANGLES, ANGLES), reference=rotate)
add(
    "experimental.rotary_embedding",
    (Input((1, 4, 32, 64), shards=(HEIGHT, 1, 4)), ANGLES, ANGLES),
    reference=rotate,
    variant="sharded",
)
for name, is_causal in {"causal": True, "full": False}.items():
    add(
        "transformer.scaled_dot_product_attention",
        (HEADS, HEADS, HEADS),
        is_causal=is_causal,
        reference=functools.partial(attend, is_causal=is_causal),
        variant=name,
        tolerance=0.05,
    )
for name, shards in {"": None, "sharded": (HEIGHT, 1, 2)}.items():
    add(
        "transformer.scaled_dot_product_attention_decode",
        (Input((1, 2, 32, 64), shards=shards), Input((2, 1, 128, 64)), Input((2, 1, 128, 64))),
        cur_pos=[127, 127],
        reference=lambda q, k, v: attend(q[0, :, None], k, v)[None, :, 0],
        variant=name,
        tolerance=0.05,
    )
add(
    "transformer.concatenate_heads",
    HEADS,
    reference=lambda x: x.transpose(1, 2).reshape(1, 128, 128),
    tolerance=0,
)
add(
    "transformer.split_query_key_value_and_split_heads",
    Input((1, 64, 384)),
    call=lambda x: ttnn.transformer.split_query_key_value_and_split_heads(x, num_heads=2)[1],
    reference=lambda x: x[..., 128:256].reshape(1, 64, 2, 64).permute(0, 2, 3, 1),
    tolerance=0,
)

# Images, with their channels last and their pixels in one column.


def on_image(function):
    def reference(x, *others):
        image = x.reshape(1, 16, 16, 32).permute(0, 3, 1, 2)
        return function(image, *others).permute(0, 2, 3, 1).flatten(0, 2)[None, None]

    return reference


CONVOLUTION = {"batch_size": 1, "input_height": 16, "input_width": 16}
CONVOLUTION |= {"in_channels": 32, "out_channels": 64}


def convolve(x, weights, shard_layout):
    return ttnn.conv2d(
        input_tensor=x,
        weight_tensor=ttnn.from_device(weights),
        device=x.device(),
        kernel_size=(3, 3),
        padding=(1, 1),
        conv_config=ttnn.Conv2dConfig(shard_layout=shard_layout),
        **CONVOLUTION,
    )


WINDOW = {"batch_size": 1, "input_h": 16, "input_w": 16, "channels": 32}
WINDOW |= {"kernel_size": [3, 3], "stride": [2, 2], "padding": [1, 1]}
for name, shards in {"": None, "sharded": (HEIGHT, 1, 4)}.items():
    image = Input((1, 1, 256, 32), layout=ROWS, shards=shards)
    add(
        "conv2d",
        (image, Input((64, 32, 3, 3), layout=ROWS)),
        call=functools.partial(convolve, shard_layout=None),
        reference=on_image(functools.partial(functional.conv2d, padding=1)),
        variant=name,
        tolerance=0.04,
    )
    add(
        "max_pool2d",
        image,
        dilation=[1, 1],
        reference=on_image(lambda x: functional.max_pool2d(x, 3, 2, 1)),
        variant=name,
        tolerance=0,
        **WINDOW,
    )
    add(
        "avg_pool2d",
        image,
        reference=on_image(lambda x: functional.avg_pool2d(x, 3, 2, 1)),
        variant=name,
        **WINDOW,
    )
add(
    "conv2d",
    (Input((1, 1, 256, 32), layout=ROWS), Input((64, 32, 3, 3), layout=ROWS)),
    call=functools.partial(convolve, shard_layout=ttnn.TensorMemoryLayout.BLOCK_SHARDED),
    reference=on_image(functools.partial(functional.conv2d, padding=1)),
    variant="blocks",
    tolerance=0.04,
)
add("global_avg_pool2d", Input((1, 8, 8, 32)), reference=lambda x: x.mean((1, 2), keepdim=True))
add(
    "upsample",
    Input((1, 8, 8, 32), layout=ROWS),
    2,
    reference=lambda x: x.repeat_interleave(2, 1).repeat_interleave(2, 2),
    tolerance=0,
)
