"""Each example of docs/findings.md draws the report that is printed there, and its repair none."""

import re
import runpy
import sys

import drypod
import jax
import pytest
from jax._src.pallas.mosaic.error_handling import MosaicError
from kit import ROOT, apply_diff

INTRODUCTION, *SECTIONS = (ROOT / "docs/findings.md").read_text().split("\n## ")


def block(text, language):
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


def report_of(name, source, folder, capfd):
    (folder / name).write_text(source)
    try:
        runpy.run_path(name)
        report = capfd.readouterr().err
    except (jax.errors.JaxRuntimeError, MosaicError) as error:
        report = str(error).partition("drypod found a fault:\n")[2]
    drypod.take_findings()
    return report.strip()


@pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.split()[0])
def test_example(section, tmp_path, monkeypatch, capfd):
    (tmp_path / "ring.py").write_text(block(INTRODUCTION, "python"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "ring", raising=False)
    source = block(section, "python")
    report = report_of("bug.py", source, tmp_path, capfd)
    assert f"[{section.split()[0]}]" in report
    assert report == block(section, "text").strip()
    assert report_of("fixed.py", apply_diff(source, block(section, "diff")), tmp_path, capfd) == ""
