"""Measures the sides of a comparison in turn, until its ratios have settled."""

import dataclasses
import json
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Figures = Mapping[str, float]
SETTLED_SPREAD = 0.1


@dataclasses.dataclass(frozen=True)
class Estimate:
    """The median of a figure. Its spread is the width of a 90% confidence interval, over it."""

    samples: Sequence[float]

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        ordered, count = sorted(self.samples), len(self.samples)
        outside = max(0, math.floor(count / 2 - 0.8225 * math.sqrt(count)))
        return (ordered[-1 - outside] - ordered[outside]) / abs(self.median)

    def __str__(self) -> str:
        unsettled = "" if self.spread < SETTLED_SPREAD else ", NOT SETTLED"
        return f"{self.median:.3g} (spread {self.spread:.0%}, {len(self.samples)} turns{unsettled})"


def alternate(
    take_turn: Callable[[], Figures], judged: Sequence[str], seconds: float = 60, least: int = 5
) -> dict[str, Estimate]:
    """`take_turn` measures every side once. It is called until the `judged` figures have settled,
    or the time is up."""
    turns: list[Figures] = []
    end = time.monotonic() + seconds
    while True:
        turns.append(take_turn())
        estimates = {name: Estimate([turn[name] for turn in turns]) for name in turns[0]}
        is_settled = all(estimates[name].spread < SETTLED_SPREAD for name in judged)
        if len(turns) >= least and (is_settled or time.monotonic() > end):
            return estimates


def seconds_of(call: Callable[[], object], calls: int = 1) -> float:
    """The median."""
    samples = []
    for _ in range(calls):
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


class Side:
    """A process that stays warm between its turns. It must call `serve`."""

    def __init__(self, command: Sequence[object], env: Mapping[str, str] | None = None) -> None:
        self._process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=env,
        )

    def __enter__(self) -> "Side":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def ask(self, question: str) -> Any:
        assert self._process.stdin and self._process.stdout
        print(question, file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline() or sys.exit(f"{question} failed"))


def serve(answer: Callable[[str], object]) -> None:
    for line in sys.stdin:
        print(json.dumps(answer(line.strip())), flush=True)
