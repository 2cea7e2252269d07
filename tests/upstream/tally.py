"""Runs the cases of one test file under pytest, and keeps their outcomes through crashes.

A tally is a file with a line for each event, and a case's last one counts. As a script, this is the
pytest process: `python tally.py TALLY SECONDS ENOUGH PYTEST_ARGUMENT...`.
"""

import faulthandler
import fnmatch
import hashlib
import os
import pathlib
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pytest

NOT_RUN = ("due", "skipped", "left out")
UNFINISHED = "crashed or timed out"


def entry_for(case: str, entries: Iterable[Mapping[str, Any]]) -> Mapping[str, Any] | None:
    """The first entry of a list of the remainder that has a pattern for the case."""
    matches = (e for e in entries if any(fnmatch.fnmatchcase(case, p) for p in e["cases"]))
    return next(matches, None)


def by_hash(cases: Iterable[str]) -> list[str]:
    """An order that no one chose."""
    return sorted(cases, key=lambda case: hashlib.sha256(case.encode()).digest())


def read_outcomes(tally: pathlib.Path) -> dict[str, str]:
    lines = (line.split("\t", 1) for line in tally.read_text().splitlines())
    return {case: outcome for outcome, case in lines}


def note(tally: pathlib.Path, outcome: str, *cases: str) -> None:
    with tally.open("a") as file:
        file.writelines(f"{outcome}\t{case}\n" for case in cases)


def count_run(outcomes: Mapping[str, str]) -> int:
    return sum(outcome not in NOT_RUN for outcome in outcomes.values())


def run_pytest(
    tally: pathlib.Path,
    log: pathlib.Path,
    arguments: Sequence[object],
    seconds: float,
    enough: int = sys.maxsize,
    **options: Any,
) -> bool:
    """Runs the cases that are due, in the tally's order, until `enough` have not skipped.

    An empty tally is filled first, for a sample in the order of `by_hash`. `seconds` is for each
    case. Returns whether the tally changed.
    """
    before = tally.read_text()
    with log.open("a") as output:
        command = map(str, [sys.executable, __file__, tally, seconds, enough, *arguments])
        subprocess.run(list(command), stdout=output, stderr=output, check=False, **options)
    return tally.read_text() != before


def _name_of(node_id: str) -> str:
    return node_id.removeprefix("tests/").removeprefix("pallas/")


class _Plugin:
    def __init__(self, tally: pathlib.Path, seconds: float, enough: int) -> None:
        self.tally = tally
        self.seconds = seconds
        self.is_sample = enough < sys.maxsize
        self.left = enough - count_run(read_outcomes(tally))
        self.failed: set[str] = set()
        self.stderr = os.dup(sys.stderr.fileno())

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> None:
        self.session = session
        named = {_name_of(item.nodeid): item for item in items}
        if not read_outcomes(self.tally):
            note(self.tally, "due", *(by_hash(named) if self.is_sample else named))
        due = (case for case, outcome in read_outcomes(self.tally).items() if outcome == "due")
        items[:] = [named[case] for case in due if case in named]

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        note(self.tally, UNFINISHED, _name_of(nodeid))
        os.write(self.stderr, f"\nstarting {nodeid}\n".encode())
        faulthandler.dump_traceback_later(self.seconds, exit=True, file=self.stderr)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        case = _name_of(report.nodeid)
        if case not in self.failed and (report.when == "call" or not report.passed):
            note(self.tally, report.outcome, case)
        if report.failed:
            self.failed.add(case)
            # At once, since a later case may end the process.
            os.write(self.stderr, f"\nfailed {case}\n{report.longreprtext}\n".encode())

    def pytest_runtest_logfinish(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        *_, last = self.tally.read_text().splitlines()
        self.left -= not last.startswith("skipped")
        if self.left <= 0:
            self.session.shouldstop = "the sample is complete"


if __name__ == "__main__":
    tally, seconds, enough, *arguments = sys.argv[1:]
    plugin = _Plugin(pathlib.Path(tally), float(seconds), int(enough))
    common = ["-q", "--tb=short", "-p", "no:cacheprovider", "-p", "no:faulthandler"]
    sys.exit(pytest.main([*common, *arguments], plugins=[plugin]))
