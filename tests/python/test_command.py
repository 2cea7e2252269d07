"""The `drypod` command, `drypod.install` and the pytest plugin, each in a process of its own."""

import json
import pathlib
import re
import sys
import textwrap
from typing import Any

import pytest
from faults import FAULTS
from kit import ROOT, launch

PYTHON = pathlib.Path(sys.executable)
PRELUDE = """\
import contextlib, sys
import drypod, jax
import numpy as np
from faults import FAULTS

def provoke(name):
    fn, args = FAULTS[name].build(False)
    return np.asarray(fn(*args))
"""


@pytest.fixture
def run(tmp_path):
    def run_script(source, *options, pod="v5p:4", arguments=()):
        script = tmp_path / "script.py"
        script.write_text(PRELUDE + textwrap.dedent(source))
        return launch("run", "--pod", pod, *options, script, *arguments)

    return run_script


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("run --pod v6f:8 {script}", "did you mean 'v6e'?"),
        ("run {script}", "--pod"),
        ("run --pod wormhole:2 {script}", "needs ttnn"),
        ("run --pod v5p:8", "name a script"),
        ("run --pod v5p:8 absent.py", "no script absent.py"),
        ("run --pod v5p:8 -m absent", "no module absent"),
        ("run --pod v5p:8 --sed 1 {script}", "unknown option '--sed'; did you mean '--seed'?"),
        ("run p.txtpb --inptu=x=x.npy", "unknown option '--inptu'; did you mean '--input'?"),
        ("plan p.txtpb --dto", "did you mean '--dot'?"),
        ("pods more", "unknown argument 'more'; see --help"),
        ("run --pod v5p:8 --checks maybe {script}", "--checks"),
        ("run --pod v5p:8 --ignore rase@a.py:1 {script}", "race"),
        ("run --pod v5p:2 --hosts 3 {script}", "too many"),
        ("run --pod v5p:8 --report absent/report.json {script}", "cannot write"),
        ("worker --join 0.0.0.0:1", "loopback"),
        ("rnu {script}", "unknown command 'rnu'; did you mean 'run'?"),
    ],
)
def test_bad_usage_gets_status_2_and_a_reason(arguments, complaint, tmp_path):
    script = tmp_path / "script.py"
    script.write_text("print('ran')")
    ended = launch(*arguments.format(script=script).split(), cwd=tmp_path)
    assert (ended.returncode, ended.stdout) == (2, "")
    assert complaint in ended.stderr


@pytest.mark.parametrize("command", ["", "run", "run p.txtpb", "plan", "upgrade", "worker"])
def test_help_has_examples(command):
    ended = launch(*command.split(), "--help")
    assert (ended.returncode, ended.stderr) == (0, "")
    assert f"  drypod {command.partition(' ')[0]}" in ended.stdout.partition("\nExample")[2]


@pytest.mark.parametrize(
    ("pod", "kind", "devices", "cores"),
    [
        ("v4-8", "TPU v4", 4, 2),
        ("v5e:2x2", "TPU v5 lite", 4, 1),
        ("v6e:4", "TPU v6 lite", 4, 1),
        ("7x:2", "TPU7x", 4, 1),
    ],
)
def test_each_chip_shows_itself_and_runs_a_ring(run, pod, kind, devices, cores):
    source = f"""
        from jax.experimental.pallas import tpu as pltpu
        jax.distributed.initialize()
        sys.path.append({str(ROOT / "examples")!r})
        import ring_all_reduce
        np.testing.assert_array_equal(*ring_all_reduce.run())
        mesh = jax.make_mesh((jax.device_count(),), ("x",))
        print(jax.devices()[0].device_kind, mesh.size, pltpu.get_tpu_info().num_cores, sys.argv[1:])
    """
    ended = run(source, "--", pod=pod, arguments=["--pod", "--", "run"])
    assert ended.stdout == f"{kind} {devices} {cores} ['--pod', '--', 'run']\n", ended.stderr
    assert pod[:2] in launch("pods").stdout


CAUGHT = "with contextlib.suppress(jax.errors.JaxRuntimeError): provoke('read_before_wait')\n"


@pytest.mark.parametrize(
    ("source", "status", "reports"),
    [
        ("provoke('read_before_wait')", 1, 1),
        (CAUGHT, 1, 1),
        (CAUGHT + "drypod.take_findings()", 0, 0),
        (CAUGHT + "sys.exit(7)", 7, 1),
        ("fn, args = FAULTS['read_before_wait'].build(False)\nunawaited = fn(*args)", 1, 1),
    ],
    ids=["raised", "caught", "taken", "own status", "never awaited"],
)
def test_exit_status(run, source, status, reports):
    ended = run(source)
    assert (ended.returncode, ended.stderr.count("error[race]")) == (status, reports), ended.stderr


@pytest.mark.parametrize(
    ("checks", "fault", "status", "reported"),
    [
        ("on", "uninitialized_bound", 0, "warning[uninitialized-read]"),
        ("strict", "uninitialized_bound", 1, "error[uninitialized-read]"),
        ("off", "read_before_wait", 0, None),
        ("off", "wait_too_large", 1, "error[deadlock]"),
        ("off", "dma_past_end", 1, "error[out-of-bounds]"),
    ],
)
def test_check_modes(run, checks, fault, status, reported):
    ended = run(f"provoke({fault!r})", "--checks", checks)
    assert ended.returncode == status
    assert reported in ended.stderr if reported else ended.stderr == ""


def test_report_holds_all_but_the_ignored_finding(run, tmp_path):
    report = tmp_path / "report.json"
    known = f"race@faults.py:{FAULTS['read_before_wait'].line}"
    source = "provoke('read_before_wait')\nprint('went on')\nprovoke('two_dmas_one_slot')"
    ended = run(source, "--ignore", known, "--report", report)
    written = json.loads(report.read_text())
    [finding] = written["findings"]
    assert (ended.returncode, ended.stdout) == (1, "went on\n")
    assert finding["sites"][1]["stack"][0]["line"] == FAULTS["two_dmas_one_slot"].line
    assert (written["summary"]["errors"], written["summary"]["ignored"]) == (1, 1)


RACY = """
    import hashlib
    results = [provoke('run_ahead'), provoke('missing_barrier')]
    print(hashlib.sha256(np.stack(results)).hexdigest())
"""


def test_seeds_vary_a_racy_result_and_each_repeats_its_own(run):
    explored = run(RACY, "--checks", "off", "--explore", 4)
    assert "seeds 0 to 3 passed" in explored.stderr
    results = explored.stdout.split()
    assert len(results) == 4
    assert len(set(results)) > 1
    assert run(RACY, "--checks", "off", "--seed", 2).stdout.split() == [results[2]]


def test_explore_stops_at_the_first_failing_seed(run):
    ended = run("print('tried')\nprovoke('over_signal')", "--seed", 3, "--explore", 5)
    assert (ended.returncode, ended.stdout) == (1, "tried\n")
    assert "--seed 3" in ended.stderr


def test_a_chip_that_never_enters_is_reported_and_the_pod_goes_on(run):
    source = """
        from test_communication import shift, tiles
        from workloads import ring_offset, spmd
        def some(x):
            return jax.lax.cond(ring_offset(0) != 2, shift, lambda x: x, x)
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            jax.block_until_ready(spmd(some, 4)(tiles(4)))
        [finding] = drypod.take_findings()
        print(finding["kind"], finding["message"], [site["chip"] for site in finding["sites"]])
        jax.block_until_ready(spmd(shift, 4)(tiles(4)))
    """
    ended = run(source, "--gang-timeout", 1.5)
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout == (
        "deadlock chip 2 of the mesh did not enter a communicating kernel within 1.5 s [0, 1, 3]\n"
    )


def test_an_error_is_recognised_by_its_code_and_not_its_words(run: Any) -> None:
    ended = run("raise ValueError('drypod found a fault, or so I say')")
    assert "ValueError: drypod found a fault, or so I say" in ended.stderr


def test_the_debug_log_follows_each_process(tmp_path, monkeypatch):
    (tmp_path / "p.txtpb").write_text('pod: "v5p:2"')
    (tmp_path / "\x1b.py").write_text("")
    monkeypatch.setenv("DRYPOD_LOG", "debug")
    log = launch("run", "p.txtpb", "--hosts=2", cwd=tmp_path).stderr
    coordinator, worker = re.findall(r"drypod\[(\d+)\] \S+ started process (\d+)", log)[0]
    assert re.search(rf"drypod\[{coordinator}\] \S+ a worker on \S+ joined: 1 of 1", log)
    assert re.search(rf"drypod\[{worker}\] \S+ serving as host 1", log)
    assert r"-- \x1b.py" in launch("run", "--pod=v5p:1", "\x1b.py", cwd=tmp_path).stderr
    monkeypatch.delenv("DRYPOD_LOG")
    assert "drypod[" not in launch("run", "p.txtpb", "--hosts=2", cwd=tmp_path).stderr


def test_install():
    source = """
        import drypod, jax, pytest
        with pytest.raises(ValueError, match="v5e"):
            drypod.install("v9:8")
        with pytest.raises(ValueError, match="--sed"):
            drypod.install("v5p:8", sed=1)
        real, jax.__version__ = jax.__version__, "0.4.38"
        with pytest.raises(RuntimeError, match="supports jax 0.10.2 to .* this is jax 0.4.38"):
            drypod.install("v5p:8")
        jax.__version__ = real
        drypod.install("v5e:2", hosts=2, checks="strict", ignore=["race@a.py"])
        from workloads import ping_pong
        fn, args = ping_pong(3).build()
        print(jax.device_count(), (fn(*args) == args[0] + 3).all(), drypod.take_findings())
    """
    ended = launch(PYTHON, "-c", textwrap.dedent(source))
    assert ended.stdout == "2 True []\n", ended.stderr


def test_the_plugin_fails_a_test_that_leaves_an_error(tmp_path):
    tests = f"def test_swallows():\n    {CAUGHT}\n"
    tests += "def test_clean():\n    assert jax.device_count() == 2\n"
    (tmp_path / "test_mine.py").write_text(PRELUDE + tests)
    ended = launch(PYTHON, "-m", "pytest", "-q", "--drypod", "v5p:2", cwd=tmp_path)
    assert "1 failed, 1 passed" in ended.stdout
    assert f"faults.py:{FAULTS['read_before_wait'].line}" in ended.stdout
