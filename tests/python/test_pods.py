"""One process on several pods."""

import textwrap

from kit import launch
from test_command import PYTHON


def test_install_changes_the_pod_even_after_jax_has_started(tmp_path):
    source = """
        import drypod, jax, pytest
        from test_backend import BLOCK, add_one
        jax.numpy.zeros(1)
        for pod in ("v5e:2", "7x:2", "v5e:2"):
            drypod.install(pod)
            [chip] = add_one(BLOCK).devices()
            print(chip.device_kind, jax.device_count())
        drypod.install("v4:1", record="r.binpb")
        with pytest.raises(ValueError, match="two pods would write one file with --record=r.binpb"):
            drypod.install("v5p:1", record="r.binpb")
    """
    ended = launch(PYTHON, "-c", textwrap.dedent(source), cwd=tmp_path)
    assert (ended.returncode, ended.stdout) == (0, "TPU v5 lite 2\nTPU7x 4\nTPU v5 lite 2\n"), (
        ended.stderr
    )


TESTS = """
import unittest, jax, pytest
from test_backend import BLOCK, add_one

@pytest.fixture(scope="session")
def chip():
    return jax.devices()[-1]

def show(name, device):
    print(f"\\n= {name} {device.device_kind}")

def test_plain(chip):
    show("plain", chip)

class Case(unittest.TestCase):
    def test_method(self):
        show("method", jax.devices()[0])

@pytest.mark.drypod("v4:1")
def test_marked(chip):
    show("marked", *add_one(jax.device_put(BLOCK, chip)).devices())

def test_last():
    show("last", jax.devices()[0])
"""


def shown_by(folder, *options):
    (folder / "test_it.py").write_text(TESTS)
    ended = launch(PYTHON, "-m", "pytest", "-qs", *options, cwd=folder)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return [line[2:] for line in ended.stdout.splitlines() if line.startswith("= ")]


def test_a_repeated_option_runs_each_test_on_each_pod(tmp_path):
    assert shown_by(tmp_path, "--drypod=v5e:1", "--drypod=7x:1") == [
        *(f"{name} TPU v5 lite" for name in ("plain", "method", "last")),
        *(f"{name} TPU7x" for name in ("plain", "method", "last")),
        "marked TPU v4",
    ]


def test_a_marker_needs_no_option_and_leaves_other_tests_on_the_cpu(tmp_path):
    assert shown_by(tmp_path, "-k", "marked or last") == ["last cpu", "marked TPU v4"]
