"""Finds the DMAs in flight: those that a core has started, and whose waits have not all passed."""

import collections
import dataclasses
from collections.abc import Iterable

from drypod._debugger.cores import CoreId, Frame
from drypod._debugger.link import Message


@dataclasses.dataclass
class Transfer:
    issuer: str
    frame: Frame | None
    text: str
    semaphores: list[str]  # on which it has yet to be waited for


def in_flight(accounts: Iterable[Message]) -> list[Transfer]:
    """Takes the accounts of every stream, and gives the oldest DMA first.

    A semaphore does not tell which DMA a wait was meant for. So the waits are set against its
    oldest DMAs, and the newest ones that make up its count are in flight.
    """
    by_semaphore = collections.defaultdict(list)
    for account in accounts:
        by_semaphore[CoreId(**account["owner"]), account["index"]].append(account)

    found: dict[tuple[int, str, int], Transfer] = {}
    for (owner, _), own in sorted(by_semaphore.items()):
        count = sum(int(account["added"]) - int(account["taken"]) for account in own)
        dmas = [(account, dma) for account in own for dma in account["latest"]]
        for account, dma in sorted(dmas, key=lambda pair: -int(pair[1]["time"])):
            if count <= 0:
                break
            count -= int(dma["amount"])
            issuer = account["stream"]
            transfer = found.setdefault(
                (int(dma["time"]), issuer, int(dma["number"])),
                Transfer(
                    issuer, Frame.of(dma["frame"]) if "frame" in dma else None, dma["text"], []
                ),
            )
            is_near = issuer.startswith(f"chip {owner.chip} ")
            name = account["semaphore"] + ("" if is_near else f" on chip {owner.chip}")
            transfer.semaphores.insert(0 if is_near else len(transfer.semaphores), name)
    return [found[key] for key in sorted(found)]
