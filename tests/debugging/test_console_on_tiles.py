"""Sessions at the prompt, on Tenstorrent's chips."""

import re

import numpy as np
import pytest
import tile_program
from debug_kit import Debugger, line_of
from tile_kit import bf16

pytestmark = pytest.mark.parametrize("hosts", [1, 2])


@pytest.fixture
def start(tmp_path, hosts):
    def start(**changes):
        return Debugger("--hosts", hosts, *tile_program.write(tmp_path, **changes), cwd=tmp_path)

    return start


@pytest.fixture
def place(tmp_path):
    return lambda file, mark: f"{file}:{line_of(tmp_path / file, mark)}"


def at(place):
    return "> {}({})".format(*place.split(":"))


def test_a_processor_stops_steps_and_shows_its_buffers(start, place, tmp_path):
    with start() as debugger:
        debugger(f"tbreak {place('reader.cpp', 'read')}, chip == 1")
        assert at(place("reader.cpp", "read")) in debugger("continue")
        assert at(place("reader.cpp", "call")) in debugger("up")
        debugger("down")
        assert debugger("p x[:, 0, 0].tolist()") == "[3.0, 4.0]"

        assert at(place("reader.cpp", "barrier")) in debugger("until")
        assert place("reader.cpp", "read") in debugger("dmas")
        assert "kernel_main()" in debugger("return")
        assert debugger("p float(cb0[0].min()), float(cb0[0].max())") == "(3.0, 3.0)"
        assert re.search(r"circular buffer 0 +0 of 2 pages filled", debugger("semaphores"))

        debugger("watch y, chip == 1")
        assert at(place("writer.cpp", "write")) in debugger("continue")
        debugger("clear")
        assert "The program exited with status 0." in debugger("continue")
    logarithms = np.load(tmp_path / "y.npy").view(bf16)[:, 0, 0].astype(np.float32)
    np.testing.assert_allclose(logarithms, np.log([1, 2, 3, 4]), 0.01)


def test_a_race_stops_once(start, place):
    with start(without="barrier") as debugger:
        stop = debugger("continue")
        assert "error[race]" in stop
        assert place("reader.cpp", "read") in stop
        assert at(place("compute.cpp", "unpack")) in stop
        assert "The program exited with status 1." in debugger("continue")


def test_a_deadlock_shows_each_wait(start, place):
    with start(without="push") as debugger:
        stop = debugger("continue")
        assert "error[deadlock]" in stop
        chip = int(re.search(r"(?m)^\[chip (\d)", stop)[1])
        waiting = debugger(f"cores chip {chip}")
        assert place("compute.cpp", "wait") in waiting
        assert place("writer.cpp", "await result") in waiting
        assert debugger("p float(cb0[0, 0, 0])") == f"{2 * chip + 2}.0"
        assert "The program exited with status 1." in debugger("continue")


def test_a_nan_stops_where_it_is_packed(start, place):
    with start(tiles=(1, 2, 3, -4)) as debugger:
        debugger("catch nan")
        stop = debugger("continue")
        assert "a NaN is packed to cb16[1]" in stop
        assert at(place("compute.cpp", "pack")) in stop
        assert debugger("p chip, np.isnan(cb16[:, 0, 0]).tolist()") == "(1, [False, True])"
