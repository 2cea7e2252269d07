"""Runs the kernel tests of other people's libraries, unmodified, and compares with libraries.toml.

    python libraries.py FOLDER [PATTERN...] [--log FOLDER [--resume]] [--sample N] [--seconds S]

FOLDER holds a checkout of each library, under its name and at its commit. A PATTERN chooses the
files whose paths hold it. The exit status is 1 if a case fails that is not listed, or one passes
that is. Run it through `./dev libraries`, which installs what they need and gives them no network.
"""

import argparse
import collections
import concurrent.futures
import dataclasses
import os
import pathlib
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Mapping
from typing import Any

from tally import NOT_RUN, count_run, entry_for, note, read_outcomes, run_pytest

LIBRARIES = tomllib.loads(pathlib.Path(__file__).with_name("libraries.toml").read_text())


@dataclasses.dataclass(frozen=True)
class File:
    library: str
    checkout: pathlib.Path
    path: pathlib.Path  # in the checkout
    tally: pathlib.Path

    @property
    def settings(self) -> Mapping[str, Any]:
        return LIBRARIES[self.library]

    def run_pytest(self, pod: str, seconds: float, enough: int, *options: str) -> None:
        log = self.tally.with_suffix(".log")
        # tpu-inference uses tokamax. JAX is the installed one, since its checkout is not built.
        paths = [self.checkout.with_name(name) for name in LIBRARIES if name != "jax"]
        environment = os.environ | self.settings.get("environment", {})
        environment["PYTHONPATH"] = os.pathsep.join(map(str, paths))
        arguments = [f"--drypod={pod}", *self.settings.get("options", ())]
        arguments += [f"--rootdir={self.checkout}", *options, self.checkout / self.path]
        if not run_pytest(self.tally, log, arguments, seconds, enough, env=environment):
            note(self.tally, "failed", f"{self.path} does not start")
            note(self.tally, "left out", *self.cases("due"))

    def cases(self, *outcomes: str) -> list[str]:
        return [case for case, outcome in read_outcomes(self.tally).items() if outcome in outcomes]


def find_files(library: str, folder: pathlib.Path, logs: pathlib.Path) -> list[File]:
    settings = LIBRARIES[library]
    checkout = (folder / library).resolve()
    git = ["git", "-C", str(checkout)]
    head = subprocess.run([*git, "rev-parse", "HEAD"], capture_output=True, text=True, check=False)
    if head.stdout.strip() != settings["commit"]:
        clone = "" if head.returncode == 0 else f"  git clone {settings['url']} {checkout}\n"
        sys.exit(
            f"{checkout} must be a checkout of {library} at its pinned commit:\n"
            f"{clone}  {' '.join(git)} checkout {settings['commit']}"
        )
    paths = {path for pattern in settings["files"] for path in checkout.glob(pattern)}
    paths -= {path for pattern in settings.get("except", ()) for path in checkout.glob(pattern)}
    relative = sorted(path.relative_to(checkout) for path in paths)
    return [
        File(library, checkout, path, logs / f"{library}-{'-'.join(path.parts[-2:])}.tally")
        for path in relative
    ]


def run_file(file: File, options: argparse.Namespace) -> dict[str, str]:
    """Runs the file's cases in the order of their hashes, until the sample is complete.

    A file whose cases all skip is tried on the next pod.
    """
    pods = file.settings["pods"]
    if not (options.resume and file.tally.exists() and file.cases("passed", *NOT_RUN)):
        file.tally.write_text("")
        file.tally.with_suffix(".log").write_text("")
        left_out = file.settings.get("left_out", ())
        lists_first = any(file.path.name in case for entry in left_out for case in entry["cases"])
        file.run_pytest(pods[0], options.seconds, options.sample, *["--collect-only"] * lists_first)
        note(file.tally, "left out", *(c for c in file.cases("due") if entry_for(c, left_out)))
    for pod in pods:
        if pod != pods[0] and count_run(read_outcomes(file.tally)) == 0:
            note(file.tally, "due", *file.cases("skipped"))
        while file.cases("due") and count_run(read_outcomes(file.tally)) < options.sample:
            file.run_pytest(pod, options.seconds, options.sample)
    return {
        case: outcome for case, outcome in read_outcomes(file.tally).items() if outcome != "due"
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("patterns", nargs="*", help="such as tokamax, or gmm_test")
    parser.add_argument("--log", type=pathlib.Path, help="keep pytest's output here")
    parser.add_argument("--resume", action="store_true", help="keep the outcomes in --log")
    parser.add_argument("--sample", type=int, default=20, help="cases of a file that do not skip")
    parser.add_argument("--seconds", type=float, default=300, help="the limit of each case")
    options = parser.parse_intermixed_args()

    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    surprises = []
    with tempfile.TemporaryDirectory() as temporary:
        logs = (options.log or pathlib.Path(temporary)).resolve()
        logs.mkdir(parents=True, exist_ok=True)
        named = [name for name in LIBRARIES if name in options.patterns]
        libraries = named if len(named) == len(options.patterns) > 0 else LIBRARIES
        files = [
            file
            for library in libraries
            for file in find_files(library, options.folder, logs)
            if any(part in f"{library}/{file.path}" for part in options.patterns or [""])
        ]
        if not files:
            parser.error("no file matches")
        with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            results = pool.map(lambda file: run_file(file, options), files)
            for file, outcomes in zip(files, results, strict=True):
                own = sorted(collections.Counter(outcomes.values()).items())
                print(f"{file.library}/{file.path}:", *(f"{n} {w};" for w, n in own), flush=True)
                for case, outcome in outcomes.items():
                    entry = entry_for(case, file.settings.get("failing", ()))
                    if outcome not in NOT_RUN and (outcome == "passed") == bool(entry):
                        surprises.append(f"{case} {outcome}, against the list")
                    is_explained = entry and outcome not in (*NOT_RUN, "passed")
                    counts[file.library][entry["cause"] if entry and is_explained else outcome] += 1
    for library, own_counts in counts.items():
        print(f"{library}:", ", ".join(f"{n} {word}" for word, n in sorted(own_counts.items())))
    print(*surprises, sep="\n")
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())
