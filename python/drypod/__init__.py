"""Runs JAX and ttnn programs that were written for a pod of accelerators on ordinary CPU hosts."""

from drypod._library import ClusterError
from drypod._profile import Profile, predict, profile
from drypod._session import FindingWarning, install, take_findings

__all__ = [
    "ClusterError",
    "FindingWarning",
    "Profile",
    "install",
    "predict",
    "profile",
    "take_findings",
]
