"""The front end of `drypod debug`. It runs the job as a child process, and stays apart from it.

`console` and `adapter` are its two faces. Both drive a `session.Session`, which speaks the protocol
of core/proto/debug.proto through a `job.Job`.
"""

from collections.abc import Sequence

from drypod._debugger import adapter, console


def main(arguments: Sequence[str]) -> int:
    """Takes `ADDRESS MAIN_FILE -- ARGUMENT...`, with the arguments of `drypod run`.

    The address is where to serve an editor. It and the file may be empty.
    """
    address, main_file, _, *run = arguments
    return adapter.serve(address, run) if address else console.interact(run, main_file)
