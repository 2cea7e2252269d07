"""Times what drypod adds to `import jax`, and a second run of a test file over its first.

    python start_up.py [TEST_FILE...]

Use the Python that has drypod installed. Each first run starts with an empty cache.
"""

import functools
import os
import pathlib
import subprocess
import sys
import tempfile

from turns import Figures, alternate, seconds_of

BIN = pathlib.Path(sys.executable).parent
TESTS = pathlib.Path(__file__).parents[1] / "python"
TEST_FILES = [TESTS / "test_shipped_kernels.py", TESTS / "test_workloads.py"]


def seconds_to_run(*command: object, **env: str) -> float:
    words = list(map(str, command))
    return seconds_of(
        lambda: subprocess.run(words, env=os.environ | env, check=True, stdout=subprocess.DEVNULL)
    )


def start() -> Figures:
    with tempfile.NamedTemporaryFile("w", suffix=".py") as script:
        print("import jax; jax.devices()", file=script, flush=True)
        plain = seconds_to_run(sys.executable, script.name, JAX_PLATFORMS="cpu")
        ours = seconds_to_run(BIN / "drypod", "run", "--pod", "v5p:8", script.name)
    return {"plain": plain, "added": ours - plain, "ratio": ours / plain}


def run_twice(file: pathlib.Path) -> Figures:
    command = BIN / "pytest", "-q", "--drypod", "v5p:8", file
    with tempfile.TemporaryDirectory() as cache:
        first, second = (seconds_to_run(*command, DRYPOD_CACHE_DIR=cache) for _ in range(2))
    return {"first": first, "ratio": second / first}


if __name__ == "__main__":
    row = alternate(start, ["ratio"], seconds=30)
    print(
        f"start-up adds {row['added'].median:.2f} s to {row['plain'].median:.2f} s: {row['ratio']}"
    )
    for file in list(map(pathlib.Path, sys.argv[1:])) or TEST_FILES:
        row = alternate(functools.partial(run_twice, file), ["ratio"], least=3)
        print(
            f"{file.name}: again, over a first run of {row['first'].median:.1f} s: {row['ratio']}"
        )
