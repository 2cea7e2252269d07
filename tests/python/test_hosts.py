"""Jobs of several processes give what one process gives."""

import json
import os
import pathlib
import signal
import subprocess
import time

import pytest
from faults import FAULTS
from kit import DRYPOD, MPIRUN, ROOT, launch, run_script
from workloads import WORKLOADS

SURVEY = ROOT / "tests/python/survey.py"
WAYS = {
    "tcp": ((), ["--hosts", 2]),
    "tcp, three hosts, seeded": ((), ["--hosts", 3, "--seed", 5]),
    "mpi": (MPIRUN, []),
}


def survey(folder, prefix=(), options=()):
    report = folder / "report.json"
    ended = launch("run", "--pod", "v5p:8", "--report", report, *options, SURVEY, prefix=prefix)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout), json.loads(report.read_text())["summary"]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    outcomes, summary = survey(tmp_path_factory.mktemp("alone"))
    assert outcomes.keys() == {*WORKLOADS, *FAULTS, "undefined across chips"}
    assert (summary["transport"], summary["bytes_sent"]) == ("local", 0)
    return outcomes


@pytest.mark.parametrize("way", WAYS)
def test_bits_and_findings_are_the_same_and_the_bytes_really_travel(way, alone, tmp_path):
    outcomes, summary = survey(tmp_path, *WAYS[way])
    assert outcomes == alone
    assert summary["transport"] == way[:3]
    # The all-gather alone passes seven shards of a megabyte over each link of its ring.
    assert summary["dma_bytes_between_hosts"] > 2 * (7 << 20)
    assert min(summary["bytes_sent"], summary["bytes_received"]) > 7 << 20


LOOP = """
import jax
from workloads import ping_pong
fn, args = ping_pong(100).build()
jax.block_until_ready(fn(*args))
print("running")
while True:
    jax.block_until_ready(fn(*args))
"""


@pytest.fixture
def endless_job(tmp_path):
    """Yields the job's first process, and the id of its worker."""
    script = tmp_path / "loop.py"
    script.write_text(LOOP)
    with subprocess.Popen(
        [DRYPOD, "run", "--pod", "v5p:2", "--hosts", "2", script],
        env={**os.environ, "PYTHONPATH": str(ROOT / "tests/bench")},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as job:
        try:
            assert job.stdout.readline() == "running\n"
            lists = pathlib.Path(f"/proc/{job.pid}/task").glob("*/children")
            [worker] = (int(child) for path in lists for child in path.read_text().split())
            yield job, worker
        finally:
            job.kill()


def test_a_lost_worker_ends_the_job_with_status_3(endless_job):
    job, worker = endless_job
    os.kill(worker, signal.SIGKILL)
    _, errors = job.communicate(timeout=60)
    assert job.returncode == 3
    assert f"host 1 ({os.uname().nodename}) was lost" in errors
    assert "deadlock" not in errors


def test_an_idle_worker_sleeps(endless_job):
    job, worker = endless_job

    def ticks():
        fields = pathlib.Path(f"/proc/{worker}/stat").read_text().rpartition(")")[2].split()
        return int(fields[11]) + int(fields[12])

    job.send_signal(signal.SIGSTOP)
    time.sleep(0.2)
    before = ticks()
    time.sleep(0.5)
    assert ticks() - before <= 1


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_worker_outlives_the_job(endless_job, sent, status):
    job, _ = endless_job
    job.send_signal(sent)
    job.communicate(timeout=60)  # The worker holds these pipes open for as long as it lives.
    assert job.returncode == status


@pytest.mark.parametrize(("choice", "is_undone"), [((), True), (("--map-by", "slot"), False)])
def test_the_default_binding_of_openmpi_5_is_undone(tmp_path, choice, is_undone):
    """Our `mpirun` may be older, so `env` and `taskset` start the ranks as version 5 does."""
    cores = sorted(os.sched_getaffinity(0))
    older = ("OMPI_MCA_orte_bound_at_launch", "OMPI_MCA_rmaps_base_mapping_policy")
    unset = [f"--unset={name}" for name in older]
    prefix = [*MPIRUN, *choice, "env", *unset, "PRTE_LAUNCHED=1", "taskset", "-c", str(cores[0])]
    source = "import os; print(sorted(os.sched_getaffinity(0)))"
    ended = run_script(tmp_path, source, "--pod", "v5p:2", prefix=prefix)
    assert ended.stdout == f"{cores if is_undone else cores[:1]}\n", ended.stderr
