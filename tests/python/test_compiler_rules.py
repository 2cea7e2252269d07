"""Each rule of the TPU's compiler refuses a kernel, and lets its nearest legal twin through."""

import re
import traceback

import drypod
import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax._src.pallas.mosaic.error_handling import MosaicError
from jax.experimental import pallas as pl
from jax.experimental import topologies
from jax.experimental.pallas import tpu as pltpu
from kit import ROOT, assert_close, lines_of, marked_lines, run_script
from reported_refusals import IN_HBM, IN_SMEM, IN_VMEM, bf16, compiled, f32, i32, shaped

I8, U32 = jnp.int8, jnp.uint32


def broken_rules(call, *shapes):
    """Such as {"error dma-rows"}."""
    hints = ((f["severity"], f["hint"].partition("(rule ")[2]) for f in compiled(call, *shapes))
    return {f"{severity} {hint.partition(',')[0]}" for severity, hint in hints}


def load(x, shape, index):
    """`index` makes the load's index from a scalar that is known only at run time."""

    def kernel(table, x, out):
        out[...] = x[index(table[0])]

    call = pl.pallas_call(kernel, shaped(x.dtype, *shape), in_specs=[IN_SMEM, IN_VMEM])
    return broken_rules(call, i32(1), x)


def copy(x, shape, index):
    def kernel(table, x, out):
        pltpu.sync_copy(x.at[index(table[0])], out)

    call = pl.pallas_call(kernel, shaped(x.dtype, *shape), in_specs=[IN_SMEM, IN_HBM])
    return broken_rules(call, i32(1), x)


def compute(fn, *shapes):
    def kernel(*refs):
        refs[-1][...] = fn(*(ref[...] for ref in refs[:-1]))

    return broken_rules(pl.pallas_call(kernel, jax.eval_shape(fn, *shapes)), *shapes)


@pytest.mark.parametrize(
    ("start", "is_proven"),
    [
        (lambda i: i, False),
        (lambda i: i * 64, False),
        (lambda i: i * 128, True),
        (lambda i: i * 8 * 48, True),
        (lambda i: i * 256 - 128, True),
        (lambda i: (i * 128 + 32) + 96, True),
        (lambda i: i * 128 + i, False),
        (lambda i: pl.multiple_of(i, 128), True),
        (lambda i: pl.multiple_of(i, 64), False),
        (lambda i: pl.multiple_of(i, 64) * 2, True),
        (lambda i: lax.div(i * 384, 3), True),
        (lambda i: lax.div(i * 128, 2), False),
        (lambda i: lax.rem(i * 128, 256), True),
        (lambda i: jnp.minimum(i * 128, 256), True),
        (lambda i: jnp.minimum(i * 128, 200), False),
        (lambda i: jnp.where(i > 0, 128, 256), True),
        (lambda i: (i * 0 + 5).astype(jnp.float32).astype(jnp.int32), True),
        (lambda i: i * 0 + 5, True),  # a constant needs no alignment
    ],
)
def test_what_proves_a_multiple(start, is_proven):
    rules = load(f32(8, 512), (8, 128), lambda i: (slice(None), pl.ds(start(i), 128)))
    assert rules == (set() if is_proven else {"error dynamic-lane"})


@pytest.mark.parametrize(
    ("turns", "step", "is_proven"), [(4, 128, True), (4, 64, False), (1, 64, True), (0, 64, True)]
)
def test_a_loops_index_is_a_multiple_of_its_step_or_else_a_constant(turns, step, is_proven):
    def kernel(x, out):
        out[...] = x[:, :128]

        @pl.loop(0, turns * step, step=step)
        def _(start):
            out[...] += x[:, pl.ds(start, 128)]

    assert bool(broken_rules(pl.pallas_call(kernel, f32(8, 128)), f32(8, 512))) != is_proven


@pytest.mark.parametrize(("steps", "is_reached"), [(1, False), (2, True)])
def test_code_that_folds_away_is_not_judged(steps, is_reached):
    def kernel(x, out):
        x[:, pl.ds(pl.program_id(0) * 3, 128)]  # nothing uses it
        out[...] = x[:, :128]

        @pl.when(pl.program_id(0) > 0)
        def _():
            out[...] = out[...] + out[...]

    call = pl.pallas_call(kernel, shaped(I8, 32, 128), grid=(steps,))
    assert broken_rules(call, shaped(I8, 32, 512)) == (
        {"error byte-arithmetic"} if is_reached else set()
    )


def test_a_known_remainder_is_doubtful_once_the_compiler_tracks_it():
    rules = load(f32(8, 512), (8, 32), lambda i: (slice(None), pl.ds(i * 128 + 32, 32)))
    assert rules == {
        f"{'error' if jax.__version_info__ < (0, 11) else 'warning'} dynamic-lane-offset"
    }


@pytest.mark.parametrize(
    ("x", "rows", "factor", "rule"),
    [
        (f32(64, 128), 3, 1, None),
        (f32(64, 256), 1, 1, None),
        (f32(64, 256), 8, 8, None),
        (f32(64, 256), 8, 1, "error dynamic-row"),
        (bf16(64, 128), 16, 16, None),
        (bf16(64, 128), 16, 1, "error dynamic-row"),
    ],
)
def test_loads_of_dynamic_rows(x, rows, factor, rule):
    assert load(x, (rows, x.shape[1]), lambda i: pl.ds(i * factor, rows)) == {rule} - {None}


@pytest.mark.parametrize(
    ("x", "shape", "index", "rule"),
    [
        (f32(8, 512), (8, 256), lambda i: (slice(None), pl.ds(i * 128, 256)), None),
        (f32(8, 512), (8, 160), lambda i: (slice(None), pl.ds(0, 160)), "error dma-lanes"),
        (f32(8, 512), (8, 128), lambda i: (slice(None), pl.ds(64, 128)), "error dma-lanes"),
        (f32(16, 160), (8, 160), lambda i: pl.ds(8, 8), None),
        (f32(64, 128), (5, 128), lambda i: pl.ds(i, 5), None),
        (f32(64, 256), (8, 256), lambda i: pl.ds(i, 8), "error dma-rows"),
        (f32(64, 2, 256), (5, 2, 256), lambda i: pl.ds(i, 5), None),
        (bf16(64, 128), (2, 128), lambda i: pl.ds(2 * i, 2), None),
        (bf16(64, 128), (2, 128), lambda i: pl.ds(i, 2), "error dma-rows"),
        (i32(4096), (1024,), lambda i: pl.ds(1024 * i, 1024), None),
        (i32(4096), (100,), lambda i: pl.ds(0, 100), "error dma-of-vector"),
    ],
)
def test_slices_that_a_dma_moves(x, shape, index, rule):
    assert copy(x, shape, index) == {rule} - {None}


@pytest.mark.parametrize(
    ("x", "shape", "index", "rule"),
    [
        (f32(16, 128), (8, 128), slice(None, None, 2), None),
        (f32(1, 512), (8, 512), pl.ds(0, 8, 0), None),
        (f32(16, 4), (8, 4), slice(None, None, 2), None),
        (f32(16, 256), (8, 128), (slice(None, None, 2), slice(128)), "error strided-wide"),
        (bf16(16, 128), (8, 128), slice(None, None, 2), "error strided-packed"),
        (f32(8, 128), (8, 64), (slice(None), slice(None, None, 2)), "error strided-lanes"),
    ],
)
def test_strides(x, shape, index, rule):
    assert load(x, shape, lambda _: index) == {rule} - {None}


def dot(into, **options):
    return lambda x, y: jnp.dot(x, y, preferred_element_type=into, **options)


def gather(axis):
    return lambda x, i: jnp.take_along_axis(x, i, axis)


SQUARE = 128, 128
BYTES = shaped(I8, *SQUARE)
# A function, its arguments, the rule that it breaks, and the chips on which it does.
OPS = {
    "add bytes": (jnp.add, [BYTES] * 2, "error byte-arithmetic", "v4 v5p 7x"),
    "add halves": (jnp.add, [shaped(jnp.int16, *SQUARE)] * 2, None, ""),
    "divide bytes": (lax.div, [BYTES] * 2, "warning narrow-arithmetic", "v4 v5p 7x"),
    "unsigned": (jnp.minimum, [shaped(U32, *SQUARE)] * 2, "error unsigned-extremum", "v4 v5p 7x"),
    "float16": (lambda x: x * x, [shaped(jnp.float16, *SQUARE)], "error float16", "v4 v5p 7x"),
    "bfloat16": (jnp.tanh, [bf16(*SQUARE)], None, ""),
    "product of bytes": (dot(jnp.int32), [BYTES] * 2, "error matmul-integers", "v4"),
    "product of words": (
        dot(jnp.int32),
        [i32(*SQUARE)] * 2,
        "error matmul-wide-integers",
        "v4 v5p 7x",
    ),
    "exact product": (dot(jnp.float32, precision="highest"), [f32(*SQUARE)] * 2, None, ""),
    "gather lanes": (gather(1), [f32(8, 128), i32(8, 128)], None, ""),
    "gather rows": (gather(0), [f32(8, 128), i32(8, 128)], "error gather-rows", "v4"),
    "gather far": (gather(1), [f32(8, 256), i32(8, 256)], "error gather-span", "v4 v5p 7x"),
    "split lanes": (
        lambda x: x.reshape(8, 4, 32),
        [f32(8, 128)],
        "error reshape-split-lanes",
        "v4",
    ),
    "split and rejoin": (lambda x: x.reshape(8, 4, 32).reshape(1, 8, 128), [f32(8, 128)], None, ""),
    "reduced to a column": (lambda x: (2 * x.max(axis=1))[:, None], [bf16(*SQUARE)], None, ""),
    "column": (lambda x: x.reshape(200, 1), [f32(200)], None, ""),
    "packed column": (
        lambda x: x.reshape(200, 1),
        [bf16(200)],
        "error reshape-packed-column",
        "v4 v5p",
    ),
}


@pytest.mark.drypod("v4:1", "v5p:8", "7x:1")
@pytest.mark.parametrize("name", OPS)
def test_ops_by_chip(name):
    fn, shapes, rule, chips = OPS[name]
    chip = {"TPU v4": "v4", "TPU7x": "7x"}.get(jax.devices()[0].device_kind, "v5p")
    assert compute(fn, *shapes) == ({rule} if chip in chips.split() else set())


def test_a_refusal_is_jaxs_error_and_its_traceback_ends_in_the_kernel():
    def kernel(x, out):
        out[...] = x[:, ::2]  # here

    with pytest.raises(
        MosaicError, match=r"(?s)^INTERNAL: Mosaic failed.*hint: transpose"
    ) as raised:
        pl.pallas_call(kernel, f32(8, 64))(jnp.ones((8, 128)))
    assert {traceback.extract_tb(raised.tb)[-1].lineno} == marked_lines(kernel)
    [finding] = drypod.take_findings()
    assert finding["kind"] == "will-not-compile"
    assert lines_of(finding) >= marked_lines(kernel)


SCRIPT = """
    import jax, jax.numpy as jnp
    from jax.experimental import pallas as pl

    def kernel(x, out):
        out[...] = x[:, ::2]

    try:
        y = pl.pallas_call(kernel, jax.ShapeDtypeStruct((8, 64), "float32"))(jnp.ones((8, 128)))
        print(y.sum())
    except Exception as error:
        print(type(error).__name__)
"""


@pytest.mark.parametrize(
    ("options", "output"),
    [((), "MosaicError"), (("--ignore", "will-not-compile@script.py:6"), "512.0")],
)
def test_a_refusal_that_is_caught_or_ignored_fails_nothing(tmp_path, options, output):
    result = run_script(tmp_path, SCRIPT, "--pod", "v5e:1", *options)
    assert (result.returncode, result.stdout.strip(), result.stderr) == (0, output, "")


def scratch_call(mebibytes, **params):
    def kernel(out, scratch):
        out[...] = scratch[:8]

    scratch = pltpu.VMEM((mebibytes * 256, 1024), jnp.float32)
    return pl.pallas_call(
        kernel,
        f32(8, 1024),
        scratch_shapes=[scratch],
        compiler_params=pltpu.CompilerParams(**params),
    )


def complaint_of(call, *shapes):
    return " ".join(f"{f['severity']}: {f['message']}" for f in compiled(call, *shapes))


def test_which_vmem_limit_applies(monkeypatch):
    assert complaint_of(scratch_call(15)) == ""
    assert "the default limit on v5p is 16 MiB" in complaint_of(scratch_call(20))
    assert complaint_of(scratch_call(20, vmem_limit_bytes=21 << 20)) == ""
    assert "a v5p core has 64 MiB" in complaint_of(scratch_call(70, vmem_limit_bytes=99 << 20))
    monkeypatch.setenv("LIBTPU_INIT_ARGS", "--other=1 --xla_tpu_scoped_vmem_limit_kib=32768")
    assert complaint_of(scratch_call(20)) == ""
    assert "xla_tpu_scoped_vmem_limit_kib is 32 MiB" in complaint_of(scratch_call(40))
    assert "vmem_limit_bytes is 8 MiB" in complaint_of(scratch_call(9, vmem_limit_bytes=8 << 20))
    jax.jit(scratch_call(40)).lower().compile({"xla_tpu_scoped_vmem_limit_kib": 50000})
    monkeypatch.setenv("LIBTPU_INIT_ARGS", "--xla_tpu_scoped_vmem_limit_kib=32M")
    with pytest.raises(ValueError, match="must be a number of KiB, and is '32M'"):
        jax.jit(scratch_call(1)).lower().compile()


def test_a_pod_that_is_not_there_has_its_own_limit():
    [device] = topologies.get_topology_desc("v6e:1x1", "tpu").devices
    there = jax.NamedSharding(jax.sharding.Mesh([device], ("x",)), jax.P())
    jax.jit(scratch_call(20), out_shardings=there).lower().compile()
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"(?s)^RESOURCE_EXHAUSTED.*v6e is 32 MiB"):
        jax.jit(scratch_call(40), out_shardings=there).lower().compile()


@pytest.mark.parametrize(
    ("scratch", "size"),
    [
        (f32(100, 9, 1), "800 KiB"),
        (f32(100, 3, 130), "400 KiB"),
        (bf16(100, 1, 128), "50 KiB"),
        (shaped(I8, 100, 1, 128), "50 KiB"),
        (f32(1025), "8 KiB"),
    ],
)
def test_padding_follows_the_type(scratch, size):
    call = pl.pallas_call(
        lambda out, scratch: None,
        f32(8, 128),
        out_specs=IN_HBM,
        scratch_shapes=[pltpu.VMEM(scratch.shape, scratch.dtype)],
        compiler_params=pltpu.CompilerParams(vmem_limit_bytes=512),
    )
    assert f"needs {size} of VMEM" in complaint_of(call)


@pytest.mark.parametrize(
    ("index_map", "mode", "fits"),
    [
        (lambda i, j: (i, 0), None, False),
        (lambda i, j: (i, 0), pl.Buffered(1), True),
        (lambda i, j: (j, 0), None, True),
    ],
)
def test_a_window_that_moves_is_held_twice(index_map, mode, fits):
    block = pl.BlockSpec((2560, 1024), index_map, pipeline_mode=mode)
    call = pl.pallas_call(lambda out: None, f32(10240, 1024), grid=(4, 1), out_specs=block)
    assert bool(complaint_of(call)) != fits


@pytest.mark.parametrize("are_nested", [False, True])
def test_scopes_share_vmem_unless_they_nest(are_nested):
    def kernel(out):
        def use(first):
            out[...] = first[:8]
            if are_nested:
                pl.run_scoped(lambda second: out.set(second[:8]), buffer)  # here

        pl.run_scoped(use, buffer)  # here
        pl.run_scoped(lambda third: out.set(third[:8]), pltpu.VMEM((2048, 1024), jnp.float32))

    buffer = pltpu.VMEM((2560, 1024), jnp.float32)
    findings = compiled(pl.pallas_call(kernel, f32(8, 1024)))
    assert len(findings) == are_nested
    if are_nested:
        assert {s["stack"][0]["line"] for s in findings[0]["sites"][:2]} == marked_lines(kernel)


@pytest.mark.parametrize(
    ("keys", "is_softmax", "verdict"),
    [(2048, True, ""), (4096, True, "warning"), (8192, True, "error"), (8192, False, "")],
)
def test_only_a_product_that_must_be_held_spills(keys, is_softmax, verdict):
    def kernel(q, k, out):
        scores = jnp.einsum("qd,kd->qk", q[...], k[...], preferred_element_type=jnp.float32)
        if is_softmax:
            scores = jnp.exp(scores - scores.max(axis=1, keepdims=True))
        out[...] = jnp.broadcast_to(scores.sum(axis=1, keepdims=True), out.shape)

    complaint = complaint_of(
        pl.pallas_call(kernel, f32(1024, 128)), f32(1024, 128), bf16(keys, 128)
    )
    assert complaint.partition(":")[0] == verdict


def test_a_kernel_that_only_probably_does_not_fit_still_runs():
    def kernel(table, out):
        out[...] = jnp.full(out.shape, table[7, 0])

    call = pl.pallas_call(kernel, i32(8, 128), in_specs=[IN_SMEM])
    result = call(jnp.arange(4096).reshape(4096, 1))
    [finding] = drypod.take_findings()
    assert (finding["kind"], finding["severity"]) == ("memory-exhausted", "warning")
    assert_close(result, jnp.full((8, 128), 7))


def test_every_rule_that_a_check_names_is_in_the_table():
    sources = {
        path.name: path.read_text() for path in (ROOT / "devices/megacore/verifier").glob("*.cc")
    }
    checks = "".join(text for name, text in sources.items() if name.startswith("check_"))
    named = set(re.findall(r'"([a-z]+(?:-[a-z]+)+|float16)"', checks))
    assert named == set(re.findall(r'\.name = "(.*?)"', sources["rules.cc"]))
