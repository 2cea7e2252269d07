"""Times examples/programs/full_pod.txtpb beside the same program on 512 chips.

    python full_pod.py [OTHER]

Use the Python that has drypod installed. A time is a whole command's. OTHER is the `drypod` program
of another build, to compare with.
"""

import os
import pathlib
import re
import sys
import tempfile
import time

from turns import Figures, alternate

EXAMPLE = pathlib.Path(__file__).parents[2] / "examples/programs/full_pod.txtpb"
DRYPOD = pathlib.Path(sys.executable).with_name("drypod")
FULL = (16, 20, 28)


def resized(sides: tuple[int, int, int]) -> str:
    """The example, for a pod with these sides."""
    new = dict(zip(FULL, sides, strict=True))

    def change(match: re.Match[str]) -> str:
        if match[1] is None:
            return str(new[int(match[0])])
        side = new[len(match[1].split(","))]
        return f"values: {[side - 1, *range(side - 1)]}"

    return re.sub(r"values: \[([^]]*)\]|(?<!\d)(?:16|20|28)(?!\d)", change, EXAMPLE.read_text())


def seconds_and_bytes(
    program: pathlib.Path, drypod: str | pathlib.Path = DRYPOD
) -> tuple[float, int]:
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(drypod, [drypod, "run", program], os.environ), 0)
    if status != 0:
        sys.exit(f"{program} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def main() -> None:
    def take_turn() -> Figures:
        (few, few_peak), (many, peak) = seconds_and_bytes(small), seconds_and_bytes(EXAMPLE)
        figures = {
            "512 chips, seconds": few,
            "512 chips, MiB": few_peak / 2**20,
            "8,960 chips, seconds": many,
            "8,960 chips, MiB": peak / 2**20,
        }
        if not sys.argv[1:]:
            return figures
        other, other_peak = seconds_and_bytes(EXAMPLE, sys.argv[1])
        return figures | {
            "time over the other's": many / other,
            "memory over the other's": peak / other_peak,
        }

    with tempfile.TemporaryDirectory() as folder:
        small = pathlib.Path(folder, "small.txtpb")
        small.write_text(resized((8, 8, 8)))
        judged = "time over the other's" if sys.argv[1:] else "8,960 chips, seconds"
        for name, estimate in alternate(take_turn, [judged]).items():
            print(f"{name}: {estimate}")


if __name__ == "__main__":
    main()
