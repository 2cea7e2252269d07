"""Writes NAME.html for each seeded fault, into the working folder."""

import drypod
from faults import FAULTS
from kit import findings_of

for name, fault in FAULTS.items():
    drypod.install("v5p:8", report=f"{name}.html")
    fn, args = fault.build(False)
    findings_of(fn, *args)
