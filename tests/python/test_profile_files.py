"""The files of a profile, as XProf and JAX read them, and the ways to ask for one."""

import collections
import contextlib
import gzip
import itertools
import json
import pathlib
import sys
import tempfile

import drypod
import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from kit import launch, like
from workloads import all_gather_matmul, blocked_matmul, small_steps

PYTHON = pathlib.Path(sys.executable)
RAILS = ("VDD Core", "HBM")
FIRMWARE = {f"{rail} FW Power Meter PL1(W)" for rail in RAILS}
SAMPLER = {f"{rail} SPI Sampler Power Meter(W)" for rail in RAILS}
LEVELS = {f"{rail} FW Power Meter PL{n}(W)" for rail in RAILS for n in (2, 3, 4)}
THERMAL = {"Compute Die FW Max Temperature(C)", "HBM FW Max Temperature(C)"}
THROTTLE = {"VDD Core FW Throttle(%)", "Power Throttle"}
FLAGS = [
    "--power-trace-level=2",
    *(f"--fw-{n}-events" for n in ("throttle", "power-level", "thermal")),
]

SCRIPT = """
from workloads import all_gather_matmul, megacore_shift
for workload in all_gather_matmul(4, 128, 256, 128), megacore_shift(2, 8, 128, cross_core=True):
    fn, args = workload.build()
    fn(*args).block_until_ready()
"""
# XProf has a process to itself, since its library and jaxlib's define the same things.
READ_WITH_XPROF = """
import json, sys
from xprof.convert import raw_to_tool_data

raw_to_tool_data.xspace_to_tool_names(sys.argv[2:])  # It unpacks the modules.

def read(tool):
    options = {"use_saved_result": False, "module_name": "jit_layer(1000001)", "memory_space": "0"}
    data, _ = raw_to_tool_data.xspace_to_tool_data(sys.argv[2:], tool, options)
    return json.loads(data)

print(json.dumps([read(tool) for tool in sys.argv[1].split()]))
"""
LOCKSTEP = """
import jax, jax.numpy as jnp
from jax.experimental import pallas as pl

def kernel(x, out):
    out[...] = x[...] + 1

call = pl.pallas_call(kernel, jax.ShapeDtypeStruct((8, 128), jnp.float32))
mesh = jax.sharding.Mesh(jax.devices(), "x")
everywhere = jax.shard_map(call, mesh=mesh, in_specs=jax.P(), out_specs=jax.P(), check_vma=False)
jax.jit(everywhere)(jnp.ones((8, 128))).block_until_ready()
"""


def only_run(directory):
    [run] = (directory / "plugins/profile").iterdir()
    return run


def planes_of(directory):
    """By plane and line, the events of all hosts."""
    planes = {}
    for file in sorted(only_run(directory).glob("*.xplane.pb")):
        for plane in jax.profiler.ProfileData.from_file(str(file)).planes:
            planes[plane.name] = {line.name: list(line.events) for line in plane.lines}
    return planes


def power_tracks(directory):
    lines = planes_of(directory)["/device:TPU:0"]
    return {event.name for event in lines.get("_counters_", [])} | (lines.keys() & THROTTLE)


def chrome_events(directory):
    return json.loads((only_run(directory) / "drypod.trace.json").read_text())["traceEvents"]


def read_with_xprof(directory, *tools):
    files = only_run(directory).glob("*.xplane.pb")
    ended = launch(PYTHON, "-c", READ_WITH_XPROF, " ".join(tools), *files)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout)


def nodes_of(node):
    """Yields all of a tree of the op profile."""
    yield node
    for child in node.get("children", []):
        yield from nodes_of(child)


def run_workload(workload):
    fn, args = workload.build()
    fn(*args).block_until_ready()


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """The same script on one host, and with a seed on two."""
    folder = tmp_path_factory.mktemp("jobs")
    (folder / "script.py").write_text(SCRIPT)
    for name, options in {"one": [], "two": ["--hosts=2", "--seed=5"]}.items():
        outputs = [f"--profile={name}", f"--report={name}.json"]
        ended = launch("run", "--pod=v5p:4", *outputs, *FLAGS, *options, "script.py", cwd=folder)
        assert ended.returncode == 0, ended.stderr
        (folder / f"{name}.txt").write_text(ended.stderr)
    return folder


def test_hosts_and_seeds_change_nothing(jobs):
    one, two = (json.loads((jobs / f"{n}.json").read_text())["prediction"] for n in ("one", "two"))
    assert one == two
    assert one["executions"] == 2
    assert chrome_events(jobs / "one") == chrome_events(jobs / "two")


def test_each_host_has_a_file_and_each_core_a_plane(jobs):
    files = sorted(file.name for file in only_run(jobs / "two").glob("*.xplane.pb"))
    assert files == ["host0.xplane.pb", "host1.xplane.pb"]
    planes = planes_of(jobs / "two")
    assert {name for name in planes if "TPU" in name} == {f"/device:TPU:{n}" for n in range(8)}
    lines = planes["/device:TPU:0"]
    assert [len(lines[name]) for name in ("Steps", "XLA Modules", "XLA Ops")] == [2, 2, 3]
    assert "Wait for landed" in {event.name for event in lines["Tensor Core Sync Flag"]}
    assert lines["XLA Modules"][0].start_ns == 105_000


def test_the_terminal_has_the_answer(jobs):
    summary = (jobs / "one.txt").read_text()
    for words in ("on the device", "host dispatch", "bound by", "workloads.py:", "are estimated"):
        assert words in summary


def test_xprof_reads_it(jobs):
    trace, ops, _ = read_with_xprof(jobs / "one", "trace_viewer@", "op_profile", "overview_page")
    events = trace["traceEvents"]
    sent = [event for event in events if event.get("name") == "remote DMA of seen"]
    leaving, arriving = (
        {e["bind_id"] for e in sent if e.get(end)} for end in ("flow_out", "flow_in")
    )
    assert len(leaving) == 4 * 3
    assert leaving == arriving
    graphs = {event["name"] for event in events if event.get("ph") == "C"}
    assert graphs == (FIRMWARE | SAMPLER | LEVELS | THERMAL | THROTTLE) - {"Power Throttle"}
    kernels = json.loads((jobs / "one.json").read_text())["prediction"]["kernels"]
    assert {kernel["name"] for kernel in kernels} <= {n["name"] for n in nodes_of(ops["byProgram"])}


def test_xprof_shows_every_core_of_a_large_pod(tmp_path):
    (tmp_path / "script.py").write_text(LOCKSTEP)
    ended = launch("run", "--pod=v5p:256", "--profile=.", "script.py", cwd=tmp_path)
    assert ended.returncode == 0, ended.stderr
    files = sorted(file.name for file in only_run(tmp_path).glob("*.xplane.pb"))
    assert files == ["host0.xplane.pb", "host0_part2.xplane.pb"]

    def spans(events):
        planes = {
            e["pid"]: e["args"]["name"][e["args"]["name"].index("/") :]
            for e in events
            if e.get("name") == "process_name"
        }
        lines = {
            (e["pid"], e["tid"]): e["args"]["name"]
            for e in events
            if e.get("name") == "thread_name"
        }
        return collections.Counter(
            (planes[e["pid"]], lines[e["pid"], e["tid"]]) for e in events if e.get("ph") == "X"
        )

    [trace] = read_with_xprof(tmp_path, "trace_viewer@")
    shown = spans(trace["traceEvents"])
    assert {(f"/device:TPU:{core}", "XLA Modules") for core in range(512)} <= shown.keys()
    # XProf adds this line, for the first 500 planes only.
    assert all(shown[f"/device:TPU:{core}", "Framework Ops"] for core in range(0, 500, 2))
    assert not spans(chrome_events(tmp_path)) - shown


def test_xprof_shows_xlas_ops_with_their_scopes_lines_and_buffers(tmp_path):
    @jax.jit
    def layer(x):
        with jax.named_scope("mlp"):
            return jnp.tanh(x @ x) @ x

    x = jnp.ones((1024, 1024), jnp.bfloat16)
    with drypod.profile(tmp_path) as profile:
        layer(x).block_until_ready()
    trace, ops, memory = read_with_xprof(tmp_path, "trace_viewer@", "op_profile", "memory_viewer")
    names = {event.get("name", "") for event in trace["traceEvents"]}
    assert "mlp" in names
    assert any(name.startswith(f"{__file__}:") for name in names)
    [products] = (n for n in nodes_of(ops["byProgram"]) if n["name"] == "convolution fusion")
    assert products["metrics"]["rawFlops"] == profile.prediction["step"]["flops"] == 4 * 1024**3
    assert memory["peakHeapMib"] * 2**20 == profile.prediction["peak_hbm_bytes"] == 3 * x.nbytes
    assert sum("mlp/" in buffer.get("tfOpName", "") for buffer in memory["maxHeap"]) == 2


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.int8])
def test_the_op_profile_and_the_roofline_agree_with_the_summary(dtype, tmp_path):
    total = jnp.int32 if dtype == jnp.int8 else jnp.float32

    def kernel(a, b, out):
        out[...] = jnp.dot(a[...], b[...], preferred_element_type=total)

    x = jnp.ones((1024, 256), dtype)
    rows = pl.BlockSpec((256, 256), lambda i: (i, 0))
    call = pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct(x.shape, total),
        grid=(4,),
        in_specs=[rows, rows],
        out_specs=rows,
        compiler_params=pltpu.CompilerParams(dimension_semantics=["parallel"]),
        name="product",
    )
    with drypod.profile(tmp_path) as profile:
        jax.block_until_ready([call(x, x) for _ in range(3)])
    [row] = (row for row in profile.prediction["kernels"] if row["name"] == "product")
    matrix, memory = (
        pytest.approx(row[f"{unit}_utilization"], rel=1e-3) for unit in ("matrix", "memory")
    )

    ops, [roofline, *_] = read_with_xprof(tmp_path, "op_profile", "roofline_model")
    op = next(node for node in nodes_of(ops["byProgram"]) if node["name"] == "product")["metrics"]
    assert op["bandwidthUtils"][0] == memory
    assert op["rawFlops"] == row["flops"]
    columns = [column["id"] for column in roofline["cols"]]
    points = (
        dict(zip(columns, (cell["v"] for cell in point["c"]), strict=True))
        for point in roofline["rows"]
    )
    point = next(point for point in points if point["operation"] == "product")
    assert point["compute_efficiency"] == matrix
    assert point["max_mem_bw_utilization"] == memory


@pytest.mark.parametrize("rails", [FIRMWARE, SAMPLER], ids=["firmware", "sampler"])
def test_energy_is_the_integral_of_the_power_tracks(jobs, rails):
    tracks = collections.defaultdict(list)
    for event in chrome_events(jobs / "one"):
        if event["name"] in rails:
            tracks[event["pid"], event["name"]].append((event["ts"], *event["args"].values()))
    steps = (pair for track in tracks.values() for pair in itertools.pairwise(track))
    joules = sum(watts * 1e-6 * (end - start) for (start, watts), (end, _) in steps)
    prediction = json.loads((jobs / "one.json").read_text())["prediction"]
    assert joules == pytest.approx(prediction["energy_joules"], rel=1e-9)


@pytest.mark.parametrize(
    ("options", "tracks"),
    [
        ({}, set()),
        ({"tpu_power_trace_level": 1}, FIRMWARE),
        ({"tpu_power_trace_level": 2}, FIRMWARE | SAMPLER),
        *(
            ({f"{prefix}e2e_enable_fw_{name}_event": True}, tracks)
            for prefix in ("", "tpu_")
            for name, tracks in {
                "throttle": THROTTLE,
                "power_level": LEVELS,
                "thermal": THERMAL,
            }.items()
        ),
    ],
)
def test_each_switch_adds_only_its_own_tracks(options, tracks, tmp_path):
    with drypod.profile(tmp_path, **options):
        run_workload(small_steps(4))
    assert power_tracks(tmp_path) == tracks


@contextlib.contextmanager
def start_and_stop(*args, **kwargs):
    jax.profiler.start_trace(*args, **kwargs)
    yield
    jax.profiler.stop_trace()


@pytest.mark.parametrize("trace", [jax.profiler.trace, start_and_stop])
def test_jax_s_own_profile_gains_the_devices(trace, tmp_path):
    options = jax.profiler.ProfileOptions()
    options.advanced_configuration = {
        "tpu_power_trace_level": 1,
        "e2e_enable_fw_thermal_event": True,
    }
    fn, args = blocked_matmul(256, 128).build()
    fn(*args).block_until_ready()
    with trace(tmp_path, profiler_options=options):
        fn(*args).block_until_ready()
    assert len(list(only_run(tmp_path).glob("*.xplane.pb"))) == 1
    planes = planes_of(tmp_path)
    assert "/host:CPU" in planes
    assert [len(planes[f"/device:TPU:{core}"]["XLA Ops"]) for core in (0, 1)] == [1, 1]
    assert power_tracks(tmp_path) == FIRMWARE | THERMAL
    with pytest.raises(RuntimeError, match="No profile started"):
        jax.profiler.stop_trace()


def test_jax_s_perfetto_trace_gains_the_devices(tmp_path):
    with jax.profiler.trace(tmp_path, create_perfetto_trace=True):
        run_workload(small_steps(4))
    packed = (only_run(tmp_path) / "perfetto_trace.json.gz").read_bytes()
    events = json.loads(gzip.decompress(packed))["traceEvents"]
    planes = {e["args"]["name"]: e["pid"] for e in events if e.get("name") == "process_name"}
    assert len(set(planes.values())) == len(planes)
    busy = {event["pid"] for event in events if event.get("ph") == "X"}
    assert {planes["/host:CPU"], planes["/device:TPU:0"]} <= busy
    assert {"/host:CPU", "/device:TPU:0"} <= planes_of(tmp_path).keys()


def test_a_file_url_names_a_local_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with jax.profiler.trace(f"file://{tmp_path}/logs"):
        run_workload(small_steps(4))
    assert [folder.name for folder in tmp_path.iterdir()] == ["logs"]
    assert {"/host:CPU", "/device:TPU:0"} <= planes_of(tmp_path / "logs").keys()


def test_with_a_remote_url_the_devices_stay_on_this_machine(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with jax.profiler.trace("ram://bucket/logs"):  # JAX keeps these files in memory
        run_workload(small_steps(4))
    [folder] = tmp_path.iterdir()
    assert f"will go to {folder}" in capfd.readouterr().err
    assert "XLA Ops" in planes_of(folder)["/device:TPU:0"]


@pytest.mark.skipif(not hasattr(jax.profiler, "ProfileSession"), reason="this JAX has no sessions")
def test_a_session_with_no_folder_gives_the_summary(capfd):
    with jax.profiler.ProfileSession() as session:
        run_workload(small_steps(4))
    assert session.profile_data is not None
    assert "estimated" in capfd.readouterr().err


def test_named_scopes_nest(tmp_path):
    def kernel(x, out):
        with jax.named_scope("outer"):
            y = jnp.sin(x[...])
            with jax.named_scope('in "quotes"'):
                out[...] = y @ y

    x = jnp.ones((256, 256))
    with drypod.profile(tmp_path):
        pl.pallas_call(kernel, like(x))(x).block_until_ready()
    spans = {
        e["name"]: (e["ts"], e["ts"] + e["dur"]) for e in chrome_events(tmp_path) if "dur" in e
    }
    outer, inner = spans["outer"], spans['in "quotes"']
    assert outer[0] < inner[0] < inner[1] <= outer[1] + 1e-9


@pytest.mark.parametrize("buffers", [1, 2])
def test_the_waits_of_emit_pipeline_name_its_operands(buffers, tmp_path):
    def kernel(lhs, out, mine, sem):
        def body(a, o):
            o[...] = a[...] + mine[...]

        pltpu.async_copy(lhs.at[:256], mine, sem).wait()
        block = pl.BlockSpec((256, 512), lambda i: (i, 0), pipeline_mode=pl.Buffered(buffers))
        pltpu.emit_pipeline(body, grid=(4,), in_specs=[block], out_specs=block)(lhs, out)

    x, hbm = jnp.ones((1024, 512)), pl.BlockSpec(memory_space=pl.ANY)
    scratch = [pltpu.VMEM((256, 512), x.dtype), pltpu.SemaphoreType.DMA]
    call = pl.pallas_call(kernel, like(x), in_specs=[hbm], out_specs=hbm, scratch_shapes=scratch)
    with drypod.profile(tmp_path):
        call(x).block_until_ready()
    names = {event["name"] for event in chrome_events(tmp_path)}
    waits = {name.removeprefix("Wait for ") for name in names if name.startswith("Wait for ")}
    assert waits == {"sem", "fetch of lhs", "write-back of out"}
    assert {"DMA of lhs", "fetch of lhs", "write-back of out"} <= names


def test_profiles_nest():
    with drypod.profile() as outer:
        run_workload(small_steps(4))
        with drypod.profile() as inner:
            run_workload(all_gather_matmul(2, 128, 128, 128))
    assert [len(profile.prediction["kernels"]) for profile in (outer, inner)] == [2, 1]


def test_a_long_run_is_summarised(tmp_path):
    with drypod.profile(tmp_path) as profile:
        run_workload(small_steps(40_000))
    spans = [event for event in chrome_events(tmp_path) if event["ph"] == "X"]
    assert len(spans) < 100_000 < sum(span["args"]["count"] for span in spans)
    moved = sum(span["args"].get("bytes", 0) for span in spans)
    assert moved == profile.prediction["kernels"][0]["memory_bytes"]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"tpu_power_trace_level": 3}, "0, 1 or 2"),
        ({"tpu_power_trace_level": "1"}, "0, 1 or 2"),
        ({"e2e_enable_fw_thermal_event": "no"}, "True or False"),
        ({"fw_thermal_events": True, "e2e_enable_fw_thermal_event": False}, "contradicts"),
        ({"power": 1}, "unknown profile option"),
        ({"directory": "/dev/null/profile"}, "cannot write"),
        ({"directory": "ram://bucket/logs"}, "to a ram:// URL"),
    ],
)
def test_a_bad_keyword_is_refused_before_anything_runs(options, complaint):
    with pytest.raises(ValueError, match=complaint), drypod.profile(**options):
        pytest.fail("it ran")


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [
        ("--power-trace-level=3", "--power-trace-level"),
        ("--profile=script.py/x", "cannot write"),
        ("--profile=ram://bucket/logs", "to a ram:// URL"),
    ],
)
def test_a_bad_flag_is_refused_before_anything_runs(flag, complaint, tmp_path):
    (tmp_path / "script.py").write_text("print('ran')")
    ended = launch("run", "--pod=v5p:1", flag, "script.py", cwd=tmp_path)
    assert (ended.returncode, ended.stdout) == (2, "")
    assert complaint in ended.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["script.py"]
