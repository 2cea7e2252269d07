"""Makes ttnn's devices the chips of an emulated pod. Nothing here needs JAX."""

import importlib.metadata
import importlib.util
import json
import os
import pathlib

from drypod import _library
from drypod._ttnn import files, operations

# drypod follows the layout of its messages and the headers of its kernels.
VERSION = "0.81.1"


def require_supported() -> None:
    """Raises RuntimeError if ttnn is missing, or is of another release."""
    remedy = f"run: pip install ttnn=={VERSION}"
    try:
        version = importlib.metadata.version("ttnn")
    except importlib.metadata.PackageNotFoundError:
        raise RuntimeError(f"a script for Tenstorrent's chips needs ttnn; {remedy}") from None
    if version != VERSION:
        raise RuntimeError(f"drypod supports only ttnn {VERSION}, not {version}; {remedy}")


def connect(session: _library.Session) -> None:
    """ttnn reads these variables when it first looks for a device. Raises ValueError."""
    link = json.loads(session.request("drypod_connect_ttnn"))
    spec = importlib.util.find_spec("ttnn")
    assert spec is not None and spec.origin is not None
    folder = pathlib.Path(link["folder"])
    layout = files.lay_out(
        folder, pathlib.Path(spec.origin).parent, link["is_wormhole"], link["cluster"]
    )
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
