"""Runs other projects' kernels just before and just after the commits that repaired them.

    python fixes.py FOLDER [COMMIT...]

FOLDER holds a clone of each project, with its history. Each run prints its findings, and whether
its result is finite. Run it through `./dev fixes`, which installs what they need and gives them no
network.
"""

import argparse
import concurrent.futures
import io
import json
import os
import pathlib
import subprocess
import sys
import tarfile
import tempfile

from fix_calls import FIXES, Fix

HERE = pathlib.Path(__file__).parent
SECONDS = 300


def describe(finding: dict[str, object], tree: str) -> str:
    sites = finding["sites"]
    assert isinstance(sites, list)
    stacks = ([frame for frame in site["stack"] if tree in frame["file"]] for site in sites)
    lines = ("<".join(str(frame["line"]) for frame in stack[:3]) for stack in stacks)
    return f"{finding['severity']}[{finding['kind']}] {finding['message']}, at {', '.join(lines)}"


def run(fix: Fix, revision: str, folder: pathlib.Path) -> list[str]:
    with tempfile.TemporaryDirectory() as tree:
        git = ["git", "-C", str(folder / fix.project), "archive", revision, *fix.paths]
        archive = subprocess.run(git, stdout=subprocess.PIPE, check=True).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(tree, filter="data")
        report = pathlib.Path(tree, "report.json")
        command = [pathlib.Path(sys.executable).with_name("drypod"), "run", f"--pod={fix.pod}"]
        command += [f"--report={report}", HERE / "fix_calls.py", fix.commit]
        try:
            ended = subprocess.run(
                command, cwd=tree, capture_output=True, text=True, timeout=SECONDS, check=False
            )
        except subprocess.TimeoutExpired:
            return ["timed out"]
        findings = json.loads(report.read_text())["findings"] if report.exists() else []
        last = ended.stdout.splitlines()[-1:] if ended.returncode == 0 else []
        lines = [describe(finding, tree) for finding in findings]
        return lines + last or ended.stderr.splitlines()[-12:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("commits", nargs="*", choices=[*FIXES, []], metavar="COMMIT")
    options = parser.parse_args()
    fixes = [FIXES[commit] for commit in options.commits or FIXES]
    for project in {fix.project for fix in fixes}:
        if not (options.folder / project).is_dir():
            parser.error(f"{options.folder / project} must be a clone of {project}")
    runs = [(fix, fix.commit + suffix) for fix in fixes for suffix in ("^", "")]
    with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = pool.map(lambda each: run(*each, options.folder), runs)
        for (fix, revision), lines in zip(runs, results, strict=True):
            when = "after" if revision == fix.commit else "before"
            print(f"{fix.project}, {when} {fix.commit}:", *lines, sep="\n  ", flush=True)


if __name__ == "__main__":
    main()
