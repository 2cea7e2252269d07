"""With --multi-controller, each rank runs the script, as one process of `jax.distributed`.

JAX's coordination service checks no token. So it listens only on a socket in a private folder, the
other ranks reach it through drypod's transport, and the folder is removed once all are connected.
"""

import ctypes
import os
import socket
import tempfile
import threading
import time
from typing import Any

import jax
from jax._src import distributed
from jax._src.lib import _jax, xla_client

from drypod import _library
from drypod._jax.patching import wrap

A_MONTH_IN_SECONDS = 30 * 24 * 3600
_has_joined = False


def hook() -> None:
    # There is no cluster to discover: one process drives the whole pod, or all have joined.
    @wrap(jax.distributed, "initialize")
    def _(original: Any, *args: object, **kwargs: object) -> None:
        if not _has_joined and (args or kwargs.get("coordinator_address")):
            original(*args, **kwargs)


def join(session: _library.Session) -> None:
    """Blocks until every rank has joined."""
    global _has_joined
    assert session.controllers
    index, ranks = session.controllers.index, len(session.controllers.chips)
    jax.config.update("jax_check_proxy_envs", False)
    # That service takes SIGTERM for itself.
    jax.config.update("jax_enable_preemption_service", False)
    # For the backend `cpu`, which would otherwise open Gloo's port.
    jax.config.update("jax_cpu_collectives_implementation", None)
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        # A socket's path has about a hundred bytes at most, and the folder's may be longer.
        descriptor = os.open(folder, os.O_PATH)
        path = f"/proc/self/fd/{descriptor}/service"
        if index == 0:
            relay = threading.Thread(target=_connect_ranks, args=(session, path, ranks))
        else:
            listener.bind(path)
            listener.listen()
            relay = threading.Thread(target=lambda: session.relay(0, listener.accept()[0].detach()))
        relay.name, relay.daemon = "drypod relay", True
        relay.start()
        jax.distributed.initialize(
            f"unix:{path}",
            num_processes=ranks,
            process_id=index,
            cluster_detection_method="deactivate",
            coordinator_bind_address=f"unix:{path}",
            # drypod has heartbeats of its own, and JAX's would abort the process.
            heartbeat_timeout_seconds=A_MONTH_IN_SECONDS,
        )
        relay.join()
        os.close(descriptor)
    _has_joined = True


def make_client(devices: int) -> Any:
    """Returns a CPU client that spans the ranks. Every rank must call it."""
    state: Any = distributed.global_state
    client = xla_client.make_cpu_client(
        distributed_client=state.client,
        node_id=state.process_id,
        num_nodes=state.num_processes,
        # XLA wants some, though we leave it no collective to run. These open nothing until used.
        collectives=_jax.make_mpi_collectives(),
        num_devices=devices,
    )
    # The backend `cpu` is about to publish its devices under the same keys.
    state.client.wait_at_barrier("drypod/devices_read", 1000 * A_MONTH_IN_SECONDS // 2)
    if state.process_id == 0:
        for folder in ("cpu:local_topology", "cpu:global_topology"):
            state.client.key_value_delete(folder)
    state.client.wait_at_barrier("drypod/devices_deleted", 1000 * A_MONTH_IN_SECONDS // 2)
    return client


def abandon() -> None:
    """Skips JAX's shutdown, which would talk to the other ranks after the transport has closed."""
    state: Any = distributed.global_state
    for connection in (state.client, state.service):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))  # Its destructor would too.
    state.client = state.service = None


def _connect_ranks(session: _library.Session, path: str, ranks: int) -> None:
    for rank in range(1, ranks):
        connection = socket.socket(socket.AF_UNIX)
        while connection.connect_ex(path) != 0:
            time.sleep(0.005)
        session.relay(rank, connection.detach())
