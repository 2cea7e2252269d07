"""For each commit that repaired a kernel, a call that meets the fault which the commit describes.

As a script, it makes one of them on the files in the working directory, and judges its result.

These are all the commits that were tried, with what drypod gives before each. The reasons are
model-labelled.

- 0e690c1a88, Paged attention: race at lines 236, 251 and 259: two DMAs share a semaphore.
- 4de346485d, Paged attention: uninitialized-read at line 229: an empty sequence's output is never
  written.
- 10dbfcf747, Paged attention on two cores: semaphore-leak: a core uses the other's length.
- a155c5a999, All-gather: race at lines 91 and 105: the barrier lets a chip through too soon.
- eff612a3b6, Ragged paged attention: out-of-bounds at line 48: the last block reads past the page
  table.
- 11cf85deb0, Ragged paged attention: NaN in the result, from unfilled pages.
- 88dae18c68, The tutorial's all-reduce: Nothing new.
- 42735d04f1, Ragged paged attention: Nothing: the hang was in the chip's dynamic grids.
- 44a0398ce, Fused MoE: race at lines 395, 475 and 484: a barrier is too weak.
- e9a879230, Fused MoE: deadlock at lines 376 and 527.
- 4b74209bb, Ragged paged attention, heads of 64: uninitialized-read, and NaN from a new cache.
- 2ffa8da27, Sliding-window MLA: uninitialized-read, and NaN for spare tokens.
- 879712df3, 255e104df, Grouped and quantized products: NaN in the result, for a row of zeros.
- 6f0f60b0d, Ragged paged attention: A wrong result: positions wrap in 16 bits.
- d1a3f3f90, Batched ragged paged attention: Nothing: the load at -1 is discarded, which is allowed.
- 9cf0ce378, Recurrent scan: Nothing new: it races before and after.
- 9ddc1b0, Splash attention: uninitialized-read at line 526: an output is never written.
- 602c79a, Splash attention's gradient: uninitialized-read at line 1161: part of dq is never
  written.
- 56713b1, Cross-entropy loss: Nothing new.
- 1875938, Cross-entropy loss: broken-promise at lines 92, 103 and 108: it writes to blocks that
  overhang its inputs.
- 36e6347b, Fused MoE: Nothing new.
"""

import dataclasses
import importlib
import importlib.util
import pathlib
import re
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

JAX_OPS = "jax/experimental/pallas/ops/tpu"
PAGED = f"{JAX_OPS}/paged_attention/paged_attention_kernel.py"
RAGGED = f"{JAX_OPS}/ragged_paged_attention.py"
INFERENCE = tuple(
    f"tpu_inference/{name}" for name in ("kernels", "envs.py", "logger.py", "utils.py")
)
SPLASH = "tokamax/_src/ops/experimental/tpu/splash_attention"


@dataclasses.dataclass(frozen=True)
class Fix:
    project: str
    commit: str
    pod: str
    paths: tuple[str, ...]
    # Takes the first path. Returns its results, and raises AssertionError if they are wrong.
    call: Callable[[str], Any]


FIXES: dict[str, Fix] = {}


def repaired_by(project: str, commits: str, pod: str, *paths: str) -> Callable[..., Any]:
    def add(call: Callable[[str], Any]) -> Callable[[str], Any]:
        FIXES.update({c: Fix(project, c, pod, paths, call) for c in commits.split()})
        return call

    return add


def load(path: str) -> Any:
    spec = importlib.util.spec_from_file_location("kernel", pathlib.Path(path).resolve())
    assert spec
    assert spec.loader
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    return sys.modules[spec.name]


def inference(name: str) -> Any:
    return importlib.import_module(f"tpu_inference.kernels.{name}")


def noise(*shape: int, dtype: Any = jnp.bfloat16) -> jax.Array:
    return jnp.asarray(np.random.default_rng(shape).normal(size=shape), dtype)


def ints(*values: Any) -> jax.Array:
    return jnp.array(values, jnp.int32)


@repaired_by("jax", "0e690c1a88 4de346485d", "v5e:1", PAGED)
def paged(path: str, lengths: tuple[int, ...] = (40, 0, 17, 64), **options: Any) -> Any:
    pages, table = noise(2, 16, 16, 128), jnp.arange(16).reshape(4, 4)
    attend = load(path).paged_attention
    q = noise(4, 16, 128)
    return attend(q, pages, pages, ints(*lengths), table, pages_per_compute_block=2, **options)


@repaired_by("jax", "10dbfcf747", "v5p:1", PAGED)
def paged_on_two_cores(path: str) -> Any:
    return paged(path, (64, 10, 64, 64), megacore_mode="batch")


@repaired_by("jax", "a155c5a999", "v5e:4", f"{JAX_OPS}/all_gather.py")
def all_gather(path: str) -> Any:
    mesh = jax.sharding.Mesh(jax.devices(), ("x",))
    return load(path).all_gather(noise(64, 128, dtype=jnp.float32), mesh=mesh, axis_name="x")


@repaired_by("jax", "88dae18c68", "v5e:4", "docs/pallas/tpu/distributed.md")
def tutorial_all_reduce(path: str) -> Any:
    """The fault needs two calls in a row, with one `collective_id`."""
    cells = re.findall(r"ipython3\n---\n.*?\n---\n(.*?)```", pathlib.Path(path).read_text(), re.S)
    [cell] = (cell for cell in cells if "def all_reduce_kernel" in cell)
    pathlib.Path("cell.py").write_text(cells[0] + cell[: cell.index("pallas_result =")])
    cell = load("cell.py")
    specs = {"in_specs": cell.partition, "out_specs": cell.partition, "check_vma": False}
    twice = jax.shard_map(lambda x: cell.kernel(cell.kernel(x)[0])[0], mesh=cell.mesh, **specs)
    return jax.jit(twice)(cell.input_arr)


def ragged(path: str, *pages: jax.Array, pages_per_block: int, tokens: int = 32) -> Any:
    """Two sequences, of 37 and 20 tokens, with three pages each."""
    tables = ints(37, 20), jnp.arange(6).reshape(2, 3), ints(0, tokens - 20, tokens), ints(2)
    blocks = {"num_kv_pages_per_block": pages_per_block, "num_queries_per_block": 16}
    return load(path).ragged_paged_attention(noise(32, 8, 128), *pages, *tables, **blocks)[:tokens]


@repaired_by("jax", "eff612a3b6", "v6e:1", RAGGED)
def ragged_with_a_last_short_block(path: str) -> Any:
    return ragged(path, noise(6, 16, 2, 128), noise(6, 16, 2, 128), pages_per_block=2)


@repaired_by("jax", "42735d04f1", "v6e:1", RAGGED)
def ragged_with_spare_tokens(path: str) -> Any:
    return ragged(path, noise(6, 16, 4, 128), pages_per_block=1, tokens=21)


@repaired_by("jax", "11cf85deb0", "v6e:1", f"{JAX_OPS}/ragged_paged_attention/kernel.py")
def ragged_with_unfilled_pages(path: str) -> Any:
    pool = jax.lax.empty((96, 4, 128), jnp.bfloat16)
    pool = pool.at[:37].set(noise(37, 4, 128)).at[48:68].set(noise(20, 4, 128))
    return ragged(path, pool.reshape(6, 16, 4, 128), pages_per_block=1)


@repaired_by("tpu-inference", "44a0398ce e9a879230", "7x:2", *INFERENCE)
def fused_moe(_: str) -> Any:
    mesh = jax.sharding.Mesh(np.array([jax.devices()]), ("data", "model"))
    weights = noise(16, 2, 256, 256) / 10, noise(16, 256, 256) / 10
    blocks = dict.fromkeys(["bf", "bd1", "bd2", "bfc", "bd1c", "bd2c"], 256) | {"bt": 8, "btc": 8}
    moe = inference("fused_moe.v1.kernel").fused_ep_moe
    return moe(mesh, noise(64, 256), *weights, noise(64, 16), 4, **blocks)


@repaired_by("tpu-inference", "879712df3", "7x:1", *INFERENCE)
def grouped_product_of_a_zero_row(_: str) -> Any:
    lhs, rhs = noise(128, 512).at[3].set(0), noise(2, 512, 256, dtype=jnp.float8_e4m3fn)
    return inference("megablox.gmm_v2").gmm_v2(lhs, rhs, ints(64, 64), jnp.ones((2, 1, 1, 256)))


@repaired_by("tpu-inference", "255e104df", "7x:1", *INFERENCE)
def quantized_product_of_a_zero_row(_: str) -> Any:
    x, w = noise(128, 256).at[3].set(0), noise(256, 256, dtype=jnp.float8_e4m3fn)
    multiply = inference("quantized_matmul.kernel").quantized_matmul_kernel
    return multiply(x, w, jnp.ones(256), x_q_dtype=jnp.float8_e4m3fn)


def attend(function: Any, cache: jax.Array, head: int, length: int, **options: Any) -> Any:
    """Eight new tokens at the end of one sequence."""
    q, k = noise(8, 4, head), noise(8, 2, head)
    tables = ints(length), jnp.arange(len(cache)), ints(0, 8), ints(0, 0, 1)
    return function(q, k, k, cache, *tables, **options)[0]


@repaired_by("tpu-inference", "4b74209bb", "7x:1", *INFERENCE)
def attention_over_a_new_cache(_: str) -> Any:
    kernel = inference("ragged_paged_attention.v3.kernel_hd64")
    cache = jax.lax.empty(kernel.get_kv_cache_shape(8, 16, 2, 64, jnp.bfloat16), jnp.bfloat16)
    blocks = {"num_kv_pages_per_block": 8, "num_queries_per_block": 8}
    return attend(kernel.ragged_paged_attention_hd64, cache, 64, 8, **blocks)


@repaired_by("tpu-inference", "6f0f60b0d", "7x:1", *INFERENCE)
def attention_past_32768_tokens(_: str) -> Any:
    kernel = inference("ragged_paged_attention.v3.kernel")
    shape = kernel.get_kv_cache_shape(130, 256, 2, 128, jnp.bfloat16)
    got, expected = (
        attend(function, noise(*shape), 128, 33000).astype(jnp.float32)
        for function in (kernel.ragged_paged_attention, kernel.ref_ragged_paged_attention)
    )
    np.testing.assert_allclose(got, expected, atol=0.2)
    return got


@repaired_by("tpu-inference", "d1a3f3f90", "7x:1", *INFERENCE)
def attention_with_padded_steps(_: str) -> Any:
    wrapper = inference("experimental.batched_rpa.wrapper")
    cache = noise(*wrapper.get_kv_cache_shape(4, 128, 2, 128, jnp.bfloat16))
    return attend(wrapper.ragged_paged_attention, cache, 128, 100)


@repaired_by("tpu-inference", "2ffa8da27", "7x:1", *INFERENCE)
def sliding_window_with_spare_tokens(_: str) -> Any:
    kernel = inference("experimental.deepseek_v4.core_attention.mla_swa")
    tables = ints(10), jnp.arange(4), ints(0, 10), ints(0, 0, 1)
    out, _, total, peak = kernel.mla_sliding_window_ragged_paged_attention(
        *(noise(16, 16, 512), noise(16, 512), jnp.zeros((4, 32, 4, 128), jnp.uint8), *tables),
        jnp.zeros(16),
        sliding_window=16,
        logical_page_size=16,
        num_queries_per_block=8,
        num_kv_pages_per_block=2,
        unnormalized_output=True,
    )
    return out, total, peak


@repaired_by("tpu-inference", "9cf0ce378", "7x:1", *INFERENCE)
def scan_to_the_last_token(_: str) -> Any:
    inputs = noise(100, 512), noise(100, 2), noise(100, 2), jnp.zeros((3, 2, 128, 128))
    tables = ints(0, 1, 100), ints(1, 2), ints(1, 2, 2)
    sizes = {"n_kq": 1, "n_v": 2, "d_k": 128, "d_v": 128, "chunk_size": 64, "BT": 64}
    scan = inference("gdn.recurrent_scan_v2").recurrent_scan
    return scan(*inputs, noise(2), noise(2), *tables, **sizes)


def splash(path: str, queries: int, keys: int) -> tuple[Any, list[jax.Array]]:
    """Only the first block of keys is attended to, so most of the grid's tables are padding."""
    kernel = load(f"{path}/splash_attention_kernel.py")
    sizes = ("q", "kv", "kv_compute", "q_dkv", "kv_dkv", "kv_dkv_compute")
    config = kernel.SplashConfig(**{f"block_{size}": 128 for size in sizes})
    mask = jnp.broadcast_to(jnp.arange(keys) < 100, (queries, keys))
    inputs = [noise(1, length, 128, dtype=jnp.float32) / 4 for length in (queries, keys, keys)]
    return kernel.make_dynamic_splash_mha(mask, config=config), inputs


@repaired_by("tokamax", "9ddc1b0", "v6e:1", SPLASH)
def splash_with_one_row_of_blocks(path: str) -> Any:
    attention, inputs = splash(path, 128, 512)
    return attention(*inputs)


@repaired_by("tokamax", "602c79a", "v6e:1", SPLASH)
def splash_gradient_of_a_short_sequence(path: str) -> Any:
    attention, inputs = splash(path, 384, 384)
    return jax.grad(lambda *qkv: attention(*qkv).sum(), (0, 1, 2))(*inputs)


@repaired_by(
    "tokamax", "56713b1 1875938", "v6e:1", "tokamax/_src/ops/linear_softmax_cross_entropy_loss"
)
def loss_with_overhanging_blocks(path: str) -> Any:
    kernel = load(f"{path}/pallas_mosaic_tpu_kernel.py")
    inputs = noise(1024, 200) / 4, jnp.arange(1024) % 300, noise(200, 300) / 4
    blocks = {"b_block_size": 1024, "h_block_size": 128, "v_block_size": 128}
    loss, lse = kernel.linear_softmax_cross_entropy_loss_fwd_pallas_mosaic_tpu(*inputs, **blocks)
    backward = kernel.linear_softmax_cross_entropy_loss_bwd_pallas_mosaic_tpu
    return loss, backward(jnp.ones(()), lse, *inputs, **blocks)


@repaired_by("sglang-jax", "36e6347b", "7x:2", "python/sgl_jax/srt/kernels/fused_moe/v1/kernel.py")
def sglang_moe(path: str) -> Any:
    kernel = load(path)
    mesh = jax.sharding.Mesh(np.array([jax.devices()]), ("data", "tensor"))
    weights = [noise(16, 256, 256) / 10] * 3
    routes = jax.lax.top_k(noise(64, 16, dtype=jnp.float32), 4)
    config = kernel.FusedMoEBlockConfig(8, 8, *[256] * 7)
    return kernel.fused_ep_moe(mesh, noise(64, 256), *weights, *routes, 4, block_config=config)


def main(fix: Fix) -> None:
    import old_names
    import stand_ins  # noqa: F401

    old_names.install(is_before_2025=fix.project == "jax")
    sys.path.insert(0, str(pathlib.Path.cwd()))
    results = jax.tree.leaves(fix.call(fix.paths[0]))
    is_finite = all(jnp.isfinite(result).all() for result in results)
    print("the result is", "finite" if is_finite else "not finite")


if __name__ == "__main__":
    main(FIXES[sys.argv[1]])
