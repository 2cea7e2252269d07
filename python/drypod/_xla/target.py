"""What the compiler knows of the pod, and its flags."""

import dataclasses
from collections.abc import Mapping, Sequence


@dataclasses.dataclass(frozen=True)
class Target:
    generation: int
    hbm_bytes: int
    vmem_bytes: int
    # By partition.
    chips: Sequence[int]
    slices: Sequence[int]
    flags: Mapping[str, str]

    def switch(self, name: str, default: bool = False) -> bool:
        value = self.flags.get(name, "auto").lower()
        return default if value == "auto" else value in ("", "1", "true", "enabled")
