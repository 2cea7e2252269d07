"""Breaks the examples one synchronisation at a time, and expects each break to be reported."""

import collections
import importlib
import itertools

import drypod
import jax
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

# How often each example's kernel does each thing, as it is traced.
EXAMPLES = {
    "megacore_ring": {"signal": 1, "wait": 1, "dma": 1, "wait_send": 1, "wait_recv": 1},
    "ring_all_reduce": {"signal": 2, "wait": 2, "dma": 1, "wait_send": 1, "wait_recv": 1},
    "all_to_all": {"signal": 3, "wait": 1, "dma": 3, "wait_send": 3, "wait_recv": 3},
}
CHANGES = {
    "signal": ("remove", "misdirect"),
    "wait": ("remove",),
    "dma": ("misdirect",),
    "wait_send": ("remove",),
    "wait_recv": ("remove",),
}
MUTANTS = [
    (example, change, kind, index)
    for example, counts in EXAMPLES.items()
    for kind, count in counts.items()
    for change, index in itertools.product(CHANGES[kind], range(count))
]


class Mutator:
    """Stands in for Pallas's calls. `changes` maps a kind and an index to what happens to it."""

    def __init__(self, monkeypatch, changes):
        self.changes = changes
        self.counts = collections.Counter()
        signal, wait, start = pl.semaphore_signal, pl.semaphore_wait, pltpu.async_remote_copy

        # These two are removed by a count of zero, as Pallas insists that a barrier be used.
        def mutated_signal(semaphore, device_id):
            change = self.next_change("signal")
            signal(semaphore, int(change != "remove"), device_id=redirect(device_id, change))

        def mutated_wait(semaphore, count):
            wait(semaphore, 0 if self.next_change("wait") == "remove" else count)

        def mutated_start(*args):
            copy = start(*args[:-1], redirect(args[-1], self.next_change("dma")))
            waits = {
                kind: self.removable(kind, getattr(copy, kind))
                for kind in ("wait_send", "wait_recv")
            }
            return type("Copy", (), waits)

        monkeypatch.setattr(pl, "semaphore_signal", mutated_signal)
        monkeypatch.setattr(pl, "semaphore_wait", mutated_wait)
        monkeypatch.setattr(pltpu, "async_remote_copy", mutated_start)
        jax.clear_caches()

    def next_change(self, kind):
        self.counts[kind] += 1
        return self.changes.get((kind, self.counts[kind] - 1))

    def removable(self, kind, fn):
        return lambda: None if self.next_change(kind) == "remove" else fn()


def redirect(target, change):
    """Misdirects to the next chip."""
    if change != "misdirect":
        return target
    if isinstance(target, dict):
        return {**target, "chip": redirect(target["chip"], change)}
    return lax.rem(target + 1, lax.axis_size("chip"))


def outcome_with(monkeypatch, example, changes):
    """Returns whether the answer was right, and the kinds and severities that were reported."""
    Mutator(monkeypatch, changes)
    try:
        is_right = np.array_equal(*importlib.import_module(example).run())
    except jax.errors.JaxRuntimeError:
        is_right = False
    return is_right, {(f["kind"], f["severity"]) for f in drypod.take_findings()}


@pytest.mark.parametrize("example", EXAMPLES)
def test_unchanged_example_is_right_and_quiet(monkeypatch, example):
    mutator = Mutator(monkeypatch, {})
    np.testing.assert_array_equal(*importlib.import_module(example).run())
    assert drypod.take_findings() == []
    assert mutator.counts == EXAMPLES[example]


@pytest.mark.parametrize(("example", "change", "kind", "index"), MUTANTS)
def test_one_change_is_reported(monkeypatch, example, change, kind, index):
    is_right, reported = outcome_with(monkeypatch, example, {(kind, index): change})
    assert not is_right
    if (example, kind) == ("all_to_all", "dma") and index < 2:
        # It lands on the next DMA's block, before that one, and leaves its own unwritten.
        assert reported == {("race", "warning"), ("uninitialized-read", "warning")}
    else:
        assert "error" in {severity for _, severity in reported}


@pytest.mark.parametrize(
    ("example", "signals", "wait"),
    [
        ("megacore_ring", [0], 0),
        ("ring_all_reduce", [0], 0),
        ("ring_all_reduce", [1], 1),
        ("all_to_all", [0, 1, 2], 0),
    ],
)
def test_a_whole_handshake_removed_leaves_the_counts_right_but_races(
    monkeypatch, example, signals, wait
):
    changes = {("wait", wait): "remove"} | {("signal", index): "remove" for index in signals}
    _, reported = outcome_with(monkeypatch, example, changes)
    assert {kind for kind, severity in reported if severity == "error"} == {"race"}
