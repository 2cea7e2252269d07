"""The files through which ttnn finds drypod. They are in drypod's cache, and none is in ttnn."""

import dataclasses
import hashlib
import os
import pathlib

from drypod import _library
from drypod._ttnn import dialect


@dataclasses.dataclass(frozen=True)
class Layout:
    root: pathlib.Path  # stands for ttnn's own folder, with drypod as its compiler
    simulator: pathlib.Path  # beside the descriptions of the chip and of the cluster
    kernels: pathlib.Path
    logs: pathlib.Path


def lay_out(folder: pathlib.Path, ttnn: pathlib.Path, is_wormhole: bool, cluster: str) -> Layout:
    """Several processes may call it at once. Raises ValueError if the folder cannot be used."""
    if any(letter.isspace() for letter in str(folder)):
        raise ValueError(
            f"ttnn cannot run its compiler from {folder.parent}, whose path has a space; "
            "set DRYPOD_CACHE_DIR to another folder"
        )
    native = _library.NATIVE.resolve()
    ttnn = ttnn.resolve()
    headers = dict(dialect.edited_headers(ttnn))
    home = folder / _digest(f"{ttnn}\0{native}\0{headers}")
    pod = home / f"pod-{_digest(cluster)}"
    layout = Layout(home / "root", pod / "libttsim.so", home / "kernels", home / "logs")

    chip = "wormhole_b0_80_arch.yaml" if is_wormhole else "blackhole_140_arch.yaml"
    links = {
        **{layout.root / name: ttnn / name for name in ("build", "runtime/hw", "tt_metal", "ttnn")},
        layout.root / "runtime/sfpi/compiler/bin/riscv-tt-elf-g++": native / "drypod",
        layout.simulator: native / "libdrypod.so",
        pod / "soc_descriptor.yaml": ttnn / "tt_metal/soc_descriptors" / chip,
    }
    try:
        for link, target in links.items():
            link.parent.mkdir(parents=True, exist_ok=True)
            _link(link, target)
    except OSError as error:
        raise ValueError(f"cannot write {error.filename}: {error.strerror}") from error
    _library.write_file(pod / "cluster_descriptor.yaml", cluster)
    pairs = []
    for index, (path, text) in enumerate(headers.items()):
        _library.write_file(home / f"edited-{index}.h", text)
        pairs.append(f"{path};{home}/edited-{index}.h")
    _library.write_file(layout.root / "edited-headers", "\n".join(pairs))
    return layout


def _link(link: pathlib.Path, target: pathlib.Path) -> None:
    """Its folder is named after its target, so one that is there already is right."""
    try:
        link.symlink_to(target)
    except FileExistsError:
        return


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
