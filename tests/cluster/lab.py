"""A machine within this one: what runs there has its own network, /run and process ids."""

import contextlib
import os
import pathlib
import shutil
import subprocess
import time

import pytest

ROOT = pathlib.Path(__file__).parents[2]
NATIVE = ROOT / "build/release/bin"
PYTHON = ROOT / ".venv/bin/python"
PATIENCE = 90  # seconds; only a hang lasts this long

_NAMESPACES = ("--net", "--mount", "--uts", "--pid")
_SET_UP = "ip link set lo up && mount -t tmpfs tmpfs /run && echo up && read -r _"


def require(*programs):
    if missing := [program for program in programs if shutil.which(program) is None]:
        pytest.skip(f"not installed: {', '.join(missing)}")


def require_feature(feature, script):
    """Skips unless `script` succeeds, in namespaces of its own. It must try that feature alone.

    Nothing else may skip a test: any other failure of set-up is a fault, of ours or of the tests.
    """
    command = ["unshare", *_NAMESPACES, "--fork", "--mount-proc", "bash", "-ec", script]
    tried = subprocess.run(command, capture_output=True, text=True, check=False)
    if tried.returncode != 0:
        pytest.skip(f"this machine does not give us {feature}: {tried.stderr.strip()}")


def eventually(condition, limit=PATIENCE):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + limit
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {limit} s"
        time.sleep(0.05)
    return value


class Lab:
    def __init__(self, holder):
        spaces = f"/proc/{holder}/ns"
        self._enter = [
            *("nsenter", f"--net={spaces}/net", f"--mount={spaces}/mnt", f"--uts={spaces}/uts"),
            *(f"--pid={spaces}/pid_for_children", f"--wd={ROOT}"),
        ]
        self.environment = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8"}

    def start(self, *command, **environment):
        return subprocess.Popen(
            [*self._enter, *map(str, command)],
            env={**self.environment, **environment},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *command, **environment):
        return finish(self.start(*command, **environment))

    def check(self, *command, **environment):
        """Returns the output of a command that must succeed."""
        ended = self.run(*command, **environment)
        assert ended.returncode == 0, f"{command}:\n{ended.stdout}{ended.stderr}"
        return ended.stdout


def finish(process):
    try:
        output, errors = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


@contextlib.contextmanager
def open_lab():
    """Every process of the lab ends with it, also if the tests are killed."""
    require("unshare", "nsenter", "ip")
    require_feature("namespaces, which take root", "mount -t tmpfs tmpfs /run")
    require_feature("virtual Ethernet", "ip link add near type veth peer name far")
    with subprocess.Popen(
        ["unshare", *_NAMESPACES, "--mount-proc", "--kill-child", "bash", "-c", _SET_UP],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as holder:
        answer = holder.stdout.readline()
        assert answer == "up\n", answer
        yield Lab(holder.pid)
