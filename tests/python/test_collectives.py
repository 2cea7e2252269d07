"""XLA's own collectives, as dispatches."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from drypod._xla.hlo import replica_groups
from jax import lax
from jax._src.lax.parallel import all_gather_start
from jax.experimental import pallas as pl
from kit import MPIRUN, assert_close, like, run_script
from test_backend import on_chips

RING = [(0, 1), (1, 0)]


def all_collectives():
    """Returns a hash of what each collective gives on a 2 by 2 mesh, for several types."""
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:4]).reshape(2, 2), ("a", "b"))
    blocks = jax.NamedSharding(mesh, jax.P("a", "b"))

    @jax.shard_map(mesh=mesh, in_specs=blocks.spec, out_specs=blocks.spec, check_vma=False)
    def by_hand(x):
        return [
            *lax.psum((x, 2 * x), ("a", "b")),
            lax.pmax(x, "a"),
            lax.psum_scatter(x, "b", scatter_dimension=1, tiled=True),
            lax.all_gather(x, "a", axis=1, tiled=True),
            lax.all_gather(x > 3, "b", tiled=True),
            lax.all_to_all(x, ("b", "a"), 1, 0, tiled=True),
            all_gather_start(x, "b", tiled=True).done(),
            lax.ppermute(x, "a", [(0, 1)]),
            lax.fori_loop(0, 3, lambda _, y: lax.ppermute(y, "b", RING) + x, x),
        ]

    def step(x):
        results = [*by_hand(x), x.T @ x, jnp.roll(x, 3, axis=0), (x > 0).all(axis=0)]
        weighted = (r.ravel().astype(np.int32) * (np.arange(r.size) % 251) for r in results)
        return jnp.stack([part.sum() for part in weighted])

    sums = []
    for dtype, rows in ((np.float32, 512), (jnp.bfloat16, 8), (np.int8, 8)):
        whole = np.random.default_rng(0).integers(0, 6, (rows, 128)).astype(dtype)
        x = jax.make_array_from_callback(whole.shape, blocks, whole.__getitem__)
        result = jax.jit(step, out_shardings=jax.NamedSharding(mesh, jax.P()))(x)
        sums.append(np.asarray(result.addressable_data(0)).tolist())
    return sums


@pytest.mark.parametrize(
    ("options", "prefix"),
    [(["--hosts", 2], ()), (["--multi-controller"], MPIRUN)],
    ids=["tcp", "mpi"],
)
def test_between_hosts_they_are_dispatches_with_xlas_results(tmp_path, options, prefix):
    source = """
        import jax, test_collectives
        sums = test_collectives.all_collectives()
        if jax.process_index() == 0:
            print(sums)
    """
    report = tmp_path / "report.json"
    ended = run_script(
        tmp_path, source, "--pod", "v5p:4", "--report", report, *options, prefix=prefix
    )
    assert ended.stdout == f"{all_collectives()}\n", ended.stderr
    assert json.loads(report.read_text())["summary"]["dma_bytes_between_hosts"] > 0


def test_branches_that_do_the_same_still_meet():
    def step(x):
        branches = [lambda x: lax.psum(x, "i") + 1, lambda x: lax.psum(x, "i") * 2]
        return lax.switch(lax.axis_index("i") % 2, branches, x)

    assert_close(on_chips(step, 4)(np.arange(4)), np.array([7, 12, 7, 12]))


def test_so_do_those_of_different_conditionals_in_their_order():
    def step(x):
        def add_up_if(parity, value):
            is_mine = lax.axis_index("i") % 2 == parity
            return lax.cond(is_mine, lambda: lax.psum(value, "i"), lambda: 0 * value)

        first = add_up_if(0, x) + add_up_if(1, x)
        return first, add_up_if(0, 10 * first) + add_up_if(1, 10 * first)

    got = on_chips(step, 4)(np.arange(4))
    assert_close(got, (np.full(4, 6), np.full(4, 240)))


def test_one_that_some_chips_skip_is_a_deadlock_at_its_line(tmp_path):
    source = """
        import jax, numpy as np
        from test_backend import on_chips
        def add_up(x):
            return jax.lax.psum(x, "i")
        def step(x):
            return jax.lax.cond(x[0] < 2, add_up, lambda x: x, x)
        on_chips(step, 4)(np.arange(4)).block_until_ready()
    """
    ended = run_script(tmp_path, source, "--pod", "v5p:4", "--gang-timeout", 0.5)
    assert ended.returncode == 1
    assert "chips 2-3 of the group did not enter the all-reduce of s32[1]" in ended.stderr
    assert 'return jax.lax.psum(x, "i")' in ended.stderr.partition("error[deadlock]")[2]


def test_a_kernel_with_metadata_may_end_the_module():
    def kernel(source, target):
        target[...] = source[...]

    def step(x):
        total = lax.cond(x[0, 0] > 0, lambda: lax.psum(x, "i"), lambda: x)
        return pl.pallas_call(kernel, like(x), metadata={"a": "1", "b": "[2]"})(total)

    assert_close(on_chips(step, 2)(np.ones((16, 128), np.float32)), np.full((16, 128), 2))


def test_a_chip_that_is_only_slow_is_no_deadlock(tmp_path):
    source = """
        import time, jax, numpy as np
        from test_backend import on_chips
        def dawdle(x):
            time.sleep(int(x[0]))
            return x
        step = on_chips(lambda x: jax.lax.psum(jax.pure_callback(dawdle, x, x), "i"), 2)
        print(np.asarray(step(np.arange(2))))
    """
    ended = run_script(tmp_path, source, "--pod", "v5p:2", "--hosts", 2, "--gang-timeout", 0.1)
    assert ended.stdout == "[1 1]\n", ended.stderr


def test_ranks_that_disagree_are_a_deadlock_at_both_lines(tmp_path):
    source = """
        import jax, numpy as np
        from test_backend import on_chips
        add = lambda x: jax.lax.psum(x, "i")
        gather = lambda x: jax.lax.all_gather(x, "i", tiled=True)
        on_chips([add, gather][jax.process_index()], 2)(np.arange(2)).block_until_ready()
    """
    ended = run_script(tmp_path, source, "--pod", "v5p:2", "--multi-controller", prefix=MPIRUN)
    report = ended.stderr.partition("error[deadlock]: all-reduce of s32[1] is met by all-gather")[2]
    assert "jax.lax.psum(" in report and "jax.lax.all_gather(" in report, ended.stderr
    assert ended.returncode == 1


def test_ranks_open_no_port_and_their_children_are_no_ranks(tmp_path):
    source = """
        import os, pathlib, subprocess, sys, jax
        from jax.experimental import multihost_utils
        multihost_utils.sync_global_devices("all have started")
        descriptors = list(pathlib.Path("/proc/self/fd").iterdir())
        own = {path.readlink().name for path in descriptors if path.exists()}
        tables = [pathlib.Path("/proc/net", name) for name in ("tcp", "tcp6")]
        rows = [line.split() for t in tables if t.exists() for line in t.read_text().splitlines()]
        ports = [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in own]
        child = "import drypod, jax; drypod.install('v5e:1'); print(jax.device_count(), end='')"
        count = subprocess.check_output([sys.executable, "-c", child], env=os.environ, text=True)
        sys.stdout.write(f"{ports} {count} {len(jax.devices('cpu'))}\\n")
    """
    ended = run_script(tmp_path, source, "--pod", "v5p:4", "--multi-controller", prefix=MPIRUN)
    assert ended.stdout == "[] 1 2\n" * 2, ended.stderr


@pytest.mark.parametrize(
    ("text", "groups"),
    [
        ("{}", [[0, 1, 2, 3]]),
        ("{{0,2},{1,3}}", [[0, 2], [1, 3]]),
        ("[2,2]<=[2,2]T(1,0)", [[0, 2], [1, 3]]),
        ("mesh['a'=2,'b'=2] {'b','a'}", [[0, 2, 1, 3]]),
        ("mesh['a'=4] {'a':(1)2}", [[0, 2], [1, 3]]),
        ("mesh['a'=2,'b'=2], device_ids=([2,2]T(1,0)) {'b'}", [[0, 2], [1, 3]]),
        ("mesh['a'=2,'b'=2], device_ids=(3,1,2,0) {'b'}", [[3, 1], [2, 0]]),
    ],
)
def test_each_form_of_groups(text, groups):
    assert replica_groups(text, 4) == groups
