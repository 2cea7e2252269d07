"""The compiler is found where its packages put it, or one line says how to get it."""

import os
import shutil

import numpy as np
import pytest
from tile_kit import kernel, run

TOOLS = ("clang++", "ld.lld", "llvm-symbolizer")


def link_tools(folder, tools=TOOLS):
    folder.mkdir(parents=True)
    for tool in tools:
        (folder / tool).symlink_to(shutil.which(f"{tool}-22"))
    return folder


def print_seven(folder, **variables):
    (folder / "k.cpp").write_text('#include "dprint.h"\nvoid kernel_main() { DPRINT << 7; }')
    env = {**os.environ, "DRYPOD_CACHE_DIR": str(folder / "cache"), **variables}
    text = kernel("reader", path=str(folder / "k.cpp"))
    return run(text, {}, {"y": np.empty(1, np.int32)}, env=env)


def refusal(folder, tools):
    [line] = print_seven(folder, PATH=str(tools)).refusal().splitlines()
    assert "apt install clang-19 lld-19 llvm-19" in line
    assert "conda install -c conda-forge clangxx lld llvm-tools" in line
    return line


@pytest.mark.parametrize("missing", TOOLS)
def test_a_missing_tool_is_named(tmp_path, missing):
    tools = link_tools(tmp_path / "bin", set(TOOLS) - {missing})
    assert f"need {missing} 14 or later" in refusal(tmp_path, tools)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo Debian clang version 13.0.1", "clang++ is 13"),
        ("exit 1", "clang++ does not run"),
        (f'exec {shutil.which("clang++-22")} -nostdinc++ "$@"', "the C++ library's headers"),
    ],
    ids=["old", "broken", "no headers"],
)
def test_an_unfit_clang_is_refused(tmp_path, script, words):
    tools = link_tools(tmp_path / "bin", TOOLS[1:])
    (tools / "clang++").write_text(f"#!/bin/sh\n{script}\n")
    (tools / "clang++").chmod(0o700)
    assert words in refusal(tmp_path, tools)
