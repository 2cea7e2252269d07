"""Makes ttnn's devices the chips of an emulated pod. Nothing here needs JAX."""

import ctypes
import importlib.metadata
import importlib.util
import json
import os
import pathlib
import sys

from drypod import _library
from drypod._ttnn import files, operations

# drypod follows the layout of its messages and the headers of its kernels.
VERSION = "0.81.1"


def prepare() -> None:
    """Call it before a job starts. Raises RuntimeError if ttnn is missing or of another release."""
    remedy = f"run: pip install ttnn=={VERSION}"
    try:
        version = importlib.metadata.version("ttnn")
    except importlib.metadata.PackageNotFoundError:
        raise RuntimeError(f"a script for Tenstorrent's chips needs ttnn; {remedy}") from None
    if version != VERSION:
        raise RuntimeError(f"drypod supports only ttnn {VERSION}, not {version}; {remedy}")
    if _launcher_variables():
        # ttnn has an MPI of its own, to which it must bind before ours becomes visible.
        ctypes.CDLL(str(_package() / "build/lib/libtt_metal.so"))


def connect(session: _library.Session) -> None:
    """ttnn reads these variables when it first looks for a device. Raises ValueError."""
    link = json.loads(session.request("drypod_connect_ttnn"))
    folder = pathlib.Path(link["folder"])
    layout = files.lay_out(folder, _package(), link["is_wormhole"], link["cluster"])
    # To ttnn, this process is the only one.
    for name in _launcher_variables():
        del os.environ[name]
    for name in ("TT_METAL_DPRINT_CORES", "TT_METAL_WATCHER"):
        if os.environ.pop(name, None) is not None:
            print(f"drypod: {name} has no effect on an emulated chip", file=sys.stderr)
    os.environ.update(
        DRYPOD_STAND_IN_FOLDER=str(folder),
        TT_METAL_SIMULATOR=str(layout.simulator),
        TT_METAL_RUNTIME_ROOT=str(layout.root),
        TT_METAL_CACHE=str(layout.kernels),
        # The host starts each program itself, and kernels use the vector unit's plain instructions.
        TT_METAL_SLOW_DISPATCH_MODE="1",
        TT_METAL_DISABLE_SFPLOADMACRO="1",
    )
    if link["mesh"]:
        mesh = layout.simulator.with_name("mesh.textproto")
        _library.write_file(mesh, link["mesh"])
        os.environ.setdefault("TT_MESH_GRAPH_DESC_PATH", str(mesh))
    os.environ.setdefault("TT_METAL_LOGS_PATH", str(layout.logs))
    os.environ.setdefault("TT_LOGGER_LEVEL", "error")
    operations.watch()


def _package() -> pathlib.Path:
    spec = importlib.util.find_spec("ttnn")
    assert spec is not None and spec.origin is not None
    return pathlib.Path(spec.origin).parent


def _launcher_variables() -> list[str]:
    """Those through which mpirun or srun tells a process its rank, and how to reach the others."""
    if not any(name in os.environ for name in ("PMIX_RANK", "PMI_RANK")):
        return []
    return [name for name in os.environ if name.startswith(("OMPI_", "PMI_", "PMIX_"))]
