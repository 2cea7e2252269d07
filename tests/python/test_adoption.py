"""What a team needs to put drypod in its CI: baselines, SARIF, pytest's own means, and Ctrl-C."""

import json
import linecache
import shutil
import signal
import subprocess

import drypod
import jax
import numpy as np
import pytest
from faults import ONE_TILE, TILE
from jax import lax
from jax.experimental import pallas as pl
from kit import DRYPOD, ROOT, launch
from test_command import PYTHON

KERNELS = """\
import jax, jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

def racy(x, out, done):
    copy = pltpu.async_copy(x, out, done)
    out[...] += 1
    copy.wait()

def partial(x, out, done):
    out[:4] = x[:4]

def overrun(x, out, done):
    out[pl.ds(pl.num_programs(0), 8)] = x[...]

def run(kernel, rows=8):
    x = jnp.ones((rows, 128))
    call = pl.pallas_call(kernel, x, grid=(1,), scratch_shapes=[pltpu.SemaphoreType.DMA])
    return float(call(x)[0, 0])
"""


def run(folder, calls, *options, kernels=KERNELS):
    folder.mkdir(exist_ok=True)
    (folder / "my kernels.py").write_text(kernels + calls)
    return launch("run", "--pod", "v5e:1", *options, "my kernels.py", cwd=folder)


def test_a_baseline_accepts_known_findings_wherever_they_move(tmp_path):
    baseline = ("--baseline", "known.json")
    first = tmp_path / "first"
    assert "--update-baseline writes one" in run(first, "", *baseline).stderr
    ended = run(first, "run(racy); run(partial)", *baseline, "--update-baseline")
    assert (ended.returncode, ended.stderr) == (0, "drypod: known.json now accepts 2 finding(s)\n")

    moved = first.rename(tmp_path / "moved")
    known = moved / "known.json"
    known.write_bytes(b"\xef\xbb\xbf" + known.read_bytes().replace(b"\n", b"\r\n"))
    ended = run(moved, "print(run(racy, 16))", *baseline, kernels="# New.\n\n" + KERNELS)
    assert (ended.returncode, ended.stdout) == (0, "2.0\n")
    assert "stale" in ended.stderr
    assert "uninitialized-read" in ended.stderr
    assert "race" not in ended.stderr

    twice = KERNELS.replace("    out[...] += 1\n", "    out[...] += 1\n" * 2)
    assert run(moved, "run(racy)", *baseline, kernels=twice).returncode == 1


def test_an_update_keeps_reasons_and_after_a_failure_all_entries(tmp_path):
    options = ("--baseline", "known.json", "--update-baseline")
    known = tmp_path / "known.json"
    run(tmp_path, "run(racy); run(partial)", *options)
    known.write_text(known.read_text().replace('"reason": ""', '"reason": "naïve"'))
    assert run(tmp_path, "run(overrun)", *options).returncode == 1
    assert len(json.loads(known.read_text())["accepted"]) == 2
    run(tmp_path, "run(racy)", *options)
    [entry] = json.loads(known.read_text())["accepted"]
    assert (entry["kind"], entry["reason"]) == ("race", "naïve")


def test_a_baseline_of_the_first_format_still_accepts(tmp_path):
    shutil.copy(ROOT / "tests/python/golden/baseline-v1.json", tmp_path)
    ended = run(tmp_path, "run(racy); run(partial)", "--baseline", "baseline-v1.json")
    assert (ended.returncode, ended.stderr) == (0, "")


def test_a_file_that_is_no_baseline_is_refused_and_kept(tmp_path):
    (tmp_path / "known.json").write_text('{"findings": []}')
    ended = run(tmp_path, "", "--baseline", "known.json", "--update-baseline")
    assert ended.returncode == 2
    assert "known.json is not a baseline" in ended.stderr
    assert (tmp_path / "known.json").read_text() == '{"findings": []}'


def test_sarif(tmp_path):
    assert run(tmp_path, "run(partial); run(racy)", "--report", "r.sarif").returncode == 1
    log = json.loads((tmp_path / "r.sarif").read_text())
    [only] = log["runs"]
    assert (log["version"], only["tool"]["driver"]["name"]) == ("2.1.0", "drypod")
    warning, error = only["results"]
    assert [(r["ruleId"], r["level"]) for r in (warning, error)] == [
        ("uninitialized-read", "warning"),
        ("race", "error"),
    ]
    assert error["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20kernels.py"},
        "region": {"startLine": 6},
    }
    related = [place["physicalLocation"]["region"] for place in error["relatedLocations"]]
    assert related == [{"startLine": 6}, {"startLine": 7}]


def run_pytest(folder, tests, *options):
    (folder / "test_it.py").write_text(KERNELS + tests)
    return launch(PYTHON, "-m", "pytest", "--drypod", "v5e:1", *options, cwd=folder)


def test_warnings_are_pytests(tmp_path):
    tests = "def test_passes(): run(partial)\ndef test_fails(): assert run(partial, 16) == 0"
    (tmp_path / "pytest.ini").write_text("[pytest]\nfilterwarnings = error\n")
    shown = run_pytest(tmp_path, tests).stdout
    assert "FindingWarning: warning[uninitialized-read]" in shown
    assert "1 failed, 1 passed, 2 warnings" in shown
    assert "2 failed" in run_pytest(tmp_path, tests, "-W", "error::drypod.FindingWarning").stdout


def test_workers_and_seeds_share_one_report_and_baseline(tmp_path):
    tests = "def test_racy(): run(racy)\ndef test_partial(): run(partial)"
    options = "--drypod-options=--baseline known.json --update-baseline"
    ended = run_pytest(tmp_path, tests, "-n", "2", "--explore", "2", options)
    assert "4 passed" in ended.stdout, ended.stdout
    known = json.loads((tmp_path / "known.json").read_text())
    assert sorted(entry["kind"] for entry in known["accepted"]) == ["race", "uninitialized-read"]

    del known["accepted"][0]
    (tmp_path / "known.json").write_text(json.dumps(known))
    options = "--drypod-options=--baseline known.json --report r.json --explore 2 --seed 5"
    ended = run_pytest(tmp_path, tests, "-v", "-n", "2", options)
    assert "[v5e:1-seed6]" in ended.stdout
    assert "stale" not in ended.stderr
    report = json.loads((tmp_path / "r.json").read_text())
    assert [finding["count"] for finding in report["findings"]] == [2]
    assert report["summary"]["ignored"] == 2


def test_prints_and_findings_give_the_place_in_the_mesh_and_quote_a_cell(capfd, monkeypatch):
    cell = """def kernel(out):
        pl.debug_print("here")
        out[pl.ds(row(), 8)] = jax.numpy.ones(TILE)
    """
    name = "/no/such/ipykernel/123.py"
    monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(True), name))
    scope = globals() | {"row": lambda: lax.axis_index("x") * lax.axis_index("y"), "TILE": TILE}
    exec(compile(cell, name, "exec"), scope)

    mesh = jax.sharding.Mesh(np.array(jax.devices())[[7, 5, 3, 1]].reshape(2, 2), ("x", "y"))
    call = pl.pallas_call(scope["kernel"], ONE_TILE)
    fn = jax.shard_map(call, mesh=mesh, in_specs=(), out_specs=jax.P("x", "y"), check_vma=False)
    with pytest.raises(jax.errors.JaxRuntimeError) as raised:
        jax.block_until_ready(jax.jit(fn)())
    assert "chip 1 (x=1, y=1) core 0: writes out" in str(raised.value)
    assert "3 | out[pl.ds(row(), 8)]" in str(raised.value)
    [finding] = drypod.take_findings()
    assert finding["sites"][0]["place"] == "x=1, y=1"
    assert "chip 5 (x=0, y=1): here\n" in capfd.readouterr().out


ENDLESS = """\
import jax, jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

def kernel(stop, out, flag):
    chip = lax.axis_index("x")
    pl.debug_print("running")
    @pl.when(chip == 0)
    def _():
        out[0] = lax.while_loop(lambda i: i != stop[0], lambda i: i + 2, 0)
        pl.semaphore_signal(flag, device_id=1)
    @pl.when(chip == 1)
    def _():
        pl.semaphore_wait(flag, 1)
        out[0] = 1

smem = pl.BlockSpec(memory_space=pltpu.SMEM)
call = pl.pallas_call(kernel, jnp.zeros(1, int), in_specs=[smem], out_specs=smem,
                      scratch_shapes=[pltpu.SemaphoreType.REGULAR])
mesh = jax.sharding.Mesh(jax.devices(), ("x",))
fn = jax.shard_map(call, mesh=mesh, in_specs=jax.P(), out_specs=jax.P("x"), check_vma=False)
fn = jax.jit(fn)
try:
    fn(jnp.array([7])).block_until_ready()
except KeyboardInterrupt:
    print(fn(jnp.array([8])))
"""


@pytest.mark.parametrize("hosts", [1, 2])
def test_ctrl_c_ends_a_kernel_and_leaves_the_pod_usable(tmp_path, hosts):
    (tmp_path / "endless.py").write_text(ENDLESS)
    with subprocess.Popen(
        [DRYPOD, "run", "--pod=v5e:2", f"--hosts={hosts}", "endless.py"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        try:
            assert all("running" in job.stdout.readline() for _ in range(2))
            job.send_signal(signal.SIGINT)
            printed, said = job.communicate(timeout=120)
        finally:
            job.kill()
    assert (job.returncode, printed.splitlines()[-1]) == (0, "[8 1]"), said
    assert "endless.py:11: chip 0 (x=0) core 0: runs this line" in said
    assert "endless.py:15: chip 1 (x=1) core 0: waits for 1 on flag" in said
