"""Follows README.md and the pages of docs/ as a reader would. It needs neither JAX nor ttnn.

Each page gets an empty folder that holds only `examples`, and its blocks are taken in order:

    ```python ring.py   A block of any language that names a file is saved as that. If the checkout
                        has the file already, the block must be a part of it instead.
    ```python           One that names none is run.
    ```diff             Changes the file that was saved last.
    ```sh               Each line is a command, as is each line of an indented block.
    ```console          Each "$ " starts a command, and the lines after it are what it prints.

A command must exit with 0, or with 1 if it is shown to print `error[`, unless it ends in a
comment such as `# exits with 2`. In its output, "..." stands for any text, and a number with a
decimal point may be off by 1%. If no output is shown, any will do. A line such as `(drypod) next`
is typed at that prompt, through standard input.

A command that cannot run here must be in ELSEWHERE. Blocks of text or JSON are only shown.
"""

import dataclasses
import math
import os
import pathlib
import re
import shutil
import subprocess
import sys
import textwrap

ROOT = pathlib.Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]

# How a command starts, or a page's name; then the file that tests it, and why it is not run here.
ELSEWHERE = {
    "docs/install.md": ("tests/install/pip.sh", "It builds drypod, and installs packages."),
    "./dev wheel": ("dev", "It builds drypod, as `./dev test-install` does."),
    "pip install dist/": ("tests/install/wheel_on_debian.sh", "It needs that wheel."),
    "drypod debug --dap": ("tests/debugging/test_adapter.py", "It waits for an editor."),
    "pip install ttnn==": ("dev", "That makes the environment of tests/ttnn in this way."),
    "python tests/upstream/run.py": ("tests/upstream/run.py", "It needs a clone of JAX."),
    "drypod run --pod wormhole:8 --hosts 2 examples/ttnn_block.py": ("dev", "It needs PyTorch."),
    "drypod run --listen": ("tests/cluster/test_processes.py", "It waits for other machines."),
    "drypod worker --join": ("tests/cluster/test_processes.py", "It joins another machine."),
    "deploy/drypod-cluster": ("tests/cluster/test_containers.py", "It needs machines with ssh."),
    "podman build": ("tests/cluster/test_containers.py", "It needs a container runtime."),
    "sbatch": ("tests/cluster/test_slurm.py", "It needs Slurm."),
    "xprof --logdir": ("tests/python/test_profile_files.py", "It serves until it is stopped."),
}
# The blocks of these pages are no steps to follow, and have tests of their own.
OWN_TESTS = {
    "docs/findings.md": "tests/python/test_docs.py",
    "docs/tile-programs.md": "tests/conformance/test_release_0_59.py",
}
# The commands that these match need the environment of that folder of tests. The rest need JAX.
SUITES = {"models": "maxtext", "ttnn": r"--pod (wormhole|blackhole).*\.py"}
VARIABLES = {
    "PYTHONUNBUFFERED": "1",
    "TPU_SKIP_MDS_QUERY": "1",
    "HF_HUB_OFFLINE": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}

BLOCK = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```$|(?<=\n\n)((?: {4}[^\n]*\n)+)", re.M | re.S)
TYPED = re.compile(r"^(\(\w+\)) (.*)\n", re.M)
# What need not be printed to the letter. Versions of JAX change predicted times a little.
LOOSE = re.compile(r"(\.\.\.\n?|\d+\.\d+|^\(\w+\) .*\n)", re.M)


@dataclasses.dataclass(frozen=True)
class Command:
    line: str
    shown: str = ""

    @property
    def suite(self):
        return next((name for name, mark in SUITES.items() if re.search(mark, self.line)), "python")

    @property
    def status(self):
        stated = re.search(r"# exits with (\d+)$", self.line)
        return int(stated[1]) if stated else int("error[" in self.shown)


def blocks(page):
    """Yields each one's language, the file that it names, and its text."""
    for language, name, text, indented in BLOCK.findall((ROOT / page).read_text()):
        if indented:
            text = textwrap.dedent(indented)
            language = "console" if text.startswith("$ ") else "sh"
        yield language, name, text


def commands_in(language, text):
    text = text.replace("\\\n", "")
    if language == "sh":
        return [Command(line) for line in text.splitlines() if line]
    if language == "console":
        assert text.startswith("$ "), text
        return [Command(*each.split("\n", 1)) for each in re.split(r"(?m)^\$ ", text)[1:]]
    return []


def commands(page):
    return [each for language, _, text in blocks(page) for each in commands_in(language, text)]


def excuse(page, command):
    return next((key for key in ELSEWHERE if key == page or command.line.startswith(key)), None)


def pages_for(suite):
    def has_work(page):
        if suite == "python" and any(language == "python" for language, _, _ in blocks(page)):
            return True
        return any(each.suite == suite and not excuse(page, each) for each in commands(page))

    return [page for page in PAGES if page not in OWN_TESTS | ELSEWHERE and has_work(page)]


def matches(shown, printed):
    pattern, numbers = "", []
    for index, part in enumerate(LOOSE.split(shown)):
        if index % 2 == 0:
            pattern += re.escape(part)
        elif part.startswith("..."):
            pattern += ".*?"
        elif typed := TYPED.match(part):
            # A program that reads from a pipe need not print its prompt, nor echo the line.
            pattern += rf"(?:{re.escape(typed[1])} )?(?:{re.escape(typed[2])}\n|\n)?"
        else:
            pattern += r"(\d+\.\d+)"
            numbers.append(float(part))
    found = re.fullmatch(pattern, printed, re.S)
    return found is not None and all(
        math.isclose(float(got), number, rel_tol=0.01)
        for got, number in zip(found.groups(), numbers, strict=True)
    )


def apply_diff(source, diff):
    def side(dropped):
        return "".join(line[1:] for line in diff.splitlines(True) if line[0] != dropped)

    assert side("+") in source
    return source.replace(side("+"), side("-"))


def run(command, folder):
    programs = pathlib.Path(sys.executable).parent
    # The pod of the pytest that calls this has set ttnn's variables for itself.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("TT_")}
    ended = subprocess.run(
        ["bash", "-c", command.line.replace("build/maxtext/bin/", "")],
        cwd=folder,
        env=variables | VARIABLES | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"},
        input="".join(f"{line}\n" for _, line in TYPED.findall(command.shown)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
        check=False,
    )
    story = f"$ {command.line}\n{ended.stdout[-6000:]}"
    assert ended.returncode == command.status, f"It exited with {ended.returncode}:\n{story}"
    assert not command.shown or matches(command.shown, ended.stdout), f"It printed:\n{story}"


def follow(page, folder, suite):
    """Saves the page's files, and runs those of its commands that belong to the suite."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    saved = None
    for language, name, text in blocks(page):
        steps = commands_in(language, text)
        if name and (ROOT / name).is_file():
            assert " ".join(text.split()) in " ".join((ROOT / name).read_text().split()), name
        elif name:
            saved = folder / name
            saved.write_text(text)
        elif language == "diff":
            saved.write_text(apply_diff(saved.read_text(), text))
        elif language == "python":
            (folder / "block.py").write_text(text)
            steps = [Command("python block.py")]
        for command in steps:
            if command.suite == suite and not excuse(page, command):
                run(command, folder)
