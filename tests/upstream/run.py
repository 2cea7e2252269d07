"""Runs JAX's own tests on drypod, and compares their failures with remainder.toml.

    python run.py CHECKOUT [FILE...] [--general] [--log FOLDER]

CHECKOUT is a clone of jax-ml/jax at the tag of the installed JAX. Use the Python that has drypod
and hypothesis installed. By default it runs the TPU tests in tests/pallas, each case on the first
of the pods on which it does not skip. With --general it runs a fixed sample of the tests of JAX
itself. The exit status is 1 if a case fails that is not listed, or one passes that is.
"""

import argparse
import collections
import concurrent.futures
import faulthandler
import fnmatch
import hashlib
import os
import pathlib
import subprocess
import sys
import tempfile
import tomllib

import pytest

PALLAS_FILES = (
    "pallas/tpu_pallas_test.py",
    "pallas/tpu_ops_test.py",
    "pallas/tpu_pallas_pipeline_test.py",
    "pallas/tpu_pallas_distributed_test.py",
)
PALLAS_PODS = ("v5p:1", "v5p:4", "v5p:8", "v5e:4", "v6e:4", "7x:2")
GENERAL_FILES = (
    "linalg_test.py",
    "lax_test.py",
    "shard_map_test.py",
    "pjit_test.py",
    "memories_test.py",
    "ragged_collective_test.py",
)
GENERAL_POD = "v5p:8"
SAMPLE_SIZE = 2000
SECONDS_FOR_A_CASE = 600
REMAINDER = tomllib.loads(pathlib.Path(__file__).with_name("remainder.toml").read_text())


def is_listed(case: str, section: str) -> bool:
    patterns = (pattern for entry in REMAINDER.get(section, ()) for pattern in entry["cases"])
    return any(fnmatch.fnmatchcase(case, pattern) for pattern in patterns)


def name_of(node_id: str) -> str:
    return node_id.removeprefix("tests/").removeprefix("pallas/")


def read_outcomes(tally: pathlib.Path) -> dict[str, str]:
    """A tally has a line for each event, and a case's last one counts."""
    lines = (line.split("\t", 1) for line in tally.read_text().splitlines())
    return {case: outcome for outcome, case in lines}


def note(tally: pathlib.Path, outcome: str, *cases: str) -> None:
    with tally.open("a") as file:
        file.writelines(f"{outcome}\t{case}\n" for case in cases)


class Tally:
    """A pytest plugin that runs the cases that are due, and notes each outcome at once."""

    def __init__(self, file: pathlib.Path) -> None:
        self.file = file
        self.failed: set[str] = set()

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        known = read_outcomes(self.file)
        for case in () if known else (name_of(item.nodeid) for item in items):
            note(self.file, "left out" if is_listed(case, "left_out") else "due", case)
        known = read_outcomes(self.file)
        items[:] = [item for item in items if known.get(name_of(item.nodeid)) == "due"]

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        note(self.file, "crashed or timed out", name_of(nodeid))
        faulthandler.dump_traceback_later(SECONDS_FOR_A_CASE, exit=True, file=sys.__stderr__)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        case = name_of(report.nodeid)
        if case not in self.failed and (report.when == "call" or not report.passed):
            note(self.file, report.outcome, case)
        if report.failed:
            self.failed.add(case)


def run_pytest(test: pathlib.Path, tally: pathlib.Path, pod: str, *options: str) -> None:
    """Each pod gets a process of its own, because a module may look at its devices on import."""
    log = tally.with_name(f"{test.stem}-{pod}.log")
    before = tally.read_text()
    with log.open("a") as output:
        command = [sys.executable, __file__, test, "--tally", tally, f"--drypod={pod}", *options]
        subprocess.run(command, stdout=output, stderr=output, check=False)
    if tally.read_text() == before:
        sys.exit(f"{test.name} did not start on {pod}:\n{log.read_text()[-4000:]}")


def run_file(test: pathlib.Path, tally: pathlib.Path, pods: tuple[str, ...]) -> dict[str, str]:
    for pod in pods:
        note(tally, "due", *(c for c, o in read_outcomes(tally).items() if o == "skipped"))
        while "due" in read_outcomes(tally).values():
            run_pytest(test, tally, pod)
    return read_outcomes(tally)


def keep_sample(tallies: list[pathlib.Path]) -> None:
    """The cases whose names have the lowest hashes, so that no one chose them."""
    cases = [case for tally in tallies for case in read_outcomes(tally)]
    sample = set(sorted(cases, key=lambda c: hashlib.sha256(c.encode()).digest())[:SAMPLE_SIZE])
    for tally in tallies:
        outcomes = read_outcomes(tally)
        tally.write_text("".join(f"{outcomes[c]}\t{c}\n" for c in outcomes if c in sample))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=pathlib.Path)
    parser.add_argument("files", nargs="*", help="run only these, such as tpu_ops_test.py")
    parser.add_argument("--general", action="store_true", help="the sample of JAX's other tests")
    parser.add_argument("--log", type=pathlib.Path, help="keep pytest's output here")
    parser.add_argument("--tally", type=pathlib.Path, help=argparse.SUPPRESS)
    options, rest = parser.parse_known_args()
    if options.tally:
        arguments = ["-q", "--tb=short", "-p", "no:cacheprovider", *rest, str(options.checkout)]
        return pytest.main(arguments, plugins=[Tally(options.tally)])
    parser.parse_args()

    files, pods = (
        (GENERAL_FILES, (GENERAL_POD,)) if options.general else (PALLAS_FILES, PALLAS_PODS)
    )
    surprises = []
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.log or pathlib.Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        tallies = {options.checkout / "tests" / f: folder / f"{name_of(f)}.tally" for f in files}
        if unknown := set(options.files) - {test.name for test in tallies}:
            parser.error(f"{min(unknown)} is none of {', '.join(test.name for test in tallies)}")
        for test, tally in tallies.items():
            tally.write_text("")
            for log in folder.glob(f"{test.stem}-*.log"):
                log.unlink()
            run_pytest(test, tally, pods[0], "--collect-only")
        if options.general:
            keep_sample(list(tallies.values()))
        tests = [test for test in tallies if not options.files or test.name in options.files]
        with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            results = pool.map(lambda test: run_file(test, tallies[test], pods), tests)
            for test, outcomes in zip(tests, results, strict=True):
                counts = sorted(collections.Counter(outcomes.values()).items())
                print(f"{test.name}:", ", ".join(f"{n} {word}" for word, n in counts), flush=True)
                surprises += [
                    f"{case} {outcome}, against the list"
                    for case, outcome in outcomes.items()
                    if outcome not in ("skipped", "left out")
                    and (outcome == "passed") == is_listed(case, "failing")
                ]
    print(*surprises, sep="\n")
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
