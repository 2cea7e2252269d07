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
import os
import pathlib
import sys
import tempfile
import tomllib

from tally import by_hash, entry_for, note, read_outcomes, run_pytest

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
    return entry_for(case, REMAINDER[section]) is not None


def run_on(test: pathlib.Path, tally: pathlib.Path, pod: str, *options: str) -> None:
    """Each pod gets a process of its own, because a module may look at its devices on import."""
    log = tally.with_name(f"{test.stem}-{pod}.log")
    if not run_pytest(tally, log, [f"--drypod={pod}", *options, test], SECONDS_FOR_A_CASE):
        sys.exit(f"{test.name} did not start on {pod}:\n{log.read_text()[-4000:]}")


def run_file(test: pathlib.Path, tally: pathlib.Path, pods: tuple[str, ...]) -> dict[str, str]:
    for pod in pods:
        note(tally, "due", *(c for c, o in read_outcomes(tally).items() if o == "skipped"))
        while "due" in read_outcomes(tally).values():
            run_on(test, tally, pod)
    return read_outcomes(tally)


def keep_sample(tallies: list[pathlib.Path]) -> None:
    """The cases whose names have the lowest hashes, so that no one chose them."""
    cases = [case for tally in tallies for case in read_outcomes(tally)]
    sample = set(by_hash(cases)[:SAMPLE_SIZE])
    for tally in tallies:
        outcomes = read_outcomes(tally)
        tally.write_text("".join(f"{outcomes[c]}\t{c}\n" for c in outcomes if c in sample))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=pathlib.Path)
    parser.add_argument("files", nargs="*", help="run only these, such as tpu_ops_test.py")
    parser.add_argument("--general", action="store_true", help="the sample of JAX's other tests")
    parser.add_argument("--log", type=pathlib.Path, help="keep pytest's output here")
    options = parser.parse_args()

    files, pods = (
        (GENERAL_FILES, (GENERAL_POD,)) if options.general else (PALLAS_FILES, PALLAS_PODS)
    )
    surprises = []
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.log or pathlib.Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        tallies = {
            options.checkout / "tests" / f: folder / f"{pathlib.Path(f).name}.tally" for f in files
        }
        if unknown := set(options.files) - {test.name for test in tallies}:
            parser.error(f"{min(unknown)} is none of {', '.join(test.name for test in tallies)}")
        for test, tally in tallies.items():
            tally.write_text("")
            for log in folder.glob(f"{test.stem}-*.log"):
                log.unlink()
            run_on(test, tally, pods[0], "--collect-only")
            note(tally, "left out", *(c for c in read_outcomes(tally) if is_listed(c, "left_out")))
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
